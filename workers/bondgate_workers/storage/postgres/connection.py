"""Run a store's statements on the session that holds its lock."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Final

from bondgate_workers.storage.database import Connection, Parameters
from bondgate_workers.storage.postgres import dialect
from bondgate_workers.storage.postgres.session import Session

LONG_SECONDS: Final = 600


class PostgresConnection(Connection):
    """`commit` ends the session's open transaction, and counts it in the store's history."""

    def __init__(self, session: Session, commit: Callable[[], Awaitable[None]]) -> None:
        self._session, self._commit = session, commit
        self._in_transaction = self._has_savepoint = self._has_queued = self._has_rolled_back = False

    @property
    def in_transaction(self) -> bool:
        return self._in_transaction

    @property
    def changes(self) -> int:
        return self._session.changes

    def begin(self) -> None:
        if self._has_savepoint:  # Each open one holds a lock, of which the server has only so many.
            self._session.send("RELEASE own")
        self._session.send("SAVEPOINT own" if self._in_transaction else "BEGIN")
        self._has_savepoint, self._in_transaction = self._in_transaction, True

    def roll_back(self, *, to_savepoint: bool) -> None:
        self._session.send("ROLLBACK TO own" if to_savepoint else "ROLLBACK")
        self._in_transaction = self._has_savepoint = self._has_rolled_back = to_savepoint

    def write(self, sql: str, rows: Iterable[Parameters]) -> None:
        for row in rows:
            self._session.send(dialect.statement(sql), row)
            self._has_queued = True

    async def flush(self) -> None:
        if self._has_queued:
            await self._session.flush()
            self._has_queued = False

    async def rows(self, sql: str, parameters: Parameters) -> list[Any]:
        self._has_queued = False
        return await self._session.rows(dialect.statement(sql), parameters)

    async def count(self, sql: str, parameters: Parameters) -> int:
        self._session.send(dialect.statement(sql), parameters)
        self._has_queued = False
        return int((await self._session.flush()).command_tuples)

    async def scan(self, sql: str, parameters: Parameters) -> list[Any]:
        return await self._session.rows(dialect.statement(sql), parameters, LONG_SECONDS)

    async def commit(self, *, is_erasing: bool) -> None:
        if self._has_rolled_back:  # After an earlier failure, it may have undone that write, and let the rest commit.
            await self._session.flush()
        if self._in_transaction:
            self._in_transaction = self._has_savepoint = self._has_queued = self._has_rolled_back = False
            await self._commit()
