"""Carry out recall orders: bar the text, revoke its bonds, and erase it. No client needs to stay connected (G7).

This is a saga without compensation. Each step is idempotent, and an order is retried until every step has succeeded.
"""

import asyncio
from functools import partial
from typing import Final

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.base.limits import LONG_POLL_SECONDS_MAX, REPORTED_BONDS_MAX
from bondgate_contracts.bonds.orders import (
    AwaitOrder,
    BarText,
    EraseText,
    Holders,
    Order,
    OrderProgress,
    Recall,
    verify_order,
)
from bondgate_contracts.identity.signatures import Signed, Verified, unverified
from bondgate_contracts.identity.trust import Participant, Role, Trust
from bondgate_contracts.wire.requests import Failure
from bondgate_workers.revocation.cascade import LogChange, LogWriter
from bondgate_workers.revocation.tables import edges, orders
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.support.logs import log, log_bug

_STEP_SECONDS: Final = 5
# The reviewer may have to search all the text that it holds.
_SEARCH_SECONDS: Final = 20
_BONDS_PER_ERASURE: Final = 500


class Orders:
    def __init__(self, worker: Worker, writer: LogWriter) -> None:
        self._worker, self._writer = worker, writer
        self._running: dict[str, asyncio.Task[None]] = {}
        self._obstacles: dict[str, Failure] = {}
        """What each open order was waiting for at its last attempt."""

    async def accept(self, received: Verified[Recall], signers: Trust) -> None:
        """Store an order. One that names a bond takes effect in the same commit, whichever other workers are away."""
        recall = received.message
        order, digest = verify_order(recall, signers), recall.order.digest
        async with self._writer.change() as change:
            if not await orders.add_order(
                change.transaction, digest, order.by, received.signed, now=self._worker.now()
            ):
                return
            if order.bond_id and order.action == "retire":
                change.retire(order.bond_id, events.Retired(order.by, order.reason, recall.order))
                await orders.set_order_bonds(change.transaction, digest, [order.bond_id], [])
                await orders.finish_order(change.transaction, digest)
                return
            if order.bond_id:
                await change.note_if_revoked(order.bond_id)
                await _revoke(change, recall, order, Holders([order.bond_id], []))
        self._start(digest)

    async def resume(self) -> None:
        """Try each open order again, in the background."""
        async with self._worker.store.transaction() as transaction:
            for digest in await orders.open_orders(transaction):
                self._start(digest)

    async def await_order(self, query: AwaitOrder, asker: Participant) -> OrderProgress:
        """A service finds an order in its own bond's trail, and must not learn the other bonds from it."""
        worker, digest = self._worker, query.order_digest
        look = partial(self._find, digest)
        stored = await worker.store.changes.watch(
            look, lambda found: found and (found.recall is None or digest in self._obstacles), LONG_POLL_SECONDS_MAX
        )
        if stored is None:
            await worker.require_ready()
            raise Unavailable(worker.name, f"{worker.name} has not taken it yet; see `bondgate audit log`")
        failure, length = stored.failure or self._obstacles.get(digest), await self._writer.length()
        await worker.flush_outbox()
        shown = REPORTED_BONDS_MAX if asker.role is Role.OPERATOR or asker.name == stored.signer else 0
        return OrderProgress(stored.bonds and stored.bonds[:shown], length, stored.recall is None, failure)

    def cancel(self) -> None:
        for task in self._running.values():
            task.cancel()

    def _start(self, digest: str) -> None:
        if digest not in self._running:
            self._running[digest] = task = asyncio.create_task(self._attempt(digest))
            task.add_done_callback(lambda _: self._running.pop(digest))

    async def _attempt(self, digest: str) -> None:
        try:
            await self._carry_out(digest)
            self._obstacles.pop(digest, None)
        except BondgateError as error:
            if self._obstacles.get(digest) != (obstacle := Failure.of(error)):
                log.warning("order waiting", reason=str(error))
            self._obstacles[digest] = obstacle
        except Exception as error:
            log_bug(error)
        self._worker.store.changes.notify()

    async def _carry_out(self, digest: str) -> None:
        worker, stored = self._worker, await self._find(digest)
        if stored is None or stored.recall is None:
            return
        signed = stored.recall
        recall = unverified(signed, Recall)
        order = unverified(recall.order, Order)
        if stored.bonds is None:
            if (holders := await self._bar(signed, recall)) is None:
                return
            async with self._writer.change() as change:
                change.transaction.record(None, events.Barred(order.by, order.reason, recall.order))
                await _revoke(change, recall, order, holders)
        if order.purge:
            await self._erase(signed, digest)
        if order.purge and not order.bond_id:
            await self._purge_late_arrivals(signed, recall, order)
        async with worker.store.transaction() as transaction:
            await orders.finish_order(transaction, digest)

    async def _bar(self, signed: Signed, recall: Recall) -> Holders | None:
        """Give an order up only if it still names no item once the reviewer has every candidate."""
        for drained in (False, True):
            try:
                return await self._worker.bus.ask(Role.REVIEWER, BarText(signed, drained), _SEARCH_SECONDS)
            except Refused as refusal:
                if refusal.reason not in (Reason.UNKNOWN_ITEM, Reason.AMBIGUOUS_ID):
                    raise  # Anything else can be put right, such as a clock or a trust file.
                if drained:
                    await self._give_up(recall, refusal)
        return None

    async def _purge_late_arrivals(self, signed: Signed, recall: Recall, order: Order) -> None:
        """Reach the bonds that were still on their way to the reviewer. This comes last, so that it delays nothing."""
        holders = await self._worker.bus.ask(Role.REVIEWER, BarText(signed, drained=True), _SEARCH_SECONDS)
        async with self._writer.change() as change:
            stored = await orders.find_order(change.transaction, recall.order.digest)
            known = {*(stored.bonds or ()), *stored.to_erase} if stored else set()
            if known.issuperset([*holders.to_revoke, *holders.to_erase]):
                return
            await _revoke(change, recall, order, holders)
        await self._erase(signed, recall.order.digest)

    async def _erase(self, signed: Signed, digest: str) -> None:
        """Ask both workers that hold text, so that an outage of one does not delay the other's erasure."""
        async with self._worker.store.transaction() as transaction:
            stored = await orders.find_order(transaction, digest)
            revoked, declined = (stored.bonds or [], stored.to_erase) if stored else ([], [])
            revoked += await edges.descendants(transaction, revoked)  # More may have been registered since.
            folded = await edges.folded_into(transaction, revoked)  # A waiting action may quote an old renewal.
        length = await self._writer.length()

        async def erase_at(name: str, bonds: list[str]) -> None:
            for start in range(0, max(len(bonds), 1), _BONDS_PER_ERASURE):
                query = EraseText(signed, bonds[start : start + _BONDS_PER_ERASURE], length)
                await self._worker.bus.ask(name, query, _STEP_SECONDS)

        erasures = erase_at(Role.REVIEWER, [*revoked, *declined]), erase_at(Role.AUTHORIZER, [*revoked, *folded])
        for outcome in await asyncio.gather(*erasures, return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _give_up(self, recall: Recall, refusal: Refused) -> None:
        async with self._worker.store.transaction() as transaction:
            await orders.finish_order(transaction, recall.order.digest, Failure.of(refusal))
            transaction.record(None, events.Dropped(recall.subject, refusal.reason, "the order does not name one item"))

    async def _find(self, digest: str) -> orders.StoredOrder | None:
        async with self._worker.store.transaction() as transaction:
            return await orders.find_order(transaction, digest)


async def _revoke(change: LogChange, recall: Recall, order: Order, holders: Holders) -> None:
    bonds = holders.to_revoke
    await change.revoke({bond_id: events.Revoked(bond_id, order.by, order.reason, recall.order) for bond_id in bonds})
    ended = [*bonds, *await edges.descendants(change.transaction, bonds)]
    await orders.set_order_bonds(change.transaction, recall.order.digest, ended, holders.to_erase)
