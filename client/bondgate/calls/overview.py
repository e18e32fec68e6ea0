"""Calls that tell an operator what waits for them, and what other operators have said."""

from functools import partial

from bondgate.bus.retry import map_concurrently, with_fallback
from bondgate.calls.caller import Caller, versioned_rows
from bondgate.calls.status import get_status
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.bonds.queries import ListPending
from bondgate_contracts.bonds.review_queries import GetReviewRecord, ListQueue, ListResting, QueueEntry, ReviewRecord
from bondgate_contracts.identity.trust import Role


class OverviewCalls(Caller):
    async def queue(self) -> list[QueueEntry]:
        """The pending bonds, each with its note and whether it needs this operator's answer."""

        async def entries() -> list[QueueEntry]:
            return [row async for row in self._rows(Role.REVIEWER, ListQueue)]

        async def without_details() -> list[QueueEntry]:
            return [
                QueueEntry(row, "", True, row.item_count, [], 0)
                for row in await versioned_rows(self, Role.REVIEWER, ListPending)
            ]

        return await with_fallback(entries(), without_details)

    async def review_record(self, bond_id: str) -> ReviewRecord:
        """Each operator's answer so far, and the items whose text was turned down before. It takes a whole id."""
        return await self._ask(Role.REVIEWER, GetReviewRecord(bond_id))

    async def resting_on(self, approval_id: str, *, given_for: str | None = None) -> list[BondStatus]:
        """The bonds that a standing approval released, and that are live or about to be. It takes whole ids.

        With `given_for`, the approval's own bond, that one is included, or for a document its newest renewal.
        """
        bond_ids = [row async for row in self._rows(Role.REVIEWER, partial(ListResting, approval_id, given_for))]
        statuses = await map_concurrently(partial(get_status, self), bond_ids)
        return [each for each in statuses if each.state in (State.LIVE, State.RELEASING)]
