"""The signed trust and policies for followers, and which version each follower has."""

from typing import Final

import msgspec

from bondgate_contracts.administration.publication import Publication
from bondgate_workers.storage.transaction import Transaction

V2: Final = """
CREATE TABLE publication (id INTEGER PRIMARY KEY CHECK (id = 1), data BLOB NOT NULL);
CREATE TABLE followers (name TEXT PRIMARY KEY, home_id TEXT NOT NULL, version INTEGER NOT NULL) WITHOUT ROWID;
"""


async def publication(transaction: Transaction) -> Publication | None:
    row = await transaction.row("SELECT data FROM publication")
    return transaction.decode(row[0], Publication) if row else None


async def set_publication(transaction: Transaction, new: Publication) -> None:
    await transaction.run(
        "INSERT INTO publication VALUES (1, ?1) ON CONFLICT (id) DO UPDATE SET data = ?1", msgspec.json.encode(new)
    )


async def followers(transaction: Transaction) -> dict[str, tuple[str, int]]:
    """Return the id of each follower's home, and the version that the follower last reported."""
    rows = await transaction.rows("SELECT name, home_id, version FROM followers")
    return {name: (home_id, version) for name, home_id, version in rows}


async def set_follower(transaction: Transaction, name: str, home_id: str, version: int) -> None:
    await transaction.run(
        "INSERT INTO followers VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET home_id = ?2, version = ?3",
        *(name, home_id, version),
    )


async def drop_followers(transaction: Transaction, home_id: str) -> None:
    await transaction.run("DELETE FROM followers WHERE home_id = ?", home_id)
