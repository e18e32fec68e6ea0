"""Strict JSON decoding, canonical JSON encoding, and SHA-256 digests."""

import hashlib
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from bondgate_contracts.base.errors import Reason, Refused

T = TypeVar("T")


def matching(pattern: str) -> Meta:
    """A regex constraint on the whole string. msgspec only searches, and `$` alone accepts a trailing newline."""
    return Meta(pattern=rf"^{pattern}$(?!\n)")


Slug = Annotated[str, matching("[a-z0-9-]{1,64}")]
Digest = Annotated[str, matching("[0-9a-f]{64}")]
BondId = Annotated[str, matching("[0-9a-f-]{36}")]
Token = Annotated[str, matching("[0-9a-f]{32}")]
Seconds = Annotated[int, Meta(ge=0, le=2**40)]
Count = Annotated[int, Meta(ge=0, lt=2**53)]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Immutable data whose decoder refuses unknown fields."""


def canonical(value: object) -> bytes:
    """Parabiont's canonical JSON. With ASCII keys and no floats, it is also RFC 8785."""
    return msgspec.json.encode(value, order="sorted")


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: object) -> str:
    return sha256(canonical(value))


def decode(data: bytes | msgspec.Raw, expected: type[T], reason: Reason) -> T:
    """Decode untrusted JSON. A refusal gives only the JSON path, since msgspec's own error can quote the input."""
    try:
        return msgspec.json.decode(data, type=expected)
    except (ValueError, RecursionError) as error:
        _, found, path = str(error).rpartition(" - at `$")
        # msgspec quotes the name of an unknown field, and that name could be crafted to look like a path.
        is_path = found and isinstance(error, msgspec.ValidationError) and "unknown field" not in str(error)
        where = f" at ${path.rstrip('`')}" if is_path else ""
        raise Refused(reason, f"the message is malformed{where[:80]}") from None


def validated(value: Any, expected: type[T], reason: Reason = Reason.INVALID_INPUT) -> T:
    """Validate a value by encoding and decoding it, since msgspec does not check types in a constructor."""
    try:
        return msgspec.json.decode(msgspec.json.encode(value), type=expected)
    except UnicodeEncodeError:
        raise Refused(reason, "the text holds a lone surrogate, which is not valid Unicode") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise Refused(reason, str(error).replace("$(?!\\\\n)", "$")) from None


def reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that rejects duplicate keys. `json.loads` would silently keep the last one."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            shown = key[:64].encode(errors="backslashreplace").decode()  # A lone surrogate cannot be sent on.
            raise ValueError(f"the key `{shown}` is repeated within one object")
        members[key] = value
    return members
