"""Handle a request: rate limit, verify, wait for its turn, decide, and sign the reply."""

import os
import time
from collections.abc import Iterable
from functools import partial
from typing import Any, Final

from nats.aio.msg import Msg

from bondgate.bus.incoming import IncomingRequest
from bondgate_contracts.audit.queries import GetStatus, ListStatuses
from bondgate_contracts.base.encoding import decode
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.lineage import ResolveSources
from bondgate_contracts.bonds.orders import BarText, EraseText
from bondgate_contracts.bonds.queries import ConfirmRevocations, GetOrigin, Preview
from bondgate_contracts.bonds.recall import Purge, RecallItem
from bondgate_contracts.identity.trust import WORKERS, Participant
from bondgate_contracts.wire.health import PROTOCOL_VERSION, CatchUp, GetHealth, GetProgress, GetVersion, PartHealth
from bondgate_contracts.wire.rate_limit import RateLimiter
from bondgate_contracts.wire.requests import Query, ReplayGuard, Request, asker_of, timeout_in
from bondgate_contracts.wire.usage import GetUsage
from bondgate_workers.runtime.fair_queue import is_large
from bondgate_workers.runtime.scheduler import abandoned
from bondgate_workers.runtime.worker import Handlers, Worker
from bondgate_workers.storage import request_marks
from bondgate_workers.support.logs import log_bug
from bondgate_workers.support.stalls import Stalls

# A mark runs this far ahead of its request, so that a busy sender costs one commit a second at most.
_MARK_AHEAD_MS: Final = 1000
# A reply that has taken longer than this, as over a pause, needs the lead confirmed again.
_LEAD_CONFIRMED_SECONDS: Final = 1
# A stale copy of the revocation log could hide that the asker's key is revoked, so only these are answered then.
_ANSWERED_WHILE_STALE: Final = (
    *(GetHealth, GetVersion, GetProgress, GetUsage, GetStatus, ListStatuses),  # To see what is wrong.
    *(GetOrigin, BarText, EraseText, RecallItem, Purge, ConfirmRevocations),  # To recall.
    *(Preview, ResolveSources, CatchUp),  # These change nothing, and give out no text.
)


