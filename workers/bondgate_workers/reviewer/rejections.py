"""An operator rejects a pending bond, with comments that its service can fetch."""

from msgspec import UNSET

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.approvals import Rejection, require_answer_matches
from bondgate_contracts.bonds.comments import GetComments
from bondgate_contracts.bonds.queries import Reject
from bondgate_contracts.bonds.revocation import Veto
from bondgate_contracts.identity.signatures import verify
from bondgate_contracts.identity.trust import Participant
from bondgate_workers.reviewer.intake import Intake
from bondgate_workers.reviewer.tables import bonds, comments, items, phrases
from bondgate_workers.runtime.bond_lookup import BondLookup
from bondgate_workers.runtime.worker import Handlers, Worker
from bondgate_workers.storage import pruned


class RejectionHandlers:
    def __init__(self, worker: Worker, lookup: BondLookup, intake: Intake) -> None:
        self._worker, self._lookup, self._intake = worker, lookup, intake

    def handlers(self) -> Handlers:
        return {Reject: self.reject, GetComments: self.get_comments}

    async def reject(self, query: Reject, _asker: Participant) -> None:
        worker = self._worker
        rejection = verify(query.rejection, Rejection, worker.trust())
        if rejection.comments != (query.comments.commitment if query.comments else UNSET):
            raise Refused(Reason.INVALID_REVIEW, "the comments are not those that the operator signed")
        async with worker.store.transaction() as transaction:
            bond = await bonds.get(transaction, query.bond_id)
            bond.require_pending(worker.now())
            require_answer_matches(rejection, bond.manifest.signed, worker.policy(bond.policy_id))
            await self._intake.turn_down(transaction, bond, "rejected")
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
