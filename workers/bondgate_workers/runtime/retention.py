"""Prune a worker's store in the background, in steps between which its other work goes on."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Final

from bondgate_contracts.base.errors import BondgateError, Unavailable
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.storage.store import Store

DAY_SECONDS: Final = 86_400
BONDS_PER_STEP: Final = 100
_PAUSE_SECONDS: Final = 0.02
_RETRY_SECONDS: Final = 30


class Retention:
    """`prune` drops a little of what ended before the time that it is given, and returns whether more may be due.

    `now` gives the time that the revocation worker has confirmed, so a jump of this worker's clock alone prunes nothing
    early. A jump of both clocks, as on a single host, does.
    """

    def __init__(
        self, config: WorkerConfig, store: Store, prune: Callable[[int], Awaitable[bool]], now: Callable[[], int]
    ) -> None:
        self.problem: str | None = None
        self._config, self._store, self._prune, self._now = config, store, prune, now
        self._failed_at = 0.0

    async def start(self) -> None:
        if self._config.home.settings.history_days is not None:
            with suppress(Unavailable):  # Without room for a copy, the store is still pruned, and reuses its space.
                await self._store.allow_shrinking()

    async def run(self) -> None:
        """Do all that is due. Without `history_days`, nothing has ended long enough ago."""
        if self.problem and abs(self._config.clock() - self._failed_at) < _RETRY_SECONDS:
            return
        days = self._config.home.settings.history_days
        try:
            while await self._prune(-1 if days is None else int(self._now() - days * DAY_SECONDS)):
                await asyncio.sleep(_PAUSE_SECONDS)
            while await self._store.shrink():
                await asyncio.sleep(_PAUSE_SECONDS)
        except (BondgateError, OSError) as error:
            self._failed_at = self._config.clock()
            self.problem = f"{self._config.name} cannot prune its store: {error}"
            raise Unavailable("store", self.problem) from None
        self.problem = None
