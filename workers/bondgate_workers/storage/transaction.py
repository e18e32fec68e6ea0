"""One transaction on a worker's store, with the events and messages to publish if it commits."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Final, TypeVar

from bondgate_contracts.audit.events import AnyFact
from bondgate_contracts.base.encoding import decode
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.packing import unpack
from bondgate_contracts.identity.signatures import StreamMessage
from bondgate_workers.storage.database import Connection
from bondgate_workers.storage.schema import store_fault

T = TypeVar("T")

LISTED: Final = "(SELECT value FROM json_each(?1))"
"""For `IN`: the values of the first parameter, which is a `ValueList`."""
_VALUES_PER_QUERY: Final = 500


class Transaction:
    """Several transactions may share one commit, so each rolls back to its own savepoint."""

    def __init__(self, connection: Connection, worker: str) -> None:
        self.facts: list[tuple[str | None, AnyFact]] = []
        self.messages: list[StreamMessage] = []
        self.erases_text = False
        self._db, self._worker = connection, worker
        self._has_begun = self._shares_commit = False

    async def rows(self, sql: str, *parameters: object) -> list[Any]:
        if not sql.startswith(("SELECT", "WITH")):
            self._before_writing()
        return await self._db.rows(sql, parameters)

    async def scan(self, sql: str, *parameters: object) -> list[Any]:
        """Run a query that may read many rows, without blocking the event loop."""
        return await self._db.scan(sql, parameters)

    async def row(self, sql: str, *parameters: object) -> Any:
        return next(iter(await self.rows(sql, *parameters)), None)

    async def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in await self.rows(sql, *parameters)]

    async def rows_among(self, sql: str, values: Iterable[bytes]) -> list[Any]:
        """Run a query whose only parameter is `IN (?)`, for binary values, which a `ValueList` cannot hold."""
        rows, remaining = [], iter(values)
        while some := list(islice(remaining, _VALUES_PER_QUERY)):
            rows += await self.rows(sql.replace("IN (?)", f"IN ({', '.join('?' * len(some))})"), *some)
        return rows

    async def run(self, sql: str, *parameters: object) -> None:
        await self.run_each(sql, [parameters])

    async def run_each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._before_writing()
        self._db.write(sql, rows)

    async def count(self, sql: str, *parameters: object) -> int:
        """Run a statement, and return the number of rows that it changed. Unlike `run`, this waits for a server."""
        self._before_writing()
        return await self._db.count(sql, parameters)

    async def run_long(self, sql: str, *parameters: object) -> None:
        """Run a statement that may change many rows, without blocking the event loop."""
        self._before_writing()
        await self._db.scan(sql, parameters)

    async def erase(self, sql: str, *parameters: object) -> None:
        """Run a statement that removes item text. The store then clears it from the write-ahead log too."""
        self.erases_text |= await self.count(sql, *parameters) > 0

    def decode(self, data: bytes, expected: type[T]) -> T:
        try:
            return decode(unpack(data), expected, Reason.STORE_INVALID)
        except (Refused, TypeError):
            raise store_fault(self._worker, "one of its rows is damaged") from None

    def record(self, bond_id: str | None, fact: AnyFact) -> None:
        self.facts.append((bond_id, fact))

    def record_each(self, facts: Iterable[tuple[str | None, AnyFact]]) -> None:
        self.facts += facts

    def send(self, message: StreamMessage) -> None:
        self.messages.append(message)

    def undo(self) -> None:
        if self._has_begun:
            self._db.roll_back(to_savepoint=self._shares_commit)

    def _before_writing(self) -> None:
        if not self._has_begun:
            self._has_begun, self._shares_commit = True, self._db.in_transaction
            self._db.begin()
