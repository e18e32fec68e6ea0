"""Queue candidates, count operators' answers, and send decided bonds to the policy filter."""

from contextlib import suppress
from typing import Literal

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.approvals import Rejection, require_answer_matches, verify_approval
from bondgate_contracts.bonds.candidate import Candidate, Origin, verify_candidate
from bondgate_contracts.bonds.policy import Policy, require_acceptable
from bondgate_contracts.bonds.queries import (
    Approve,
    GetCandidate,
    GetEarlier,
    GetOrigin,
    GetStandingIds,
    HeldCandidate,
    ListPending,
    ListStanding,
    PendingBond,
    Reject,
    ReviewProgress,
    StandingApproval,
)
from bondgate_contracts.bonds.quorum import Grounds, Tally, tally
from bondgate_contracts.bonds.revocation import Entry, Revocation, Veto
from bondgate_contracts.identity.signatures import Verified, verify
from bondgate_contracts.identity.trust import Participant
from bondgate_contracts.wire.requests import Page
from bondgate_workers.reviewer.overview import OverviewHandlers
from bondgate_workers.reviewer.phrases import bar_new_items
from bondgate_workers.reviewer.recall import RecallHandlers
from bondgate_workers.reviewer.release import Releases
from bondgate_workers.reviewer.tables import SCHEMA, bonds, items, standing
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.runtime.bond_lookup import BondLookup, visible_service
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers
from bondgate_workers.storage.transaction import Transaction


