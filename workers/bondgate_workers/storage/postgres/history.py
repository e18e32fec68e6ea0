"""Notice a database that has gone back in time, as after a failover that lost commits.

A *term* is the time for which one copy of a worker leads. The store counts each term's commits, and each copy keeps
the newest count that it has seen in a file of its own home, which does not go back with the database.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from bondgate.home.private_files import replace_file
from bondgate_workers.storage.database import DatabaseError

# `generation` grows whenever the tables are replaced, by a restore or a move. `loss` says how commits were lost.
# `move_id` names the run of `migrate-store` that took the store to `moved_to`.
# `at_ms` is the leader's clock at its last commit. `is_safe` says that a failover could not have lost that commit:
# the server had a synchronous replica, or the leader had stopped.
TABLES: Final = """
CREATE TABLE store (version INTEGER NOT NULL, generation INTEGER NOT NULL, loss TEXT, moved_to TEXT, move_id TEXT);
CREATE TABLE terms (
    number INTEGER PRIMARY KEY, nonce INTEGER NOT NULL, commits INTEGER NOT NULL, at_ms INTEGER NOT NULL,
    timeline TEXT NOT NULL, is_safe BOOLEAN NOT NULL
);
"""
# It changes when a replica is promoted, and when the data is loaded into another server.
TIMELINE: Final = (
    "(SELECT system_identifier FROM pg_control_system()) || '/' || left(pg_walfile_name(pg_current_wal_lsn()), 8)"
)
IS_REPLICATED: Final = "current_setting('synchronous_standby_names') != ''"
HAS_STORE: Final = "to_regclass('store') IS NOT NULL AND to_regclass('terms') IS NOT NULL"
READ_STATE: Final = (
    f"SELECT version, generation, loss, moved_to, number, nonce, commits, at_ms, is_safe OR timeline = {TIMELINE},"
    " (SELECT commits FROM terms WHERE number = $1 AND nonce = $2) FROM store, terms ORDER BY number DESC LIMIT 1"
)
_FORMAT: Final = struct.Struct("!4q")


class Position(NamedTuple):
    """A point in a store's history. Of two in the same history, the later is the greater."""

    generation: int = 0
    term: int = 0
    nonce: int = 0
    """It tells two terms apart that got the same number, since the database lost the first."""
    commits: int = 0


class State(NamedTuple):
    """The result of `READ_STATE`, for the term and nonce of the position that a copy has seen."""

    version: int
    generation: int
    loss: str | None
    moved_to: str | None
    term: int
    nonce: int
    commits: int
    at_ms: int
    is_unbroken: bool
    """Whether no failover can have lost a part of the last term."""
    commits_in_seen_term: int | None

    @property
    def position(self) -> Position:
        return Position(self.generation, self.term, self.nonce, self.commits)


def loss_in(state: State, seen: Position) -> str | None:
    """Say how the store has, or may have, lost commits. Read `seen` before `state`, as a leader may advance both."""
    if state.loss:
        return state.loss
    if state.generation < seen.generation:
        return "the database has gone back in time, to before the last restore"
    if state.generation == seen.generation and (state.commits_in_seen_term or 0) < seen.commits:
        return "the database has gone back in time, and lacks commits that this worker made"
    if not state.is_unbroken:
        return "the database failed over without synchronous replication, and may have gone back in time"
    return None


def seen_in(path: Path) -> Position:
    try:
        return Position(*_FORMAT.unpack(path.read_bytes()))
    except FileNotFoundError:
        return Position()
    except (OSError, struct.error):
        raise DatabaseError(f"{path} cannot be read; copy it from another copy of the worker, or delete it") from None


def note_seen(path: Path, position: Position) -> None:
    """Overwrite the file in place, without a sync: it is written at every commit, and an old count only proves less."""
    with suppress(OSError):
        try:
            descriptor = os.open(path, os.O_RDWR)
        except FileNotFoundError:
            reset_seen(path, position)
            return
        try:
            if (data := _FORMAT.pack(*position)) > os.pread(descriptor, _FORMAT.size, 0):
                os.pwrite(descriptor, data, 0)
        finally:
            os.close(descriptor)


def reset_seen(path: Path, position: Position) -> None:
    replace_file(path, _FORMAT.pack(*position))
