"""Answer queries about organizations, and apply members' signed changes."""

import asyncio
from itertools import islice
from typing import Final

from bondgate_contracts.audit.events import OrgChanged
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.signatures import verify
from bondgate_contracts.identity.trust import Participant, Role
from bondgate_contracts.orgs.changes import Attach, Change, Detach, OrgChange
from bondgate_contracts.orgs.policy import EffectivePolicy
from bondgate_contracts.orgs.queries import (
    ChangeOrg,
    GetEffectivePolicy,
    GetOrg,
    GetOrgLimits,
    ListAttachments,
    ListOrgs,
    OrgOutcome,
    PreviewOrgChange,
)
from bondgate_contracts.orgs.records import Attachment, AttachmentKind, Org, OrgRole, OrgStatus, OrgSummary
from bondgate_contracts.wire.requests import Page
from bondgate_policies.orgs.changes import Changed, apply_change, attachment_after, owners_of, require_role
from bondgate_policies.orgs.effects import outcome_of
from bondgate_policies.orgs.limits import ACTION_FIELDS
from bondgate_policies.orgs.tree import OrgTree
from bondgate_workers.authorizer.org_store import OrgScope, OrgStore
from bondgate_workers.authorizer.tables import actions, orgs
from bondgate_workers.runtime.worker import Handlers, Worker
from bondgate_workers.storage.transaction import Transaction

_ORGS_PER_PAGE: Final = 2_000


class OrgHandlers:
    def __init__(self, worker: Worker, store: OrgStore) -> None:
        self._worker, self._store = worker, store

    def handlers(self) -> Handlers:
        return {
            ChangeOrg: self.change,
            PreviewOrgChange: self.preview,
            ListOrgs: self.list_orgs,
            GetOrg: self.get,
            ListAttachments: self.list_attachments,
            GetEffectivePolicy: self.get_effective_policy,
            GetOrgLimits: self.get_limits,
        }

    async def warnings(self) -> list[str]:
        async with self._worker.store.transaction() as transaction:
            tree, participants = await self._store.tree(transaction), self._worker.trust().participants
        in_use = (each for each in tree.orgs.values() if each.status is not OrgStatus.ARCHIVED)
        if not (slugs := [each.slug for each in in_use if not owners_of(each, participants)]):
            return []
        advice = f"an administrator names one with `bondgate org member add {slugs[0]} NAME --role owner`"
        return [f"no owner is left in this home for {count(len(slugs), 'organization')}; {advice}"]

    async def change(self, query: ChangeOrg, _asker: Participant) -> OrgOutcome:
        """The role that counts is the signer's, whoever relays the message."""
        worker = self._worker
        message = verify(query.org_change, OrgChange, trust := worker.trust())
        slug, change, expires_at = message.org, message.change, message.at + limits.ORG_CHANGE_AGE_SECONDS_MAX
        async with worker.store.transaction() as transaction:
            if not worker.revocations.epoch <= message.at <= worker.now() + limits.CLOCK_SKEW_SECONDS:
                raise Refused(Reason.EXPIRED, "the change is dated before a restore, or in the future; make it again")
            if worker.now() > expires_at:
                raise Refused(
                    Reason.EXPIRED, "the change was signed too long ago; compare the clocks, or make it again"
                )
            if not await orgs.mark_applied(transaction, message.nonce, expires_at):
                raise Refused(Reason.ALREADY_DECIDED, "this change has already been made")
            before, goal = await self._store.tree(transaction), None
            changed = await self._decide(transaction, before, slug, change, trust.participants[message.by])
            if isinstance(change, Attach | Detach):
                goal = change.id if change.kind is AttachmentKind.GOAL else None
                new = changed.new if isinstance(changed.new, Attachment) else None
                await orgs.set_attachment(transaction, slug, change.kind, change.id, new)
            else:
                await self._store.save(transaction, changed.tree, slug)
            fact = OrgChanged(message.by, change.action, changed.target, changed.old, changed.new, query.org_change)
            # A move is filed under the root that it leaves.
            transaction.record(
                None, OrgScope(before if slug in before.orgs else changed.tree, slug, goal).added_to(fact)
            )
        return await asyncio.to_thread(outcome_of, before, changed.tree, slug)

    async def preview(self, query: PreviewOrgChange, asker: Participant) -> OrgOutcome:
        async with self._worker.store.transaction() as transaction:
            before = await self._store.tree(transaction)
            changed = await self._decide(transaction, before, query.org, query.change, asker)
        return await asyncio.to_thread(outcome_of, before, changed.tree, query.org)

    async def list_orgs(self, query: ListOrgs, asker: Participant) -> Page[OrgSummary]:
        async with self._worker.store.transaction() as transaction:
            tree = await self._store.tree(transaction)
        scanned = list(islice(tree.orgs.values(), query.after, query.after + _ORGS_PER_PAGE))
        rows = [
            OrgSummary(each.slug, each.parent, each.name, each.status, each.members.get(asker.name))
            for each in scanned
            if asker.role is Role.OPERATOR or asker.name in each.members
        ]
        return Page(rows, query.after + len(scanned), len(scanned) == _ORGS_PER_PAGE)

    async def get(self, query: GetOrg, asker: Participant) -> Org:
        async with self._worker.store.transaction() as transaction:
            return (await self._tree_for_viewer(transaction, query.org, asker))[query.org]

    async def list_attachments(self, query: ListAttachments, asker: Participant) -> Page[Attachment]:
        async with self._worker.store.transaction() as transaction:
            await self._tree_for_viewer(transaction, query.org, asker)
            return await orgs.attachments(transaction, query.org, query.after)

    async def get_effective_policy(self, query: GetEffectivePolicy, asker: Participant) -> EffectivePolicy:
        async with self._worker.store.transaction() as transaction:
            return (await self._tree_for_viewer(transaction, query.org, asker)).effective(query.org)

    async def get_limits(self, query: GetOrgLimits, _gateway: Participant) -> EffectivePolicy | None:
        async with self._worker.store.transaction() as transaction:
            scope = await self._store.scope(transaction, await actions.get_policy(transaction, query.policy_id))
        if scope.org is None:
            return None
        whole = scope.tree.effective(scope.org)
        return EffectivePolicy({field: whole.policy[field] for field in ACTION_FIELDS}, {}, whole.inactive)

    async def _decide(
        self, transaction: Transaction, tree: OrgTree, slug: str, change: Change, by: Participant
    ) -> Changed:
        if not isinstance(change, Attach | Detach):
            return apply_change(tree, slug, change, by, self._worker.trust().participants)
        present = await orgs.find_attachment(transaction, slug, change.kind, change.id)
        of_its_kind = await orgs.count_attachments(transaction, slug, change.kind)
        return Changed(tree, change.id, present, attachment_after(tree, slug, change, by, present, of_its_kind))

    async def _tree_for_viewer(self, transaction: Transaction, slug: str, asker: Participant) -> OrgTree:
        tree = await self._store.tree(transaction)
        require_role(tree[slug], asker.name, OrgRole.VIEWER)
        return tree
