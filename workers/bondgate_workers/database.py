"""A worker's SQLite file: made once by `init`, and never made again in place of one that is missing."""

import sqlite3
import uuid
from contextlib import closing, suppress
from pathlib import Path
from typing import Final

import aiosqlite

from bondgate.keys import write_private
from bondgate_contracts.errors import Reason, Unavailable

SCHEMA_VERSION: Final = 1

_SHARED_SCHEMA: Final = """
CREATE TABLE worker (name TEXT NOT NULL, series TEXT NOT NULL, events INTEGER NOT NULL, epoch INTEGER NOT NULL);
CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, subject TEXT NOT NULL, data BLOB NOT NULL);
CREATE TABLE revocations (number INTEGER PRIMARY KEY, entry BLOB NOT NULL);
"""
_FIRST_ROW: Final = "INSERT INTO worker VALUES (?, ?, 0, 1)"


def create_database(path: Path, name: str, schema: str) -> None:
    write_private(path, b"")
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA user_version = {SCHEMA_VERSION};")
        db.executescript(f"BEGIN; {_SHARED_SCHEMA} {schema}")
        db.execute(_FIRST_ROW, (name, str(uuid.uuid4())))


def store_fault(name: str, cause: object) -> Unavailable:
    return Unavailable("store", f"the store of {name} cannot be used: {cause}", Reason.STORE_INVALID)


class Database:
    """With no path it lives in memory, for a worker that keeps no state between runs."""

    def __init__(self, path: Path | None, name: str) -> None:
        self._path, self._name = path, name
        self._connection: aiosqlite.Connection | None = None
        self._inode: int | None = None

    def is_open(self) -> bool:
        """SQLite would go on using a file that was deleted or replaced, so the path is checked each time."""
        return self._connection is not None and self._inode == self._current_inode()

    async def open(self) -> aiosqlite.Connection:
        if self._connection is None or not self.is_open():
            await self.close()
            self._connection = await (self._open_file(self._path) if self._path else self._open_memory())
        return self._connection

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(sqlite3.Error):
                await connection.close()

    def _current_inode(self) -> int | None:
        with suppress(OSError):
            return self._path.stat().st_ino if self._path else None
        return None

    async def _open_memory(self) -> aiosqlite.Connection:
        db = await aiosqlite.connect(":memory:")
        await db.executescript(_SHARED_SCHEMA)
        await db.execute(_FIRST_ROW, (self._name, str(uuid.uuid4())))
        await db.commit()
        return db

    async def _open_file(self, path: Path) -> aiosqlite.Connection:
        self._inode = self._current_inode()
        if self._inode is None:
            raise store_fault(self._name, f"{path} is missing; put it back, since an empty one would forget too much")
        self._connection = db = await aiosqlite.connect(f"{path.as_uri()}?mode=rw", uri=True)
        ((version,),) = await db.execute_fetchall("PRAGMA user_version")
        if version != SCHEMA_VERSION:
            await self.close()
            raise store_fault(self._name, f"{path} has schema version {version}, and this one reads {SCHEMA_VERSION}")
        if list(map(tuple, await db.execute_fetchall("SELECT name FROM worker"))) != [(self._name,)]:
            await self.close()
            raise store_fault(self._name, f"{path} belongs to another worker")
        await db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")
        return db
