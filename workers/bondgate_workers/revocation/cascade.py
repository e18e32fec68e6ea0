"""Append to the revocation log. A revoked bond and all of its descendants enter it in one commit (G10)."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

from msgspec import UnsetType
from msgspec.structs import replace

from bondgate_contracts.audit import batches, events
from bondgate_contracts.audit.events import AnyFact
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.base.limits import PAGE_SIZE
from bondgate_contracts.bonds.lineage import Provenance
from bondgate_contracts.bonds.revocation import Entry, LogStatus, RevocationLog, is_bond
from bondgate_contracts.wire import subjects
from bondgate_workers.revocation.tables import edges
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage import revocation_log
from bondgate_workers.storage.transaction import Transaction


class LogChange:
    """The entries and edges of one transaction. Invariant: whatever descends from a revoked bond is revoked."""

    def __init__(self, transaction: Transaction, log: RevocationLog) -> None:
        self.transaction = transaction
        self.entries: list[Entry] = []
        self._log = log
        self._revoked: set[str] = set()

    def is_revoked(self, target: str) -> bool:
        return target in self._log.targets or target in self._revoked

    async def revoke(self, facts: Mapping[str, AnyFact | None]) -> None:
        """Revoke each target, recording its fact if it has one, and then its descendants."""
        new = [target for target in facts if not self.is_revoked(target)]
        for target in new:
            self._append(target, facts[target])
        for target in new:
            await self._revoke_descendants(target, ancestor=target)

    async def note_if_revoked(self, target: str) -> None:
        """If an operator names a target that is revoked already, that is a second reason for its descendants too."""
        if target in self._log.targets:
            await self._note_second_reason([target, *await edges.descendants(self.transaction, [target])], target)

    def retire(self, bond_id: str, fact: events.Retired | None) -> None:
        if not self.is_revoked(bond_id) and bond_id not in self._log.retired:
            self.entries.append(Entry(self._next_number(), bond_id, retired=True))
            if fact:
                self.transaction.record(bond_id, fact)

    async def add_edges(self, bond_id: str, provenance: Provenance) -> str | None:
        """Add a bond's sources. If one is already revoked, revoke the bond too, and return that source."""
        ancestors = [*provenance.sources, *provenance.dependencies]
        ancestors += (editions := await edges.editions_of_folded(self.transaction, ancestors))
        if not {bond_id, *await edges.descendants(self.transaction, [bond_id])}.isdisjoint(ancestors):
            raise Refused(Reason.INVALID_INPUT, "a bond cannot derive from itself, or from one of its descendants")
        await edges.add_edges(self.transaction, provenance.sources, bond_id, listed=True)
        await edges.add_edges(self.transaction, [*provenance.dependencies, *editions], bond_id, listed=False)
        revoked = next(filter(self.is_revoked, ancestors), None)
        if revoked and not self.is_revoked(bond_id):
            self._append(bond_id, events.Cascaded(revoked))
            await self._revoke_descendants(bond_id, ancestor=revoked)
        return revoked

    async def nearest_unrevoked(self, bond_id: str) -> Provenance:
        """Walk up from a bond through all that is revoked, and return the first on each path that is not."""
        reached, sources, dependencies = [(bond_id, True)], list[str](), list[str]()
        seen = set(reached)
        for node, is_listed in reached:  # The list grows while it is walked.
            (target,) = await edges.editions_of_folded(self.transaction, [node]) or [node]
            if not self.is_revoked(target):
                (sources if is_listed else dependencies).append(target)
                continue
            above = [
                (each, is_listed and bool(listed)) for each, listed in await edges.edges_into(self.transaction, target)
            ]
            reached += [each for each in above if each not in seen]
            seen.update(above)
        return Provenance.of(sources, dependencies)

    async def tie_to_edition(self, renewal: str, edition: str, *, now: int) -> None:
        """A renewal has its edition's text, so revoking it revokes the edition. No other edge goes up."""
        await edges.add_edges(self.transaction, [renewal], edition, listed=False)
        await edges.add_renewal(self.transaction, renewal, edition, now=now)
        if self.is_revoked(renewal):
            await self._revoke_descendants(renewal, ancestor=renewal)

    async def _revoke_descendants(self, target: str, *, ancestor: str) -> None:
        below = await edges.descendants(self.transaction, [target])
        await self._note_second_reason(below, ancestor)
        new = [each for each in below if not self.is_revoked(each)]
        for bond_id in new:
            self._append(bond_id, None)
        self.transaction.record_each(batches.cascaded(new, ancestor))

    async def _note_second_reason(self, bonds: Iterable[str], ancestor: str) -> None:
        """Remember a second reason to revoke these bonds, which a document's way back after a recall must not skip."""
        if again := [each for each in bonds if each in self._log.targets]:
            await edges.note_reached_again(self.transaction, again, ancestor)

    def _append(self, target: str, fact: AnyFact | None) -> None:
        self.entries.append(Entry(self._next_number(), target))
        self._revoked.add(target)
        if fact:
            self.transaction.record(target if is_bond(target) else None, fact)

    def _next_number(self) -> int:
        return len(self._log.entries) + len(self.entries) + 1


class LogWriter:
    def __init__(self, worker: Worker, trust_version: Callable[[], int | UnsetType]) -> None:
        self._worker, self._trust_version = worker, trust_version
        self._lock = asyncio.Lock()
        self._may_lag = False
        """Whether the store may have entries that the log in memory lacks: a commit that fails can still hold."""

    @asynccontextmanager
    async def change(self) -> AsyncIterator[LogChange]:
        """Commit one change at a time, and then announce its entries."""
        worker = self._worker
        async with self._lock:
            await self._catch_up()
            async with worker.store.transaction() as transaction:
                yield (change := LogChange(transaction, worker.revocations.log))
                await revocation_log.append(transaction, change.entries)
                self._may_lag = bool(change.entries)
            worker.revocations.log.extend(change.entries)
            self._may_lag = False
        worker.store.changes.notify()
        if change.entries:
            with suppress(Unavailable):  # The next status, within a second, announces them too.
                await self.broadcast(after=change.entries[0].number - 1)

    async def length(self) -> int:
        """Return the log's length, counting a change that is committed but not yet applied in memory."""
        async with self._lock:
            await self._catch_up()
            return len(self._worker.revocations.log.entries)

    async def status(self, after: int) -> LogStatus:
        """A worker that could not record a revocation must not sign a status, and neither must a former leader.

        The lead is confirmed after the status is dated, so it is true of that time however late it is sent.
        """
        worker = self._worker
        if self._may_lag:
            await self.length()
        async with worker.store.transaction():
            status = worker.revocations.log.describe(worker.name, after=after, now=worker.clock())
        await worker.store.require_lead()
        return replace(status, trust_version=self._trust_version())

    async def broadcast(self, *, after: int) -> None:
        """Send the status, with every page of entries after `after`, so that no worker has to ask for one.

        Use core NATS rather than JetStream, so that a leader election does not stop reads.
        """
        worker, first = self._worker, await self.status(after)
        rest = [await self.status(start) for start in range(after + PAGE_SIZE, first.length, PAGE_SIZE)]
        for data in [worker.identity().encode(status) for status in (first, *rest)]:
            await worker.bus.publish(subjects.REVOCATION_STATUS, data)

    async def _catch_up(self) -> None:
        if self._may_lag:
            log, store = self._worker.revocations.log, self._worker.store
            async with store.transaction() as transaction:
                stored = await revocation_log.entries_after(transaction, len(log.entries))
            log.extend(stored)
            self._may_lag = False
            store.changes.notify()
