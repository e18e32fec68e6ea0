"""The reviewer's part in keeping documents live: list them, renew their leases, and renew their approvals."""

import time

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.approvals import verify_approval
from bondgate_contracts.bonds.candidate import Candidate, Manifest, bond_id_of
from bondgate_contracts.bonds.documents import (
    Document,
    GetDocumentsVersion,
    GetStandingApproval,
    GetTitles,
    ListDocuments,
    ListReplaced,
    Renew,
    RenewApproval,
)
from bondgate_contracts.bonds.editions import require_plausible_number
from bondgate_contracts.bonds.policy import require_acceptable
from bondgate_contracts.bonds.queries import ReviewProgress
from bondgate_contracts.bonds.quorum import Tally, standing_id
from bondgate_contracts.identity.signatures import Signed, Verified, verify
from bondgate_contracts.identity.trust import Participant
from bondgate_contracts.wire.requests import Page
from bondgate_workers.reviewer.release import Releases
from bondgate_workers.reviewer.tables import bonds, document_list, editions, items, standing
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.reviewer.tables.document_list import InForce
from bondgate_workers.reviewer.votes import count_votes, keep_answer
from bondgate_workers.runtime.bond_lookup import visible_service
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers
from bondgate_workers.storage.transaction import Transaction


class DocumentHandlers:
    def __init__(self, worker: StreamWorker[Candidate], releases: Releases) -> None:
        self._worker, self._releases = worker, releases
        self._version = time.time_ns() // 1000  # So that a restart changes it too.

    def handlers(self) -> Handlers:
        return {
            ListDocuments: self.list_documents,
            GetDocumentsVersion: self.get_version,
            ListReplaced: self.list_replaced,
            GetTitles: self.get_titles,
            Renew: self.renew,
            GetStandingApproval: self.get_standing_approval,
            RenewApproval: self.renew_approval,
        }

    def note_change(self) -> None:
        self._version += 1

    async def get_version(self, _query: GetDocumentsVersion, _asker: Participant) -> int:
        return self._version + self._worker.revocations.epoch + len(self._worker.trust().ended)

    async def list_documents(self, query: ListDocuments, asker: Participant) -> Page[Document]:
        worker = self._worker
        if query.drained:
            try:
                await worker.require_drained()
            except Unavailable as error:
                raise Unavailable(error.waiting_on, str(error), Reason.TIMEOUT) from None
        async with worker.store.transaction() as transaction:
            in_force = InForce(worker.policy_versions(), worker.trust(), worker.revocations.log.keys, worker.now())
            return await document_list.page(transaction, visible_service(asker), query, in_force)

    async def list_replaced(self, query: ListReplaced, asker: Participant) -> list[str]:
        async with self._worker.store.transaction() as transaction:
            return await editions.replaced_lately(
                transaction, query.key, visible_service(asker), now=self._worker.now()
            )

    async def get_titles(self, query: GetTitles, asker: Participant) -> dict[str, str]:
        await self._worker.catch_up()
        async with self._worker.store.transaction() as transaction:
            return await editions.titles(transaction, query.bonds, visible_service(asker))

    async def renew(self, query: Renew, service: Participant) -> ReviewProgress:
        """A renewal that no standing approval covers waits for review, like any other bond."""
        worker, bond_id = self._worker, bond_id_of(query.manifest)
        manifest = verify(query.manifest, Manifest, worker.trust())
        if manifest.by != service.name or manifest.renews is None:
            raise Refused(Reason.NOT_PERMITTED, "a service may renew only an edition that it submitted")
        require_plausible_number(manifest.renews.number, now=worker.now())
        policy = worker.policy(manifest.policy_id)
        worker.revocations.require_current()
        async with worker.store.transaction() as transaction:
            first = await bonds.get(transaction, manifest.renews.of)
            if first.edition != first.number or not manifest.is_same_edition(first.manifest.message):
                raise Refused(Reason.INVALID_CANDIDATE, "the renewal is not of the edition that it names")
            await _require_current(transaction, first)
            candidate = await items.candidate_of(transaction, first)
            require_acceptable(candidate.items, policy)
            if bond := await self._waiting_renewal(transaction, first):
                counted = await count_votes(worker, transaction, bond, policy)
            else:
                review_by = worker.now() + policy.review_rules.window_seconds
                bond = await bonds.add(
                    transaction, bond_id, Verified(manifest, query.manifest), review_by, first.number
                )
                if bond is None:
                    raise Refused(Reason.ALREADY_EXISTS, "this renewal has been submitted before")
                counted = await self._releases.queue(transaction, bond, candidate, policy)
            if counted.undecided:
                await editions.note_waiting(transaction, bond)
                self.note_change()
        await self._releases.send_held(bond.bond_id)
        await worker.flush_outbox()
        return ReviewProgress(bond.bond_id, bool(counted.undecided), counted.operators, counted.rules.quorum)

    async def get_standing_approval(self, query: GetStandingApproval, _operator: Participant) -> Signed:
        async with self._worker.store.transaction() as transaction:
            return await standing.signed_approval(transaction, query.id)

    async def renew_approval(self, query: RenewApproval, _operator: Participant) -> ReviewProgress:
        worker = self._worker
        async with worker.store.transaction() as transaction:
            bond = await bonds.get(transaction, query.bond_id)
            policy = worker.policy(bond.policy_id)
            given = Verified(
                verify_approval(query.approval, bond.manifest.signed, policy, worker.trust()), query.approval
            )
            approval = given.message
            if approval.not_after is None or bond.outcome != "decided":
                raise Refused(Reason.INVALID_REVIEW, "a renewed approval needs an end, and a bond that has left review")
            Tally([], 0, policy.review_rules).adding(given).require_timely(worker.now())
            approval_id = standing_id(query.approval)
            progress = ReviewProgress(bond.bond_id, False, [approval.by], policy.review_rules.quorum, approval_id)
            if bond.edition:
                await _require_current(transaction, bond)
            if await standing.is_repeat(transaction, approval_id):
                return progress
            after = (
                None if bond.edition else await standing.hand_over(transaction, bond.number, approval.by, approval_id)
            )
            await keep_answer(worker, transaction, bond, given, after)
            approved = events.Approved(approval.by, len(approval.approved), query.approval, approval.not_after)
            transaction.record(bond.bond_id, approved)
            completed = await self._releases.decide_completed(transaction, bond, policy)
        for bond_id in completed:
            self.note_change()
            await self._releases.send_held(bond_id)
        await worker.flush_outbox()
        return progress

    async def _waiting_renewal(self, transaction: Transaction, bond: StoredBond) -> StoredBond | None:
        waiting = (await editions.get(transaction, bond.text_number)).waiting
        renewal = await bonds.get(transaction, waiting) if waiting else None
        return renewal if renewal and renewal.is_pending(self._worker.now()) else None


async def _require_current(transaction: Transaction, bond: StoredBond) -> None:
    edition = await editions.get(transaction, bond.text_number)
    if edition.ended:
        code = Reason.RETIRED if edition.ended == "retired" else Reason.REVOKED
        raise Refused(code, f"the edition was {edition.ended}, so it is not renewed")
    if not edition.is_current:
        raise Refused(Reason.RETIRED, "it is not the document's approved edition, so it is not renewed")
