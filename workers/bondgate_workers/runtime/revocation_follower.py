"""Keep a worker's copy of the revocation log up to date, and refuse work while it is stale (G5)."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import chain
from typing import Final

from bondgate.bus.connection import Bus
from bondgate.home.trust_updates import audience_here, following
from bondgate_contracts.administration.bundles import trust_problem
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.queries import GetRevocations
from bondgate_contracts.bonds.revocation import KEY_PREFIX, Entry, LogStatus, RevocationLog
from bondgate_contracts.identity.trust import Role
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.storage import revocation_log
from bondgate_workers.storage.schema import Schema
from bondgate_workers.storage.store import Store
from bondgate_workers.storage.transaction import Transaction
from bondgate_workers.support.changes import Changes

OnEntries = Callable[[Transaction, list[Entry]], Awaitable[None]]
_PAGE_SECONDS: Final = 2
_PAGES_PER_COMMIT: Final = 25
_LENGTH_WAIT_SECONDS: Final = 2.5


class RevocationFollower:
    """`on_entries` applies new entries to the worker's own tables, in the transaction that stores them."""

    def __init__(self, config: WorkerConfig, store: Store, schema: Schema | None, on_entries: OnEntries) -> None:
        self.log = RevocationLog(epoch=0)
        self._config, self._store, self._schema, self._on_entries = config, store, schema, on_entries
        self._restored_at = 0
        self._lock, self._is_catching_up = asyncio.Lock(), False
        self._queued: list[LogStatus] = []
        self._heard_at = time.monotonic()
        """When the newest status came, or the worker started."""
        self._store_fault: str | None = None
        self.announcements = Changes()
        self.update_failure: str | None = None
        """Why a following home's last attempt to take an update failed."""

    @property
    def epoch(self) -> int:
        """The time of the last restore, of the log or of this store. Nothing older is valid."""
        return max(self.log.epoch, self._restored_at)

    @property
    def status(self) -> LogStatus | None:
        return self.log.status

    @property
    def is_current(self) -> bool:
        """A fresh status also shows that this worker's clock agrees with the revocation worker's."""
        return self._problem() is None

    def confirmed_time(self) -> float:
        """Return this worker's time, or while the status is stale, the revocation worker's if that is earlier."""
        now, silence = self._config.clock(), time.monotonic() - self._heard_at
        if self.is_current:
            return now
        if self.status is None:
            return now if silence > self._config.home.settings.revocation_max_age else 0
        return min(now, self.status.at_ms / 1000 + silence)

    async def load(self) -> None:
        async with self._store.transaction() as transaction:
            self._restored_at = await revocation_log.restored_at(transaction)
            log = await revocation_log.load(transaction, self._config.name)
        self.log, self._heard_at = log, time.monotonic()

    def require_current(self) -> None:
        if not self.is_current:
            raise self.stale_error()
        self.require_current_trust()

    def stale_error(self) -> Unavailable:
        causes = [self._problem() or "the revocation status was stale a moment ago", self._store_fault]
        return Unavailable(Role.REVOCATION, "; ".join(filter(None, causes)), Reason.REVOCATION_STALE)

    def trust_problem(self) -> str | None:
        """In a following home, say why its trust and policies may be out of date (G13), or return None."""
        config = self._config
        if config.name == Role.REVOCATION or not (membership := following(config.home)):
            return None
        held = membership.version_for(audience_here(config.home, config.name))
        max_age = config.home.settings.revocation_max_age
        return trust_problem(self.log.status, held, now=config.clock(), max_age=max_age)

    def require_current_trust(self) -> None:
        try:
            problem = self.trust_problem()
        except Refused as refusal:
            raise Unavailable("trust", str(refusal)) from None
        if problem:
            why = f"; the last attempt to update failed: {self.update_failure}" if self.update_failure else ""
            raise Unavailable("update", problem + why, Reason.TRUST_BEHIND)

    async def wait_for_status(self) -> None:
        """If the copy is stale, give the next status time to arrive."""
        with suppress(Refused):  # `require_current` reports a broken file.
            await self._store.changes.until(
                lambda: self.is_current and not self.trust_problem(), self._config.status_wait
            )

    async def await_current(self) -> None:
        await self.wait_for_status()
        self.require_current()

    async def require_length(self, length: int) -> None:
        """Wait briefly until the first `length` entries are applied."""
        if not await self._store.changes.until(lambda: len(self.log.entries) >= length, _LENGTH_WAIT_SECONDS):
            raise Unavailable(Role.REVOCATION, f"the revocation has not reached {self._config.name}")

    async def apply(self, status: LogStatus) -> None:
        """Store the entries that a verified status adds, and note its time."""
        self._queued.append(status)
        try:
            await asyncio.sleep(0)  # The pages that arrived with this one join the queue.
            async with self._lock:
                if status.epoch > self.log.epoch:
                    await self._begin_epoch(status.epoch)
                if status.epoch == self.log.epoch and self.log.following(status.entries):
                    await self._store_queued()
                    self._store_fault = None
        except Unavailable as fault:
            self._store_fault = str(fault)
            raise
        finally:
            self._queued.remove(status)
            self.log.observe(status, now=self._config.clock())
            if self.status is status:
                self._heard_at = time.monotonic()
            self._store.changes.notify()
            self.announcements.notify()

    async def catch_up(self, bus: Bus, length: int) -> None:
        """Fetch missed entries from the revocation worker, page by page, until the copy has `length` of them."""
        if self._is_catching_up or len(self.log.entries) >= length:
            return
        self._is_catching_up = True
        try:
            await self._store.changes.until(lambda: not self._queued, _PAGE_SECONDS)
            while (held := len(self.log.entries)) < length:
                await self.apply(await bus.ask(Role.REVOCATION, GetRevocations(held), _PAGE_SECONDS))
                if len(self.log.entries) == held:
                    break
        finally:
            self._is_catching_up = False

    def _problem(self) -> str | None:
        config = self._config
        if config.name == Role.REVOCATION:  # It holds the log itself.
            return None
        return self.log.problem(now=config.clock(), max_age=config.home.settings.revocation_max_age)

    async def _store_queued(self) -> None:
        """Store the pages that are already queued in one commit."""
        pages = (each.entries for each in self._queued[:_PAGES_PER_COMMIT] if each.epoch == self.log.epoch)
        new = self.log.following(chain.from_iterable(pages))
        async with self._store.transaction() as transaction:
            await revocation_log.append(transaction, new)
            await self._on_entries(transaction, new)
            self.log.mark_ended(new)
        self.log.extend(new)

    async def _begin_epoch(self, epoch: int) -> None:
        """Start over with the restored log. Revoked keys stay revoked, even if the backup predates that."""
        log, revoked_keys = RevocationLog(epoch), [KEY_PREFIX + key for key in self.log.keys]
        clean_up = self._schema.on_new_epoch if self._schema and epoch > self._restored_at else ()
        async with self._store.transaction() as transaction:
            await revocation_log.begin_epoch(transaction, epoch, revoked_keys, clean_up)
        log.mark_revoked(revoked_keys)
        self.log = log
