"""An asyncio condition variable, to wait for a state change without polling."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class Changes:
    """Call `notify` after changing the state, and every waiter checks its condition again."""

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def notify(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    async def next(self) -> None:
        await self._next.wait()

    async def watch(self, look: Callable[[], Awaitable[T]], done: Callable[[T], object], seconds: float) -> T:
        """Call `look` after each change. Return its result once that satisfies `done`, or at the deadline."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while True:
            changed = self._next
            seen = await look()
            if done(seen) or loop.time() >= deadline:
                return seen
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await changed.wait()

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        if not condition():
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not condition():
                        await self._next.wait()
        return bool(condition())
