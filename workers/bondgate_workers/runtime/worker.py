"""The base class of every worker: its identity, bus connection, store and health."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar

from bondgate.bus.connection import Bus
from bondgate.home.disk import file_system
from bondgate.home.store_url import connection_options
from bondgate.home.trust_updates import edit_warnings
from bondgate_contracts.audit.events import Dropped
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.revocation import Entry
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import Participant, Trust
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.health import GetProgress, PartHealth, Progress
from bondgate_contracts.wire.requests import Query
from bondgate_contracts.wire.usage import Usage
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.retention import Retention
from bondgate_workers.runtime.revocation_follower import RevocationFollower
from bondgate_workers.runtime.scheduler import Scheduler
from bondgate_workers.storage.database import Database, DatabaseError, Standby
from bondgate_workers.storage.schema import Schema
from bondgate_workers.storage.sqlite import SqliteDatabase
from bondgate_workers.storage.store import Store
from bondgate_workers.storage.transaction import Transaction
from bondgate_workers.support.logs import log

Handlers = Mapping[type[Query[Any]], Callable[[Any, Participant], Awaitable[object]]]


class Worker:
    schema: ClassVar[Schema | None] = None
    """The worker's own tables. A worker without tables keeps no state, and may have replicas."""

    def __init__(self, config: WorkerConfig) -> None:
        self.home, self.name, self.clock = config.home, config.name, config.clock
        self.me, self._identity = config.home.participant(config.name), config.home.identity(config.name)
        self.bus = Bus(config.home, self.identity, self.trust)
        self.request_bus = Bus(config.home, self.identity, self.trust)
        """Requests have a connection of their own, so that a flood of them cannot delay or cut off the streams."""
        self.scheduler = Scheduler(config.name)
        self.database = _database_for(config, self.schema, lambda: self.identity().key_id)
        self.store = Store(self.database, config.name, self._identity_in_force, config.clock)
        self.revocations = RevocationFollower(config, self.store, self.schema, self.on_revocations)
        self.retention = Retention(config, self.store, self.prune, self.confirmed_now)
        self.observe: Callable[[str, str, float], None] = lambda kind, outcome, seconds: None
        """Called for each message and request, for metrics."""
        self._drops = 0, 0

    def identity(self) -> Identity:
        """Return the newest key, so that nothing is signed with one that a rotation has just ended."""
        self.reload_key()
        return self._identity

    def _identity_in_force(self) -> Identity:
        """An event under an ended key would be refused, and leave a gap in the trail. So its change is not made."""
        self.require_own_key()
        return self._identity

    def handlers(self) -> Handlers:
        return {}

    async def warm_up(self) -> None:
        """Do the slow part of a start that needs no store, so that a standby can take over at once."""

    async def start(self) -> None:
        """Load state from the store. The loop retries this until it succeeds, and takes no message before."""
        await self.revocations.load()
        await self.retention.start()

    def reload_key(self) -> None:
        """Pick up a rotated key. If the file is gone, keep using the key in memory."""
        with suppress(BondgateError):
            self._identity = self.home.identity(self.name)

    async def tick(self) -> None:
        """Do periodic work. The loop calls this every second, or every five while the worker is idle."""
        await self.store.clean_up()
        await self.store.scrub()

    async def prune(self, ended_before: int) -> bool:
        """Drop a little of what can no longer matter, and return whether more may be due."""
        return False

    async def require_ready(self) -> None:
        self.require_own_key()
        await self.store.clean_up()
        if error := self.bus.last_error or self.request_bus.last_error:
            raise Unavailable("nats", error)
        self.revocations.require_current()
        if isinstance(failure := self.store.outbox.failure, Unavailable):
            raise failure.with_traceback(None)

    async def health(self) -> dict[str, PartHealth]:
        return {self.name: await part_health(self.require_ready, os.getpid()), **await self.standbys()}

    async def standbys(self) -> dict[str, PartHealth]:
        return {
            f"{self.name}/standby-{number}": PartHealth(True, each.pid, None, f"stands by on {each.host}")
            for number, each in enumerate(await self._standbys(), 1)
        }

    async def _standbys(self) -> list[Standby]:
        with suppress(DatabaseError):  # The worker's own health says why.
            return await self.database.standbys()
        return []

    def warnings(self) -> list[str]:
        """Say what needs a person's attention, although the worker is ready. `health` shows these."""
        return [*self.database.warnings, *edit_warnings(self.home), *filter(None, [self.retention.problem])]

    async def usage(self, *_: object) -> Usage:
        other_keys = [
            f"the standby of {self.name} on {each.host} has another key than its leader, and cannot lead once that key"
            " ends; copy keys/ and trust.yaml from the home that rotated it"
            for each in await self._standbys()
            if each.key_id != self.identity().key_id
        ]
        return Usage(file_system(self.home), [], [*self.warnings(), *other_keys])

    async def aclose(self) -> None:
        await self.request_bus.aclose()
        await self.bus.aclose()
        await self.store.close()

    async def flush_outbox(self) -> None:
        """Wait briefly for the outbox before a reply, so that the caller's next query sees the change."""
        await self.store.outbox.sent(seconds=1)

    def now(self) -> int:
        return int(self.clock())

    def confirmed_now(self) -> int:
        """The time by which to erase what has expired. One host's clock that jumps ahead does not move it."""
        return int(self.revocations.confirmed_time())

    def trust(self) -> Trust:
        """Return the trusted, unrevoked keys. A broken trust file is `Unavailable`, so that messages are retried."""
        try:
            return trust_without(self.home.trust(), self.revocations.log.keys)
        except Refused as refusal:
            raise Unavailable("trust", str(refusal)) from None

    def require_own_key(self) -> None:
        """Stop working once the worker's own key has ended, since nobody would accept its output."""
        if self.identity().key_id not in self.trust().keys:
            raise Unavailable("key", f"the key of {self.name} has ended; run `bondgate key rotate {self.name}`")

    async def progress(self, _query: GetProgress, _asker: Participant) -> Progress:
        async with self.store.transaction():
            series, count = self.store.series, self.store.events
        await self.flush_outbox()
        return Progress(self.name, series, count)

    async def record_refused_message(self, subject: str, refusal: Refused) -> None:
        """Log a refused message. The trail takes a limited number a minute, since anyone can send junk."""
        log.warning("refused", subject=subject, code=refusal.reason.value, reason=str(refusal))
        minute = self.now() // 60
        self._drops = minute, self._drops[1] + 1 if self._drops[0] == minute else 1
        # The auditor's record of refusing its own event would be refused too.
        if self._drops[1] <= limits.DROPS_RECORDED_PER_MINUTE and subject != subjects.event(self.name):
            await self.store.record(None, Dropped(subject[:128], refusal.reason, str(refusal)))

    def policies(self) -> dict[str, Policy]:
        try:
            return self.home.policies()
        except Refused as refusal:
            raise Unavailable("policy", str(refusal)) from None

    def policy(self, policy_id: str) -> Policy:
        if policy := self.policies().get(policy_id):
            return policy
        raise Refused(Reason.UNKNOWN_POLICY, f"{self.name} has no policy {policy_id}")

    def policy_versions(self) -> dict[str, int]:
        """Return, for the digest of each policy in force, how often that exact policy was replaced before.

        What was made under an earlier count has ended, so changing a policy back does not revive it.
        """
        try:
            changes = self.home.policy_changes()
        except Refused as refusal:
            raise Unavailable("policy", str(refusal)) from None
        return {policy.digest: changes.get(policy.digest, 0) for policy in self.policies().values()}

    async def on_revocations(self, transaction: Transaction, entries: list[Entry]) -> None:
        """Apply new entries of the revocation log to the worker's own tables."""


def _database_for(config: WorkerConfig, schema: Schema | None, key_id: Callable[[], str]) -> Database:
    home, name = config.home, config.name
    if schema and (url := home.settings.store_url):
        connection_options(url)  # It refuses a malformed URL, and names the extra if that is missing.
        from bondgate_workers.storage.postgres.leadership import PostgresDatabase

        return PostgresDatabase(home, name, schema, config.clock, key_id)
    return SqliteDatabase(home.store_file(name), name, schema, home.store_position_file(name))


trust_without = lru_cache(maxsize=8)(Trust.without)


async def part_health(check: Callable[[], Awaitable[None]], pid: int | None) -> PartHealth:
    try:
        await check()
    except BondgateError as error:
        return PartHealth(False, pid, error.waiting_on if isinstance(error, Unavailable) else "policy", str(error))
    return PartHealth(True, pid)
