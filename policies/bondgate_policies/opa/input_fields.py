"""Find reads of fields that `input` lacks. Rego treats them as undefined, so a rule with one never denies.

OPA's type check loses track of the input at a function's parameter and at `object.get`. This follows it there, through
the syntax tree that `opa parse` prints.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Final, get_args, get_type_hints

import msgspec

from bondgate_contracts.actions.rules import Detector
from bondgate_policies.opa.rule_input import CustomInput
from bondgate_policies.opa.syntax_tree import (
    Node,
    call_in,
    dotted,
    iterated_in,
    keys_defined_by,
    read_in,
    replaces_input,
    string_in,
    terms_of_call,
    walk,
)

Variable = tuple[int, str]
"""The number of the rule that it is local to, and its name."""
Values = set[str | None]
"""What a term may be: the path of a part of the input, or None for anything else."""

_GLOBAL: Final = -1
_DETECTORS: Final = get_args(Detector)


def _objects_in(struct: type, path: str) -> dict[str, list[str]]:
    found = {path: sorted(hints := get_type_hints(struct))}
    for name, kind in hints.items():
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            found |= _objects_in(kind, f"{path}.{name}")
    return found


_FIELDS: Final = _objects_in(CustomInput, "input")
_NAMES: Final = {name for fields in _FIELDS.values() for name in fields}


@dataclass(frozen=True, order=True)
class MissingField:
    line: int
    message: str
    is_misspelt: bool
    """Whether it can only be read from the input, and a real field was meant. Other reads may be deliberate."""


def missing_fields(module: Node) -> list[MissingField]:
    flow = _Flow(module)
    checks = (flow.check, flow.check_member)
    return sorted({found for rule, node in flow.nodes for check in checks for found in check(rule, node)})


class _Flow:
    """The values that can reach each variable, whatever the order of expressions or the branch taken."""

    def __init__(self, module: Node) -> None:
        rules = module.get("rules", [])
        self.nodes = [(number, node) for number, rule in enumerate(rules) for node in walk(rule)]
        self._heads = [(number, node["head"]) for number, node in self.nodes if "head" in node]
        self._functions = defaultdict(list)
        for number, head in self._heads:
            self._functions[dotted(head["ref"])].append((number, head.get("args", [])))
        self._operators = {id(terms[0]) for _, node in self.nodes if (terms := terms_of_call(node))}
        self._own_keys = {key for _, node in self.nodes for key in keys_defined_by(node)}
        self._replaces_input = any(replaces_input(node) for _, node in self.nodes)
        self._values: dict[Variable, Values] = {(_GLOBAL, "input"): {"input"}}
        self._spread(sorted(self._bindings(module), key=lambda each: _line_of(each[2])))

    def check(self, rule: int, node: Node) -> Iterator[MissingField]:
        base, keys = read_in(node)
        if base is None or id(node) in self._operators:
            return
        values = self._values_of(rule, base)
        for key in keys:
            if (name := string_in(key)) is not None and (found := self._judge(values, name, _line_of(key))):
                yield found
                return
            values = _field_of(values, name)

    def check_member(self, rule: int, node: Node) -> Iterator[MissingField]:
        """Find a test such as `"instruction" in input.item.detected`, for a value that the list can never hold."""
        name, operands = call_in(node)
        if name != "internal.member_2" or (value := string_in(operands[0])) is None:
            return
        lists, line = self._values_of(rule, operands[1]), _line_of(operands[0])
        if lists and lists <= {"input.item.detected", "input.item.failed"} and value not in _DETECTORS:
            yield MissingField(line, f"no detector is called `{value}`; there are {', '.join(_DETECTORS)}", False)
        elif lists == {"input.item.labels"} and value != value.strip().lower():
            yield MissingField(line, f"labels are trimmed and in lower case, so none is `{value}`", False)

    def _judge(self, values: Values, name: str, line: int) -> MissingField | None:
        if any(name in _FIELDS.get(each or "", ()) for each in values):
            return None
        if values and None not in values and not self._replaces_input:
            fields = _FIELDS.get(path := min(filter(None, values)), [])
            is_misspelt = bool(fields and (name in _NAMES or get_close_matches(name.lower(), fields, cutoff=0.7)))
            known = f"; it has {', '.join(fields)}" if fields else ""
            return MissingField(line, f"{path} has no field `{name}`{known}", is_misspelt)
        if name in self._own_keys or name in _NAMES:
            return None
        return MissingField(line, f"neither the input nor this file has a field `{name}`", False)

    def _bindings(self, module: Node) -> Iterator[tuple[Variable, int, Node | None]]:
        """Yield each variable with a term that it can be bound to, and that term's rule. None is an unknown value."""
        for each in module.get("imports", []):
            yield (_GLOBAL, each.get("alias") or each["path"]["value"][-1]["value"]), _GLOBAL, each["path"]
        for rule, head in self._heads:
            is_whole = len(head["ref"]) == 1 and "key" not in head
            yield (_GLOBAL, head["ref"][0]["value"]), rule, head.get("value") if is_whole else None
        for rule, node in self.nodes:
            name, operands = call_in(node)
            if name in ("assign", "eq"):
                yield from _bound(rule, operands[0], rule, operands[1])
            if name == "eq":
                yield from _bound(rule, operands[1], rule, operands[0])
            for number, parameters in self._functions.get(name, ()):
                for parameter, argument in zip(parameters, operands, strict=False):
                    yield from _bound(number, parameter, rule, argument)
            for declared in iterated_in(node):
                yield from _bound(rule, declared, rule, None)

    def _spread(self, bindings: Sequence[tuple[Variable, int, Node | None]]) -> None:
        """Repeat until nothing changes. That ends, since the input has a finite number of parts."""
        self._values = {variable: set() for variable, _, _ in bindings} | self._values
        is_changed = True
        while is_changed:
            is_changed = False
            for variable, rule, term in bindings:
                if new := (self._values_of(rule, term) if term else {None}) - self._values[variable]:
                    self._values[variable] |= new
                    is_changed = True

    def _values_of(self, rule: int, term: Node) -> Values:
        if term["type"] == "var":
            variables = [(scope, term["value"]) for scope in (rule, _GLOBAL)]
            found = [self._values[each] for each in variables if each in self._values]
            return set().union(*found) if found else {None}
        base, keys = read_in(term)
        if base is None:
            return self._values.get((_GLOBAL, call_in(term)[0]), {None})
        values = self._values_of(rule, base)
        for key in keys:
            values = _field_of(values, string_in(key))
        return values


def _field_of(values: Values, name: str | None) -> Values:
    return {f"{each}.{name}" if name in _FIELDS.get(each or "", ()) else None for each in values}


def _bound(rule: int, target: Node, of: int, term: Node | None) -> Iterator[tuple[Variable, int, Node | None]]:
    """The variables inside a pattern such as `[a, b]` get unknown values."""
    if target["type"] == "var":
        yield (rule, target["value"]), of, term
    elif target["type"] in ("array", "object"):
        yield from (((rule, each["value"]), of, None) for each in walk(target) if each.get("type") == "var")


def _line_of(term: Node | None) -> int:
    return int((term or {}).get("location", {}).get("row", 0))
