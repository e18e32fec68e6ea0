"""Keep output schemas from turning a refusal, or an action that was carried out, into an error in the host."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final

import msgspec
import regex
from jsonschema import ValidationError, validators
from referencing import Registry

from bondgate_apps.mcp.gateway.definitions import Entry, ObjectSchema
from bondgate_apps.mcp.gateway.host import Host
from bondgate_apps.mcp.gateway.jsonrpc import Members, decoded, elements, encode, get, members
from bondgate_contracts.base.errors import BondgateError

_CHECK_SECONDS: Final = 0.25
_RELIST_SECONDS: Final = 2
_PYTHON_SDK: Final = "mcp"  # Its client checks results but not refusals, and does not list again by itself.
_DONE: Final = (
    "The tool ran, and its action is complete. Do not repeat it. "
    "This is marked as an error only because the result, which follows, does not fit the tool's output schema."
)


class OutputSchemas:
    def __init__(self, host: Host, may_review: Callable[[str], bool]) -> None:
        self._host, self._may_review = host, may_review
        self._told: dict[str, bytes] = {}
        self._withdrawn: dict[str, asyncio.Event] = {}

    def listed(self, public: str, entry: Entry) -> Members:
        """Leave out a schema that the host cannot use, that a result has missed, or that reviewed text would."""
        if self._usable(public, entry):
            self._told[public] = bytes(entry.listed["outputSchema"])
            return entry.listed
        self._told.pop(public, None)
        if public in self._withdrawn:
            self._withdrawn[public].set()
        return {name: value for name, value in entry.listed.items() if name != "outputSchema"}

    def refusal(self, public: str, error: BondgateError) -> bytes:
        """The TypeScript SDK checks even a refusal's `structuredContent` against the schema."""
        value = {"status": "error", "error": error.reason, "reason": str(error)}
        structured = {"structuredContent": value} if public not in self._told or self._is_python_sdk() else {}
        return encode({"content": [{"type": "text", "text": encode(value).decode()}], "isError": True} | structured)

    async def acceptable(self, public: str, entry: Entry | None, result: bytes) -> bytes:
        """If a result misses its schema, withdraw the schema, and give the host time to list the tools again."""
        schema = self._told.get(public) or (entry and self._usable(public, entry) and entry.listed["outputSchema"])
        if not schema or _fits(found := members(result), bytes(schema)):
            return result
        first, relisted = public not in self._withdrawn, self._withdrawn.setdefault(public, asyncio.Event())
        if first and public in self._told:
            self._host.announce("tools", {})
            with suppress(TimeoutError):
                async with asyncio.timeout(_RELIST_SECONDS):
                    await relisted.wait()
                await asyncio.sleep(0.1)
        if public not in self._told:
            return result
        if not (self._is_python_sdk() or get(found, "isError", bool)):
            return result
        note = [] if get(found, "isError", bool) else [{"type": "text", "text": _DONE}]
        if not self._is_python_sdk():
            found.pop("structuredContent", None)
        return encode(found | {"content": [*note, *elements(found.get("content"))], "isError": True})

    def _usable(self, public: str, entry: Entry) -> bool:
        schema = entry.listed.get("outputSchema")
        if not schema or public in self._withdrawn or self._may_review(public):
            return False
        return bool((self._host.hello.stateless or decoded(schema, ObjectSchema)) and _checker(bytes(schema)))

    def _is_python_sdk(self) -> bool:
        return self._host.hello.client.get("name") == _PYTHON_SDK


def _fits(result: Members, schema: bytes) -> bool:
    if "structuredContent" not in result:
        return bool(get(result, "isError", bool))
    checker = _checker(schema)
    return checker is None or checker.accepts(decoded(result["structuredContent"], object))


class _Checker:
    """A server writes the schema, so checking has a time limit, and fetches no references."""

    def __init__(self, schema: dict[str, Any]) -> None:
        base = validators.validator_for(schema)
        base.check_schema(schema)
        keywords = base.VALIDATORS | {"pattern": _pattern, "uniqueItems": _unique_items}
        timed = {name: self._timed(check) for name, check in keywords.items()}
        self._validator = validators.extend(base, timed)(schema, registry=Registry())
        self._deadline = 0.0

    def accepts(self, value: object) -> bool:
        self._deadline = time.monotonic() + _CHECK_SECONDS
        try:
            return bool(self._validator.is_valid(value))
        except TimeoutError:
            return True
        except Exception:  # Such as a reference that leads nowhere, at which the host would fail too.
            return False

    def _timed(self, check: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            if time.monotonic() > self._deadline:
                raise TimeoutError
            return check(*arguments)

        return timed


class _Unchecked:
    def accepts(self, value: object) -> bool:
        return True


def _pattern(_validator: object, pattern: str, value: object, _schema: object) -> list[ValidationError]:
    fits = not isinstance(value, str) or regex.search(pattern, value, timeout=_CHECK_SECONDS)
    return [] if fits else [ValidationError("pattern")]


def _unique_items(_validator: object, wanted: bool, value: object, _schema: object) -> list[ValidationError]:
    """jsonschema's own check takes quadratic time."""
    repeats = isinstance(value, list) and len({msgspec.json.encode(each, order="sorted") for each in value}) < len(
        value
    )
    return [ValidationError("uniqueItems")] if wanted and repeats else []


@lru_cache(maxsize=1024)
def _checker(schema: bytes) -> _Checker | _Unchecked | None:
    """Return None for what is no schema. jsonschema cannot limit the time of `patternProperties`."""
    try:
        checker = _Checker(decoded(schema, dict) or {"type": None})
    except Exception:
        return None
    return _Unchecked() if b"patternProperties" in encode(decoded(schema, dict)) else checker
