"""Describe organizations' values, changes and trees in words. The terminal and the console share this."""

from collections.abc import Sequence
from typing import assert_never

from bondgate_contracts.base.plurals import count
from bondgate_contracts.orgs import changes
from bondgate_contracts.orgs.policy import PolicyValue
from bondgate_contracts.orgs.queries import OrgEffect
from bondgate_contracts.orgs.records import Org, OrgStatus, OrgSummary
from bondgate_policies.orgs.tree import OrgTree


def describe_value(value: PolicyValue) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    return "no limit" if value is None else f"{value:,}"


def describe_effect(effect: OrgEffect) -> str:
    if effect.field == "active":
        return "actions can be authorized again" if effect.after else "no action is authorized, and no block redeemed"
    if isinstance(effect.before, list) and isinstance(effect.after, list):
        parts = {"loses": effect.before, "gains": effect.after}
        return f"{effect.field} " + ", and ".join(f"{verb} {', '.join(some)}" for verb, some in parts.items() if some)
    return f"{effect.field} goes from {describe_value(effect.before)} to {describe_value(effect.after)}"


def describe_reach(effect: OrgEffect, shown: int = 10) -> str:
    rest = f" and {effect.count - shown:,} more" if effect.count > shown else ""
    return ", ".join(effect.orgs[:shown]) + rest


def describe_change(slug: str, change: changes.Change) -> str:
    """Return an imperative phrase that has everything which the change sets."""
    match change:
        case changes.Create():
            place = f"below {change.parent}" if change.parent else "as a root"
            return f"create the organization {slug} {place}{_details(change.name, change.metadata or None)}"
        case changes.SetDetails():
            return f"update the organization {slug}{_details(change.name, change.metadata)}"
        case changes.Move():
            return f"move the organization {slug} below {change.parent}"
        case changes.SetStatus(OrgStatus.ARCHIVED):
            return f"archive the organization {slug}, for good"
        case changes.SetStatus():
            return f"{'resume' if change.status is OrgStatus.ACTIVE else 'suspend'} the organization {slug}"
        case changes.SetMember(name, None):
            return f"remove {name} from the organization {slug}"
        case changes.SetMember():
            return f"give {change.name} the role {change.role} in the organization {slug}"
        case changes.PutPolicy():
            values = "; ".join(f"{field}: {describe_value(value)}" for field, value in change.policy.values().items())
            return f"set the policy of the organization {slug} to {values or 'inherit everything'}"
        case changes.Attach():
            tags = f", with {count(len(change.tags), 'tag')}: {', '.join(change.tags)}" if change.tags else ""
            return f"attach the {change.kind} {change.id} to the organization {slug}{tags}"
        case changes.Detach():
            return f"detach the {change.kind} {change.id} from the organization {slug}"
        case _:
            assert_never(change)


def in_tree_order(orgs: Sequence[OrgSummary]) -> list[tuple[int, OrgSummary]]:
    """Return each with its depth, followed by those below it. One whose parent is not listed is at the top."""
    listed = {each.slug: each for each in orgs}
    tree = OrgTree.of(Org(slug, listed[slug].parent) for slug in sorted(listed))
    tops = [slug for slug, org in tree.orgs.items() if org.parent not in listed]
    return [(depth, listed[org.slug]) for top in tops for depth, org in tree.subtree(top)]


def _details(name: str | None, metadata: dict[str, str] | None) -> str:
    pairs = ", ".join(f"{key}={value}" for key, value in (metadata or {}).items())
    return f", named {name}" * bool(name) + f", with {pairs or 'no metadata'}" * (metadata is not None)
