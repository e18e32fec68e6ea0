"""Check a value against a server's JSON Schema. The check has a time limit, and fetches no references."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final

import attrs
import msgspec
import regex
from jsonschema import ValidationError, validators
from referencing import Registry

from bondgate_apps.mcp.gateway.jsonrpc import decoded, encode
from bondgate_apps.mcp.gateway.redaction import MARKER_START
from bondgate_contracts.actions.patterns import escape_braces, is_too_large_to_compile

_CPU_SECONDS: Final = 0.25
# These can hide a pattern's size: the verbose flag, flags after its start, and POSIX classes. JSON Schema has none.
_HIDES_SIZE: Final = regex.compile(r"\(\?[\w-]*x|(?<!^)\(\?[\w-]*\)|\[:[^\[\]]*:\]")


@lru_cache(maxsize=1024)
def checker_for(schema: bytes, *, formats: bool = True) -> Callable[[object], bool] | None:
    """Return None for what is no schema, or cannot be checked. A value passes if its check would take too long."""
    parsed = decoded(schema, dict)
    if not parsed or b'"patternProperties"' in encode(parsed):  # jsonschema matches those with no time limit.
        return None
    try:
        draft = validators.validator_for(parsed)
        if not _Checker(draft, draft.META_SCHEMA, format_checker=draft.FORMAT_CHECKER).accepts(parsed):
            return None
        return _Checker(validators.extend(draft, {"format": _format}) if formats else draft, parsed).accepts
    except Exception:  # Such as a `$schema` or an `$id` that is no string.
        return None


class _Checker:
    def __init__(self, draft: Any, schema: dict[str, Any], **options: Any) -> None:
        keywords = draft.VALIDATORS | {"pattern": _pattern, "uniqueItems": _unique_items}
        limited = validators.extend(draft, {name: self._timed(check) for name, check in keywords.items()})
        # Its own `evolve` goes back to the class without limits in each part that has a `$schema`.
        limited.evolve = attrs.evolve
        self._validator, self._deadline = limited(schema, registry=Registry(), **options), 0.0

    def accepts(self, value: object) -> bool:
        self._deadline = time.thread_time() + _CPU_SECONDS
        try:
            return bool(self._validator.is_valid(value))
        except TimeoutError:
            return True
        except Exception:  # Such as a reference that leads nowhere, at which the host would fail too.
            return False

    def _timed(self, check: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            if time.thread_time() > self._deadline:
                raise TimeoutError
            return check(*arguments)

        return timed


def _pattern(_validator: object, pattern: str, value: object, _schema: object) -> list[ValidationError]:
    if not isinstance(value, str):
        return []
    if is_too_large_to_compile(pattern) or _HIDES_SIZE.search(pattern):
        raise TimeoutError
    return [] if regex.search(escape_braces(pattern), value, timeout=_CPU_SECONDS) else [ValidationError("pattern")]


def _format(_validator: object, _name: str, value: object, _schema: object) -> list[ValidationError]:
    """Some hosts check formats, and a redaction can break one that the server kept."""
    return [ValidationError("format")] if isinstance(value, str) and MARKER_START in value else []


def _unique_items(_validator: object, wanted: bool, value: object, _schema: object) -> list[ValidationError]:
    """jsonschema's own check takes quadratic time."""
    if not (wanted and isinstance(value, list)):
        return []
    distinct = {msgspec.json.encode(each, order="sorted") for each in value}
    return [] if len(distinct) == len(value) else [ValidationError("uniqueItems")]
