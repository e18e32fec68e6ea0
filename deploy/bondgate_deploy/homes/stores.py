"""Reach a home's stores from outside their workers, in SQLite files or in PostgreSQL."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from bondgate.home import Home
from bondgate.home.store_url import require_driver
from bondgate_contracts.identity.trust import Participant, Role
from bondgate_workers.catalog import schema_of
from bondgate_workers.storage import snapshots
from bondgate_workers.storage.schema import Schema
from bondgate_workers.storage.sqlite import create_database, require_not_moved

if TYPE_CHECKING:
    from bondgate_workers.storage.postgres.copies import RemoteStore


def stores_of(home: Home) -> Iterator[tuple[Participant, Schema]]:
    """Yield the workers whose stores are here. The auditor is last, so its copy has every event the others sent."""
    remote = home.remote()
    for each in sorted(home.trust().participants.values(), key=lambda each: each.role is Role.AUDITOR):
        if each.name not in remote and (schema := schema_of(each.role)):
            yield each, schema


def make_store(home: Home, name: str, role: Role) -> None:
    if not (schema := schema_of(role)):
        return
    if not (home.exists() and (url := home.settings.store_url)):
        create_database(home.store_file(name), name, schema)
        return
    with tempfile.TemporaryDirectory(dir=home.state_folder) as folder, locked_remote(home, name, schema, url) as store:
        store.require_replaceable()
        create_database(empty := Path(folder) / name, name, schema)
        store.replace_with(empty)
        store.note_position()


def snapshot(home: Home, name: str, schema: Schema, folder: Path) -> Path:
    """Copy a worker's store to a SQLite file in `folder`, even while the worker runs, and return the file's path."""
    if not (url := home.settings.store_url):
        return snapshot_of_file(home, name, folder)
    require_driver()
    from bondgate_workers.storage.postgres.copies import remote_store

    with remote_store(home, name, schema, url) as store:
        store.require_not_moved()
        store.export(copy := folder / f"{name}.copy")
    return copy


def snapshot_of_file(home: Home, name: str, folder: Path) -> Path:
    require_not_moved(name, home.store_position_file(name))
    snapshots.copy_store(name, home.store_file(name), copy := folder / f"{name}.copy")
    return copy


@contextmanager
def locked_remote(home: Home, name: str, schema: Schema, url: str) -> Iterator["RemoteStore"]:
    """Yield the worker's schema in PostgreSQL, created if it is missing, while no copy of the worker can use it."""
    require_driver()
    from bondgate_workers.storage.postgres.copies import remote_store
    from bondgate_workers.storage.postgres.roles import ensure_role

    ensure_role(home, name, url)
    with remote_store(home, name, schema, url) as store:
        store.lock()
        yield store


def set_aside(home: Home, name: str, folder: Path) -> None:
    """Move a worker's SQLite file, with its write-ahead log, into `folder`."""
    for old in home.state_folder.glob(f"{name}.sqlite*"):
        old.rename(folder / old.name)
