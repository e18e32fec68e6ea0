"""Helpers with which a test looks into a worker's store, wherever that is.

With `--store postgres`, the homes that tests run workers in keep their stores in PostgreSQL.
"""

import atexit
import os
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from bondgate_deploy.homes.store_migration import migrate_stores
from bondgate_workers.catalog import schema_of
from bondgate_workers.storage.postgres import dialect, login
from bondgate_workers.storage.postgres.copies import connected, remote_store
from support.postgres import Postgres

VARIABLE = "BONDGATE_TEST_STORE"


def uses_postgres():
    return os.environ.get(VARIABLE) == "postgres"


@cache
def shared_postgres():
    """One server for this process. Homes do not meet in it, since each is another tenant."""
    server = Postgres().__enter__()
    atexit.register(server.__exit__)
    return server


def move_to_postgres(home, url):
    for path in migrate_stores(home, url).left:
        Path(path).unlink()


def use_chosen_store(home):
    """Call this before the home's workers start."""
    if uses_postgres() and not home.settings.store_url:
        move_to_postgres(home, shared_postgres().url)


def as_worker(home, worker):
    """A connection to PostgreSQL as the worker's own role."""
    return connected(login.options_for(home, worker, home.settings.store_url))


def run_sql(home, worker, sql, *parameters):
    """Commit one statement in a worker's store, and return its rows."""
    if home.settings.store_url:
        with as_worker(home, worker) as db:
            cursor = db.execute(dialect.statement(sql), parameters)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(home.store_file(worker))) as db, db:
        return db.execute(sql, parameters).fetchall()


@contextmanager
def store_file(home, worker):
    """Yield the worker's SQLite file, or a new one with the rows that PostgreSQL has now."""
    if not home.settings.store_url:
        yield home.store_file(worker)
        return
    schema = schema_of(home.participant(worker).role)
    with tempfile.TemporaryDirectory() as folder, remote_store(home, worker, schema, home.settings.store_url) as store:
        store.export(path := Path(folder) / f"{worker}.sqlite")
        yield path


def stored_bytes(home, worker):
    """All of a SQLite store's files. Of PostgreSQL only the rows, since erasure there promises no more."""
    with store_file(home, worker) as path:
        return b"".join(each.read_bytes() for each in sorted(path.parent.glob(f"{path.name}*")))


@contextmanager
def without_table(home, worker, table):
    """Every statement that needs the table fails meanwhile, with an error that names it."""
    run_sql(home, worker, f"ALTER TABLE {table} RENAME TO away")
    try:
        yield
    finally:
        run_sql(home, worker, f"ALTER TABLE away RENAME TO {table}")
