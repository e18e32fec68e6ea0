"""Share a worker's event loop between callers' requests and its own work, so that no caller can stop the others.

Stream messages and urgent requests start at once. All other requests wait for their turn in a `FairQueue`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Final, TypeVar

from bondgate_contracts.base.errors import Reason, Unavailable
from bondgate_workers.runtime.fair_queue import FairQueue
from bondgate_workers.support.changes import Changes
from bondgate_workers.support.cpu_time import metered

T = TypeVar("T")

# A request that has not started after this share of its timeout is refused, while its caller still listens.
_QUEUED_SHARE_MAX: Final = 0.75
_SLICE_SECONDS: Final = 0.001
_GIVE_WAY_SECONDS_MAX: Final = 0.005


@dataclass(eq=False)
class _Work:
    """A request, or with `caller` None, a stream message."""

    caller: str | None
    timeout: float = float("inf")
    arrived_at: float = 0
    slice_began_at: float = 0
    cost: float = 0
    has_turn: bool = False

    def charge(self, seconds: float) -> None:
        self.cost += seconds


_current: ContextVar[_Work | None] = ContextVar("work", default=None)


class Scheduler:
    def __init__(self, worker: str) -> None:
        self._worker = worker
        self._queue = FairQueue[asyncio.Future[None]](worker)
        self._timer: asyncio.TimerHandle | None = None
        self._short_work: set[_Work] = set()
        """What is running now, apart from long computations."""
        self._short_work_ended = Changes()

    async def run_request(self, caller: str, size: int, timeout: float, answer: Callable[[], Awaitable[T]]) -> T:
        """Run `answer` as a request in flight, or raise `rate_limited`. It calls `take_turn` or `start_at_once`."""
        self._queue.accept(caller, size)
        with self._as_current(_Work(caller, timeout)) as work:
            try:
                return await metered(answer(), work.charge)
            finally:
                self._queue.leave(caller, size, work.cost, now=time.monotonic())
                self._end_turn(work)

    async def run_message(self, handle: Coroutine[None, None, T]) -> T:
        with self._as_current(_Work(None)):
            self.start_at_once()
            return await handle

    def start_at_once(self) -> None:
        if work := _current.get():
            work.slice_began_at = now = time.monotonic()
            self._queue.note_work(work.caller, now=now)
            self._short_work.add(work)

    async def take_turn(self) -> None:
        """Wait until the current request may run."""
        work = _current.get()
        if work is None or work.caller is None or work.has_turn:
            return
        self._queue.wait(work.caller, turn := asyncio.get_running_loop().create_future())
        self._queue.note_work(work.caller, now=time.monotonic())
        self._start_due()
        try:
            if not turn.done():
                await asyncio.wait([turn], timeout=self._seconds_left(work, _QUEUED_SHARE_MAX))
        finally:
            self._queue.stop_waiting(work.caller, turn)
            work.has_turn = turn.done()
        if not work.has_turn:
            raise self._queue.refusal(f"the request waited too long behind others from {work.caller}")
        self._require_awaited(work)
        self.start_at_once()

    def in_turns(self, look: Callable[[], Awaitable[T]]) -> Callable[[], Awaitable[T]]:
        """For a long poll: each look takes a turn, and the waits between them hold none."""

        async def look_in_turn() -> T:
            await self.take_turn()
            try:
                return await look()
            finally:
                if work := _current.get():
                    self._end_turn(work)

        return look_in_turn

    async def give_way(self) -> None:
        """Call this between the steps of a long computation, outside any transaction. It lets short work go first."""
        work = _current.get()
        if work is None or time.monotonic() - work.slice_began_at < _SLICE_SECONDS:
            return
        self._end_short_work(work)
        await asyncio.sleep(0)
        await self._short_work_ended.until(lambda: not self._short_work, _GIVE_WAY_SECONDS_MAX)
        self._require_awaited(work)
        work.slice_began_at = time.monotonic()

    @contextmanager
    def _as_current(self, work: _Work) -> Iterator[_Work]:
        work.arrived_at, token = time.monotonic(), _current.set(work)
        try:
            yield work
        finally:
            _current.reset(token)
            self._end_short_work(work)

    def _end_turn(self, work: _Work) -> None:
        self._end_short_work(work)
        if work.has_turn and work.caller:
            work.has_turn = False
            self._queue.end_turn(work.caller)
        self._start_due()

    def _end_short_work(self, work: _Work) -> None:
        self._short_work.discard(work)
        if not self._short_work:
            self._short_work_ended.notify()

    def _start_due(self) -> None:
        now = time.monotonic()
        while turn := self._queue.start_next(now=now):
            turn.set_result(None)
        if self._timer:
            self._timer.cancel()
        if (rest_end := self._queue.next_rest_end(now=now)) is not None:
            self._timer = asyncio.get_running_loop().call_later(rest_end - now, self._start_due)

    def _seconds_left(self, work: _Work, share: float = 1) -> float:
        return work.arrived_at + work.timeout * share - time.monotonic()

    def _require_awaited(self, work: _Work) -> None:
        if self._seconds_left(work) <= 0:
            raise abandoned(self._worker)


def abandoned(worker: str) -> Unavailable:
    return Unavailable(worker, f"{worker} got to the request only after its timeout, and dropped it", Reason.TIMEOUT)
