"""Apply an organization's effective policy to an action. A refusal names the organization that caused it."""

from collections.abc import Mapping
from typing import Any, Final

from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.orgs.policy import EffectivePolicy
from bondgate_policies.orgs.tree import OrgTree

ACTION_FIELDS: Final = ("denied_tools", "agents", "allow_actions", "max_ttl_seconds")
"""The fields that narrow an action policy."""


def require_active(tree: OrgTree, slug: str) -> None:
    if cause := tree.effective(slug).inactive:
        above = f", and {slug} is below it" if cause != slug else ""
        raise Refused(Reason.ORG_INACTIVE, f"the organization {cause} is {tree[cause].status}{above}")


def org_refusal(tree: OrgTree, slug: str, agent: str | None, action: str) -> Refused | None:
    """Only a refusal needs the ancestors: it names the highest whose own policy has that cause."""
    if (code := _code_of_refusal(tree.effective(slug).policy, agent, action)) is None:
        return None
    cause = next(org for org in tree.path_to(slug) if _code_of_refusal(org.policy.values(), agent, action) is code)
    what = {
        Reason.DENIED_BY_POLICY: f"denies {action}",
        Reason.AGENT_NOT_ALLOWED: f"does not list the agent {agent}",
        Reason.NOT_IN_ALLOWLIST: f"does not allow {action}",
    }
    return Refused(code, f"the organization {cause.slug} {what[code]}")


def org_may_allow(effective: EffectivePolicy, agent: str | None, action: str) -> bool:
    return effective.inactive is None and _code_of_refusal(effective.policy, agent, action) is None


def longest_lifetime(effective: EffectivePolicy) -> int | None:
    seconds = effective.policy["max_ttl_seconds"]
    return seconds if isinstance(seconds, int) else None


def require_young_enough(effective: EffectivePolicy, age_seconds: float) -> None:
    """A block that was issued before `max_ttl_seconds` was lowered gets the lower lifetime too."""
    if (most := longest_lifetime(effective)) is not None and age_seconds > most:
        limit = f"the organization {effective.sources['max_ttl_seconds']} allows a block {most:,} s"
        raise Refused(Reason.EXPIRED, f"{limit}, and this one is older; ask for a new one")


def _code_of_refusal(policy: Mapping[str, Any], agent: str | None, action: str) -> Reason | None:
    """A root cannot know what each team calls its MCP servers, so denying `NAME` also denies `SERVER__NAME`."""
    if not {action, action.partition("__")[2]}.isdisjoint(policy.get("denied_tools", ())):
        return Reason.DENIED_BY_POLICY
    if agent is not None and policy.get("agents") is not None and agent not in policy["agents"]:
        return Reason.AGENT_NOT_ALLOWED
    if policy.get("allow_actions") is not None and action not in policy["allow_actions"]:
        return Reason.NOT_IN_ALLOWLIST
    return None
