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
from bondgate_contracts.actions.rules import is_too_large_to_compile

_CPU_SECONDS: Final = 0.25
_VERBOSE_FLAG: Final = regex.compile(r"\(\?[\w-]*x")  # Spaces and comments would hide a pattern's size.


@lru_cache(maxsize=1024)
def checker_for(schema: bytes) -> Callable[[object], bool] | None:
    """Return None for what is no schema. A value passes if checking it would take too long."""
    if not (parsed := decoded(schema, dict)):
        return None
    try:
        draft = validators.validator_for(parsed)
        if not _Checker(draft, draft.META_SCHEMA, format_checker=draft.FORMAT_CHECKER).accepts(parsed):
            return None
        checker = _Checker(draft, parsed)
    except Exception:  # Such as a `$schema` or an `$id` that is no string.
        return None
    # jsonschema matches these patterns itself, with no time limit.
    return (lambda _: True) if b"patternProperties" in encode(parsed) else checker.accepts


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
    if is_too_large_to_compile(pattern) or _VERBOSE_FLAG.search(pattern):
        raise TimeoutError
    return [] if regex.search(pattern, value, timeout=_CPU_SECONDS) else [ValidationError("pattern")]


def _unique_items(_validator: object, wanted: bool, value: object, _schema: object) -> list[ValidationError]:
    """jsonschema's own check takes quadratic time."""
    if not (wanted and isinstance(value, list)):
        return []
    distinct = {msgspec.json.encode(each, order="sorted") for each in value}
    return [] if len(distinct) == len(value) else [ValidationError("uniqueItems")]
