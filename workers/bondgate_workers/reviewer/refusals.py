"""The two ways in which an operator turns a pending bond down: rejecting it, and replacing it with an amendment."""

from typing import Final

from msgspec import UNSET

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.amendments import Amend, AmendmentVeto, RegisterAmendment, amended_bond, require_amends
from bondgate_contracts.bonds.approvals import Rejection, require_answer_matches
from bondgate_contracts.bonds.candidate import Candidate, Manifest, verify_candidate
from bondgate_contracts.bonds.comments import GetComments
from bondgate_contracts.bonds.policy import require_acceptable
from bondgate_contracts.bonds.queries import Reject
from bondgate_contracts.bonds.revocation import Veto
from bondgate_contracts.identity.signatures import Verified, verify
from bondgate_contracts.identity.trust import Participant, Role
from bondgate_workers.reviewer.amended_text import note_removals
from bondgate_workers.reviewer.intake import Intake
from bondgate_workers.reviewer.tables import bonds, comments, items, phrases, standing
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.reviewer.votes import count_votes
from bondgate_workers.runtime.bond_lookup import BondLookup
from bondgate_workers.runtime.worker import Handlers, Worker
from bondgate_workers.storage import pruned
from bondgate_workers.storage.transaction import Transaction

_REGISTER_SECONDS: Final = 4


class RefusalHandlers:
    def __init__(self, worker: Worker, lookup: BondLookup, intake: Intake) -> None:
        self._worker, self._lookup, self._intake = worker, lookup, intake

    def handlers(self) -> Handlers:
        return {Reject: self.reject, GetComments: self.get_comments, Amend: self.amend}

    async def reject(self, query: Reject, _asker: Participant) -> None:
        worker = self._worker
        rejection = verify(query.rejection, Rejection, worker.trust())
        if rejection.comments != (query.comments.commitment if query.comments else UNSET):
            raise Refused(Reason.INVALID_REVIEW, "the comments are not those that the operator signed")
        async with worker.store.transaction() as transaction:
            bond = await bonds.get(transaction, query.bond_id)
            bond.require_pending(worker.now())
            require_answer_matches(rejection, bond.manifest.signed, worker.policy(bond.policy_id))
            await self._end(transaction, bond, "rejected")
            if query.comments:
                await comments.add(transaction, bond, query.comments.by_item)
            transaction.record(bond.bond_id, events.Rejected(rejection.by, rejection.reason, query.rejection))
            transaction.send(Veto(worker.name, query.rejection))
        await worker.flush_outbox()

    async def get_comments(self, query: GetComments, asker: Participant) -> dict[str, str]:
        """A comment may quote its item, and goes to a model. So a recall of the item, or of a phrase in it, ends it."""
        bond_id = await self._lookup.resolve(asker, query.bond_id)
        async with self._worker.store.transaction() as transaction:
            if await pruned.contains(transaction, bond_id):
                return {}
            given = await comments.of_bond(transaction, bond := await bonds.get(transaction, bond_id))
            barred = {position for position, _ in await phrases.barred_in(transaction, list(given.values()))}
            recalled = await items.recalled_ids(transaction, bond.text_number)
        return {
            item_id: given[item_id] for n, item_id in enumerate(given) if n not in barred and item_id not in recalled
        }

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
        await self._end(transaction, original, "amended")
        transaction.record(original.bond_id, events.Amended(amendment.message.by, amendment.signed))
        transaction.send(AmendmentVeto(worker.name, amendment.signed))

    async def _end(self, transaction: Transaction, bond: StoredBond, how: str) -> None:
        await self._intake.end(transaction, [bond.bond_id], how)
        await standing.end(transaction, [bond.bond_id])
