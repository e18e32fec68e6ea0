"""Send decided bonds to the policy filter.

A bond that rests on earlier bonds is held until the revocation worker has acknowledged its edges. It could otherwise be
read, and built upon, while a recall of those bonds cannot reach it (G10).
"""

import asyncio
from contextlib import suppress
from typing import Final

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.lineage import RegisterOrigins
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.quorum import Grounds, Reviewed, Tally
from bondgate_contracts.identity.trust import Role
from bondgate_workers.reviewer.tables import bonds, held, items, standing
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction

_REGISTER_SECONDS: Final = 3


class Releases:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    async def decide(self, transaction: Transaction, bond: StoredBond, counted: Tally, policy: Policy) -> None:
        """Record that review is complete. Call `send_held` after the commit."""
        grounds = counted.grounds
        await bonds.decide(transaction, bond, ends_at=counted.sign_by + policy.lease_seconds)
        await standing.record_reliance(transaction, bond.bond_id, grounds.precedents)
        if counted.declined:
            await items.mark_declined(transaction, bond.number, counted.declined)
        origins = sorted({each.origin for each in grounds.precedents})
        transaction.record(bond.bond_id, events.Decided(counted.sign_by, origins))
        if origins:
            await held.add(transaction, held.HeldBond(bond.bond_id, origins, grounds))
        else:
            await self._send(transaction, bond, grounds)

    async def send_held(self, bond_id: str | None = None) -> None:
        """Send one held bond, or the oldest few. While the revocation worker is away they stay held."""
        async with self._worker.store.transaction() as transaction:
            waiting = await held.oldest(transaction, bond_id)
        await asyncio.gather(*map(self._register_and_send, waiting))

    async def _register_and_send(self, waiting: held.HeldBond) -> None:
        worker, refusal = self._worker, None
        try:
            await worker.bus.ask(Role.REVOCATION, RegisterOrigins(waiting.bond_id, waiting.origins), _REGISTER_SECONDS)
        except Unavailable as error:
            if error.reason is not Reason.UPGRADE_REQUIRED:  # Release 0.1.0 keeps no edges.
                await self._note_wait(waiting.bond_id, error)
                return
        except Refused as error:
            if error.reason is not Reason.INVALID_INPUT:  # Anything but a cycle can be put right, such as a clock.
                await self._note_wait(waiting.bond_id, error)
                return
            refusal = error
        async with worker.store.transaction() as transaction:
            if not await held.remove(transaction, waiting.bond_id):
                return
            if refusal:
                transaction.record(waiting.bond_id, events.Denied(refusal.reason, str(refusal)))
                return
            with suppress(Refused):  # A purge has erased its text meanwhile.
                await self._send(transaction, await bonds.get(transaction, waiting.bond_id), waiting.grounds)

    async def _note_wait(self, bond_id: str, cause: BondgateError) -> None:
        async with self._worker.store.transaction() as transaction:
            if await held.mark_reported(transaction, bond_id):
                transaction.record(bond_id, events.Waiting(Role.REVOCATION, str(cause)))

    async def _send(self, transaction: Transaction, bond: StoredBond, grounds: Grounds) -> None:
        candidate = await items.candidate_of(transaction, bond.number)
        recalled = await items.recalled_in(transaction, bond.number)
        transaction.send(Reviewed(self._worker.name, bond.manifest.signed, candidate.disclosures, grounds, recalled))
