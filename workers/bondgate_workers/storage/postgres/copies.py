"""Copy a store between PostgreSQL and a SQLite file. Backups, restores, moves and new workers all use these two."""

import hashlib
import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Concatenate, Final, ParamSpec, TypeVar

import msgspec
import psycopg
from psycopg.sql import SQL, Identifier

from bondgate.home import Home
from bondgate.home.store_url import cause_of
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_workers.storage import snapshots
from bondgate_workers.storage.database import DatabaseError
from bondgate_workers.storage.postgres import dialect, history, login
from bondgate_workers.storage.postgres.history import Position, State
from bondgate_workers.storage.schema import Schema, store_fault
from bondgate_workers.storage.sqlite import create_database

P = ParamSpec("P")
R = TypeVar("R")
Server = psycopg.Connection[Any]
Columns = dict[str, str]
Row = Sequence[object]
_OWN_TABLES: Final = ("store", "terms")
_DAMAGE: Final = (
    psycopg.errors.UndefinedTable,
    psycopg.errors.UndefinedColumn,
    psycopg.errors.UndefinedFile,
    psycopg.errors.DataCorrupted,
    psycopg.errors.IndexCorrupted,
)
_COLUMNS: Final = (
    "SELECT table_name::text, column_name::text, data_type::text, is_identity = 'YES' FROM information_schema.columns"
    " WHERE table_schema = current_user ORDER BY table_name, ordinal_position"
)


def _naming_the_store(method: Callable[Concatenate["RemoteStore", P], R]) -> Callable[Concatenate["RemoteStore", P], R]:
    """Raise a failure as this store's at once. Several are open together, and the last would otherwise claim it."""

    def wrapper(store: "RemoteStore", /, *arguments: P.args, **options: P.kwargs) -> R:
        with server_errors(store._name):
            return method(store, *arguments, **options)

    return wrapper


