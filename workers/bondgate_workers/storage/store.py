"""Commit each change together with its events and outgoing messages (G7, G8), using group commit.

Transactions run one at a time. Those that are already queued share one commit; none waits for more to arrive.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Final

from bondgate_contracts.audit.events import AnyFact, Event
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.identity.signatures import Identity
from bondgate_workers.storage.database import Connection, Database, DatabaseError
from bondgate_workers.storage.outbox import Outbox, OutboxMessage
from bondgate_workers.storage.schema import store_fault
from bondgate_workers.storage.transaction import Transaction
from bondgate_workers.support.changes import Changes

# After a scrub, the next one waits this many times as long as it took.
_SCRUB_REST_FACTOR: Final = 30
_SCRUB_RETRY_SECONDS: Final = 10


@dataclass
class _CommitGroup:
    """The transactions that the next commit will hold."""

    messages: list[OutboxMessage] = field(default_factory=list)
    done: bool = False
    commit: asyncio.Task[Unavailable | None] = field(init=False)


class Store:
    def __init__(
        self, database: Database, name: str, identity: Callable[[], Identity], clock: Callable[[], float]
    ) -> None:
        self.changes, self.outbox = Changes(), Outbox()
        self.series, self.events = "", 0
        """The series of this store's events, and the number of its newest."""
        self._database, self._name, self._identity, self._clock = database, name, identity, clock
        self._lock = asyncio.Lock()
        self._group: _CommitGroup | None = None
        self.commits = self._last_id = self._cleared = 0
        self._outbox_id_at_erasure: int | None = None
        """The newest outbox id at the last erasure. Outbox rows can hold text too, until they are deleted."""
        self.needs_scrub, self._next_scrub_at = False, 0.0
        """Set it in a transaction that erases recalled text, and at the start of a worker that may have done so."""
        self._failed, self._fault = False, store_fault(name, "its file was replaced while in use")

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Run a transaction. The block exits once its writes, and any that it could have read, are committed."""
        group = None
        try:
            async with self._connection() as db:
                transaction, group, changes = Transaction(db, self._name), self._group, db.changes
                try:
                    yield transaction
                    if not (group or transaction.facts or transaction.messages):
                        await db.flush()
                    messages = self._signed_messages(transaction)
                except BaseException:
                    transaction.undo()
                    raise
                if not (messages or group or db.changes > changes):
                    transaction.undo()  # A statement that changed no row is not worth a commit.
                elif messages or db.in_transaction:
                    group = self._group or self._new_group()
                    group.messages += messages
                    self._outbox_id_at_erasure = (
                        self._last_id if transaction.erases_text else self._outbox_id_at_erasure
                    )
        finally:
            if group and (fault := await asyncio.shield(group.commit)):
                raise fault.with_traceback(None)

    async def record(self, bond_id: str | None, fact: AnyFact) -> None:
        async with self.transaction() as transaction:
            transaction.record(bond_id, fact)

    async def require_lead(self, since: float | None = None) -> None:
        """Require that no other copy of the worker had taken over by the monotonic time `since`, by default now."""
        try:
            await self._database.require_lead(time.monotonic() if since is None else since)
        except DatabaseError as error:
            raise store_fault(self._name, error) from None

    async def clean_up(self) -> None:
        """Delete published outbox rows in bulk. After a crash they are sent again, which every worker tolerates."""
        async with self.transaction() as transaction:
            if (sent := self.outbox.sent_up_to) > self._cleared:
                await transaction.run("DELETE FROM outbox WHERE id <= ?", sent)
            if self._failed:  # Only a write shows that the disk has room again.
                await transaction.run("UPDATE worker SET events = events + 1")
                await transaction.run("UPDATE worker SET events = events - 1")
        self._cleared = sent
        if self._outbox_id_at_erasure is not None:  # It may commit for others, so a probe's timeout must not stop it.
            await asyncio.shield(self._truncate_wal())

    async def scrub(self) -> None:
        """Remove the stray copies of recalled text, if that is due."""
        if not self.needs_scrub or time.monotonic() < self._next_scrub_at:
            return
        async with self._connection() as db:
            await self._commit_now(db)
            started, self._next_scrub_at = time.monotonic(), time.monotonic() + _SCRUB_RETRY_SECONDS
            await db.scrub()
            self.needs_scrub = self._cleared < (self._outbox_id_at_erasure or 0)  # The outbox may still hold the text.
            self._next_scrub_at = (now := time.monotonic()) + (now - started) * _SCRUB_REST_FACTOR

    async def allow_shrinking(self) -> None:
        async with self._connection() as db:
            await self._commit_now(db)
            await db.allow_shrinking()

    async def shrink(self) -> bool:
        """Give some free space back to the file system, and return whether there was any."""
        async with self._connection() as db:
            if has_space := db.can_shrink():
                await self._commit_now(db)
                await db.shrink()
        return has_space

    async def close(self) -> None:
        async with self._lock:
            await self._database.close()

    async def _truncate_wal(self) -> None:
        """Empty the write-ahead log, where erased text would remain. That needs any open commit to finish first."""
        async with self._connection() as db:
            await self._commit_now(db)
            if await db.clear_log() and self._cleared >= (self._outbox_id_at_erasure or 0):
                self._outbox_id_at_erasure = None

    def _new_group(self) -> _CommitGroup:
        self._group = group = _CommitGroup()
        group.commit = asyncio.create_task(self._commit(group))
        return group

    async def _commit(self, group: _CommitGroup) -> Unavailable | None:
        """Commit the group, after the transactions that are already queued for the lock have joined it."""
        try:
            async with self._connection() as db:
                if self._group is group:
                    await self._commit_now(db)
        except Unavailable as fault:
            return fault
        return None if group.done else self._fault

    async def _commit_now(self, db: Connection) -> None:
        if group := self._group:
            if group.messages and self._database.is_durable:
                if not db.in_transaction:
                    db.begin()
                db.write("INSERT INTO outbox VALUES (?, ?, ?, ?)", group.messages)
                db.write("UPDATE worker SET events = ?", [(self.events,)])
            try:
                await db.commit(is_erasing=self._outbox_id_at_erasure is not None)
            except asyncio.CancelledError:  # As at a stop. The outcome is unknown, so nobody may be told that it held.
                self._group = None
                await self._database.reset()
                raise
            self._group, self._failed, group.done = None, False, True
            self.commits += 1
            self.outbox.add(group.messages)
            self.changes.notify()

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Connection]:
        async with self._lock:
            try:
                yield self._database.current() or await self._open()
            except DatabaseError as error:
                self._group, self._failed, self._fault = None, True, store_fault(self._name, error)
                await self._database.reset()
                raise self._fault from None

    async def _open(self) -> Connection:
        self._group = None
        db = await self._database.open()
        ((self.series, self.events),) = await db.scan("SELECT series, events FROM worker", ())
        self.outbox.replace(OutboxMessage(*row) for row in await db.scan("SELECT * FROM outbox ORDER BY id", ()))
        self._last_id, self._cleared, self._outbox_id_at_erasure = self.outbox.newest, 0, 0
        return db

    def _signed_messages(self, transaction: Transaction) -> list[OutboxMessage]:
        if not (transaction.facts or transaction.messages):
            return []
        me, now, numbered = self._identity(), int(self._clock()), enumerate(transaction.facts, self.events + 1)
        events = [Event(me.name, self.series, number, now, bond_id, fact) for number, (bond_id, fact) in numbered]
        messages = [
            OutboxMessage(message_id, each.number if isinstance(each, Event) else None, each.subject, me.encode(each))
            for message_id, each in enumerate([*events, *transaction.messages], self._last_id + 1)
        ]
        self.events, self._last_id = self.events + len(events), messages[-1].id
        return messages
