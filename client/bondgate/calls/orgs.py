"""Organizations: read the tree, and sign changes to it."""

import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any, cast

from bondgate.calls.caller import Caller
from bondgate.calls.org_export import OrgExport, export_org
from bondgate_contracts.base.encoding import Slug, validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.orgs.changes import (
    MEMBER_ROLES,
    Attach,
    Change,
    Create,
    Detach,
    Move,
    OrgChange,
    PutPolicy,
    SetDetails,
    SetMember,
    SetStatus,
)
from bondgate_contracts.orgs.policy import EffectivePolicy, OrgPolicy
from bondgate_contracts.orgs.queries import (
    ChangeOrg,
    GetEffectivePolicy,
    GetOrg,
    ListAttachments,
    ListOrgs,
    OrgOutcome,
    PreviewOrgChange,
)
from bondgate_contracts.orgs.records import Attachment, Org, OrgStatus, OrgSummary


class OrgCalls(Caller):
    """With `dry_run`, a change is checked and its effects are returned, but nothing is signed."""

    async def orgs(self) -> list[OrgSummary]:
        """An operator gets all organizations, and anybody else those that they are a member of."""
        return [row async for row in self._rows(Role.AUTHORIZER, ListOrgs)]

    async def org(self, slug: str) -> Org:
        return await self._ask(Role.AUTHORIZER, GetOrg(_checked(slug)))

    async def org_attachments(self, slug: str) -> list[Attachment]:
        return [row async for row in self._rows(Role.AUTHORIZER, lambda after: ListAttachments(_checked(slug), after))]

    async def effective_policy(self, slug: str) -> EffectivePolicy:
        return await self._ask(Role.AUTHORIZER, GetEffectivePolicy(_checked(slug)))

    async def export_org(self, slug: str, *, since: float = 0, until: float | None = None) -> OrgExport:
        """Return the changes and decisions in this organization and below it, between two Unix times, by goal."""
        await self.org(slug)  # It refuses all but members.
        return await export_org(self, slug, await self.orgs(), since, time.time() if until is None else until)

    async def create_org(
        self,
        slug: str,
        *,
        parent: str | None = None,
        name: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> OrgOutcome:
        """Whoever makes an organization owns it."""
        under = None if parent is None else _checked(parent)
        return await change_org(self, slug, Create(under, name, dict(metadata or {})))

    async def update_org(
        self, slug: str, *, name: str | None = None, metadata: Mapping[str, str] | None = None
    ) -> OrgOutcome:
        """`metadata` replaces all that was there."""
        return await change_org(self, slug, SetDetails(name, None if metadata is None else dict(metadata)))

    async def move_org(self, slug: str, *, parent: str, dry_run: bool = False) -> OrgOutcome:
        return await change_org(self, slug, Move(_checked(parent)), dry_run=dry_run)

    async def suspend_org(self, slug: str, *, dry_run: bool = False) -> OrgOutcome:
        return await change_org(self, slug, SetStatus(OrgStatus.SUSPENDED), dry_run=dry_run)

    async def resume_org(self, slug: str, *, dry_run: bool = False) -> OrgOutcome:
        return await change_org(self, slug, SetStatus(OrgStatus.ACTIVE), dry_run=dry_run)

    async def archive_org(self, slug: str, *, dry_run: bool = False) -> OrgOutcome:
        """This cannot be undone."""
        return await change_org(self, slug, SetStatus(OrgStatus.ARCHIVED), dry_run=dry_run)

    async def put_org_policy(
        self, slug: str, policy: OrgPolicy | Mapping[str, object], *, dry_run: bool = False
    ) -> OrgOutcome:
        """Replace the organization's own policy. An empty one inherits everything."""
        checked = validated(policy, OrgPolicy, Reason.INVALID_POLICY)
        return await change_org(self, slug, PutPolicy(checked), dry_run=dry_run)

    async def add_org_member(self, slug: str, name: str, role: str) -> OrgOutcome:
        """Add a participant as a `viewer`, `member`, `admin` or `owner`, or change a member's role."""
        return await change_org(self, slug, validated({"name": name, "role": role or ""}, SetMember))

    async def remove_org_member(self, slug: str, name: str) -> OrgOutcome:
        return await change_org(self, slug, SetMember(name, None))

    async def attach(self, slug: str, kind: str, attachment_id: str, *, tags: Sequence[str] = ()) -> OrgOutcome:
        """Attach an `agent`, `workflow`, `telespace` or `goal` to an organization."""
        return await change_org(self, slug, validated({"kind": kind, "id": attachment_id, "tags": tags}, Attach))

    async def detach(self, slug: str, kind: str, attachment_id: str) -> OrgOutcome:
        return await change_org(self, slug, validated({"kind": kind, "id": attachment_id}, Detach))


async def change_org(caller: Caller, slug: str, change: Change, *, dry_run: bool = False) -> OrgOutcome:
    caller._require_role(*sorted(MEMBER_ROLES))
    if dry_run:
        return await caller._ask(Role.AUTHORIZER, PreviewOrgChange(_checked(slug), change))
    message = validated(
        OrgChange(caller.name, secrets.token_hex(16), int(time.time()), _checked(slug), change), OrgChange
    )
    return await caller._ask(Role.AUTHORIZER, ChangeOrg(await caller._sign(message)))


def _checked(slug: str) -> str:
    try:
        return cast(str, validated(slug, cast(Any, Slug)))
    except Refused:
        raise Refused(Reason.INVALID_INPUT, "a slug has 1 to 64 lowercase letters, digits and hyphens") from None