class RemoteStore:
    """A worker's schema, as its own role sees it from outside the worker."""

    def __init__(self, server: Server, home: Home, name: str, schema: Schema) -> None:
        self._server, self._name, self._schema = server, name, schema
        self.role = login.role_of(home, name)
        self._seen_file = home.store_position_file(name)

    @_naming_the_store
    def lock(self) -> None:
        """Keep every copy of the worker out until this connection ends. Refuse if one is running."""
        try:
            with self._server.transaction():  # The session of a worker that has just stopped takes a moment to end.
                self._server.execute("SET LOCAL lock_timeout = '2s'")
                self._server.execute(f"SELECT pg_advisory_lock({login.COPIES_LOCK}, {login.SCHEMA_ID}::int)")
        except psycopg.errors.LockNotAvailable:
            raise Refused(
                Reason.ALREADY_EXISTS, f"a copy of {self._name} is running, here or on another machine; stop them all"
            ) from None

    @_naming_the_store
    def state(self) -> State | None:
        """Return None if the schema holds no store. `loss` also has one that no worker has recorded yet."""
        return self._state(history.seen_in(self._seen_file))

    def require_replaceable(self) -> None:
        """Refuse a schema whose store a worker has used, unless that store has been moved away since."""
        if (state := self.state()) and state.term and not state.moved_to:
            raise Refused(
                Reason.ALREADY_EXISTS, f"that database has a store of {self._name}, which is never overwritten"
            )

    @_naming_the_store
    def mark_moved(self, to: str, move_id: str) -> None:
        self._server.execute("UPDATE store SET moved_to = $1, move_id = $2", [to, move_id])

    @_naming_the_store
    def require_not_moved(self, *, except_by: str | None = None) -> None:
        if (state := self.state()) and state.moved_to:
            ((move_id,),) = self._server.execute("SELECT move_id FROM store").fetchall()
            if move_id != except_by:
                raise store_fault(self._name, f"it was moved to {state.moved_to}; use the home that moved it")

    @_naming_the_store
    def export(self, path: Path) -> State:
        """Write a new file with one snapshot of the store, even while the worker runs, and check the copy."""
        seen = history.seen_in(self._seen_file)
        with self._server.transaction():
            self._server.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            if (state := self._state(seen)) is None:
                raise store_fault(self._name, "PostgreSQL does not have it", is_lost=True)
            self._schema.migrations_from(state.version, self._name)  # It refuses the store of a newer release.
            create_database(path, self._name, self._schema, state.version)
            with snapshots.opened(self._name, path) as file:
                self._require_layout_of(file, tables := self._tables())
                for table, columns in tables.items():
                    insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
                    file.execute(f"DELETE FROM {table}")
                    file.executemany(insert, self._rows(table, columns))
                    self._require_same(file, table, columns)
                for table in _autoincrement_tables(file):
                    query = f"SELECT COALESCE(pg_sequence_last_value('{table}_number_seq'), 0)"
                    (last,) = self._server.execute(query).fetchall()[0]
                    file.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])
                    file.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table, last])
        return state

    @_naming_the_store
    def replace_with(self, path: Path) -> None:
        """Put a file's store in the place of whatever the schema has, in one commit, after checking the copy.

        Call `lock` first. Afterwards, the file is of the current schema version.
        """
        server = self._server
        snapshots.upgrade(self._name, path, self._schema)
        with server.transaction(), snapshots.opened(self._name, path) as file:
            self._create_tables()
            for table, columns in self._tables().items():
                with server.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
                    for row in _file_rows(file, table, columns):
                        copy.write_row(row)
                self._require_same(file, table, columns)
            used = dict(file.execute("SELECT name, seq FROM sqlite_sequence")) if _autoincrement_tables(file) else {}
            for table, column, _, is_numbered in server.execute(_COLUMNS).fetchall():
                if is_numbered:
                    server.execute(
                        f"SELECT setval(pg_get_serial_sequence($1, $2), GREATEST(MAX({column}), $3)) FROM {table}"
                        f" HAVING GREATEST(MAX({column}), $3) > 0",
                        [table, column, used.get(table, 0)],
                    )

    @_naming_the_store
    def note_position(self) -> None:
        """Start the home's record of the store's history afresh, once the home uses this store."""
        if state := self._state(Position()):
            history.reset_seen(self._seen_file, state.position)

    def _state(self, seen: Position) -> State | None:
        if not self._server.execute(f"SELECT 1 WHERE {history.HAS_STORE}").fetchone():
            return None
        row = self._server.execute(history.READ_STATE, [seen.term, seen.nonce]).fetchone()
        return State(*row)._replace(loss=history.loss_in(State(*row), seen)) if row else None

    def _create_tables(self) -> None:
        """Start a new generation, which the copies on other machines accept whatever they have seen."""
        server, state = self._server, self.state()
        earlier = max(history.seen_in(self._seen_file).generation, state.generation if state else 0)
        position = Position(max(int(time.time() * 1000), earlier + 1), 0, secrets.randbits(63))
        for table in {row[0] for row in server.execute(_COLUMNS).fetchall()}:
            server.execute(SQL("DROP TABLE {}").format(Identifier(table)))
        for sql in dialect.definitions(f"{history.TABLES}; {self._schema.script(self._schema.version)}"):
            server.execute(sql)
        for table in self._schema.ordered_tables:
            server.execute(f"ALTER TABLE {table} ADD rowid BIGINT GENERATED BY DEFAULT AS IDENTITY")
        server.execute("INSERT INTO store VALUES ($1, $2)", [self._schema.version, position.generation])
        server.execute(f"INSERT INTO terms VALUES (0, $1, 0, 0, {history.TIMELINE}, true)", [position.nonce])

    def _tables(self) -> dict[str, Columns]:
        """Return the worker's tables, each with the types of its columns."""
        tables = defaultdict[str, Columns](dict)
        for table, column, kind, _ in self._server.execute(_COLUMNS).fetchall():
            if table not in _OWN_TABLES:
                tables[table][column] = kind
        return tables

    def _rows(self, table: str, columns: Columns) -> Iterator[Row]:
        with self._server.cursor().copy(f"COPY {table} ({', '.join(columns)}) TO STDOUT (FORMAT BINARY)") as copy:
            copy.set_types(list(columns.values()))
            yield from copy.rows()

    def _require_layout_of(self, file: sqlite3.Connection, tables: dict[str, Columns]) -> None:
        found = {f"{table}.{column}" for table, columns in tables.items() for column in columns if column != "rowid"}
        expected = snapshots.columns_in(file)
        if missing := sorted(expected - found):
            raise store_fault(self._name, f"it is damaged: it lacks the column {missing[0]}", is_lost=True)
        if extra := sorted(found - expected):
            raise store_fault(self._name, f"its schema has {extra[0]}, which is not Bondgate's; move that elsewhere")

    def _require_same(self, file: sqlite3.Connection, table: str, columns: Columns) -> None:
        if _checksum(self._rows(table, columns)) != _checksum(_file_rows(file, table, columns)):
            raise store_fault(self._name, f"the copy of its table {table} differs from the original")


@contextmanager
def remote_store(home: Home, name: str, schema: Schema, url: str) -> Iterator[RemoteStore]:
    with server_errors(name), connected(login.options_for(home, name, url)) as server:
        server.execute(login.set_up())
        yield RemoteStore(server, home, name, schema)


def connected(options: dict[str, Any]) -> Server:
    return psycopg.connect(autocommit=True, cursor_factory=psycopg.RawCursor, prepare_threshold=None, **options)


@contextmanager
def server_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (psycopg.Error, DatabaseError) as error:
        raise store_fault(name, cause_of(error), is_lost=isinstance(error, _DAMAGE)) from None


def _file_rows(file: sqlite3.Connection, table: str, columns: Columns) -> Iterator[Row]:
    """SQLite lets any column hold any type, so give each value the type that PostgreSQL has for it."""
    selected = ", ".join(f"CAST({name} AS BLOB)" if kind == "bytea" else name for name, kind in columns.items())
    is_boolean = [kind == "boolean" for kind in columns.values()]
    for row in file.execute(f"SELECT {selected} FROM {table}"):
        yield [
            bool(value) if flag and value is not None else value for value, flag in zip(row, is_boolean, strict=True)
        ]


def _autoincrement_tables(file: sqlite3.Connection) -> list[str]:
    """These never use a `number` twice, even once its row is gone."""
    return [name for (name,) in file.execute("SELECT name FROM sqlite_master WHERE instr(sql, 'AUTOINCREMENT')")]


def _checksum(rows: Iterable[Row]) -> int:
    """The sum of the rows' hashes, which does not depend on their order."""
    return sum(int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(row)).digest()) for row in rows)
