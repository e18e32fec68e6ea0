"""Queue candidates, count operators' answers, and send decided bonds to the policy filter."""

from contextlib import suppress
from typing import Literal

from msgspec import UNSET
from msgspec.structs import replace

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.approvals import verify_approval
from bondgate_contracts.bonds.candidate import Candidate, Origin, verify_candidate
from bondgate_contracts.bonds.editions import document_key
from bondgate_contracts.bonds.policy import require_acceptable
from bondgate_contracts.bonds.queries import (
    Approve,
    ConfirmRevocations,
    GetCandidate,
    GetEarlier,
    GetOrigin,
    GetStandingIds,
    HeldCandidate,
    ListPending,
    ListStanding,
    ReviewProgress,
    StandingApproval,
)
from bondgate_contracts.bonds.revocation import Entry, Revocation
from bondgate_contracts.identity.signatures import Verified
from bondgate_contracts.identity.trust import Participant, Right
from bondgate_contracts.wire.health import CatchUp
from bondgate_contracts.wire.requests import without_fields
from bondgate_workers.reviewer.amendments import AmendmentHandlers
from bondgate_workers.reviewer.archive import ItemArchive
from bondgate_workers.reviewer.documents import DocumentHandlers
from bondgate_workers.reviewer.erasure import ErasureHandlers
from bondgate_workers.reviewer.intake import Intake
from bondgate_workers.reviewer.overview import OverviewHandlers
from bondgate_workers.reviewer.recall import RecallHandlers
from bondgate_workers.reviewer.rejections import RejectionHandlers
from bondgate_workers.reviewer.release import Releases, recalled_items
from bondgate_workers.reviewer.tables import SCHEMA, answers, bonds, declines, editions, items, standing
from bondgate_workers.reviewer.votes import base_of, count_votes, edition_context, keep_answer
from bondgate_workers.runtime.bond_lookup import BondLookup, visible_service
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.retention import DAY_SECONDS
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers
from bondgate_workers.storage import pruned
from bondgate_workers.storage.transaction import Transaction


