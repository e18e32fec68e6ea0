"""Handle a request: rate limit, verify, decide, and sign the reply."""

import os
import time
from typing import Any, Final

from nats.aio.msg import Msg

from bondgate_contracts.base.encoding import decode
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import receive
from bondgate_contracts.identity.trust import Participant
from bondgate_contracts.wire.health import PROTOCOL_VERSION, GetHealth, GetProgress, GetVersion, PartHealth
from bondgate_contracts.wire.rate_limit import RateLimiter
from bondgate_contracts.wire.requests import Query, ReplayGuard, Reply, Request, asker_of
from bondgate_contracts.wire.usage import GetUsage
from bondgate_workers.runtime.worker import Handlers, Worker
from bondgate_workers.storage import request_marks
from bondgate_workers.support.logs import log_bug

# A mark runs this far ahead of its request, so that a busy sender costs one commit a second at most.
_MARK_AHEAD_MS: Final = 1000


class RequestHandler:
    def __init__(self, worker: Worker) -> None:
        self.closed: Unavailable | None = Unavailable(worker.name, f"{worker.name} is starting")
        """Set while the worker starts or stops: the error that every query but `GetHealth` gets."""
        self._worker = worker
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
        self.closed = None

    async def answer(self, message: Msg) -> None:
        worker, started, name = self._worker, time.perf_counter(), "request"
        try:
            request, query, asker = await self._verify(message)
            name = type(query).__name__
            if not isinstance(query, GetHealth):
                if self.closed:
                    raise self.closed.with_traceback(None)
                await self._mark_if_ahead(request)
            outcome = await self._handlers[type(query)](query, asker)
        except BondgateError as error:
            outcome = error
        except Exception as error:
            log_bug(error)
            outcome = Unavailable(worker.name, f"{worker.name} had an internal error; see its log")
        if message.reply:
            await worker.bus.publish(
                message.reply, worker.identity().encode(Reply.to(message.data, outcome, by=worker.name))
            )
        worker.observe(
            name, outcome.reason if isinstance(outcome, BondgateError) else "ok", time.perf_counter() - started
        )

    def forget_old(self) -> None:
        self._guard.forget_old(now=self._worker.clock())

    async def health(self, *_: object) -> dict[str, PartHealth]:
        if self.closed:
            return {self._worker.name: PartHealth(False, os.getpid(), self.closed.waiting_on, str(self.closed))}
        return await self._worker.health()

    async def _mark_if_ahead(self, request: Request) -> None:
        """Before acting on a request that is dated in the future, ensure that a restart will not accept it again."""
        if request.at_ms > max(self._worker.clock() * 1000, self._marks.get(request.by, 0)):
            async with self._worker.store.transaction() as transaction:
                await request_marks.advance(transaction, request.by, mark := request.at_ms + _MARK_AHEAD_MS)
            self._marks[request.by] = mark

    async def _verify(self, message: Msg) -> tuple[Request, Query[Any], Participant]:
        worker, trust, now = self._worker, self._worker.trust(), self._worker.clock()
        self._rate_limiter.take(sender := message.subject.rpartition(".")[2], now=now)
        try:
            received = receive(message.data, Request, listed := worker.home.trust())
            request = received.message
            self._guard.require_new(request, now=now)
            kind = self._kinds.get(request.name)
            if kind is None or request.by != sender:
                raise Refused(Reason.NOT_PERMITTED, f"{request.by} may not ask {worker.name} that")
            asker = asker_of(request, kind, listed)
            for key, owner in ((received.signed.key_id, request.by), (request.on_behalf_of, asker.name)):
                if key in trust.ended and not kind.allows_revoked_key:
                    raise Refused(Reason.BAD_SIGNATURE, f"the key of {owner} is revoked")
            return request, decode(request.query, kind, Reason.INVALID_MESSAGE), asker
        except Refused as refusal:
            await worker.record_refused_message(message.subject, refusal)
            raise


async def _version(*_: object) -> int:
    return PROTOCOL_VERSION
