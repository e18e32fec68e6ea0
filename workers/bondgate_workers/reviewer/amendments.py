"""An operator replaces a pending bond with an amendment."""

from typing import Final

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.amendments import Amend, AmendmentVeto, RegisterAmendment, amended_bond, require_amends
from bondgate_contracts.bonds.candidate import Candidate, Manifest, verify_candidate
from bondgate_contracts.bonds.policy import require_acceptable
from bondgate_contracts.identity.signatures import Verified
from bondgate_contracts.identity.trust import Participant, Role
from bondgate_workers.reviewer.amended_text import note_removals
from bondgate_workers.reviewer.intake import Intake
from bondgate_workers.reviewer.tables import bonds, items
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.reviewer.votes import count_votes
from bondgate_workers.runtime.worker import Handlers, Worker
from bondgate_workers.storage.transaction import Transaction

_REGISTER_SECONDS: Final = 4


class AmendmentHandlers:
    def __init__(self, worker: Worker, intake: Intake) -> None:
        self._worker, self._intake = worker, intake

    def handlers(self) -> Handlers:
        return {Amend: self.amend}

    async def amend(self, query: Amend, _asker: Participant) -> None:
        """The edges come first, so that there is no moment at which a recall would miss the amendment (G10)."""
        worker, candidate = self._worker, query.candidate
        manifest = Verified(verify_candidate(candidate, worker.trust()), candidate.manifest)
        async with worker.store.transaction() as transaction:
            original, changed = await self._check(transaction, candidate, manifest.message)
        edges = RegisterAmendment(manifest.signed, original.manifest.signed)
        if revoked := await worker.bus.ask(Role.REVOCATION, edges, _REGISTER_SECONDS):
            raise Refused(Reason.REVOKED, f"it would derive from {revoked}, which is revoked")
        async with worker.store.transaction() as transaction:
            (original := await bonds.get(transaction, original.bond_id)).require_pending(worker.now())
            await self._replace(transaction, original, manifest, changed)
            bond = await self._intake.add(transaction, candidate, manifest)
            if bond:
                await note_removals(transaction, bond, candidate.texts, changed)
        await self._intake.after_commit(bond)
        await worker.flush_outbox()

    async def _check(
        self, transaction: Transaction, candidate: Candidate, manifest: Manifest
    ) -> tuple[StoredBond, list[int]]:
        """Return the original, and the positions that the amendment changes."""
        original = await bonds.get(transaction, amended_bond(manifest))
        original.require_pending(self._worker.now())
        policy = self._worker.policy(original.policy_id)
        if not policy.review_rules.admits(manifest.by):
            raise Refused(Reason.NOT_PERMITTED, f"the policy {policy.policy_id} does not list {manifest.by}")
        require_acceptable(candidate.items, policy)
        return original, require_amends(candidate, await items.candidate_of(transaction, original), policy)

    async def _replace(
        self, transaction: Transaction, original: StoredBond, amendment: Verified[Manifest], changed: list[int]
    ) -> None:
        """A changed item does not count as declined, since most of it may yet be released in the amendment."""
        worker = self._worker
        if original.number == original.text_number:  # A renewal's texts have been released before.
            counted = await count_votes(worker, transaction, original, worker.policy(original.policy_id))
            await items.mark_declined(transaction, original.number, counted.declined.difference(changed))
        await self._intake.turn_down(transaction, original, "amended")
        transaction.record(original.bond_id, events.Amended(amendment.message.by, amendment.signed))
        transaction.send(AmendmentVeto(worker.name, amendment.signed))
