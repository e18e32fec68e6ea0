"""What every worker has, and what each must supply."""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Final, Generic, TypeVar

import msgspec

from bondgate.bus import Bus
from bondgate.home import Home
from bondgate_contracts import limits, subjects
from bondgate_contracts.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.events import Dropped
from bondgate_contracts.policy import Policy, RuleFile
from bondgate_contracts.queries import GetProgress, PartHealth, Progress
from bondgate_contracts.requests import Query
from bondgate_contracts.revocation import Entry, LogStatus, RevocationLog
from bondgate_contracts.signing import StreamMessage, Verified
from bondgate_contracts.trust import Participant, Role, Trust
from bondgate_policies import detectors
from bondgate_policies.opa import Opa
from bondgate_workers.database import store_fault
from bondgate_workers.intake import Intake
from bondgate_workers.store import Store, Transaction

M = TypeVar("M", bound=StreamMessage)
T = TypeVar("T")
Handlers = Mapping[type[Query[Any]], Callable[[Any, Participant], Awaitable[object]]]

_BOND_ID_LENGTH: Final = 36


@dataclass(frozen=True)
class Site:
    """Where a worker runs."""

    home: Home
    name: str
    find_opa: Callable[[], Path]
    clock: Callable[[], float] = time.time
    status_wait: float = 1.2
    """How long a request waits for a revocation status. One is due every second."""


class Worker:
    schema: ClassVar[str | None] = None
    """The worker's own tables. One that has none keeps no state, and may have replicas."""

    def __init__(self, site: Site) -> None:
        self.home, self.name, self.clock = site.home, site.name, site.clock
        self.me = site.home.participant(site.name)
        self.identity = site.home.identity(site.name)
        self.bus = Bus(site.home.settings, self.identity, self.trust)
        self.store = Store(
            site.home.store_file(site.name) if self.schema is not None else None, self.identity, site.clock
        )
        self.revocations = RevocationLog(epoch=0)
        self._following = asyncio.Lock()
        self._drops = 0, 0
        self._status_wait = site.status_wait

    def handlers(self) -> Handlers:
        return {}

    async def start(self) -> None:
        """Runs before any message is taken, and again until it succeeds."""
        async with self.store.transaction() as transaction:
            (epoch,) = await transaction.row("SELECT epoch FROM worker")
            rows = await transaction.column("SELECT CAST(entry AS BLOB) FROM revocations ORDER BY number")
        log, entries = RevocationLog(epoch), [self.store.decode(row, Entry) for row in rows]
        if log.following(entries) != entries:
            raise store_fault(self.name, "its revocation log has a gap")
        log.extend(entries)
        self.revocations = log

    async def tick(self) -> None:
        """Runs every second."""
        await self.store.tidy()

    async def require_ready(self) -> None:
        self.require_own_key()
        await self.store.tidy()
        if self.bus.last_error:
            raise Unavailable("nats", self.bus.last_error)

    async def health(self) -> dict[str, PartHealth]:
        return {self.name: await part_health(self.require_ready, os.getpid())}

    async def aclose(self) -> None:
        await self.bus.aclose()
        await self.store.close()

    async def published(self) -> None:
        """Give the outbox a moment before a reply, so that the caller's next question finds the change."""
        await self.store.sent(seconds=1)

    def now(self) -> int:
        return int(self.clock())

    def trust(self) -> Trust:
        """A broken file stops the work until it is mended. It is no reason to refuse anyone's message."""
        try:
            return _without(self.home.trust(), self.revocations.keys)
        except Refused as refusal:
            raise Unavailable("trust", str(refusal)) from None

    def require_own_key(self) -> None:
        """No one would take what it signs, so it takes no message either."""
        if self.identity.key_id not in self.trust().keys:
            raise Unavailable("key", f"the key of {self.name} has ended; run `bondgate key rotate {self.name}`")

    async def progress(self, _query: GetProgress, _asker: Participant) -> Progress:
        async with self.store.transaction() as transaction:
            series, count = await transaction.row("SELECT series, events FROM worker")
        await self.published()
        return Progress(self.name, series, count)

    async def record_drop(self, subject: str, refusal: Refused) -> None:
        """Anyone can send junk, so only so many drops a minute enter the trail. The log has them all."""
        minute = self.now() // 60
        self._drops = minute, self._drops[1] + 1 if self._drops[0] == minute else 1
        if self._drops[1] <= limits.DROPS_RECORDED_PER_MINUTE:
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

    def require_current(self) -> None:
        self.revocations.require_current(now=self.clock(), max_age=self.home.settings.revocation_max_age)

    async def await_current(self) -> None:
        """G5: nothing is granted without a current revocation status."""
        max_age = self.home.settings.revocation_max_age
        await self.store.changes.until(
            lambda: not self.revocations.problem(now=self.clock(), max_age=max_age), self._status_wait
        )
        self.require_current()

    async def follow(self, status: LogStatus) -> None:
        """Apply what a verified status adds to this worker's copy of the revocation log."""
        async with self._following:
            try:
                if new := self.revocations.following(status.entries):
                    async with self.store.transaction() as transaction:
                        await self.keep_revocations(transaction, new)
                        self.revocations.bar(entry.target for entry in new)
                    self.revocations.extend(new)
            finally:
                self.revocations.observe(status, now=self.clock())
                self.store.changes.notify()

    async def keep_revocations(self, transaction: Transaction, entries: list[Entry]) -> None:
        rows = [(entry.number, msgspec.json.encode(entry)) for entry in entries]
        await transaction.run_each("INSERT OR REPLACE INTO revocations VALUES (?, ?)", rows)


