"""Find the parts of an action policy that do nothing, or less than they seem to. Such a policy is still valid."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, Final

import msgspec
from msgspec import UNSET

from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.rules import Rule
from bondgate_policies.action_rules import decide, rules_for

_GLOB_CHARACTERS: Final = "*?["
# Actions that the gateway makes of requests other than tool calls.
_NOT_TOOLS: Final = ("resources/read", "prompts/get", "sampling/createMessage")


def policy_warnings(policy: ActionPolicy) -> list[str]:
    return [*_list_warnings(policy), *_rule_warnings(policy), *_pin_warnings(policy)]


def tool_warnings(policy: ActionPolicy, tools: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Compare a policy with the tools that the servers offer, by the names under which the gateway offers them."""
    prefixes = {"", *(name.partition("__")[0] + "__" for name in tools)}
    # A server offers some tools only to some hosts. A pin shows that the name is not misspelt.
    actions = [*tools, *(policy.pins or ()), *(prefix + each for prefix in prefixes for each in _NOT_TOOLS)]
    lists = {"allow_actions": policy.allow_actions, "deny_actions": policy.deny_actions}
    warnings = [
        f"`{field}` has {name}, which is no tool{_suggestion(name, tools)}"
        for field, names in lists.items()
        for name in names
        if name not in actions and not name.endswith(_NOT_TOOLS)
    ]
    for number, rule in enumerate(policy.rules or (), 1):
        for glob in rule.globs:
            if (
                glob not in tools
                and not glob.endswith(_NOT_TOOLS)
                and not any(fnmatchcase(name, glob) for name in actions)
            ):
                warnings.append(f"rule {number} names {glob}, which fits no tool{_suggestion(glob, tools)}")
        for name in filter(rule.names, tools) if rule.when or rule.log else ():
            for argument in dict.fromkeys([*rule.when, *rule.log]):
                if (known := _known_instead(tools[name].get("inputSchema"), argument)) is not None:
                    hint = _suggestion(argument, known)
                    warnings.append(f"rule {number} names the argument `{argument}`, which {name} lacks{hint}")
    return warnings


def loosening_warnings(old: ActionPolicy, new: ActionPolicy) -> list[str]:
    """Name the actions that a marked session could not take unasked, and now can. Moving a rule easily loses that."""
    named = dict.fromkeys(glob for rule in old.rules or () for glob in rule.globs if not _is_glob(glob))
    return [
        f"{name} is now allowed after an unreviewed result; to keep it asking, give its rule `after_unreviewed: ask`"
        for name in named
        if _is_allowed_when_marked(new, name) and not _is_allowed_when_marked(old, name)
    ]


def _is_allowed_when_marked(policy: ActionPolicy, action: str) -> bool:
    """Whether some arguments would get the action allowed."""
    if action in policy.deny_actions:
        return False
    for _, rule in rules_for(policy, action):
        if rule.effect == rule.after_unreviewed == "allow":
            return True
        if not rule.when:
            return False
    return decide(msgspec.structs.replace(policy, rules=[]), None, action, {}).effect == "allow"


def _list_warnings(policy: ActionPolicy) -> Iterator[str]:
    approval_actions = policy.approval_actions or []
    lists = {
        "allow_actions": policy.allow_actions,
        "deny_actions": policy.deny_actions,
        "approval_actions": approval_actions,
        "agents": policy.agents or [],
    }
    for field, names in lists.items():
        for name in filter(_is_glob, names):
            hint = "" if field == "agents" else "; use `rules` for globs"
            yield f"`{field}` takes exact names, so {name} matches only itself{hint}"
    for name in approval_actions:
        if not _is_glob(name) and name not in policy.allow_actions:
            hint = _suggestion(name, policy.allow_actions)
            yield f"`approval_actions` has {name}, which `allow_actions` lacks, so it puts nothing under approval{hint}"
    for name in policy.allow_actions:
        if name in policy.deny_actions:
            yield f"{name} is in both `allow_actions` and `deny_actions`, so it is denied"
        elif rules := rules_for(policy, name):
            yield from _overlap_warnings(policy, name, rules)
    if policy.require_approval_by and policy.approval_actions == []:
        yield "`approval_actions` is empty, so nothing in `allow_actions` needs approval"


