"""Transactions that commit a change together with the events and messages that follow from it (G7, G8)."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import aiosqlite

from bondgate_contracts.encoding import decode
from bondgate_contracts.errors import Reason, Refused
from bondgate_contracts.events import AnyFact, Event
from bondgate_contracts.signing import Identity, StreamMessage
from bondgate_workers.changes import Changes
from bondgate_workers.database import Database, store_fault

T = TypeVar("T")


class Letter(NamedTuple):
    id: int
    subject: str
    data: bytes


class Transaction:
    def __init__(self, db: aiosqlite.Connection, store: "Store") -> None:
        self._db = db
        self.decode = store.decode
        self.facts: list[tuple[str | None, AnyFact]] = []
        self.messages: list[StreamMessage] = []
        self.erases_text = False

    async def rows(self, sql: str, *parameters: object) -> list[Any]:
        return list(await self._db.execute_fetchall(sql, parameters))

    async def row(self, sql: str, *parameters: object) -> Any:
        return next(iter(await self.rows(sql, *parameters)), None)

    async def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in await self.rows(sql, *parameters)]

    async def run(self, sql: str, *parameters: object) -> int:
        """Returns the number of rows changed."""
        return (await self._db.execute(sql, parameters)).rowcount

    async def run_each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        await self._db.executemany(sql, rows)

    async def erase(self, sql: str, *parameters: object) -> None:
        """Run a statement that removes item text. The store then clears it from the write-ahead log too."""
        self.erases_text |= await self.run(sql, *parameters) > 0

    async def bond_starting(self, prefix: str, condition: str = "1", *parameters: object) -> str:
        """The one id in the table `bonds` that starts with `prefix`, among the rows that meet `condition`."""
        found = await self.column(
            f"SELECT id FROM bonds WHERE id >= ? AND id < ? AND ({condition}) LIMIT 2",
            *(prefix, prefix + "~", *parameters),
        )
        if not found:
            raise Refused(Reason.UNKNOWN_BOND, f"no bond with an id like {prefix} is known here")
        if len(found) > 1:
            raise Refused(Reason.AMBIGUOUS_ID, f"more than one bond starts with {prefix}; give more of the id")
        return str(found[0])

    def record(self, bond_id: str | None, fact: AnyFact) -> None:
        self.facts.append((bond_id, fact))

    def send(self, message: StreamMessage) -> None:
        self.messages.append(message)


class Store:
    """One transaction at a time. `unsent` is the committed part of the outbox that the bus does not have yet."""

    def __init__(self, path: Path | None, identity: Identity, clock: Callable[[], float]) -> None:
        self.changes = Changes()
        self.unsent: deque[Letter] = deque()
        self._database = Database(path, identity.name)
        self._identity, self._clock = identity, clock
        self._lock = asyncio.Lock()
        self._sent = self._cleared = 0
        self._erased = False

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self._connection() as db:
            transaction = Transaction(db, self)
            try:
                yield transaction
                letters = await self._post(transaction)
                if wrote := db.in_transaction:
                    await db.commit()
            except BaseException:
                await db.rollback()
                raise
        self.unsent.extend(letters)
        self._erased |= transaction.erases_text
        if wrote:
            self.changes.notify()

    async def record(self, bond_id: str | None, fact: AnyFact) -> None:
        async with self.transaction() as transaction:
            transaction.record(bond_id, fact)

    def decode(self, data: bytes, expected: type[T]) -> T:
        try:
            return decode(data, expected, Reason.STORE_INVALID)
        except (Refused, TypeError):
            raise store_fault(self._identity.name, "one of its rows is damaged") from None

    def mark_sent(self, letter: Letter) -> None:
        if self.unsent and self.unsent[0] == letter:
            self._sent = self.unsent.popleft().id
        self.changes.notify()

    async def sent(self, seconds: float) -> bool:
        """Wait until the bus has everything that was committed before this call."""
        last = self.unsent[-1].id if self.unsent else 0
        return await self.changes.until(lambda: not self.unsent or self.unsent[0].id > last, seconds)

    async def tidy(self) -> None:
        """Sent letters are deleted in bulk. A crash before that sends them again, which every worker tolerates."""
        async with self._connection() as db:
            if (sent := self._sent) > self._cleared:
                await db.execute("DELETE FROM outbox WHERE id <= ?", (sent,))
                await db.commit()
                self._cleared = sent
            if self._erased and not self.unsent:
                ((busy, _, _),) = await db.execute_fetchall("PRAGMA wal_checkpoint(TRUNCATE)")
                self._erased = bool(busy)

    async def close(self) -> None:
        await self._database.close()

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[aiosqlite.Connection]:
        async with self._lock:
            try:
                reopening = not self._database.is_open()
                db = await self._database.open()
                if reopening:
                    rows = await db.execute_fetchall("SELECT id, subject, data FROM outbox ORDER BY id")
                    self.unsent = deque(Letter(*row) for row in rows)
                    self._sent, self._cleared, self._erased = 0, 0, True
                    self.changes.notify()
                yield db
            except sqlite3.Error as error:
                await self._database.close()
                # SQLite's text for an undecodable value quotes the value.
                raise store_fault(self._identity.name, str(error).partition(" with text")[0]) from None

    async def _post(self, transaction: Transaction) -> list[Letter]:
        """Events go before messages, so that the trail has a step before the next worker can take the bond."""
        messages: list[StreamMessage] = []
        if facts := transaction.facts:
            series, last = await transaction.row(
                "UPDATE worker SET events = events + ? RETURNING series, events", len(facts)
            )
            name, now = self._identity.name, int(self._clock())
            numbered = enumerate(facts, last - len(facts) + 1)
            messages += [Event(name, series, number, now, bond_id, fact) for number, (bond_id, fact) in numbered]
        return [
            await self._put(transaction, each.subject, self._identity.encode(each))
            for each in messages + transaction.messages
        ]

    @staticmethod
    async def _put(transaction: Transaction, subject: str, data: bytes) -> Letter:
        (letter_id,) = await transaction.row("INSERT INTO outbox VALUES (NULL, ?, ?) RETURNING id", subject, data)
        return Letter(letter_id, subject, data)
