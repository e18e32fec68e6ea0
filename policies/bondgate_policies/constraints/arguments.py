"""Find the arguments that a rule names, and check each against its constraint."""

import json
import time
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import UNSET

from bondgate_contracts.actions.patterns import escape_braces
from bondgate_contracts.actions.rules import Constraint, Rule, Scalar, as_list
from bondgate_contracts.base import limits
from bondgate_policies.constraints.outcome import Fit, Outcome, all_of, any_of, unanimous
from bondgate_policies.constraints.paths import is_under
from bondgate_policies.constraints.urls import has_host


class ArgumentChecker:
    """Checks one call, within one budget of CPU time. What is left unchecked after that is `unclear`."""

    def __init__(self, arguments: object) -> None:
        self._arguments = arguments
        self._deadline = time.thread_time() + limits.ARGUMENT_CHECK_SECONDS_MAX

    def fits(self, rule: Rule) -> dict[str, Fit]:
        """Return how each argument that the rule constrains fits its constraint."""
        return {name: self._fit(name, constraint) for name, constraint in rule.when.items()}

    def _fit(self, name: str, constraint: Constraint) -> Fit:
        if time.thread_time() > self._deadline:
            return "unclear"
        outcomes, types = set(), set()
        for value in values_at(self._arguments, name):
            if time.thread_time() > self._deadline:
                return "unclear"
            outcomes.add(self._check(value, constraint))
            types.add(_json_type(value))
        if (outcome := unanimous(outcomes)) is not None:
            return "yes" if outcome else "no"
        return "unclear" if types & _types_for(constraint) else "missing"

    def _check(self, value: object, constraint: Constraint) -> Outcome:
        checks: list[Outcome] = []
        text, number = value if isinstance(value, str) else None, _number_in(value)
        if constraint.under is not UNSET:
            checks.append(None if text is None else any_of(is_under(text, each) for each in as_list(constraint.under)))
        if constraint.hosts is not UNSET:
            checks.append(None if text is None else has_host(text, as_list(constraint.hosts)))
        if constraint.matches is not UNSET:
            checks.append(None if text is None else _matches(text, constraint.matches))
        if constraint.equals is not UNSET:
            checks.append(_is_one_of(value, [constraint.equals]))
        if constraint.one_of is not UNSET:
            checks.append(_is_one_of(value, constraint.one_of))
        if constraint.min is not UNSET:
            checks.append(None if number is None else number >= constraint.min)
        if constraint.max is not UNSET:
            checks.append(None if number is None else number <= constraint.max)
        return all_of(checks)


def _matches(text: str, pattern: str) -> Outcome:
    """Match the whole value. The result is None if that takes too long, or depends on whether `.` takes a newline."""
    import regex  # Unlike `re`, it can stop a match that takes too long. Most commands never load it.

    pattern, modes = escape_braces(pattern), (0, regex.DOTALL) if "\n" in text else (0,)
    try:
        return unanimous(bool(regex.fullmatch(pattern, text, mode, timeout=limits.MATCH_SECONDS_MAX)) for mode in modes)
    except (TimeoutError, MemoryError, regex.error):
        return None


def values_at(value: object, name: str) -> Iterator[object]:
    """Yield each value that a dotted name reaches, going through lists. Yield None for one that is missing."""
    if isinstance(value, list) and value:
        for element in value:
            yield from values_at(element, name)
    elif not name:
        yield value
    elif not isinstance(value, dict):
        yield None
    else:
        first, _, rest = name.partition(".")
        # Some programs ignore the case of keys, and some take `a.b` as one key. Every such reading must pass.
        inner = [(each, rest) for key, each in value.items() if key.casefold() == first.casefold()]
        inner += [(each, "") for key, each in value.items() if rest and key.casefold() == name.casefold()]
        if first not in value and name not in value:
            yield None
        for each, remaining in inner:
            yield from values_at(each, remaining)


def _number_in(value: object) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _is_one_of(value: object, choices: Sequence[Scalar]) -> Outcome:
    """`1`, `"1"` and `true` are different, but a program may take one for another, so another type gives None."""
    return any_of(value == choice if _json_type(value) is _json_type(choice) else None for choice in choices)


def _json_type(value: object) -> type:
    return float if _number_in(value) is not None else type(value)


def _types_for(constraint: Constraint) -> set[type]:
    """Return the types of value that the constraint is about."""
    if constraint.equals is not UNSET:
        return {_json_type(constraint.equals)}
    if constraint.one_of is not UNSET:
        return set(map(_json_type, constraint.one_of))
    return {str if constraint.min is UNSET and constraint.max is UNSET else float}


def describe(constraint: Constraint) -> str:
    """Say what a constraint asks for, after the words "must be"."""
    wording = {
        "under": "an absolute path under {}",
        "hosts": "a plain http or https URL with the host {}",
        "matches": "text that matches {}",
        "equals": "{}",
        "one_of": "one of {}",
        "min": "at least {}",
        "max": "at most {}",
    }
    given = msgspec.to_builtins(constraint)
    return " and ".join(
        wording[field].format(json.dumps(value, ensure_ascii=False)[:300]) for field, value in given.items()
    )
