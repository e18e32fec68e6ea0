"""The loop that runs every worker: pull, verify, decide, commit, publish, and only then acknowledge."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Final

from nats.aio.msg import Msg

from bondgate.bus import BUS, bus_errors
from bondgate_contracts import subjects
from bondgate_contracts.encoding import decode
from bondgate_contracts.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.events import Denied, Waiting
from bondgate_contracts.queries import GetHealth, GetProgress, GetRevocations, PartHealth
from bondgate_contracts.requests import ReplayGuard, Reply, Request
from bondgate_contracts.revocation import LogStatus
from bondgate_contracts.signing import receive
from bondgate_contracts.trust import Participant, Role
from bondgate_workers.logs import log, log_bug
from bondgate_workers.worker import StreamWorker, Worker

RETRY_SECONDS: Final = 0.5
TICK_SECONDS: Final = 1
PUBLISH_SECONDS: Final = 3


class Loop:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._guard = ReplayGuard(worker.name, now=worker.clock())
        self._handlers = {kind.__name__: (kind, handler) for kind, handler in worker.handlers().items()}
        self._handlers[GetHealth.__name__] = GetHealth, self._health
        self._handlers[GetProgress.__name__] = GetProgress, worker.progress
        self._starting: Unavailable | None = Unavailable(worker.name, f"{worker.name} is starting")
        self._waiting: dict[str, str] = {}
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        """Until cancelled. A worker that cannot start still answers, to say what it waits for."""
        worker = self.worker
        worker.bus.listen(subjects.ask(worker.name), self._in_background(self._answer), queue=worker.name)
        if worker.me.role is not Role.REVOCATION:
            worker.bus.listen(subjects.REVOCATION_STATUS, self._in_background(self._on_status))
        async with self._tasks:
            self._tasks.create_task(_repeat(self._stay_connected, RETRY_SECONDS))
            await self._start()
            self._tasks.create_task(_repeat(self._publish))
            if isinstance(worker, StreamWorker):
                self._tasks.create_task(_repeat(partial(self._consume, worker)))
            self._tasks.create_task(_repeat(worker.tick, TICK_SECONDS))

    async def _start(self) -> None:
        while self._starting:
            try:
                await self.worker.start()
                self._starting = None
            except Unavailable as error:
                if str(error) != str(self._starting):
                    log.warning("waiting", on=error.waiting_on, reason=str(error))
                self._starting = error
                await asyncio.sleep(RETRY_SECONDS)
        log.info("started", pid=os.getpid())

    async def _stay_connected(self) -> None:
        self._guard.forget_old(now=self.worker.clock())
        await self.worker.bus.connection()

    async def _publish(self) -> None:
        store = self.worker.store
        if await store.changes.until(lambda: store.unsent, 60):
            letter = store.unsent[0]
            await self.worker.bus.store(letter.subject, letter.data)
            store.mark_sent(letter)

    async def _consume(self, worker: StreamWorker[Any]) -> None:
        worker.require_own_key()
        await self._require_published()
        if message := await worker.intake.next():
            with bus_errors("acknowledging"):
                try:
                    await self._process(worker, message)
                    await self._require_published()
                except Exception as error:
                    if not isinstance(error, Unavailable):
                        log_bug(error)
                    await message.nak(delay=RETRY_SECONDS)
                else:
                    await message.ack()
                finally:
                    worker.intake.mark_handled(message)

    async def _require_published(self) -> None:
        if not await self.worker.store.sent(PUBLISH_SECONDS):
            raise Unavailable(BUS, "the bus has not taken the outbox")

    async def _process(self, worker: StreamWorker[Any], message: Msg) -> None:
        """A refusal is recorded and ends the message. `Unavailable` is passed on, to have it sent again."""
        bond_id = None
        try:
            received = receive(message.data, worker.consumes, worker.senders())
            if received.message.subject != message.subject:
                raise Refused(Reason.NOT_PERMITTED, "the message came under a subject that is not its own")
            bond_id = received.message.about
            await worker.handle(received)
        except Refused as refusal:
            await self._record_refusal(message.subject, bond_id, refusal)
        except Unavailable as error:
            if bond_id and self._waiting.get(bond_id) != error.waiting_on:
                log.warning("waiting", bond_id=bond_id, on=error.waiting_on, reason=str(error))
                await worker.store.record(bond_id, Waiting(error.waiting_on, str(error)))
                self._waiting[bond_id] = error.waiting_on
            raise
        self._waiting.pop(bond_id or "", None)

    async def _record_refusal(self, subject: str, bond_id: str | None, refusal: Refused) -> None:
        log.warning("refused", subject=subject, bond_id=bond_id, code=refusal.reason.value, reason=str(refusal))
        if bond_id:
            await self.worker.store.record(bond_id, Denied(refusal.reason, str(refusal)))
        elif subject != subjects.event(self.worker.name):  # The auditor's record of that would be refused too.
            await self.worker.record_drop(subject, refusal)

    async def _answer(self, message: Msg) -> None:
        worker = self.worker
        try:
            outcome = await self._outcome(message)
        except BondgateError as error:
            outcome = error
        except Exception as error:
            log_bug(error)
            outcome = Unavailable(worker.name, f"{worker.name} had an internal error; see its log")
        if message.reply:
            await worker.bus.publish(
                message.reply, worker.identity.encode(Reply.to(message.data, outcome, by=worker.name))
            )

    async def _outcome(self, message: Msg) -> object:
        worker, trust = self.worker, self.worker.trust()
        try:
            received = receive(message.data, Request, worker.home.trust())
            request = received.message
            self._guard.require_new(request, now=worker.clock())
            asker = trust.participants[request.by]
            kind, handler = self._handlers.get(request.name, (None, None))
            if kind is None or handler is None or asker.role not in kind.askers:
                raise Refused(Reason.NOT_PERMITTED, f"{asker.name} may not ask {worker.name} that")
            if received.signed.key_id in trust.ended and not kind.harmless:
                raise Refused(Reason.BAD_SIGNATURE, f"the key of {asker.name} is revoked")
            query = decode(request.query, kind, Reason.INVALID_MESSAGE)
        except Refused as refusal:
            await self._record_refusal(message.subject, None, refusal)
            raise
        if self._starting and kind is not GetHealth:
            raise self._starting.with_traceback(None)
        return await handler(query, asker)

    async def _health(self, _query: GetHealth, _asker: Participant) -> dict[str, PartHealth]:
        if self._starting:
            return {self.worker.name: PartHealth(False, os.getpid(), self._starting.waiting_on, str(self._starting))}
        return await self.worker.health()

    async def _on_status(self, message: Msg) -> None:
        """A status brings the newest entries. A worker that has missed some asks for them, page by page."""
        worker = self.worker
        if self._starting:
            return
        try:
            status = receive(message.data, LogStatus, worker.trust()).message
        except Refused as refusal:
            await self._record_refusal(message.subject, None, refusal)
            return
        await worker.follow(status)
        while status.length > (held := len(worker.revocations.entries)):
            await worker.follow(await worker.bus.ask(Role.REVOCATION, GetRevocations(held)))
            if len(worker.revocations.entries) == held:
                break

    def _in_background(self, handler: Callable[[Msg], Coroutine[None, None, None]]) -> Callable[[Msg], Awaitable[None]]:
        """nats-py calls back for one message at a time, and a long poll must not hold up the others."""

        async def guarded(message: Msg) -> None:
            try:
                await handler(message)
            except BondgateError as error:
                log.warning("not handled", subject=message.subject, reason=str(error))
            except Exception as error:
                log_bug(error)

        async def start(message: Msg) -> None:
            work = guarded(message)
            with suppress(RuntimeError):  # The loop is shutting down.
                self._tasks.create_task(work)
                return
            work.close()

        return start


async def _repeat(step: Callable[[], Awaitable[None]], pause: float = 0) -> None:
    """Logs a failure when it is new. nats-py can swallow a cancellation, so that is looked for each round."""
    task, last_problem = asyncio.current_task(), None
    while task and not task.cancelling():
        problem = None
        try:
            await step()
        except BondgateError as error:
            if (problem := str(error)) != last_problem:
                log.warning("waiting", reason=problem)
        except Exception as error:
            problem = type(error).__name__
            log_bug(error)
        last_problem = problem
        if not task.cancelling():
            await asyncio.sleep(max(pause, RETRY_SECONDS) if problem else pause)