class Reviewer(StreamWorker[Candidate]):
    consumes = Candidate
    schema = SCHEMA

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self.store.needs_scrub = True
        self._lookup = BondLookup(self)
        self._releases = Releases(self)
        self._documents = DocumentHandlers(self, self._releases)
        self._intake = Intake(self, self._releases, self._documents.note_change)
        self._archive = ItemArchive(self)
        self._recalls = RecallHandlers(self, self._lookup, self._archive)

    def handlers(self) -> Handlers:
        return {
            **self._recalls.handlers(),
            **ErasureHandlers(self).handlers(),
            **self._documents.handlers(),
            **RejectionHandlers(self, self._lookup, self._intake).handlers(),
            **AmendmentHandlers(self, self._intake).handlers(),
            **OverviewHandlers(self, self._lookup).handlers(),
            CatchUp: lambda _query, _asker: self.catch_up(),
            ListPending: self.list_pending,
            ListStanding: self.list_standing,
            GetStandingIds: self.get_standing_ids,
            GetOrigin: self.get_origin,
            GetCandidate: self.get_candidate,
            GetEarlier: self.get_earlier,
            ConfirmRevocations: self.confirm,
            Approve: self.approve,
        }

    async def handle(self, received: Verified[Candidate]) -> None:
        candidate = received.message
        manifest = Verified(verify_candidate(candidate, self.trust()), candidate.manifest)
        if manifest.message.amends:
            raise Refused(Reason.NOT_PERMITTED, "only its operator may submit an amendment")
        require_acceptable(candidate.items, self.policy(manifest.message.policy_id))
        async with self.store.transaction() as transaction:
            bond = await self._intake.add(transaction, candidate, manifest)
        await self._intake.after_commit(bond)

    async def approve(self, query: Approve, _asker: Participant) -> ReviewProgress:
        async with self.store.transaction() as transaction:
            bond = await bonds.get(transaction, query.bond_id)
            bond.require_pending(self.now())
            policy = self.policy(bond.policy_id)
            approval = verify_approval(query.approval, bond.manifest.signed, policy, self.trust())
            before = await count_votes(self, transaction, bond, policy)
            is_replay = query.approval.digest in {each.digest for each in before.grounds.approvals}
            if is_replay or not before.open_to(approval.by):
                raise Refused(Reason.ALREADY_DECIDED, f"{approval.by} has already answered for this bond")
            given = Verified(approval, query.approval)
            counted = before.adding(given)
            counted.require_timely(self.now())
            await bonds.add_approval(transaction, bond, query.approval)
            standing_id = await keep_answer(self, transaction, bond, given)
            approved = events.Approved(approval.by, len(approval.approved), query.approval, approval.not_after)
            transaction.record(bond.bond_id, approved)
            if not counted.undecided:
                await self._releases.decide(transaction, bond, counted, policy)
            completed = await self._releases.decide_completed(transaction, bond, policy)
        await self._intake.after_commit(bond)
        for bond_id in completed:
            await self._releases.send_held(bond_id)
        await self.flush_outbox()
        return ReviewProgress(
            bond.bond_id, bool(counted.undecided), counted.operators, counted.rules.quorum, standing_id
        )

    async def list_pending(self, query: ListPending, asker: Participant) -> object:
        await self.catch_up()
        async with self.store.transaction() as transaction:
            page = await bonds.pending(transaction, visible_service(asker), query.after, now=self.now())
        return page if query.version else without_fields(page, "title", "collection", "is_renewal")

    async def list_standing(self, query: ListStanding, asker: Participant) -> object:
        in_force = self.policy_versions()
        async with self.store.transaction() as transaction:
            await standing.drop_outdated(transaction, in_force)
            if not query.after and (ended := {*self.home.listed().history.keys} - {*self.trust().keys}):
                await standing.drop_signed_by(transaction, ended)
            page = await standing.listed(transaction, visible_service(asker), query.after, now=self.now())
        page = replace(page, rows=[each for each in page.rows if self._still_counts(each)])
        return page if query.version else without_fields(page, "title", "collection", "ends_soon")

    def _still_counts(self, approval: StandingApproval) -> bool:
        present = self.trust().participants
        operator = present.get(approval.operator)
        return approval.service in present and operator is not None and operator.has_right(Right.REVIEW)

    async def get_standing_ids(self, query: GetStandingIds, service: Participant) -> dict[str, list[str]]:
        async with self.store.transaction() as transaction:
            if query.title:
                origins = await editions.approved(transaction, document_key(service.name, query.policy_id, query.title))
            else:
                origins = await standing.plain_origins(transaction, service.name, query.policy_id, now=self.now())
            return await items.ids_by_text(transaction, origins, query.fingerprints)

    async def get_origin(self, query: GetOrigin, asker: Participant) -> Origin:
        bond_id = await self._lookup.resolve(asker, query.bond)
        async with self.store.transaction() as transaction:
            if await pruned.contains(transaction, bond_id):  # The caller then asks the auditor.
                raise Refused(Reason.UNKNOWN_BOND, "the reviewer has pruned the bond")
            manifest = (await bonds.get(transaction, bond_id)).manifest
        return Origin(bond_id, manifest.message.service, manifest.message.policy_id, manifest.signed)

    async def get_candidate(self, query: GetCandidate, asker: Participant) -> HeldCandidate:
        bond_id = await self._lookup.resolve(asker, query.bond)
        async with self.store.transaction() as transaction:
            bond = await bonds.get(transaction, bond_id)
            candidate, recalled = await items.candidate_of(transaction, bond), await recalled_items(transaction, bond)
            edition = await edition_context(self, transaction, bond, candidate, asker.name) if bond.edition else UNSET
            counted = await count_votes(self, transaction, bond, self.policy(bond.policy_id))
        progress = ReviewProgress(bond_id, bond.is_pending(self.now()), counted.operators, counted.rules.quorum)
        settled: dict[int, Literal["approved", "declined"]] = {}
        if progress.pending:
            approved, declined = counted.settled_for(asker.name)
            settled = {position: "approved" if position in approved else "declined" for position in approved | declined}
        return HeldCandidate(candidate, progress, recalled, settled, edition)

    async def get_earlier(self, query: GetEarlier, asker: Participant) -> list[str]:
        bond_id = await self._lookup.resolve(asker, query.bond_id)
        async with self.store.transaction() as transaction:
            if (bond := await bonds.get(transaction, bond_id)).edition is None:
                return await bonds.earlier(transaction, bond)
            return [base.bond_id] if (base := await base_of(transaction, bond)) else []

    async def confirm(self, query: ConfirmRevocations, _asker: Participant) -> None:
        await self.revocations.require_length(query.length)

    async def on_revocations(self, transaction: Transaction, entries: list[Entry]) -> None:
        revoked = [entry.target for entry in entries if not entry.retired]
        await self._intake.end(transaction, [entry.target for entry in entries if entry.retired], "retired")
        await self._intake.end(transaction, revoked, "revoked")
        await answers.withdraw(transaction, revoked)
        await declines.withdraw(transaction, revoked)
        for relied_on, bond_id in await standing.end(transaction, revoked):
            transaction.send(Revocation(self.name, relied_on, f"the bond {bond_id} rested on it, and is revoked"))

    async def tick(self) -> None:
        """Warn of standing approvals that end soon, and erase the text of bonds that ended `retention_days` ago."""
        now = self.confirmed_now()
        ended_by = now - self.home.settings.retention_days * DAY_SECONDS
        async with self.store.transaction() as transaction:
            await standing.drop_ended(transaction, now=now)
            with suppress(Unavailable):  # A broken policy file ends nothing, and neither does one that is behind.
                self.revocations.require_current_trust()
                await standing.drop_outdated(transaction, self.policy_versions())
            for operator, collection, approvals, not_after in await standing.take_lapsing(transaction, now=now):
                name = collection and events.name_or_placeholder(collection)
                transaction.record(None, events.Lapsing(operator, name, approvals, not_after))
            for number in await bonds.past_retention(transaction, ended_by):
                await items.erase(transaction, number)
        await super().tick()
        await self._releases.send_held()

    async def prune(self, ended_before: int) -> bool:
        return await self._archive.prune(ended_before)

    async def require_ready(self) -> None:
        await super().require_ready()
        self.policies()
