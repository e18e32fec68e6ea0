"""Decide when a worker does its periodic work: every second while things happen, and seldom while it is idle."""

import asyncio
from collections.abc import Callable
from typing import Final

from bondgate.home.watched_file import WatchedFile
from bondgate_contracts.identity.trust import Role
from bondgate_policies.system.operating_system import release_free_memory
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.support.changes import Changes

TICK_SECONDS: Final = 1
IDLE_SECONDS: Final = 5
_BUSY_SECONDS: Final = 3


class Pace:
    """No answer depends on periodic work, which only cleans up, retries and reports.

    The revocation worker never idles, since its tick signs the status that all others wait for.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker, self._rounds, home = worker, Changes(), worker.home
        self._files = WatchedFile(lambda: [home.trust_file, home.policies_folder, home.journal_folder], object)

    async def next_round(self) -> None:
        await self._rounds.next()

    async def run(self, each_second: Callable[[], None]) -> None:
        worker, quiet_seconds, last = self._worker, 0, object()
        while True:
            await asyncio.sleep(TICK_SECONDS)
            each_second()
            activity = worker.store.commits, self._files.get()
            quiet_seconds, last = quiet_seconds + 1 if activity == last else 0, activity
            is_needed = worker.name == Role.REVOCATION or not worker.revocations.is_current
            if is_needed or quiet_seconds < _BUSY_SECONDS or quiet_seconds % IDLE_SECONDS == 0:
                self._rounds.notify()
            if quiet_seconds <= 1:
                release_free_memory()
