"""Create, open and migrate a worker's SQLite file. A missing file is an error, and is never created again."""

import sqlite3
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import aiosqlite

from bondgate.home.private_files import write_private
from bondgate_contracts.base.errors import Reason, Unavailable

# `epoch` is the revocation log's. `restored_at` is this store's own, since a home can be restored by itself.
# `lost_until` is when it was last replaced with a backup's copy. `past_series` has how far each earlier series got.
# `barred` has the keys that were revoked in earlier epochs, which a restored log may have forgotten.
_SHARED_TABLES: Final = """
CREATE TABLE worker (
    name TEXT NOT NULL, series TEXT NOT NULL, events INTEGER NOT NULL DEFAULT 0,
    epoch INTEGER NOT NULL DEFAULT 0, restored_at INTEGER NOT NULL DEFAULT 0, lost_until INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE past_series (series TEXT PRIMARY KEY, progress INTEGER NOT NULL);
CREATE TABLE outbox (id INTEGER PRIMARY KEY, event INTEGER, subject TEXT NOT NULL, data BLOB NOT NULL);
CREATE TRIGGER numbered AFTER INSERT ON outbox WHEN new.event BEGIN UPDATE worker SET events = new.event; END;
CREATE TABLE revocations (number INTEGER PRIMARY KEY, entry BLOB NOT NULL);
CREATE TABLE barred (target TEXT PRIMARY KEY);
"""
# Every store's migration to version 2 includes this.
SHARED_V2: Final = "CREATE TABLE request_marks (sender TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID;"
_LOCKED_SECONDS: Final = 1
_FIRST_ROW: Final = "INSERT INTO worker (name, series) VALUES (?, ?)"


@dataclass(frozen=True)
class Schema:
    tables: str
    on_new_epoch: Sequence[str] = ()
    """Statements to run after a restore, which end all that the worker has issued or has pending."""
    progress: str = "SELECT events FROM worker"
    """A number that only grows, by which a restore tells the newer of two copies."""
    migrations: Sequence[str] = ()
    """`tables` is version 1. The first migration makes it version 2, and so on, in new stores too."""

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)


def create_database(path: Path, name: str, schema: Schema) -> None:
    write_private(path, b"")
    with closing(sqlite3.connect(path)) as db, db:
        # A typical delivery is just over half of a default page, and would leave the rest of it empty.
        db.executescript("PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL;")
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA user_version = {schema.version};")
        db.executescript(f"BEGIN; {_SHARED_TABLES} {schema.tables}; {';'.join(schema.migrations)};")
        db.execute(_FIRST_ROW, (name, str(uuid.uuid4())))


def upgrade_script(name: str, version: int, schema: Schema) -> str:
    """Return the SQL that migrates a store, as one transaction so that it is never left between versions."""
    if version > schema.version:
        raise store_fault(
            name, f"it has the schema version {version}, and this Bondgate knows {schema.version}; upgrade"
        )
    if version < 1:
        raise store_fault(name, "the file is empty or damaged")
    steps = ";".join(schema.migrations[version - 1 :])
    return f"BEGIN; {steps}; PRAGMA user_version = {schema.version}; COMMIT;" if steps else ""


def store_fault(name: str, cause: object) -> Unavailable:
    return Unavailable("store", f"the store of {name} cannot be used: {cause}", Reason.STORE_INVALID)


def sqlite_fault(name: str, error: sqlite3.Error) -> Unavailable:
    cause = str(error).partition(" with text")[0]  # SQLite's text for an undecodable value quotes the value.
    return store_fault(name, f"{cause}; is the disk full?" if "I/O" in cause else cause)


class Connection:
    """One SQLite connection with two interfaces, for one task at a time.

    Commits and long queries use `threaded`, which runs in aiosqlite's thread. Statements on a few indexed rows use
    `direct`: they take tens of microseconds, and two thread switches would take ten times that.
    """

    direct: sqlite3.Connection
    threaded: aiosqlite.Connection

    @classmethod
    async def to(cls, uri: str) -> "Connection":
        def connect() -> sqlite3.Connection:
            connection.direct = sqlite3.connect(uri, uri=True, timeout=_LOCKED_SECONDS, check_same_thread=False)
            return connection.direct

        connection = cls()
        connection.threaded = await aiosqlite.Connection(connect, iter_chunk_size=64)
        return connection


class Database:
    """A worker's database. Without a schema it is in memory, for a worker that keeps no state between runs."""

    def __init__(self, path: Path, name: str, schema: Schema | None) -> None:
        self._path, self._name, self._schema = path, name, schema
        self._connection: Connection | None = None
        self._inode: int | None = None

    @property
    def is_durable(self) -> bool:
        return self._schema is not None

    def current(self) -> Connection | None:
        """Return the open connection, unless the file was deleted or replaced, which SQLite would not notice."""
        return self._connection if self._inode == self._current_inode() else None

    async def open(self) -> Connection:
        await self.close()
        try:
            return await (self._open_file(self._schema) if self._schema else self._open_memory())
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(sqlite3.Error):
                await connection.threaded.close()

    def _current_inode(self) -> int | None:
        try:
            return self._path.stat().st_ino if self._schema else None
        except OSError:
            return None

    async def _open_memory(self) -> Connection:
        self._connection = connection = await Connection.to("file::memory:")
        with connection.direct as db:
            db.executescript(_SHARED_TABLES + SHARED_V2).execute(_FIRST_ROW, (self._name, str(uuid.uuid4())))
        return connection

    async def _open_file(self, schema: Schema) -> Connection:
        self._inode = self._current_inode()
        if self._inode is None:
            raise store_fault(
                self._name, f"{self._path} is missing; restore it, since an empty store would lose its records"
            )
        self._connection = connection = await Connection.to(f"{self._path.as_uri()}?mode=rw")
        await connection.threaded.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")
        ((version,),) = await connection.threaded.execute_fetchall("PRAGMA user_version")
        await connection.threaded.executescript(upgrade_script(self._name, version, schema))
        # A large savepoint would otherwise open a temporary file, and write item text to it.
        await connection.threaded.executescript("PRAGMA temp_store = MEMORY;")
        if connection.direct.execute("SELECT name FROM worker").fetchall() != [(self._name,)]:
            raise store_fault(self._name, f"{self._path} belongs to another worker")
        return connection
