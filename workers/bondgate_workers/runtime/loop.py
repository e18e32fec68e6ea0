"""A worker's main loop: start, stay connected, consume, publish the outbox, and shut down gracefully."""

import asyncio
import gc
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Final

from nats.aio.msg import Msg

from bondgate.bus.courier import Courier
from bondgate.bus.retry import is_running
from bondgate.home.edits import file_errors
from bondgate_contracts.base.errors import BondgateError, Refused, Unavailable
from bondgate_contracts.bonds.revocation import LogStatus
from bondgate_contracts.identity.signatures import receive
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire import subjects
from bondgate_workers.runtime.candidacy import Candidacy
from bondgate_workers.runtime.pace import TICK_SECONDS, Pace
from bondgate_workers.runtime.requests import RequestHandler
from bondgate_workers.runtime.stream_messages import RETRY_SECONDS, MessageHandler
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.trust_follower import TrustFollower
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.support.changes import Changes
from bondgate_workers.support.logs import log, log_bug
from bondgate_workers.support.tasks import first_to_end

DRAIN_SECONDS: Final = 2
_CONNECTION_CHECK_SECONDS: Final = 10


class Loop:
    def __init__(self, worker: Worker) -> None:
        self.worker, self.requests = worker, RequestHandler(worker)
        self.candidacy = Candidacy(worker)
        self._message_handlers = (
            [MessageHandler(worker, each) for each in worker.consumers] if isinstance(worker, StreamWorker) else []
        )
        self._in_flight: set[asyncio.Task[None]] = set()
        self._pulling: list[asyncio.Task[None]] = []
        self._losses, self._pace = Changes(), Pace(worker)
        for bus in (worker.bus, worker.request_bus):
            bus.on_loss.append(self._losses.notify)

    async def run(self) -> None:
        """Run until cancelled. A worker that cannot start still answers health queries, to say what it waits for.

        With standbys, first wait for the lead, and return once it is lost.
        """
        if not self.worker.database.has_standbys:
            await self._work()
            return
        await self.candidacy.until_leading()
        await first_to_end(self._work(), self.candidacy.until_deposed())

    async def _work(self) -> None:
        worker = self.worker
        self._listen()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_repeat(self._stay_connected, partial(asyncio.sleep, RETRY_SECONDS)))
                await self._start()
                tasks.create_task(_repeat(lambda: worker.store.outbox.publish(worker.bus)))
                tasks.create_task(self._pace.run(self._each_second))
                courier = Courier(worker.home, worker.name, worker.bus)
                tasks.create_task(_repeat(TrustFollower(worker, courier, self._pace).follow))
                tasks.create_task(_repeat(self._tick, self._pace.next_round))
                tasks.create_task(_repeat(self._prune, self._pace.next_round))
                for step in courier.steps():
                    tasks.create_task(_repeat(partial(self._with_own_key, step), self._pace.next_round))
                self._pulling = [tasks.create_task(_repeat(each.pull)) for each in self._message_handlers]
        finally:
            for task in self._in_flight:
                task.cancel()

    async def drain(self) -> None:
        """Take no new work, and finish what is in flight. Unfinished messages are delivered again after a restart."""
        self.requests.closed = Unavailable(self.worker.name, f"{self.worker.name} is stopping")
        for task in self._pulling:
            task.cancel()
        if self._in_flight:
            await asyncio.wait(self._in_flight, timeout=DRAIN_SECONDS)
        if await self.worker.store.outbox.sent(DRAIN_SECONDS):
            with suppress(Unavailable):
                await self.worker.store.clean_up()
        log.info("stopped")

    def _listen(self) -> None:
        worker = self.worker

        async def on_request(message: Msg) -> None:
            self._spawn(self.requests.answer(message))

        async def on_status(message: Msg) -> None:
            self._spawn(self._on_revocation_status(message))

        # Replicas share the requests. A leader takes them all, since a paused former one is still subscribed.
        queue = "" if worker.database.has_standbys else worker.name
        worker.request_bus.listen(subjects.ask(worker.name, "*"), on_request, queue=queue)
        if worker.me.role is not Role.REVOCATION:
            worker.bus.listen(subjects.REVOCATION_STATUS, on_status)
        for consumer in self._message_handlers:
            consumer.listen(self._spawn)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        """Run a handler as a task: nats-py calls back one message at a time, so a slow one would block the rest."""
        self._in_flight.add(task := asyncio.create_task(work))
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._in_flight.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            if isinstance(error, BondgateError):
                log.warning("not handled", reason=str(error))
            else:
                log_bug(error)

    async def _start(self) -> None:
        while self.requests.closed:
            try:
                await self.worker.start()
                await self.requests.open()
            except Unavailable as error:
                if str(error) != str(self.requests.closed):
                    log.warning("waiting", on=error.waiting_on, reason=str(error))
                self.requests.closed = error
                await asyncio.sleep(RETRY_SECONDS)
        gc.freeze()  # A full collection would otherwise walk all the imported modules, and stall a bond for 30 ms.
        log.info("started", pid=os.getpid())

    async def _stay_connected(self) -> None:
        clients = [await bus.connection() for bus in (self.worker.bus, self.worker.request_bus)]
        await self._losses.until(lambda: not all(each.is_connected for each in clients), _CONNECTION_CHECK_SECONDS)

    async def _with_own_key(self, step: Callable[[], Awaitable[None]]) -> None:
        """A request under an ended key would be refused, and recorded, every round."""
        self.worker.require_own_key()
        with file_errors(self.worker.home):
            await step()

    def _each_second(self) -> None:
        self.requests.note_running()
        if not (self.worker.bus.is_connected and self.worker.request_bus.is_connected):
            self._losses.notify()  # nats-py's callback comes late, or never, if closing the socket fails.

    async def _tick(self) -> None:
        self.requests.tick()
        self.worker.reload_key()
        await self.worker.tick()

    async def _prune(self) -> None:
        """Until a status has come, nothing confirms this machine's clock."""
        if self.worker.revocations.status or self.worker.me.role is Role.REVOCATION:
            await self.worker.retention.run()

    async def _on_revocation_status(self, message: Msg) -> None:
        worker = self.worker
        if self.requests.closed:
            return
        try:
            status = receive(message.data, LogStatus, worker.trust()).message
        except Refused as refusal:
            await worker.record_refused_message(message.subject, refusal)
            return
        await worker.revocations.apply(status)
        await worker.revocations.catch_up(worker.bus, status.length)


async def _repeat(step: Callable[[], Awaitable[None]], pause: Callable[[], Awaitable[None]] | None = None) -> None:
    """Run `step` forever, and log each new failure."""
    last_problem = None
    while is_running():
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
        if not is_running():
            return
        if problem:
            await asyncio.sleep(RETRY_SECONDS if pause is None else TICK_SECONDS)
        else:
            await (pause() if pause else asyncio.sleep(0))
