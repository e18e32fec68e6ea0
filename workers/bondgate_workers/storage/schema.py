"""A worker's tables, and those that every store has. One text serves SQLite and PostgreSQL.

Statements are written in the SQL that both understand, with the few exceptions that `postgres/dialect.py` lists.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from bondgate_contracts.base.errors import Reason, Unavailable

# `epoch` is the revocation log's. `restored_at` is this store's own, since a home can be restored by itself.
# `lost_until` is when it was last replaced with a backup's copy. `past_series` has how far each earlier series got.
# `barred` has the keys that were revoked in earlier epochs, which a restored log may have forgotten.
SHARED_TABLES: Final = """
CREATE TABLE worker (
    name TEXT NOT NULL, series TEXT NOT NULL, events INTEGER NOT NULL DEFAULT 0,
    epoch INTEGER NOT NULL DEFAULT 0, restored_at INTEGER NOT NULL DEFAULT 0, lost_until INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE past_series (series TEXT PRIMARY KEY, progress INTEGER NOT NULL);
CREATE TABLE outbox (id INTEGER PRIMARY KEY, event INTEGER, subject TEXT NOT NULL, data BLOB NOT NULL);
CREATE TABLE revocations (number INTEGER PRIMARY KEY, entry BLOB NOT NULL);
CREATE TABLE barred (target TEXT PRIMARY KEY);
"""
# Every store's migration to version 2 includes this. Only a file that release 0.1.0 created has the trigger.
SHARED_V2: Final = """
DROP TRIGGER IF EXISTS numbered;
CREATE TABLE request_marks (sender TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID;
"""


@dataclass(frozen=True)
class Schema:
    tables: str
    on_new_epoch: Sequence[str] = ()
    """Statements to run after a restore, which end all that the worker has issued or has pending."""
    progress: str = "SELECT events FROM worker"
    """A number that only grows, by which a restore tells the newer of two copies."""
    migrations: Sequence[str] = ()
    """`tables` is version 1. The first migration makes it version 2, and so on, in new stores too."""
    ordered_tables: Sequence[str] = ()
    """The tables that are read in the order of SQLite's `rowid`. PostgreSQL gives them a column of that name."""

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def script(self, version: int) -> str:
        """Return the SQL that creates a store of this version."""
        return ";".join([SHARED_TABLES, self.tables, *self.migrations[: version - 1]])

    def migrations_from(self, version: int, name: str) -> str:
        if version > self.version:
            raise store_fault(
                name, f"it has the schema version {version}, and this Bondgate knows {self.version}; upgrade"
            )
        if version < 1:
            raise store_fault(name, "the file is empty or damaged", is_lost=True)
        return ";".join(self.migrations[version - 1 :])


class StoreLost(Unavailable):
    """The store is missing or damaged, and not just out of reach. Only then may a restore replace it unseen."""


def store_fault(name: str, cause: object, *, is_lost: bool = False) -> Unavailable:
    kind = StoreLost if is_lost else Unavailable
    return kind("store", f"the store of {name} cannot be used: {cause}", Reason.STORE_INVALID)
