"""Create, open and migrate a worker's SQLite file. A missing file is an error, and is never created again."""

import sqlite3
import tempfile
import uuid
from contextlib import closing, suppress
from pathlib import Path
from typing import Final

from bondgate.home.private_files import write_private
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_workers.storage.database import Connection, Database, DatabaseError
from bondgate_workers.storage.schema import SHARED_TABLES, SHARED_V2, Schema, store_fault
from bondgate_workers.storage.sqlite_connection import SqliteConnection, in_sqlite, sqlite_errors

_FIRST_ROW: Final = "INSERT INTO worker (name, series) VALUES (?, ?)"


def create_database(path: Path, name: str, schema: Schema, version: int | None = None) -> None:
    """The file appears only once it is whole."""
    if path.exists():
        raise Refused(Reason.ALREADY_EXISTS, f"{path} exists, and is never overwritten")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        write_private(draft := Path(folder) / path.name, b"")
        try:
            _create_tables(draft, name, schema, version or schema.version)
        except DatabaseError as error:
            raise store_fault(name, error) from None
        draft.rename(path)


def _create_tables(path: Path, name: str, schema: Schema, version: int) -> None:
    with sqlite_errors, closing(sqlite3.connect(path)) as db, db:
        # A typical delivery is just over half of a default page, and would leave the rest of it empty.
        db.executescript("PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL;")
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA user_version = {version};")
        db.executescript(f"BEGIN; {in_sqlite(schema.script(version))};")
        db.execute(_FIRST_ROW, (name, str(uuid.uuid4())))


def upgrade_script(name: str, version: int, schema: Schema) -> str:
    """Return the SQL that migrates a store, as one transaction so that it is never left between versions."""
    steps = in_sqlite(schema.migrations_from(version, name))
    return f"BEGIN; {steps}; PRAGMA user_version = {schema.version}; COMMIT;" if steps else ""


class SqliteDatabase(Database):
    """Without a schema it is in memory, for a worker that keeps no state between runs.

    While the file `moved_mark` exists, the store is in PostgreSQL, and the file at `path` is an old copy of it.
    """

    def __init__(self, path: Path, name: str, schema: Schema | None, moved_mark: Path | None = None) -> None:
        self.is_durable = schema is not None
        self._path, self._name, self._schema, self._moved_mark = path, name, schema, moved_mark
        self._connection: SqliteConnection | None = None
        self._inode: int | None = None

    def current(self) -> Connection | None:
        """Return the open connection, unless the file was deleted or replaced, which SQLite would not notice."""
        return self._connection if self._inode == self._current_inode() else None

    async def open(self) -> Connection:
        await self.close()
        try:
            with sqlite_errors:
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
        self._connection = connection = await SqliteConnection.to(None)
        with connection.direct as db:
            db.executescript(SHARED_TABLES + SHARED_V2).execute(_FIRST_ROW, (self._name, str(uuid.uuid4())))
        return connection

    async def _open_file(self, schema: Schema) -> Connection:
        require_not_moved(self._name, self._moved_mark)
        self._inode = self._current_inode()
        if self._inode is None:
            raise store_fault(
                self._name, f"{self._path} is missing; restore it, since an empty store would lose its records"
            )
        self._connection = connection = await SqliteConnection.to(self._path)
        # On macOS, only `fullfsync` empties the disk's own cache. Elsewhere it has no effect.
        await connection.threaded.executescript(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
        )
        ((version,),) = await connection.threaded.execute_fetchall("PRAGMA user_version")
        await connection.threaded.executescript(upgrade_script(self._name, version, schema))
        # A large savepoint would otherwise open a temporary file, and write item text to it.
        await connection.threaded.executescript("PRAGMA temp_store = MEMORY;")
        if connection.direct.execute("SELECT name FROM worker").fetchall() != [(self._name,)]:
            raise store_fault(self._name, f"{self._path} belongs to another worker")
        return connection


def require_not_moved(name: str, moved_mark: Path | None) -> None:
    if moved_mark and moved_mark.exists():
        advice = "put `store_url` back, and to leave PostgreSQL run `bondgate deploy migrate-store sqlite`"
        advice += ". If that database is lost, delete state/*.position and state/*.sqlite, and restore a backup"
        raise store_fault(name, f"it is in PostgreSQL, and bondgate.yaml has no `store_url`; {advice}")