def _overlap_warnings(policy: ActionPolicy, name: str, rules: Sequence[tuple[int, Rule]]) -> Iterator[str]:
    """`name` is in `allow_actions`, and these rules name it too."""
    without_rules = msgspec.structs.replace(policy, rules=[])
    for number, rule in rules:
        if rule.effect == "allow" and decide(without_rules, None, name, {}).effect == "ask":
            yield f"rule {number} allows {name} without the approval that `require_approval_by` asks for"
        if rule.effect != "deny" and rule.when and all(each.when for _, each in rules):
            yield f"`allow_actions` has {name}, so a call that fails the `when` of rule {number} is allowed anyway"


def _rule_warnings(policy: ActionPolicy) -> Iterator[str]:
    yield from _unreachable_warnings(policy)
    for number, rule in enumerate(policy.rules or (), 1):
        if rule.effect == "ask" and rule.when and (later := _allowed_after(policy, number, rule)):
            yield f"a call that lacks an argument of rule {number}, or gives another type, is allowed by rule {later}"
        if rule.effect == "allow" and rule.when and (later := _allowed_after(policy, number, rule)):
            yield f"a call that fails the `when` of rule {number} is still allowed by rule {later}"
        if rule.effect == "deny" and (rule.log or rule.limit):
            yield f"rule {number} denies, so it logs and counts nothing"
        if rule.max_grant_seconds and "ask" not in (rule.effect, rule.after_unreviewed):
            yield f"rule {number} never asks, so its `max_grant_seconds` does nothing"
        for name, constraint in rule.when.items():
            if constraint.min is not UNSET and constraint.max is not UNSET and constraint.min > constraint.max:
                yield f"in rule {number}, `min` is above `max`, so no `{name}` matches"


def _unreachable_warnings(policy: ActionPolicy) -> Iterator[str]:
    taken: dict[str, int] = {}  # The globs of rules with no `when`, and the first such rule to have each.
    wild: list[str] = []
    for number, rule in enumerate(policy.rules or (), 1):
        earlier = [min(map(taken.__getitem__, _covering(glob, taken, wild)), default=0) for glob in rule.globs]
        if all(earlier):
            first = " or ".join(map(str, sorted(set(earlier))))
            yield f"rule {first} matches every call of rule {number} first, so rule {number} never applies"
        elif not rule.when:
            wild += filter(_is_glob, rule.globs)
            taken.update({glob: number for glob in rule.globs if glob not in taken})


def _allowed_after(policy: ActionPolicy, number: int, rule: Rule) -> int | None:
    """Return the next rule with no `when` for one of the same actions, if it allows them."""
    for at, later in enumerate((policy.rules or [])[number:], number + 1):
        if not later.when and (any(map(later.names, rule.globs)) or any(map(rule.names, later.globs))):
            return at if later.effect == "allow" else None
    return None


def _pin_warnings(policy: ActionPolicy) -> Iterator[str]:
    named = {*policy.allow_actions, *policy.deny_actions, *(glob for rule in policy.rules or () for glob in rule.globs)}
    wild = list(filter(_is_glob, named.difference(policy.allow_actions, policy.deny_actions)))
    for name in policy.pins or ():
        if name not in named and not any(fnmatchcase(name, glob) for glob in wild):
            yield f"`pins` has {name}, which no rule or list names"


def _covering(glob: str, taken: Container[str], wild: Iterable[str]) -> list[str]:
    """A glob is covered by the same glob, or by a plain prefix and `*`. Other overlaps of globs go unnoticed."""
    prefixes = [glob[:end] + "*" for end in range(len(glob) + 1) if not _is_glob(glob[:end])]
    others = [] if _is_glob(glob) else [each for each in wild if fnmatchcase(glob, each)]
    return [each for each in (glob, *prefixes, *others) if each in taken]


def _known_instead(schema: object, argument: str) -> list[str] | None:
    """If a JSON Schema lists its properties and the argument is not among them, return those that are."""
    for part in argument.split("."):
        while isinstance(schema, dict) and "items" in schema:
            schema = schema["items"]
        properties = schema.get("properties") if isinstance(schema, dict) else None
        if not isinstance(properties, dict) or argument in properties:
            return None
        if part not in properties:
            return list(properties)
        schema = properties[part]
    return None


def _is_glob(name: str) -> bool:
    return any(character in name for character in _GLOB_CHARACTERS)


def _suggestion(name: str, known: Iterable[str]) -> str:
    near = get_close_matches(name, list(known), n=1)
    return f"; did you mean {near[0]}?" if near else ""
