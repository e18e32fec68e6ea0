"""Give the space of deleted rows back to the file system."""

from typing import Final

from bondgate_workers.storage.database import Connection

_PAGES_PER_STEP: Final = 256
# Fewer free pages than this are about to be used again.
_PAGES_KEPT: Final = 32
_INCREMENTAL: Final = 2


async def allow_shrinking(db: Connection) -> None:
    """Rewrite, once, a store that release 0.1.0 created. Such a file reuses its free pages, but never shrinks."""
    if _pragma(db, "auto_vacuum") != _INCREMENTAL:
        await db.threaded.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")


async def shrink(db: Connection) -> None:
    """Release some free pages. The file gets shorter at the checkpoint that follows the last of them."""
    await db.threaded.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP});")
    if not can_shrink(db):
        await db.threaded.execute_fetchall("PRAGMA wal_checkpoint(TRUNCATE)")


def can_shrink(db: Connection) -> bool:
    return _pragma(db, "auto_vacuum") == _INCREMENTAL and _pragma(db, "freelist_count") > _PAGES_KEPT


def _pragma(db: Connection, name: str) -> int:
    return int(db.direct.execute(f"PRAGMA {name}").fetchone()[0])
