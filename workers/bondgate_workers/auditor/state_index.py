"""Keep the table of bonds' states up to date. It only picks the bonds for a list; each is then replayed as usual."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Final

from bondgate_contracts.audit import events
from bondgate_contracts.audit.batches import hash_of, hashes_in
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.status import State
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import BondgateError
from bondgate_workers.auditor.statuses import Statuses
from bondgate_workers.auditor.tables import states
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction

_BONDS_PER_STEP: Final = 25
# How long a bond whose records could not be read waits for another try. Meanwhile every list looks at it.
_RETRY_SECONDS: Final = 3600


class StateIndex:
    def __init__(self, auditor: Worker, statuses: Statuses) -> None:
        self._auditor, self._statuses = auditor, statuses
        self._circumstances: object = None
        self._latest_time = states.FOREVER  # The clock may have been ahead before this start.
        self._revoked = set[str]()

    async def note(self, transaction: Transaction, event: Event) -> None:
        if not isinstance(event.fact, events.Served | events.Submitted | events.ActionFact):
            await states.outdate(transaction, [hash_of(event.bond_id)] if event.bond_id else hashes_in(event.fact))

    async def may_be_in(self, transaction: Transaction, state: State, after: int, most: int) -> list[int]:
        await self._follow_circumstances(transaction)
        return await states.may_be_in(transaction, state, after, most, now=self._auditor.now())

    async def refresh(self) -> bool:
        """Work out a few states, and return whether more may be due. One transaction keeps new steps out."""
        async with self._auditor.store.transaction() as transaction:
            await self._follow_circumstances(transaction)
            due = await states.outdated(transaction, _BONDS_PER_STEP, now=(now := self._auditor.now()))
            for number, bond_id in due:
                state, until = State.ARCHIVED, now + _RETRY_SECONDS
                with suppress(BondgateError):
                    status, steps = await self._statuses.replay(transaction, bond_id)
                    state, until = status.state, _valid_until(status.state, steps, now)
                await states.save(transaction, number, hash_of(bond_id), state, now, until)
        await asyncio.sleep(0)
        return len(due) == _BONDS_PER_STEP

    async def _follow_circumstances(self, transaction: Transaction) -> None:
        """Keys, policies and restores can end a bond without an event, and a clock that is set back can revive one."""
        circumstances, now = self._statuses.circumstances(), self._auditor.now()
        if now < self._latest_time:
            await states.outdate_later_than(transaction, now)
        if circumstances != self._circumstances:
            await states.outdate_unless_final(transaction)
        if len(targets := self._auditor.revocations.log.targets) != len(self._revoked):
            new, self._revoked = set(targets) - self._revoked, set(targets)
            await states.outdate_editions(transaction, new)  # An old renewal ends with its edition, and has no event.
        self._circumstances, self._latest_time = circumstances, now


def _valid_until(state: State, steps: Sequence[Event], now: int) -> int:
    """Return the next time at which the state could change with no new event."""
    if state in (State.REVOKED, State.REJECTED):
        return states.FOREVER
    deadlines = [deadline for each in steps if (deadline := events.deadline_in(each.fact))]
    deadlines = deadlines or [each.at + limits.CANDIDATE_WAIT_SECONDS_MAX for each in steps]
    # Whether a refused bond counts as denied or as expired depends on which receivers there are.
    last = states.FOREVER - any(isinstance(each.fact, events.Denied) for each in steps)
    return min((at for each in deadlines for at in (each, each + 1) if at > now), default=last)
