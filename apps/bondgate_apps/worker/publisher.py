"""The publisher: one process that watches a collection's folder and renews its documents, for as long as `up` runs.

Watching and renewing are separate loops, so that neither a long sync nor a missing folder lets a lease run out.
"""

import asyncio
import math
import os
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from bondgate.bus.retry import is_running
from bondgate.calls import sync_plan
from bondgate.calls.folder_sync import FolderSync
from bondgate.calls.sync_plan import SkippedFile
from bondgate.gate import Gate, opened
from bondgate.home import Home
from bondgate.home.collections import Collection, find_collection, run_file
from bondgate.home.locks import acquire
from bondgate.home.private_files import replace_file
from bondgate.text.folders import Listing, scan
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.wire.health import PartHealth
from bondgate_workers.support import logs

_LOOK_SECONDS: Final = 1
# Scanning a large folder may take this share of one core.
_SCAN_SHARE: Final = 0.01
# A folder that never stands still is synced anyway after this many looks.
_UNSETTLED_LOOKS_MAX: Final = 10
_RETRY_REFUSED_SECONDS: Final = 30


class Publisher:
    def __init__(self, gate: Gate, collection: Collection) -> None:
        self._gate, self._collection, self._sync = gate, collection, FolderSync(gate, collection)
        self._problems: dict[str, BondgateError] = {}
        self._listing: Listing | None = None
        self._unsettled_looks = 0
        self._synced: object = None
        self._renewed: object = None
        self._next_sync = self._next_renewal = math.inf
        self._skipped: set[SkippedFile] = set()

    async def run(self) -> None:
        self._report()
        await asyncio.gather(self._repeat("watching", self._watch), self._repeat("renewing", self._renew))

    async def _watch(self) -> None:
        """Sync once the folder has stood still for one look: while an editor saves a file, it can be briefly gone."""
        started = time.process_time()
        try:
            listing = await asyncio.to_thread(scan, Path(self._collection.folder))
        except Refused as refusal:
            raise Unavailable("folder", f"{refusal}; its documents are still renewed") from None
        pause = (time.process_time() - started) / _SCAN_SHARE - _LOOK_SECONDS
        self._unsettled_looks = 0 if listing == self._listing else self._unsettled_looks + 1
        self._listing = listing
        if self._unsettled_looks % _UNSETTLED_LOOKS_MAX == 0:
            state = listing, await self._reviewers_state()
            if state != self._synced or time.time() > self._next_sync:
                await self._sync_folder(listing)
                self._synced = state
            await asyncio.sleep(min(pause, 10))

    async def _sync_folder(self, listing: Listing) -> None:
        try:
            report = await self._sync.sync(listing)
        except Refused as refusal:
            if refusal.reason is not Reason.NOT_CONFIRMED:
                raise
            raise Unavailable("folder", f"{refusal}; to do that, run `bondgate sync` with --yes") from None
        faults = {each for each in report.skipped if each.is_fault}
        if faults - self._skipped:  # A file's name is a title, so it stays out of the log.
            logs.log.warning("files skipped", count=len(faults), advice="`bondgate sync --dry-run` names them")
        self._skipped = faults
        waiting = [each.newest.review_by for each in await self._sync.documents() if each.waiting_edition]
        self._next_sync = min(waiting, default=math.inf) + 1

    async def _renew(self) -> None:
        state = await self._reviewers_state()
        if state == self._renewed and time.time() < self._next_renewal:
            return
        documents, lease = (
            await self._sync.documents(),
            self._gate.home.policy(self._collection.policy_id).lease_seconds,
        )
        outcomes = await self._sync.renew_due(documents)
        refusals = {bond_id: each for bond_id, each in outcomes.items() if isinstance(each, Refused)}
        for bond_id, refusal in refusals.items():
            logs.log.warning("not renewed", bond_id=bond_id, code=refusal.reason.value, reason=str(refusal))
        due = [
            sync_plan.next_renewal(each, lease)
            for each in documents
            if not each.current or each.current.latest not in refusals
        ]
        self._renewed, self._next_renewal = state, min([*due, time.time() + min(lease / 6, _RETRY_REFUSED_SECONDS)])

    async def _reviewers_state(self) -> object:
        """Return a value that changes when an operator answers, a bond is recalled, or the policy or a key changes."""
        return await self._sync.version(), self._gate.home.policy(self._collection.policy_id).digest

    async def _repeat(self, job: str, step: Callable[[], Awaitable[None]]) -> None:
        while is_running():
            before = str(self._problems.get(job))
            try:
                await step()
                self._problems.pop(job, None)
            except BondgateError as error:
                self._problems[job] = error
            except Exception as error:
                logs.log_bug(error)
                self._problems[job] = Unavailable("publisher", "it had an internal error; see the log")
            if before != str(self._problems.get(job)):
                self._report()
            await asyncio.sleep(_LOOK_SECONDS)

    def _report(self) -> None:
        """Write down what `health` shows. A publisher is a service, and a service answers no requests."""
        health = PartHealth(True, os.getpid())
        for problem in self._problems.values():
            logs.log.warning("waiting", reason=str(problem))
            cause = problem.waiting_on if isinstance(problem, Unavailable) else "policy"
            health = PartHealth(False, os.getpid(), cause, str(problem))
        with suppress(OSError, BondgateError):  # A full disk must not also stop the renewals.
            replace_file(run_file(self._gate.home, self._collection.name, "json"), msgspec.json.encode(health))


def run(home: Home, name: str) -> None:
    if (collection := find_collection(home, name)) is None:
        raise Refused(Reason.NOT_FOUND, f"this home has no collection {name}; run `bondgate sync DIR --keep` first")
    logs.configure(collection.part_name)
    acquire(run_file(home, name, "lock"), f"the publisher of {name}")
    asyncio.run(_publish(home, collection))


async def _publish(home: Home, collection: Collection) -> None:
    async with opened(Gate(home, collection.service)) as gate:
        publishing = asyncio.create_task(Publisher(gate, collection).run())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, publishing.cancel)
        with suppress(asyncio.CancelledError):
            await publishing