class StreamWorker(Worker, ABC, Generic[M]):
    """A worker that also takes messages from a stream."""

    consumes: type[M]

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.intake = Intake(self.bus, subjects.STREAM_OF[self.me.role].name)

    @abstractmethod
    async def handle(self, received: Verified[M]) -> None:
        """Decide on one message and commit what follows. It may come more than once."""

    def senders(self) -> Trust:
        """Whose messages it takes from its stream."""
        return self.trust()

    async def require_ready(self) -> None:
        await super().require_ready()
        await self.intake.backlog_end()

    async def bond_for(self, asker: Participant, prefix: str) -> str:
        """The bond that `prefix` names. Only operators and the bond's own service may ask about it (G2)."""
        caught_up = await self.intake.catch_up()
        sees_all = asker.role is Role.OPERATOR or len(prefix) == _BOND_ID_LENGTH
        async with self.store.transaction() as transaction:
            try:
                bond_id = await transaction.bond_starting(prefix, "? OR service = ?", sees_all, asker.name)
            except Refused as refusal:
                if refusal.reason is Reason.UNKNOWN_BOND and not caught_up:
                    raise Unavailable(self.name, f"{self.name} is still catching up; try again") from None
                raise
            (service,) = await transaction.row("SELECT service FROM bonds WHERE id = ?", bond_id)
        if asker.role is not Role.OPERATOR and service != asker.name:
            raise Refused(Reason.NOT_PERMITTED, f"the bond was not submitted by {asker.name}")
        return bond_id


class ScreeningWorker(StreamWorker[M]):
    """A worker that runs the policy, with detectors and an OPA server of its own."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.opa = Opa(site.find_opa(), f"opa-{site.name}")

    async def start(self) -> None:
        await asyncio.to_thread(detectors.warm)
        await super().start()

    async def tick(self) -> None:
        await super().tick()
        with suppress(Unavailable):  # `health` names a faulty file, and only the bonds that need it wait.
            await self.load_rules(*self.policies().values())
        await self.opa.running()

    async def require_ready(self) -> None:
        await super().require_ready()
        await self.load_rules(*self.policies().values())

    def local_rules(self) -> list[RuleFile]:
        return []

    async def load_rules(self, *policies: Policy) -> list[RuleFile]:
        """Returns the local rules. A faulty file stops the work until it is mended, and refuses no one's bond."""
        try:
            local = self.local_rules()
            await self.opa.include([*local, *(rules for policy in policies for rules in policy.rego or ())])
        except Refused as refusal:
            raise Unavailable("policy", str(refusal)) from None
        return local

    async def health(self) -> dict[str, PartHealth]:
        own, engine = (await super().health())[self.name], await part_health(self.opa.probe, None)
        if own.ready:
            own = msgspec.structs.replace(engine, pid=own.pid)
        return {self.name: own, self.opa.name: msgspec.structs.replace(engine, pid=self.opa.pid)}

    async def aclose(self) -> None:
        await self.opa.close()
        await super().aclose()


_without = lru_cache(maxsize=4)(Trust.without)


async def part_health(check: Callable[[], Awaitable[None]], pid: int | None) -> PartHealth:
    try:
        await check()
    except BondgateError as error:
        return PartHealth(False, pid, error.waiting_on if isinstance(error, Unavailable) else "policy", str(error))
    return PartHealth(True, pid)
