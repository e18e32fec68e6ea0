"""Ask each receiver that a model session has read from whether the session is tainted, and what it has read (G9)."""

import asyncio
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Final

from msgspec import UNSET

from bondgate.bus.retry import gather_refusals_first, with_fallback
from bondgate_contracts.actions.blocks import Action
from bondgate_contracts.actions.queries import (
    CheckSession,
    GetSessionSince,
    JoinSession,
    MarkSession,
    SessionSince,
    SessionState,
)
from bondgate_contracts.audit import events
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.bonds.read_rules import FRESH_SESSION, require_untainted
from bondgate_contracts.identity.trust import Participant, Role
from bondgate_contracts.wire import epochs
from bondgate_workers.authorizer.tables import actions
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction

_RECEIVER_SECONDS: Final = 4
# A request that was sent just before `JoinSession` may still be issued its block this much later.
_IN_FLIGHT_SECONDS: Final = 60


@dataclass(frozen=True)
class Attempt:
    """An action, with the model session that attempts it and the receiver of the gateway that it asked through."""

    action: Action
    receiver: str | None
    session: str | None


@dataclass(frozen=True)
class SessionReads:
    """The answers of a session's receivers, by name. It is empty for an action that has no session."""

    states: dict[str, SessionState]

    @property
    def count(self) -> int:
        return sum(state.bond_count for state in self.states.values())

    @property
    def count_for_agent(self) -> int:
        """The reads that count for `require_context`: none, if only other agents made them."""
        return sum(state.bond_count for state in self.states.values() if state.agent_has_read is not False)

    @property
    def newest(self) -> list[str]:
        return list(dict.fromkeys(bond_id for state in self.states.values() for bond_id in state.bonds))

    def require_unrevoked(self, revoked: Container[str]) -> None:
        """The authorizer may learn of a revocation before a receiver does."""
        require_untainted(next((bond_id for bond_id in self.newest if bond_id in revoked), None))


class Sessions:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    async def join(self, query: JoinSession, gateway: Participant) -> None:
        async with self._worker.store.transaction() as transaction:
            until = max(await actions.latest_block_expiry(transaction), self._worker.now() + _IN_FLIGHT_SECONDS)
            await actions.add_session_receivers(transaction, query.session, [str(gateway.receiver)], until)
        await gather_refusals_first(self._ask(name, CheckSession(query.session)) for name in set(query.receivers))

    async def mark(self, query: MarkSession, gateway: Participant) -> None:
        gateway.require_speaks_for(query.agent)
        async with self._worker.store.transaction() as transaction:
            await mark_session(transaction, gateway.name, query.agent, query.session, query.action_type)

    async def since_request(self, query: GetSessionSince, _operator: Participant) -> SessionSince:
        worker = self._worker
        async with worker.store.transaction() as transaction:
            request = await actions.unanswered_request(transaction, query.request, now=worker.now())
            marks = await actions.marks(transaction, request.session)
        later_marks = [each for each in marks if each not in (request.marked_by or ())][: limits.PAGE_SIZE]
        gateway = worker.trust().participants.get(request.gateway)
        receivers = [str(gateway.receiver)] if gateway else []
        tainted = None
        try:
            reads = await self.check(request.session, receivers, request.agent, request.policy_id)
            reads.require_unrevoked(worker.revocations.log.targets)
        except Refused as refusal:
            if refusal.reason is not Reason.SESSION_TAINTED:
                raise
            tainted, reads = str(refusal), await self._reads_of_tainted(request.session, receivers)
        return SessionSince(tainted, [each for each in reads.newest if each not in request.bonds_read], later_marks)

    async def _reads_of_tainted(self, session: str | None, receivers: Iterable[str]) -> SessionReads:
        """Leave out a receiver that is away, removed or of release 0.1.0, so that it does not hide the taint."""
        states: dict[str, SessionState] = {}
        if session is None:
            return SessionReads(states)
        async with self._worker.store.transaction() as transaction:
            names = dict.fromkeys([*receivers, *await actions.session_receivers(transaction, session)])

        async def ask(name: str) -> None:
            with suppress(BondgateError):
                states[name] = await self._ask(name, CheckSession(session, even_if_tainted=True))

        await asyncio.gather(*map(ask, names))
        return SessionReads(states)

    async def check(self, session: str | None, receivers: Iterable[str], agent: str, policy_id: str) -> SessionReads:
        """Fail if any receiver does not answer, or if our revocation log is stale and could hide a revoked key."""
        worker = self._worker
        await worker.revocations.await_current()
        if session is None:
            return SessionReads({})
        epochs.require_session_within(worker.revocations.epoch, session)  # A restored store may lack its marks.
        async with worker.store.transaction() as transaction:
            names = list(dict.fromkeys([*receivers, *await actions.session_receivers(transaction, session)]))
            policy = await actions.find_policy(transaction, policy_id)
        query = CheckSession(session, agent if policy and policy.require_context else UNSET)
        states = await gather_refusals_first(self._ask(name, query) for name in names)
        return SessionReads(dict(zip(names, states, strict=True)))

    async def _ask(self, receiver: str, query: CheckSession) -> SessionState:
        """A receiver of release 0.1.0 does not know which agent read, so there any read in the session counts."""
        worker = self._worker
        if receiver not in {each.name for each in worker.trust().having(Role.RECEIVER)}:
            raise Refused(
                Reason.SESSION_TAINTED, f"this model session has used {receiver}, which is removed; {FRESH_SESSION}"
            )
        ask = partial(worker.bus.ask, receiver, timeout=_RECEIVER_SECONDS)
        return await with_fallback(ask(query), lambda: ask(CheckSession(query.session)))


async def mark_session(transaction: Transaction, gateway: str, agent: str, session: str, action: str) -> None:
    """G11: record for good that the session gets an unreviewed result."""
    if await actions.add_mark(transaction, session, mark_of(action)):
        transaction.record(None, events.Marked(gateway, agent, session, events.name_or_placeholder(action)))


def mark_of(action: str) -> str:
    """A name that may not be stored is told from others by its digest."""
    name = events.name_or_placeholder(action)
    return name if name == action else f"{name} {digest(action)[-16:]}"
