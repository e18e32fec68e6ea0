"""Retry, poll and combine calls."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Final, TypeVar, cast

from bondgate_contracts.base.errors import Reason, Refused, Unavailable

R = TypeVar("R")
T = TypeVar("T")
RETRY_SECONDS: Final = 0.25


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._at = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0, self._at - time.monotonic())

    def pauses(self, seconds: float = RETRY_SECONDS) -> Iterator[float]:
        """Yield the pause before each further attempt, until the deadline has passed."""
        while left := self.left:
            yield min(seconds, left)


async def retry(attempt: Callable[[], Awaitable[R]], pauses: Iterable[float], when: Callable[[Exception], bool]) -> R:
    """Repeat `attempt` after each failure that satisfies `when`. Raise the last failure when the pauses run out."""
    remaining, task = iter(pauses), asyncio.current_task()
    cancellations = task.cancelling() if task else 0
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not when(error) or (pause := next(remaining, None)) is None:
                raise
        if task and task.cancelling() > cancellations:  # nats-py can swallow a cancellation.
            raise asyncio.CancelledError
        await asyncio.sleep(pause)


async def poll(look: Callable[[], Awaitable[R]], pauses: Iterable[float], done: Callable[[R], bool]) -> R:
    """Repeat `look` until its result satisfies `done`. Return the last result when the pauses run out."""
    remaining = iter(pauses)
    while not done(result := await look()) and (pause := next(remaining, None)) is not None:
        await asyncio.sleep(pause)
    return result


def is_running() -> bool:
    """Return False once this task has been cancelled. A loop must ask, as nats-py can swallow a cancellation."""
    return not ((task := asyncio.current_task()) and task.cancelling())


def is_unavailable(error: Exception) -> bool:
    return isinstance(error, Unavailable)


async def with_fallback(call: Awaitable[R], for_older_worker: Callable[[], Awaitable[R]]) -> R:
    """If the worker runs an older release that cannot answer `call`, ask it in the way that it knows."""
    try:
        return await call
    except Unavailable as error:
        if error.reason is not Reason.UPGRADE_REQUIRED:
            raise
    return await for_older_worker()


async def gather_refusals_first(calls: Iterable[Awaitable[R]]) -> list[R]:
    """Run the calls concurrently. If several fail, raise a refusal rather than an outage, since it is final."""
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    if errors := [each for each in outcomes if isinstance(each, BaseException)]:
        raise next((error for error in errors if isinstance(error, Refused)), errors[0])
    return cast(list[R], outcomes)


async def map_concurrently(call: Callable[[T], Awaitable[R]], values: Sequence[T], at_once: int = 8) -> list[R]:
    """Call `call` on each value, a few at a time, and return the results in order. A failure cancels the rest."""
    results, numbered = dict[int, R](), iter(enumerate(values))

    async def work() -> None:
        for index, value in numbered:
            results[index] = await call(value)

    tasks = [asyncio.create_task(work()) for _ in range(min(at_once, len(values)))]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
    return [results[index] for index in range(len(values))]
