"""Print action policies, their decisions, and how tools differ from their pins."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

from bondgate_apps.shared.rule_text import describe_rule
from bondgate_apps.shared.terminal import echo, echo_table
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base.plurals import count

if TYPE_CHECKING:
    from bondgate_apps.wrapping.pinned import ToolChange

_DIFF_COLOURS: Final = {"+": "green", "-": "red"}


def show_policies(policies: Sequence[ActionPolicy]) -> None:
    if not policies:
        echo("There are no action policies, so no action is allowed. Add one with `bondgate action-policy put FILE`.")
        return
    echo_table(("policy", "rules", "allows", "denies", "agents", "approvers"), map(_row, policies))
    for policy in policies:
        if policy.org:
            echo(f"The organization {policy.org} narrows {policy.policy_id}; see `bondgate org policy effective`.")
    for policy in policies:
        if policy.rules:
            echo()
            echo(f"The rules of {policy.policy_id}, which pins {count(len(policy.pins or {}), 'tool')}:", bold=True)
            for number, rule in enumerate(policy.rules, 1):
                echo(f"{number:>3}. {describe_rule(rule)}")


def show_changes(changes: "Sequence[ToolChange]") -> None:
    """Each line passes through `echo`, which shows hidden characters as their code points."""
    for each in changes:
        echo(f"{each.tool}: {each.change}", bold=True)
        if each.change == "changed" and each.difference[:1] and each.difference[0].startswith("@@ -0,0"):
            echo("  The pinned definition is not in this home, so this is the whole new one.")
        for line in each.difference:
            echo(f"  {line}", _DIFF_COLOURS.get(line[:1]))


def _row(policy: ActionPolicy) -> tuple[object, ...]:
    return (
        policy.policy_id,
        len(policy.rules or ()) or None,
        ", ".join(policy.allow_actions),
        ", ".join(policy.deny_actions),
        "any" if policy.agents is None else ", ".join(policy.agents) or "none",
        ", ".join(policy.require_approval_by),
    )
