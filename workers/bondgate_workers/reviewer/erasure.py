"""The reviewer's part in a purge: erase the text of revoked bonds, and recalled text in others."""

from collections.abc import Sequence
from typing import Final

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.base.limits import PAGE_SIZE
from bondgate_contracts.bonds.candidate import Candidate
from bondgate_contracts.bonds.orders import EraseText, verify_purge
from bondgate_contracts.bonds.quorum import standing_id
from bondgate_contracts.bonds.recall import (
    Purge,
)
from bondgate_contracts.identity.trust import Participant
from bondgate_workers.reviewer.amended_text import originals_of
from bondgate_workers.reviewer.tables import bonds, items, standing
from bondgate_workers.runtime.bond_lookup import visible_service
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers
from bondgate_workers.storage.transaction import Transaction

_REVOCATION_SECONDS: Final = 2


class ErasureHandlers:
    def __init__(self, worker: StreamWorker[Candidate]) -> None:
        self._worker = worker

    def handlers(self) -> Handlers:
        return {Purge: self.purge, EraseText: self.erase_text}

    async def erase_text(self, query: EraseText, _revocation: Participant) -> None:
        worker = self._worker
        _, order = verify_purge(query.recall, worker.home.listed().history)
        await worker.revocations.require_length(query.log_length)
        revoked = worker.revocations.log.targets
        async with worker.store.transaction() as transaction:
            for bond_id in query.bonds:
                # Operators declined the text in such a bond. Its other items may be live, and must stay recallable.
                number = bond_id not in revoked and await bonds.number_if_holding_text(transaction, bond_id, None)
                if number and await items.erase_recalled(transaction, number):
                    transaction.record(bond_id, events.Purged(order.by))
        await self._erase([bond_id for bond_id in query.bonds if bond_id in revoked], order.by, service=None)

    async def purge(self, query: Purge, asker: Participant) -> None:
        """For clients of release 0.1.0, which have just revoked these bonds.

        A service's list is taken in steps, so that a long one cannot hold the store against others.
        """
        worker = self._worker
        await worker.store.changes.until(
            lambda: worker.revocations.log.targets.issuperset(query.bonds), _REVOCATION_SECONDS
        )
        if (service := visible_service(asker)) is None:
            await self._erase(query.bonds, asker.name, None)
            return
        for start in range(0, len(query.bonds), PAGE_SIZE):
            await self._erase(query.bonds[start : start + PAGE_SIZE], asker.name, service)
            await worker.scheduler.give_way()

    async def _erase(self, bond_ids: Sequence[str], asker: str, service: str | None) -> None:
        """Return only once the text has left the outbox and the write-ahead log too."""
        worker = self._worker
        await worker.catch_up()
        async with worker.store.transaction() as transaction:
            worker.store.needs_scrub = True
            # The lineage graph lacks a renewal that release 0.1.0 decided, or that is still held.
            revoked = [bond_id for bond_id in bond_ids if bond_id in worker.revocations.log.targets]
            approvals = await bonds.approvals_of(transaction, revoked)
            renewals = await standing.bonds_resting_on(transaction, map(standing_id, approvals))
            for bond_id in [*bond_ids, *renewals]:
                if number := await bonds.number_if_holding_text(transaction, bond_id, service):
                    if bond_id not in worker.revocations.log.targets and bond_id not in renewals:
                        # It would still be served, and a recall could no longer find its text.
                        raise Unavailable(worker.name, f"{bond_id} is not revoked at {worker.name}, so its text stays")
                    await bonds.end(transaction, [bond_id], "revoked", now=worker.now())
                    await items.erase(transaction, number)
                    transaction.record(bond_id, events.Purged(asker))
                    await _erase_originals(transaction, bond_id, asker)
                elif service is None and (bond_id in worker.revocations.log.targets or bond_id in renewals):
                    await bonds.purge_on_arrival(transaction, bond_id, asker)
        await worker.flush_outbox()
        await worker.store.clean_up()


async def _erase_originals(transaction: Transaction, bond_id: str, asker: str) -> None:
    """The bonds that an amendment replaced hold its text too."""
    for original in await originals_of(transaction, await bonds.get(transaction, bond_id)):
        if await bonds.number_if_holding_text(transaction, original.bond_id, None):
            await items.erase(transaction, original.number)
            transaction.record(original.bond_id, events.Purged(asker))
