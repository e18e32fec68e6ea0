"""Give the space of deleted rows back to the file system, and rewrite a store so that no trace of them stays."""

from typing import Final

from bondgate_workers.storage.database import Connection

_PAGES_PER_STEP: Final = 256
# Fewer free pages than this are about to be used again.
_PAGES_KEPT: Final = 32
_INCREMENTAL: Final = 2
# A rewrite holds the store, and a copy of it in memory.
_REWRITTEN_BYTES_MAX: Final = 64 * 2**20


async def allow_shrinking(db: Connection) -> None:
    """Rewrite, once, a store that release 0.1.0 created. Such a file reuses its free pages, but never shrinks."""
    if _pragma(db, "auto_vacuum") != _INCREMENTAL:
        await db.threaded.executescript(  # It may be too large for a copy in memory.
            "PRAGMA temp_store = FILE; PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA temp_store = MEMORY;"
            " PRAGMA wal_checkpoint(TRUNCATE);"
        )


async def shrink(db: Connection) -> None:
    """Release some free pages. The file gets shorter at the checkpoint that follows the last of them."""
    await db.threaded.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP});")
    if not can_shrink(db):
        await db.threaded.execute_fetchall("PRAGMA wal_checkpoint(TRUNCATE)")


async def rewrite_if_small(db: Connection) -> None:
    """`secure_delete` misses the copies of a row that SQLite leaves in a page's unused part when it moves the row."""
    if _pragma(db, "page_count") * _pragma(db, "page_size") <= _REWRITTEN_BYTES_MAX:
        await db.threaded.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")


def can_shrink(db: Connection) -> bool:
    return _pragma(db, "auto_vacuum") == _INCREMENTAL and _pragma(db, "freelist_count") > _PAGES_KEPT


def _pragma(db: Connection, name: str) -> int:
    return int(db.direct.execute(f"PRAGMA {name}").fetchone()[0])