class RequestHandler:
    def __init__(self, worker: Worker) -> None:
        self.closed: Unavailable | None = Unavailable(worker.name, f"{worker.name} is starting")
        """Set while the worker starts or stops: the error that every query but `GetHealth` gets."""
        self._worker, self._bus = worker, worker.request_bus
        self._stalls = Stalls(now=time.monotonic())
        self._guard = ReplayGuard(worker.name, now=worker.clock())
        self._rate_limiter = RateLimiter(worker.name, worker.home.settings.requests_per_second)
        self._handlers: Handlers = {
            **worker.handlers(),
            GetHealth: self.health,
            GetProgress: worker.progress,
            GetUsage: worker.usage,
            GetVersion: _version,
        }
        self._marks: dict[str, int] = {}
        self._kinds = {kind.__name__: kind for kind in self._handlers}

    async def open(self) -> None:
        """Start answering, once the worker's store is available."""
        async with self._worker.store.transaction() as transaction:
            self._guard.earlier_marks = await request_marks.load(transaction)
        if (database := self._worker.database).has_standbys:
            self._guard.take_over(database.earlier_clock_ms, now=self._worker.clock())
        self.closed = None

    async def answer(self, message: Msg) -> None:
        worker, started, sender = self._worker, time.perf_counter(), _sender_of(message)
        incoming, arrived_at = IncomingRequest(self._bus, message), time.monotonic()
        try:
            self._rate_limiter.take(sender, now=worker.clock())
            name, outcome = await worker.scheduler.run_request(
                sender, len(message.data), timeout_in(message.headers), partial(self._answer, incoming, arrived_at)
            )
        except Unavailable as refusal:
            name, outcome = "request", await self._reply(incoming, refusal, arrived_at)
        worker.observe(name, outcome, time.perf_counter() - started)

    def tick(self) -> None:
        self._guard.forget_old(now=self._worker.clock())

    def note_running(self) -> None:
        self._stalls.note_running(now=time.monotonic())

    async def health(self, *_: object) -> dict[str, PartHealth]:
        if self.closed:
            return {self._worker.name: PartHealth(False, os.getpid(), self.closed.waiting_on, str(self.closed))}
        return await self._worker.health()

    async def _answer(self, incoming: IncomingRequest, arrived_at: float) -> tuple[str, str]:
        """Return the name of the query and of its outcome."""
        worker, name, message = self._worker, "request", incoming.message
        unread_for = self._stalls.longest_wait(now=time.monotonic())
        try:
            if is_large(len(message.data)):  # Even verifying it takes a while.
                await worker.scheduler.take_turn()
            request, query, asker, keys = await self._verify(incoming)
            name = type(query).__name__
            # The request's own date is not enough, since its sender's clock may be behind.
            if min(unread_for, worker.clock() - request.at_ms / 1000) > timeout_in(message.headers):
                raise abandoned(worker.name)
            if not isinstance(query, GetHealth):
                await self._wait_until_allowed(request, query, asker, keys)
            outcome = await self._handlers[type(query)](query, asker)
        except BondgateError as error:
            outcome = error
        except Exception as error:
            log_bug(error)
            outcome = Unavailable(worker.name, f"{worker.name} had an internal error; see its log")
        return name, await self._reply(incoming, outcome, arrived_at)

    async def _wait_until_allowed(
        self, request: Request, query: Query[Any], asker: Participant, keys: Iterable[str]
    ) -> None:
        worker, needs_status = self._worker, not isinstance(query, _ANSWERED_WHILE_STALE)
        if needs_status and not self.closed:
            await worker.revocations.wait_for_status()
        if query.is_urgent or asker.role in WORKERS:  # A worker asks for a bond or an action that is under way.
            worker.scheduler.start_at_once()
        else:
            await worker.scheduler.take_turn()
        if not (query.allows_revoked_key or worker.trust().has_keys(keys)):
            raise Refused(Reason.BAD_SIGNATURE, f"the key of {asker.name} ended while the request waited")
        if self.closed:
            raise self.closed.with_traceback(None)
        if needs_status:
            worker.revocations.require_current()
        await self._mark_if_ahead(request)

    async def _reply(self, incoming: IncomingRequest, outcome: object, arrived_at: float) -> str:
        """A former leader says nothing, since even its error could reach the caller before the new leader's answer."""
        try:
            await self._worker.store.require_lead(max(arrived_at, time.monotonic() - _LEAD_CONFIRMED_SECONDS))
        except Unavailable as fault:
            return fault.reason
        await incoming.reply(outcome, self._worker.identity())
        return outcome.reason if isinstance(outcome, BondgateError) else "ok"

    async def _mark_if_ahead(self, request: Request) -> None:
        """Before acting on a request that is dated in the future, ensure that a restart will not accept it again."""
        if request.at_ms > max(self._worker.clock() * 1000, self._marks.get(request.by, 0)):
            async with self._worker.store.transaction() as transaction:
                await request_marks.advance(transaction, request.by, mark := request.at_ms + _MARK_AHEAD_MS)
            self._marks[request.by] = mark

    async def _verify(self, incoming: IncomingRequest) -> tuple[Request, Query[Any], Participant, list[str]]:
        """Return the request, its query, whom it is answered for, and the keys that it rests on."""
        worker, trust, now, message = self._worker, self._worker.trust(), self._worker.clock(), incoming.message
        try:
            received = incoming.verify(listed := worker.home.trust())
            request = received.message
            self._guard.require_new(request, now=now)
            kind = self._kinds.get(request.name)
            if kind is None or request.by != _sender_of(message):
                raise Refused(Reason.NOT_PERMITTED, f"{request.by} may not ask {worker.name} that")
            incoming.require_sealing(kind)
            asker = asker_of(request, kind, listed)
            for key, owner in ((received.signed.key_id, request.by), (request.on_behalf_of, asker.name)):
                if key in trust.ended and not kind.allows_revoked_key:
                    raise Refused(Reason.BAD_SIGNATURE, f"the key of {owner} is revoked")
            keys = [key for key in (received.signed.key_id, request.on_behalf_of) if key]
            return request, decode(request.query, kind, Reason.INVALID_MESSAGE), asker, keys
        except Refused as refusal:
            await worker.record_refused_message(message.subject, refusal)
            raise


def _sender_of(message: Msg) -> str:
    """The bus lets a login publish only under its own name."""
    return message.subject.rpartition(".")[2]


async def _version(*_: object) -> int:
    return PROTOCOL_VERSION
