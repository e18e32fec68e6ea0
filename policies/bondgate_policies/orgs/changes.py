"""Decide whether a member may make a change, and what the organization is afterwards."""

from collections.abc import Mapping
from typing import Final, NamedTuple, assert_never

from msgspec.structs import replace

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.trust import Participant, Right
from bondgate_contracts.orgs.changes import (
    MEMBER_ROLES,
    Attach,
    Create,
    Detach,
    Move,
    PutPolicy,
    SetDetails,
    SetMember,
    SetStatus,
    TreeChange,
)
from bondgate_contracts.orgs.records import Attachment, AttachmentKind, Org, OrgRole, OrgStatus
from bondgate_policies.orgs.fold import first_lifted_limit, require_no_widening
from bondgate_policies.orgs.limits import require_active
from bondgate_policies.orgs.tree import OrgTree

Participants = Mapping[str, Participant]
"""Those who are in the home now, by name."""

# The fields that say whether a kind may be attached, and how many of it.
_ATTACHMENT_FIELDS: Final = {
    AttachmentKind.AGENT: ("allow_agent_deploy", "max_agents"),
    AttachmentKind.WORKFLOW: ("allow_workflow_create", "max_workflows"),
    AttachmentKind.TELESPACE: ("allow_telespace_attach", "max_telespaces"),
}


class Changed(NamedTuple):
    """The tree after a change, and what the trail says of it."""

    tree: OrgTree
    target: str
    old: object
    new: object


def require_role(org: Org, name: str, needed: OrgRole) -> None:
    """Roles are not inherited."""
    if (held := org.members.get(name)) is None or not held.includes(needed):
        standing = f"has the role {held}" if held else "is not a member"
        raise Refused(Reason.NOT_PERMITTED, f"this takes the role {needed} in {org.slug}, where {name} {standing}")


def owners_of(org: Org, participants: Participants) -> list[str]:
    return [name for name, role in org.members.items() if role is OrgRole.OWNER and name in participants]


def apply_change(tree: OrgTree, slug: str, change: TreeChange, by: Participant, participants: Participants) -> Changed:
    if isinstance(change, Create):
        return _create(tree, slug, change, by)
    org = _changeable(tree, slug)
    if isinstance(change, SetMember):
        return _set_member(tree, org, change, by, participants)
    require_role(org, by.name, OrgRole.ADMIN if isinstance(change, SetDetails) else OrgRole.OWNER)
    match change:
        case SetDetails():
            new = replace(org, name=change.name or org.name)
            new = new if change.metadata is None else replace(new, metadata=change.metadata)
            return Changed(tree.with_org(new), slug, _description(org), _description(new))
        case Move():
            moved = tree.with_org(replace(org, parent=change.parent))
            moved.require_within_limits(slug)
            _require_may_add_child(tree, change.parent, by)
            _require_may_leave(tree, org, change.parent, by)
            return Changed(moved, slug, org.parent, change.parent)
        case SetStatus():
            return Changed(tree.with_org(replace(org, status=change.status)), slug, org.status, change.status)
        case PutPolicy():
            if org.parent:
                require_no_widening(change.policy, tree.effective(org.parent))
            return Changed(tree.with_org(replace(org, policy=change.policy)), slug, org.policy, change.policy)
        case _:
            assert_never(change)


def attachment_after(
    tree: OrgTree, slug: str, change: Attach | Detach, by: Participant, present: Attachment | None, of_its_kind: int
) -> Attachment | None:
    """`present` is the attachment with that kind and id, if any, and `of_its_kind` counts all with that kind."""
    require_role(_changeable(tree, slug), by.name, OrgRole.ADMIN)
    is_attached = present is not None and not present.revoked
    if isinstance(change, Detach):
        if present is None or not is_attached:
            raise Refused(Reason.NOT_FOUND, f"no {change.kind} {change.id} is attached to {slug}")
        return replace(present, revoked=True) if change.kind is AttachmentKind.GOAL else None
    require_active(tree, slug)
    if is_attached:
        raise Refused(Reason.ALREADY_EXISTS, f"the {change.kind} {change.id} is already attached to {slug}")
    if change.kind in _ATTACHMENT_FIELDS:
        allow, most = _ATTACHMENT_FIELDS[change.kind]
        if not tree.effective(slug).policy[allow]:
            refusal = f"{slug} can have no {change.kind}, as {allow} is false {_origin(tree, slug, allow)}"
            raise Refused(Reason.LIMIT_REACHED, refusal)
        _require_room(tree, slug, most, of_its_kind, change.kind)
    return Attachment(change.kind, change.id, change.tags)


