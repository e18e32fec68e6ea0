"""Copy, compare and reset store files from outside their worker, for backup and restore."""

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bondgate_contracts.audit.events import Event, Restored
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import Role
from bondgate_workers.storage.database import DamagedDatabase, DatabaseError
from bondgate_workers.storage.schema import Schema, store_fault
from bondgate_workers.storage.sqlite import upgrade_script
from bondgate_workers.storage.sqlite_connection import sqlite_errors


def copy_store(name: str, source: Path, copy: Path) -> None:
    """Make a consistent copy, even while the worker runs, and check that it is not damaged."""
    if not source.exists():
        raise store_fault(name, f"{source} is missing", is_lost=True)
    copy.touch(mode=0o600)
    with opened(name, source) as db, closing(sqlite3.connect(copy)) as target:
        db.backup(target)
        is_intact = target.execute("PRAGMA quick_check").fetchall() == [("ok",)]
        if not (is_intact and target.execute("SELECT 1 FROM worker").fetchone()):
            raise store_fault(name, "it is damaged", is_lost=True)


def replace_store(name: str, path: Path, new: Path) -> None:
    """Put another file in a sound store's place. At every moment, one of the two is there whole."""
    with opened(name, path) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    new.replace(path)


def is_at_least_as_new(name: str, path: Path, other: Path, schema: Schema) -> bool:
    """Return whether the store at `path` got as far as `other` did, within `other`'s series of events."""
    with opened(name, path) as db, opened(name, other) as other_db:
        newest = f"SELECT series, ({schema.progress}) FROM worker"
        reached = dict(db.execute(f"SELECT * FROM past_series UNION ALL {newest}"))
        series, progress = other_db.execute(newest).fetchone()
    return bool(reached.get(series, -1) >= progress)


def epoch_of(name: str, path: Path) -> int:
    with opened(name, path) as db:
        return int(db.execute("SELECT MAX(epoch, restored_at) FROM worker").fetchone()[0])


def progress_of(name: str, path: Path, schema: Schema) -> int:
    with opened(name, path) as db:
        return int(db.execute(schema.progress).fetchone()[0])


def tables_in(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")} - {"sqlite_sequence"}


def columns_in(db: sqlite3.Connection) -> set[str]:
    """Return each column as `TABLE.COLUMN`."""
    query = "SELECT name FROM pragma_table_info(?)"
    return {f"{table}.{column}" for table in tables_in(db) for (column,) in db.execute(query, [table])}


def row_count(name: str, path: Path) -> int:
    with opened(name, path) as db:
        return sum(db.execute(f"SELECT COUNT(*) FROM {table}").fetchone()[0] for table in tables_in(db))


def upgrade(name: str, path: Path, schema: Schema) -> None:
    with opened(name, path) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        db.executescript("PRAGMA secure_delete = ON;" + upgrade_script(name, version, schema))


def begin_epoch(worker: Identity, path: Path, schema: Schema, fact: Restored, *, from_backup: bool) -> None:
    """End all that the store has issued. Events start a new series, since the trail may hold higher numbers."""
    series = str(uuid.uuid4())
    event = Event(worker.name, series, 1, fact.epoch, None, fact)
    upgrade(worker.name, path, schema)
    with opened(worker.name, path) as db:
        db.execute("PRAGMA secure_delete = ON")
        for statement in (*schema.on_new_epoch, "DELETE FROM outbox WHERE event IS NULL"):
            db.execute(statement)
        db.execute("INSERT INTO past_series SELECT series, ? FROM worker", [fact.records])
        if from_backup:
            db.execute("UPDATE worker SET lost_until = ?", [fact.epoch])
        db.execute("UPDATE worker SET series = ?, events = 1, restored_at = ?", [series, fact.epoch])
        if worker.name == Role.REVOCATION:
            db.execute("UPDATE worker SET epoch = ?", [fact.epoch])
        db.execute("INSERT INTO outbox VALUES (NULL, 1, ?, ?)", [event.subject, worker.encode(event)])


@contextmanager
def opened(name: str, path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with sqlite_errors, closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as db, db:
            yield db
    except UnicodeDecodeError:  # SQLite's message quotes a damaged schema, and Python cannot decode it.
        raise store_fault(name, "it is damaged", is_lost=True) from None
    except DatabaseError as error:
        raise store_fault(name, error, is_lost=isinstance(error, DamagedDatabase)) from None
