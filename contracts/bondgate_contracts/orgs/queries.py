"""Queries to the authorizer about organizations, and their answers."""

from bondgate_contracts.base.encoding import Count, Record, Slug
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.identity.trust import Label, Role
from bondgate_contracts.orgs.changes import MEMBER_ROLES, Change
from bondgate_contracts.orgs.policy import EffectivePolicy, PolicyValue
from bondgate_contracts.orgs.records import Attachment, Org, OrgSummary
from bondgate_contracts.wire.requests import Page, Query


class OrgEffect(Record, frozen=True):
    """One effective value that a change alters, in the same way for `count` organizations. `orgs` has the first ones.

    If the value is a list both before and after, `before` has only what it loses, and `after` only what it gains.
    The field `active` says whether anything is authorized.
    """

    field: str
    before: PolicyValue
    after: PolicyValue
    orgs: list[Slug]
    count: Count


class OrgOutcome(Record, frozen=True):
    """An organization after a change, and what that does to it and to those below it."""

    org: Org
    effects: list[OrgEffect] = []
    more_effects: Count = 0
    """How many effects did not fit."""


class ChangeOrg(Query[OrgOutcome], frozen=True):
    askers = MEMBER_ROLES

    org_change: Signed


class PreviewOrgChange(Query[OrgOutcome], frozen=True):
    """Check a change as `ChangeOrg` would, and make none."""

    askers = MEMBER_ROLES

    org: Slug
    change: Change


class ListOrgs(Query[Page[OrgSummary]], frozen=True):
    """An operator gets all, since the trail shows them anyway. Others get those that they are a member of."""

    askers = MEMBER_ROLES

    after: Count


class GetOrg(Query[Org], frozen=True):
    askers = MEMBER_ROLES

    org: Slug


class ListAttachments(Query[Page[Attachment]], frozen=True):
    askers = MEMBER_ROLES

    org: Slug
    after: Count


class GetEffectivePolicy(Query[EffectivePolicy], frozen=True):
    askers = MEMBER_ROLES

    org: Slug


class GetOrgLimits(Query[EffectivePolicy | None], frozen=True):
    """Get the fields that narrow this action policy, so that a gateway offers no tool that its organization denies."""

    askers = frozenset({Role.GATEWAY})

    policy_id: Label
