"""Send each worker one large request at a time. It would only refuse the others, after the bus had carried them."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Unavailable
from bondgate_contracts.wire.requests import ANSWER_SECONDS


class LargeRequests:
    def __init__(self) -> None:
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def turn(self, worker: str, size: int) -> AsyncIterator[None]:
        if size <= limits.SMALL_MESSAGE_BYTES_MAX:
            yield
            return
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._locks[worker].acquire()
        except TimeoutError:
            why = f"{worker} is busy with this connection's other large requests; send fewer at once"
            raise Unavailable(worker, why, Reason.RATE_LIMITED) from None
        try:
            yield
        finally:
            self._locks[worker].release()
