"""Fold organizations' policies from the root down, so that none allows more than its parent."""

import json
from collections.abc import Mapping
from typing import Any, Final

from msgspec.structs import replace

from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.orgs.policy import EffectivePolicy, OrgPolicy, PolicyValue
from bondgate_contracts.orgs.records import Org, OrgStatus

DEFAULTS: Final[Mapping[str, PolicyValue]] = dict.fromkeys(OrgPolicy.__struct_fields__) | {
    **dict.fromkeys(("allow_telespace_attach", "allow_external_api", "allow_agent_deploy"), False),
    "allow_workflow_create": False,
    **dict.fromkeys(("max_agents", "max_telespaces", "max_workflows"), 0),
    "allowed_model_tiers": ["local_small", "local_large", "cloud_frontier"],
    "denied_tools": [],
}


def fold(parent: EffectivePolicy | None, org: Org) -> EffectivePolicy:
    """Return an organization's effective policy, given its parent's.

    A default stands for what the root leaves unset, and binds all below it. Otherwise a child would keep a permission
    that its root had taken out, or that it brought along in a move.
    """
    own, inactive = org.policy.values(), None if org.status is OrgStatus.ACTIVE else org.slug
    if parent is None:
        return EffectivePolicy({**DEFAULTS, **own}, dict.fromkeys(own, org.slug), inactive)
    merged = {field: _tighter(field, parent.policy[field], value) for field, value in own.items()}
    if tightened := {field: value for field, value in merged.items() if value != parent.policy[field]}:
        parent = replace(
            parent, policy=parent.policy | tightened, sources=parent.sources | dict.fromkeys(tightened, org.slug)
        )
    return replace(parent, inactive=inactive) if inactive and not parent.inactive else parent


def require_no_widening(policy: OrgPolicy, parent: EffectivePolicy) -> None:
    for field, value in policy.values().items():
        above = parent.policy[field]
        if field != "denied_tools" and _allows_more(value, above):
            source = parent.sources.get(field)
            origin = f"which comes from {source}" if source else "the default, as the root does not set it"
            values = f"{_quoted(value)} allows more than the parent's {_quoted(above)}"
            raise Refused(Reason.WIDENING, f"{field}: {values}, {origin}")


def first_lifted_limit(org: Org, remaining: EffectivePolicy | None) -> str | None:
    """Return a field that this organization limits, and that allows more under the policy that would remain."""
    for field, value in org.policy.values().items():
        if remaining is None or _tighter(field, remaining.policy[field], value) != remaining.policy[field]:
            return field
    return None


def _tighter(field: str, above: Any, own: Any) -> Any:
    """A list keeps the parent's order, so that it compares equal unless it is tighter. False is less than True."""
    if above is None:
        return own
    if field == "denied_tools":
        return list(dict.fromkeys([*above, *own]))
    if isinstance(above, list):
        kept = set(own)
        return [each for each in above if each in kept]
    return min(above, own)


def _allows_more(own: Any, above: Any) -> bool:
    return above is not None and (not set(own) <= set(above) if isinstance(own, list) else own > above)


def _quoted(value: PolicyValue) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 300 else f"{text[:300]}…"
