"""Stand by until this copy of a worker leads, and give the lead up if another copy could work and this one cannot."""

import asyncio
import os
from contextlib import suppress
from functools import partial
from typing import Final

from nats.aio.msg import Msg

from bondgate.bus.connection import Bus
from bondgate.bus.courier import ROUND_SECONDS, Courier
from bondgate.bus.incoming import IncomingRequest
from bondgate.bus.retry import Deadline, is_running, is_unavailable, retry
from bondgate_contracts.base.errors import BondgateError, Unavailable
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.health import GetHealth, PartHealth
from bondgate_contracts.wire.requests import timeout_in
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.database import DatabaseError
from bondgate_workers.storage.schema import store_fault
from bondgate_workers.support.changes import Changes
from bondgate_workers.support.logs import log
from bondgate_workers.support.tasks import first_to_end

_LOOK_SECONDS: Final = 0.25
_RETRY_SECONDS: Final = 0.5
_UNFIT_SECONDS: Final = 3
_HELD_REQUESTS_MAX: Final = 1_000
_REPLY_MARGIN_SECONDS: Final = 0.5


class Candidacy:
    def __init__(self, worker: Worker) -> None:
        self.problem: Unavailable | None = Unavailable(worker.name, f"{worker.name} is starting")
        """Why this copy could not take over now."""
        self.is_waiting = worker.database.has_standbys
        self._worker, self._changes = worker, Changes()
        self._fault_bus: Bus | None = None
        self._held: set[asyncio.Task[None]] = set()

    async def until_leading(self) -> None:
        """This uses connections of its own, since the worker's subscribe only as they open."""
        await self._worker.warm_up()
        bus = self._new_bus()
        try:
            await first_to_end(self._stand_by(bus), self._follow_trust(bus))
            self.is_waiting = False
            self._changes.notify()
            if self._held:
                await asyncio.wait(self._held, timeout=_REPLY_MARGIN_SECONDS)
        finally:
            await self._stop_listening()
            await bus.aclose()
        log.info("leading", term=self._worker.database.term)

    async def until_deposed(self) -> None:
        async def deposed() -> None:
            log.warning("no longer leading", reason=await self._worker.database.until_deposed())

        await first_to_end(deposed(), self._until_unfit())

    async def _stand_by(self, bus: Bus) -> None:
        while is_running() and not await self._try_to_lead(bus):
            await self._listen_while_in_trouble()
            await asyncio.sleep(_RETRY_SECONDS if self.problem else _LOOK_SECONDS)

    async def _follow_trust(self, bus: Bus) -> None:
        """Keep a following home up to date, so that this copy can work as soon as it leads."""
        worker = self._worker
        courier = Courier(worker.home, worker.name, bus)
        while is_running():
            await asyncio.sleep(ROUND_SECONDS)
            with suppress(BondgateError, OSError):
                worker.require_own_key()
                await courier.follow()

    async def _try_to_lead(self, bus: Bus) -> bool:
        worker, problem = self._worker, None
        try:
            await self._require_fit(bus)
            if await worker.database.try_to_lead():
                return True
        except DatabaseError as error:
            problem = store_fault(worker.name, error)
        except Unavailable as error:
            worker.database.stand_down()
            problem = error
        if str(problem) != str(self.problem):
            log.warning("waiting", on=problem.waiting_on, reason=str(problem)) if problem else log.info("standing by")
        self.problem = problem
        return False

    async def _require_fit(self, bus: Bus) -> None:
        self._worker.require_own_key()
        await bus.ping()

    def _new_bus(self) -> Bus:
        return Bus(self._worker.home, self._worker.identity, self._worker.trust)

    async def _until_unfit(self) -> None:
        """Return once this copy has been cut off from the bus for a while, or lacks a key, and another stands by."""
        database, bus = self._worker.database, self._worker.bus
        require_fit = partial(self._require_fit, bus)
        while is_running():
            await asyncio.sleep(_RETRY_SECONDS)
            try:
                await bus.within(_UNFIT_SECONDS, retry(require_fit, Deadline(_UNFIT_SECONDS).pauses(), is_unavailable))
            except Unavailable as error:
                with suppress(DatabaseError):
                    if await database.standbys():
                        log.warning("no longer leading", reason=str(error))
                        database.stand_down()
                        return

    async def _listen_while_in_trouble(self) -> None:
        """A healthy standby takes no requests. One that cannot use its store does, as there may be no leader."""
        worker = self._worker
        if self.problem is None:
            await self._stop_listening()
            return
        if self._fault_bus is None:
            self._fault_bus = self._new_bus()
            self._fault_bus.listen(subjects.ask(worker.name, "*"), self._hold)
        with suppress(Unavailable):
            await self._fault_bus.connection()

    async def _stop_listening(self) -> None:
        for task in self._held:
            task.cancel()
        bus, self._fault_bus = self._fault_bus, None
        if bus:
            await bus.aclose()

    async def _hold(self, message: Msg) -> None:
        if self._fault_bus and self.problem and len(self._held) < _HELD_REQUESTS_MAX:
            self._held.add(
                task := asyncio.create_task(self._reply_with_fault(IncomingRequest(self._fault_bus, message)))
            )
            task.add_done_callback(self._held.discard)

    async def _reply_with_fault(self, incoming: IncomingRequest) -> None:
        """Say what is wrong just before the caller gives up, so that a leader elsewhere can answer first."""
        worker = self._worker
        with suppress(BondgateError):
            name = incoming.verify(worker.home.trust()).message.name
            seconds = timeout_in(incoming.message.headers) - _REPLY_MARGIN_SECONDS
            await self._changes.until(lambda: not self.is_waiting, seconds)
            if problem := self.problem:
                health = {worker.name: self.health()}
                await incoming.reply(health if name == GetHealth.__name__ else problem, worker.identity())

    def health(self) -> PartHealth:
        """The health of this copy, while it does not lead."""
        if problem := self.problem:
            return PartHealth(False, os.getpid(), problem.waiting_on, str(problem))
        return PartHealth(True, os.getpid())
