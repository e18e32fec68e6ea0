"""Run statements on SQLite, give the space of deleted rows back, and rewrite a file so that no trace of them stays."""

import sqlite3
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, Final

import aiosqlite

from bondgate_workers.storage.database import Connection, DamagedDatabase, DatabaseError, Parameters

_LOCKED_SECONDS: Final = 1
_WAL_PAGES: Final = 1_000
_WAL_PAGES_WHILE_ERASING: Final = 10_000
_PAGES_PER_STEP: Final = 256
# Fewer free pages than this are about to be used again.
_PAGES_KEPT: Final = 32
_INCREMENTAL: Final = 2
# A rewrite holds the store, and a copy of it in memory.
_REWRITTEN_BYTES_MAX: Final = 64 * 2**20
_DAMAGE: Final = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@lru_cache(maxsize=1024)
def in_sqlite(sql: str) -> str:
    return sql.replace("GREATEST(", "MAX(").replace("LEAST(", "MIN(")


class _SqliteErrors:
    """Raises SQLite's errors as `DatabaseError`. It is a class, since a generator would slow every statement."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, sqlite3.Error):
            cause = str(error).partition(" with text")[0]  # SQLite's text for an undecodable value quotes the value.
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
                raise DamagedDatabase(cause) from None
            raise DatabaseError(f"{cause}; is the disk full?" if "I/O" in cause else cause) from None


sqlite_errors: Final = _SqliteErrors()


class SqliteConnection(Connection):
    """One connection with two interfaces.

    Commits and long queries use `threaded`, which runs in aiosqlite's thread. Statements on a few indexed rows use
    `direct`: they take tens of microseconds, and two thread switches would take ten times that.
    """

    direct: sqlite3.Connection
    threaded: aiosqlite.Connection
    _is_in_memory: bool

    @classmethod
    async def to(cls, path: Path | None) -> "SqliteConnection":
        """Open an existing file, or without a path, a new database in memory."""

        def connect() -> sqlite3.Connection:
            uri = f"{path.as_uri()}?mode=rw" if path else "file::memory:"
            connection.direct = sqlite3.connect(uri, uri=True, timeout=_LOCKED_SECONDS, check_same_thread=False)
            return connection.direct

        connection = cls()
        connection._is_in_memory = path is None
        connection.threaded = await aiosqlite.Connection(connect, iter_chunk_size=64)
        return connection

    @property
    def in_transaction(self) -> bool:
        return self.direct.in_transaction

    @property
    def changes(self) -> int:
        return self.direct.total_changes

    def begin(self) -> None:
        with sqlite_errors:
            self.direct.execute("SAVEPOINT own" if self.in_transaction else "BEGIN")

    def roll_back(self, *, to_savepoint: bool) -> None:
        """SQLite has already rolled back after a full disk or an I/O error."""
        if self.in_transaction:
            with sqlite_errors:
                self.direct.execute("ROLLBACK TO own" if to_savepoint else "ROLLBACK")

    def write(self, sql: str, rows: Iterable[Parameters]) -> None:
        with sqlite_errors:
            self.direct.executemany(in_sqlite(sql), rows)

    async def flush(self) -> None:
        pass

    async def rows(self, sql: str, parameters: Parameters) -> list[Any]:
        with sqlite_errors:
            return self.direct.execute(in_sqlite(sql), parameters).fetchall()

    async def count(self, sql: str, parameters: Parameters) -> int:
        with sqlite_errors:
            return self.direct.execute(in_sqlite(sql), parameters).rowcount

    async def scan(self, sql: str, parameters: Parameters) -> list[Any]:
        with sqlite_errors:
            return list(await self.threaded.execute_fetchall(in_sqlite(sql), parameters))

    async def commit(self, *, is_erasing: bool) -> None:
        with sqlite_errors:
            if self._is_in_memory:
                self.direct.commit()
                return
            # An erasure is checkpointed within a second anyway, so its own commit need not wait for that.
            self.direct.execute(f"PRAGMA wal_autocheckpoint = {_WAL_PAGES_WHILE_ERASING if is_erasing else _WAL_PAGES}")
            await self.threaded.commit()

    async def clear_log(self) -> bool:
        ((is_busy, _, _),) = await self.scan("PRAGMA wal_checkpoint(TRUNCATE)", ())
        return not is_busy

    async def scrub(self) -> None:
        """`secure_delete` misses the copies of a row that SQLite leaves in a page's unused part when it moves a row."""
        if self._pragma("page_count") * self._pragma("page_size") <= _REWRITTEN_BYTES_MAX:
            await self._script("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")

    async def allow_shrinking(self) -> None:
        """Rewrite, once, a store that release 0.1.0 created. Such a file reuses its free pages, but never shrinks."""
        if self._pragma("auto_vacuum") != _INCREMENTAL:
            await self._script(  # It may be too large for a copy in memory.
                "PRAGMA temp_store = FILE; PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA temp_store = MEMORY;"
                " PRAGMA wal_checkpoint(TRUNCATE);"
            )

    def can_shrink(self) -> bool:
        return self._pragma("auto_vacuum") == _INCREMENTAL and self._pragma("freelist_count") > _PAGES_KEPT

    async def shrink(self) -> None:
        """Release some free pages. The file gets shorter at the checkpoint that follows the last of them."""
        await self._script(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP});")
        if not self.can_shrink():
            await self.clear_log()

    async def _script(self, sql: str) -> None:
        with sqlite_errors:
            await self.threaded.executescript(sql)

    def _pragma(self, name: str) -> int:
        with sqlite_errors:
            return int(self.direct.execute(f"PRAGMA {name}").fetchone()[0])
