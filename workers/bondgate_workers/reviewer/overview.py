"""Tell an operator what waits for them, and what other operators have said."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from bondgate_contracts.base.errors import Refused
from bondgate_contracts.bonds.queries import PendingBond
from bondgate_contracts.bonds.quorum import Vote
from bondgate_contracts.bonds.review_queries import (
    EarlierRefusal,
    GetReviewRecord,
    ListQueue,
    ListResting,
    OperatorAnswer,
    QueueEntry,
    ReviewRecord,
)
from bondgate_contracts.identity.trust import Participant, Right
from bondgate_contracts.wire.requests import Page
from bondgate_workers.reviewer.tables import bonds, overview
from bondgate_workers.reviewer.votes import count_votes
from bondgate_workers.runtime.bond_lookup import BondLookup
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers


class OverviewHandlers:
    def __init__(self, worker: StreamWorker[Any], lookup: BondLookup) -> None:
        self._worker, self._lookup = worker, lookup

    def handlers(self) -> Handlers:
        return {ListQueue: self.list_queue, GetReviewRecord: self.get_review_record, ListResting: self.list_resting}

    async def list_queue(self, query: ListQueue, operator: Participant) -> Page[QueueEntry]:
        await self._worker.catch_up()
        async with self._worker.store.transaction() as transaction:
            page = await bonds.pending(transaction, None, query.after, now=self._worker.now())
        return Page([await self._entry(each, operator) for each in page.rows], page.cursor, page.more)

    async def get_review_record(self, query: GetReviewRecord, asker: Participant) -> ReviewRecord:
        bond_id = await self._lookup.resolve(asker, query.bond_id)
        async with self._worker.store.transaction() as transaction:
            bond = await bonds.get(transaction, bond_id)
            counted = await count_votes(self._worker, transaction, bond, self._worker.policy(bond.policy_id))
            item_ids = await overview.item_ids(transaction, bond.text_number)
            refused = await overview.refused_before(transaction, bond.number, bond.manifest.message.by, bond.policy_id)
        refusals = [
            EarlierRefusal(earlier, "rejected" if how == "rejected" else "declined", [row[2] for row in rows])
            for (earlier, how), rows in groupby(refused, key=lambda row: row[:2])
        ]
        return ReviewRecord(bond.review_by, [_answer_of(vote, item_ids) for vote in counted.votes], refusals)

    async def list_resting(self, query: ListResting, _operator: Participant) -> Page[str]:
        async with self._worker.store.transaction() as transaction:
            return await overview.resting_on(transaction, query.approval_id, query.after, now=self._worker.now())

    async def _entry(self, pending: PendingBond, operator: Participant) -> QueueEntry:
        """Each entry has its own transaction, so that a long queue does not hold up approvals."""
        async with self._worker.store.transaction() as transaction:
            bond = await bonds.get(transaction, pending.bond_id)
            note = await overview.note_of(transaction, bond.text_number)
            try:
                policy = self._worker.policy(bond.policy_id)
            except Refused:  # Its policy has been removed, so nobody can answer it.
                return QueueEntry(pending, note, 0, [], 0)
            counted = await count_votes(self._worker, transaction, bond, policy)
        may_answer = operator.has_right(Right.REVIEW) and counted.rules.admits(operator.name)
        open_items = len(counted.open_to(operator.name)) if may_answer else 0
        return QueueEntry(pending, note, open_items, counted.operators, counted.rules.quorum)


def _answer_of(vote: Vote, item_ids: Sequence[str]) -> OperatorAnswer:
    approved, declined = (
        [item_id for position, item_id in enumerate(item_ids) if position in positions]
        for positions in (vote.approved, vote.declined)
    )
    return OperatorAnswer(vote.operator, approved, declined, vote.precedent.origin if vote.precedent else None)
