"""Tell an operator what waits for them, and what other operators have said."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any, Final

from bondgate_contracts.base.errors import Refused
from bondgate_contracts.bonds.queries import PendingBond
from bondgate_contracts.bonds.quorum import EDITION, Vote
from bondgate_contracts.bonds.review_queries import (
    ApprovedBond,
    EarlierRefusal,
    GetReviewRecord,
    ListApprovedBefore,
    ListQueue,
    ListResting,
    OperatorAnswer,
    QueueEntry,
    RefusalKind,
    ReviewRecord,
)
from bondgate_contracts.identity.trust import Participant, Right
from bondgate_contracts.wire.requests import Page
from bondgate_workers.reviewer.tables import bonds, editions, overview
from bondgate_workers.reviewer.tables.overview import LastAnswer
from bondgate_workers.reviewer.votes import count_votes, declined_elsewhere
from bondgate_workers.runtime.bond_lookup import BondLookup
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers

_COMPARED_MAX: Final = 5


class OverviewHandlers:
    def __init__(self, worker: StreamWorker[Any], lookup: BondLookup) -> None:
        self._worker, self._lookup = worker, lookup

    def handlers(self) -> Handlers:
        return {
            ListQueue: self.list_queue,
            GetReviewRecord: self.get_review_record,
            ListResting: self.list_resting,
            ListApprovedBefore: self.list_approved_before,
        }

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
            last_answers = await overview.last_answers(transaction, bond)
            edition = await editions.get(transaction, bond.number) if bond.edition == bond.number else None
            rejected = await overview.rejected_editions(transaction, edition) if edition else []
            is_waiting_document = bond.edition and bond.is_pending(self._worker.now())
            elsewhere = await declined_elsewhere(transaction, bond) if is_waiting_document else {}
        last_answers = [
            *(each for each in last_answers if each.item_id not in elsewhere),
            *(LastAnswer(item_id, other, None, declined=True) for item_id, other in elsewhere.items()),
        ]
        refusals = _refusals(last_answers, self._worker.revocations.log.targets)
        return ReviewRecord(bond.review_by, [_answer_of(vote, item_ids) for vote in counted.votes], refusals, rejected)

    async def list_approved_before(self, query: ListApprovedBefore, asker: Participant) -> list[ApprovedBond]:
        bond_id, revoked = await self._lookup.resolve(asker, query.bond_id), self._worker.revocations.log.targets
        async with self._worker.store.transaction() as transaction:
            rows = await overview.approved_before(transaction, await bonds.get(transaction, bond_id))
            likeliest = [row for row in rows if row[1] not in revoked][:_COMPARED_MAX]
            return [ApprovedBond(each, await overview.declined_ids(transaction, number)) for number, each in likeliest]

    async def list_resting(self, query: ListResting, _operator: Participant) -> Page[str]:
        async with self._worker.store.transaction() as transaction:
            return await overview.resting_on(transaction, query, now=self._worker.now())

    async def _entry(self, pending: PendingBond, operator: Participant) -> QueueEntry:
        """Each entry has its own transaction, so that a long queue does not hold up approvals."""
        async with self._worker.store.transaction() as transaction:
            bond = await bonds.get(transaction, pending.bond_id)
            note = await overview.note_of(transaction, bond.text_number)
            try:
                policy = self._worker.policy(bond.policy_id)
            except Refused:  # Its policy has been removed, so nobody can answer it.
                return QueueEntry(pending, note, False, 0, [], 0)
            counted = await count_votes(self._worker, transaction, bond, policy)
        may_answer = operator.has_right(Right.REVIEW) and counted.rules.admits(operator.name)
        unanswered, manifest = counted.open_to(operator.name) if may_answer else set(), bond.manifest.message
        return QueueEntry(
            *(pending, note, bool(unanswered), len(unanswered - {EDITION}), counted.operators, counted.rules.quorum),
            author=manifest.by if manifest.by != manifest.service else None,
        )


def _refusals(last_answers: Iterable[LastAnswer], revoked: Container[str]) -> list[EarlierRefusal]:
    grouped = defaultdict[tuple[str, RefusalKind], list[str]](list)
    for each in last_answers:
        if kind := _refusal_kind(each, revoked):
            grouped[each.bond_id, kind].append(each.item_id)
    return [EarlierRefusal(bond_id, kind, item_ids) for (bond_id, kind), item_ids in grouped.items()]


def _refusal_kind(answer: LastAnswer, revoked: Container[str]) -> RefusalKind | None:
    if answer.outcome == "rejected":
        return "rejected"
    if answer.declined:
        return "amended" if answer.outcome == "amended" else "declined"
    return "revoked" if answer.bond_id in revoked else None


def _answer_of(vote: Vote, item_ids: Sequence[str]) -> OperatorAnswer:
    approved, declined = (
        [item_id for position, item_id in enumerate(item_ids) if position in positions]
        for positions in (vote.approved, vote.declined)
    )
    return OperatorAnswer(vote.operator, approved, declined, vote.precedent.origin if vote.precedent else None)
