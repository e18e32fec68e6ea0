"""Read and write JSON-RPC messages. Payloads stay raw bytes, so that their spelling survives."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final, TypeVar, cast

import msgspec
from msgspec import Raw

from bondgate_contracts.base.errors import BondgateError, Refused

T = TypeVar("T")
Members = dict[str, Any]
"""One level of a JSON object. A value is `Raw`, unless the relay has set it."""

PARSE_ERROR: Final = -32700
INVALID_REQUEST: Final = -32600
METHOD_NOT_FOUND: Final = -32601
INVALID_PARAMS: Final = -32602
INTERNAL_ERROR: Final = -32603
UNSUPPORTED_VERSION: Final = -32022

encode: Final = msgspec.json.encode


class Message(msgspec.Struct):
    """A member that is absent is empty."""

    id: Raw = msgspec.field(default_factory=Raw)
    method: str | None = None
    params: Raw = msgspec.field(default_factory=Raw)
    result: Raw = msgspec.field(default_factory=Raw)
    error: Raw = msgspec.field(default_factory=Raw)


class RpcError(Exception):
    """A JSON-RPC error object, as bytes."""

    def __init__(self, error: bytes) -> None:
        super().__init__("a JSON-RPC error")
        self.error = error

    @classmethod
    def of(cls, code: int, message: str, data: object = None) -> "RpcError":
        return cls(encode({"code": code, "message": message} | ({} if data is None else {"data": data})))

    @classmethod
    def refusing(cls, error: BondgateError) -> "RpcError":
        code = INVALID_PARAMS if isinstance(error, Refused) else INTERNAL_ERROR
        return cls.of(code, f"{error.reason}: {error}", {"error": error.reason})

    @property
    def code(self) -> int | None:
        return get(members(self.error), "code", int)


_MESSAGE: Final = msgspec.json.Decoder(Message)
_MEMBERS: Final = msgspec.json.Decoder(dict[str, Raw])
_ELEMENTS: Final = msgspec.json.Decoder(list[Raw])
_ESCAPE: Final = re.compile(rb"\\(?:ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f]\w\w)|.)", re.IGNORECASE)
_LEADING_ID: Final = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*([0-9]{1,18})\s*,')


def parse(data: bytes) -> Message:
    """Parse one message. Line breaks become spaces first, so that no later reader can see two messages in it."""
    try:
        data.decode()
        message = _MESSAGE.decode(data.replace(b"\n", b" ").replace(b"\r", b" "))
    except msgspec.ValidationError:
        raise RpcError.of(INVALID_REQUEST, "This is not a JSON-RPC message") from None
    except (ValueError, RecursionError):
        raise RpcError.of(PARSE_ERROR, "This is not valid JSON in UTF-8") from None
    if message.method is None and not (message.result or message.error):
        raise RpcError.of(INVALID_REQUEST, "A message needs a method, a result or an error")
    if message.method is not None and message.id and key_of(message.id) is None:
        raise RpcError.of(INVALID_REQUEST, "A request's id must be a string or a whole number")
    return message


def is_batch(data: bytes) -> bool:
    return data.lstrip()[:1] == b"["


def repaired(data: bytes) -> bytes:
    """Replace invalid UTF-8 and lone surrogates, which a server writes when it cuts text short."""
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data.decode(errors="replace").encode())


def id_in_malformed(data: bytes) -> int | str | None:
    """Return the id of a message that `parse` refused, if it can be told."""
    with suppress(ValueError, RecursionError, AttributeError):
        found = json.loads(data).get("id")
        return found if type(found) in (int, str) else None
    leading = _LEADING_ID.match(data)
    return int(leading[1]) if leading else None


def key_of(raw: Raw | bytes | None) -> int | str | None:
    """Decode an id or a progress token, so that two spellings of it are equal."""
    return cast(int | str | None, decoded(raw, cast(Any, int | str)))


def decoded(raw: Raw | bytes | None, kind: type[T]) -> T | None:
    """Return None if the value is absent or of another type."""
    try:
        return msgspec.json.decode(raw, type=kind) if raw else None
    except (ValueError, RecursionError):
        return None


def get(found: Members, name: str, kind: type[T]) -> T | None:
    value = found.get(name)
    return decoded(value if isinstance(value, Raw) else encode(value), kind)


def members(raw: Raw | bytes | None) -> Members:
    """Split an object; anything else has no members. Of a repeated key only the last is kept, and forwarded."""
    try:
        return _MEMBERS.decode(raw) if raw else {}
    except (ValueError, RecursionError):
        return {}


def elements(raw: Raw | bytes | None) -> list[Raw]:
    try:
        return _ELEMENTS.decode(raw) if raw else []
    except (ValueError, RecursionError):
        return []


def with_meta(found: Members, changes: Members) -> Members:
    """Return a copy with these members of `_meta` set. None removes one."""
    meta = {name: value for name, value in (members(found.get("_meta")) | changes).items() if value is not None}
    rest = {name: value for name, value in found.items() if name != "_meta"}
    return rest | {"_meta": Raw(encode(meta))} if meta else rest


def request(request_id: int | None, method: str, params: Members | Raw | None = None) -> bytes:
    """Without an id, this is a notification."""
    message: Members = {"jsonrpc": "2.0"} if request_id is None else {"jsonrpc": "2.0", "id": request_id}
    message["method"] = method
    if params:
        message["params"] = params
    return encode(message)


def notification(method: str, params: Members | Raw | None = None) -> bytes:
    return request(None, method, params)


def response(request_id: Raw | bytes, outcome: bytes | RpcError) -> bytes:
    if isinstance(outcome, RpcError):
        return b'{"jsonrpc":"2.0","id":%b,"error":%b}' % (request_id, outcome.error)
    return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (request_id, outcome)


def outcome_of(message: Message) -> bytes:
    """Return a response's result, or raise its error. Hosts drop a malformed response, and would wait for ever."""
    if message.error and (error := bytes(message.error)) != b"null":
        found = members(error)
        if get(found, "code", int) is None or get(found, "message", str) is None:
            raise RpcError.of(INTERNAL_ERROR, "The answer was a malformed error")
        raise RpcError(error)
    if not (result := bytes(message.result)).startswith(b"{"):
        raise RpcError.of(INTERNAL_ERROR, "The answer was not a JSON object. The request may have been carried out")
    return result


def walk(value: object) -> Iterator[object]:
    """Yield a value and every key and value inside it, at any depth."""
    unvisited = [value]
    while unvisited:
        yield (each := unvisited.pop())
        if isinstance(each, dict):
            unvisited += [*each, *each.values()]
        elif isinstance(each, list | tuple):
            unvisited += each