def _changeable(tree: OrgTree, slug: str) -> Org:
    if (org := tree[slug]).status is OrgStatus.ARCHIVED:
        raise Refused(Reason.ORG_INACTIVE, f"the organization {slug} is archived, which is final")
    return org


def _create(tree: OrgTree, slug: str, change: Create, by: Participant) -> Changed:
    """A root has no limits, so not everybody may make one: an owner could move a team there."""
    if change.parent:
        _require_may_add_child(tree, change.parent, by)
    elif not by.has_right(Right.ADMINISTER):
        raise Refused(Reason.NOT_PERMITTED, f"making a root takes the right administer, which {by.name} lacks")
    if slug in tree.orgs:
        raise Refused(Reason.ALREADY_EXISTS, f"there is already an organization {slug}")
    org = Org(slug, change.parent, change.name, members={by.name: OrgRole.OWNER}, metadata=change.metadata)
    (grown := tree.with_org(org)).require_within_limits(slug, is_leaf=True)
    return Changed(grown, slug, None, org)


def _require_may_add_child(tree: OrgTree, parent: str, by: Participant) -> None:
    require_role(tree[parent], by.name, OrgRole.ADMIN)
    require_active(tree, parent)


def _require_may_leave(tree: OrgTree, org: Org, parent: str, by: Participant) -> None:
    """A move that lifts an ancestor's suspension, or one of its limits, takes that ancestor's owner.

    Only the ancestors that stay can stand in for a limit. One at the new parent could be taken away afterwards.
    """
    rule, ancestors = f"so only its owner may move {org.slug} out", tree.path_to(org.slug)[:-1]
    staying = [each.slug for each, new in zip(ancestors, tree.path_to(parent), strict=False) if each.slug == new.slug]
    for ancestor in ancestors[len(staying) :]:
        if ancestor.members.get(by.name) is OrgRole.OWNER:
            continue
        if ancestor.status is not OrgStatus.ACTIVE:
            raise Refused(Reason.ORG_INACTIVE, f"the organization {ancestor.slug} is {ancestor.status}, {rule}")
        if ancestor.parent is None:
            raise Refused(Reason.WIDENING, f"{ancestor.slug} is the root, whose limits would no longer apply, {rule}")
        if field := first_lifted_limit(ancestor, tree.effective(staying[-1]) if staying else None):
            raise Refused(Reason.WIDENING, f"the organization {ancestor.slug} limits {field}, {rule}")


def _set_member(tree: OrgTree, org: Org, change: SetMember, by: Participant, participants: Participants) -> Changed:
    """If every owner has been removed from the home, an administrator of the home may name a new one."""
    name, old = change.name, org.members.get(change.name)
    is_rescue = change.role is OrgRole.OWNER and by.has_right(Right.ADMINISTER) and not owners_of(org, participants)
    if not is_rescue:
        require_role(org, by.name, OrgRole.OWNER if OrgRole.OWNER in (old, change.role) else OrgRole.ADMIN)
    members = {each: role for each, role in org.members.items() if each != name}
    if change.role:
        if name not in participants or participants[name].role not in MEMBER_ROLES:
            raise Refused(Reason.NOT_FOUND, f"this home has no operator, service, gateway or executor named {name}")
        if old is None and not is_rescue:
            _require_room(tree, org.slug, "max_members_per_org", len(members), "member")
            if len(members) >= limits.ORG_MEMBERS_MAX:
                raise Refused(Reason.LIMIT_REACHED, f"an organization has {limits.ORG_MEMBERS_MAX:,} members at most")
        members[name] = change.role
    elif old is None:
        raise Refused(Reason.NOT_FOUND, f"{name} is not a member of {org.slug}")
    new = replace(org, members=members)
    if old is OrgRole.OWNER and not owners_of(new, participants):
        raise Refused(Reason.LAST_OWNER, f"{name} is the last owner of {org.slug}; add another owner first")
    return Changed(tree.with_org(new), name, old, change.role)


def _require_room(tree: OrgTree, slug: str, field: str, present: int, noun: str) -> None:
    most = tree.effective(slug).policy[field]
    if isinstance(most, int) and present >= most:
        refusal = f"{slug} has {count(present, noun)}, and {field} is {most:,} {_origin(tree, slug, field)}"
        raise Refused(Reason.LIMIT_REACHED, refusal)


def _origin(tree: OrgTree, slug: str, field: str) -> str:
    source = tree.effective(slug).sources.get(field)
    return f"in the policy of {source}" if source else f"until the policy of the root {tree.root_of(slug)} sets it"


def _description(org: Org) -> dict[str, object]:
    return {"name": org.name, "metadata": org.metadata}