class Reviewer(StreamWorker[Candidate]):
    consumes = Candidate
    schema = SCHEMA

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self._lookup = BondLookup(self)
        self._releases = Releases(self)
        self._recalls = RecallHandlers(self, self._lookup)

    def handlers(self) -> Handlers:
        return {
            **self._recalls.handlers(),
            **OverviewHandlers(self, self._lookup, self._tally).handlers(),
            ListPending: self.list_pending,
            ListStanding: self.list_standing,
            GetStandingIds: self.get_standing_ids,
            GetOrigin: self.get_origin,
            GetCandidate: self.get_candidate,
            GetEarlier: self.get_earlier,
            Approve: self.approve,
            Reject: self.reject,
        }

    async def handle(self, received: Verified[Candidate]) -> None:
        candidate, bond_id = received.message, received.message.about
        manifest = Verified(verify_candidate(candidate, self.trust()), candidate.manifest)
        policy = self.policy(manifest.message.policy_id)
        require_acceptable(candidate.items, policy)
        async with self.store.transaction() as transaction:
            bond = await bonds.add(transaction, bond_id, manifest, self.now() + policy.review_rules.window_seconds)
            if bond is None:
                return
            await items.add(transaction, bond.number, candidate, received.signed.payload)
            await bar_new_items(transaction, bond.number, [item.text for item in candidate.items])
            counted, log = await self._tally(transaction, bond, policy), self.revocations.log
            ended = "revoked" if bond_id in log.targets else "retired" if bond_id in log.retired else None
            item_ids, waits = [item.id for item in candidate.items], bool(counted.undecided) and not ended
            transaction.record(bond_id, events.Queued(candidate.manifest, item_ids, bond.review_by, waits))
            if waits:
                await bonds.require_below_pending_limit(
                    transaction, manifest.message.by, self.home.settings.pending_bonds_max, now=self.now()
                )
            elif not ended:
                await self._releases.decide(transaction, bond, counted, policy)
            else:
                await bonds.end(transaction, bond_id, ended, now=self.now())
                if asker := await bonds.purged_by(transaction, bond_id):
                    await items.erase(transaction, bond.number)
                    transaction.record(bond_id, events.Purged(asker))
        if counted.grounds.precedents:
            await self._releases.send_held(bond_id)

    async def approve(self, query: Approve, _asker: Participant) -> ReviewProgress:
        async with self.store.transaction() as transaction:
            bond = await bonds.get(transaction, query.bond_id)
            bond.require_pending(self.now())
            policy = self.policy(bond.policy_id)
            approval = verify_approval(query.approval, bond.manifest.signed, policy, self.trust())
            before = await self._tally(transaction, bond, policy)
            is_replay = query.approval.digest in {each.digest for each in before.grounds.approvals}
            if is_replay or not before.open_to(approval.by):
                raise Refused(Reason.ALREADY_DECIDED, f"{approval.by} has already answered for this bond")
            given = Verified(approval, query.approval)
            counted = before.adding(given)
            counted.require_timely(self.now())
            await bonds.add_approval(transaction, bond, query.approval)
            version = self.policy_versions().get(policy.digest, 0)
            standing_id = await standing.add(transaction, bond.number, given, version) if approval.not_after else None
            approved = events.Approved(approval.by, len(approval.approved), query.approval, approval.not_after)
            transaction.record(bond.bond_id, approved)
            if not counted.undecided:
                await self._releases.decide(transaction, bond, counted, policy)
        if counted.grounds.precedents:
            await self._releases.send_held(bond.bond_id)
        await self.flush_outbox()
        return ReviewProgress(
            bond.bond_id, bool(counted.undecided), counted.operators, counted.rules.quorum, standing_id
        )

    async def reject(self, query: Reject, _asker: Participant) -> None:
        rejection = verify(query.rejection, Rejection, self.trust())
        async with self.store.transaction() as transaction:
            bond = await bonds.get(transaction, query.bond_id)
            bond.require_pending(self.now())
            require_answer_matches(rejection, bond.manifest.signed, self.policy(bond.policy_id))
            await bonds.end(transaction, bond.bond_id, "rejected", now=self.now())
            await standing.end(transaction, bond.bond_id)
            transaction.record(bond.bond_id, events.Rejected(rejection.by, rejection.reason, query.rejection))
            transaction.send(Veto(self.name, query.rejection))
        await self.flush_outbox()

    async def list_pending(self, query: ListPending, asker: Participant) -> Page[PendingBond]:
        await self.catch_up()
        async with self.store.transaction() as transaction:
            return await bonds.pending(transaction, visible_service(asker), query.after, now=self.now())

    async def list_standing(self, query: ListStanding, asker: Participant) -> Page[StandingApproval]:
        in_force = self.policy_versions()
        async with self.store.transaction() as transaction:
            await standing.drop_outdated(transaction, in_force)
            return await standing.listed(transaction, visible_service(asker), query.after, now=self.now())

    async def get_standing_ids(self, query: GetStandingIds, service: Participant) -> dict[str, list[str]]:
        async with self.store.transaction() as transaction:
            return await standing.item_ids(
                transaction, service.name, query.policy_id, query.fingerprints, now=self.now()
            )

    async def get_origin(self, query: GetOrigin, asker: Participant) -> Origin:
        bond_id = await self._lookup.resolve(asker, query.bond)
        async with self.store.transaction() as transaction:
            manifest = (await bonds.get(transaction, bond_id)).manifest
        return Origin(bond_id, manifest.message.by, manifest.message.policy_id, manifest.signed)

    async def get_candidate(self, query: GetCandidate, asker: Participant) -> HeldCandidate:
        bond_id = await self._lookup.resolve(asker, query.bond)
        async with self.store.transaction() as transaction:
            bond = await bonds.get(transaction, bond_id)
            candidate = await items.candidate_of(transaction, bond.number)
            recalled = await items.recalled_in(transaction, bond.number)
            counted = await self._tally(transaction, bond, self.policy(bond.policy_id))
        progress = ReviewProgress(bond_id, bond.is_pending(self.now()), counted.operators, counted.rules.quorum)
        settled: dict[int, Literal["approved", "declined"]] = {}
        if progress.pending:
            approved, declined = counted.settled_for(asker.name)
            settled = {position: "approved" if position in approved else "declined" for position in approved | declined}
        return HeldCandidate(candidate, progress, recalled, settled)

    async def get_earlier(self, query: GetEarlier, asker: Participant) -> list[str]:
        bond_id = await self._lookup.resolve(asker, query.bond_id)
        async with self.store.transaction() as transaction:
            return await bonds.earlier(transaction, await bonds.get(transaction, bond_id))

    async def on_revocations(self, transaction: Transaction, entries: list[Entry]) -> None:
        for entry in entries:
            await bonds.end(transaction, entry.target, "retired" if entry.retired else "revoked", now=self.now())
            for relied_on in () if entry.retired else await standing.end(transaction, entry.target):
                transaction.send(
                    Revocation(self.name, relied_on, f"the bond {entry.target} rested on it, and is revoked")
                )

    async def tick(self) -> None:
        """Erase the text of bonds that ended more than `retention_days` ago."""
        ended_by = self.now() - self.home.settings.retention_days * 86_400
        async with self.store.transaction() as transaction:
            await standing.drop_ended(transaction, now=self.now())
            with suppress(Unavailable):  # A broken policy file ends nothing.
                await standing.drop_outdated(transaction, self.policy_versions())
            for number in await bonds.past_retention(transaction, ended_by):
                await items.erase(transaction, number)
        await super().tick()
        await self._releases.send_held()

    async def require_ready(self) -> None:
        await super().require_ready()
        self.policies()

    async def _tally(self, transaction: Transaction, bond: StoredBond, policy: Policy) -> Tally:
        service, version = bond.manifest.message.by, self.policy_versions().get(policy.digest, 0)
        precedents, digests = await standing.precedents(
            transaction, bond.number, service, policy.digest, version, now=self.now()
        )
        grounds = Grounds(bond.approvals, precedents)
        return tally(bond.manifest, grounds, digests, policy, self.trust(), self.revocations.log.targets)
