"""What amendments have removed from each item of their originals."""

from collections.abc import Iterable, Sequence
from typing import Final

from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.transaction import Transaction

# `runs` has one line for each run of removed words, and is emptied with the item. `spared` then still says which barred
# phrases were inside one, so that a recall that is repeated gives the same result.
V2: Final = """
CREATE TABLE removals (
    bond INTEGER NOT NULL, position INTEGER NOT NULL, runs TEXT NOT NULL, PRIMARY KEY (bond, position)
);
CREATE TABLE spared (
    hash BLOB NOT NULL, bond INTEGER NOT NULL, position INTEGER NOT NULL, PRIMARY KEY (hash, bond, position)
);
"""


async def put(transaction: Transaction, bond: int, position: int, runs: Sequence[str]) -> None:
    await transaction.run(
        "INSERT INTO removals VALUES (?1, ?2, ?3) ON CONFLICT (bond, position) DO UPDATE SET runs = ?3",
        *(bond, position, "\n".join(runs)),
    )


async def runs_at(transaction: Transaction, bond: int, position: int) -> list[str]:
    row = await transaction.row("SELECT runs FROM removals WHERE bond = ? AND position = ?", bond, position)
    return row[0].split("\n") if row else []


async def spared(transaction: Transaction, phrase_hash: bytes) -> set[tuple[int, int]]:
    return set(await transaction.rows("SELECT bond, position FROM spared WHERE hash = ?", phrase_hash))


async def spare(transaction: Transaction, phrase_hash: bytes, bond: int, position: int) -> None:
    await transaction.run("INSERT OR IGNORE INTO spared VALUES (?, ?, ?)", phrase_hash, bond, position)


async def erase(transaction: Transaction, bond: int, positions: Iterable[int] | None = None) -> None:
    await transaction.erase(
        "UPDATE removals SET runs = '' WHERE bond = ?1 AND runs != ''"
        " AND (?2 OR position IN (SELECT value FROM json_each(?3)))",
        *(bond, positions is None, ValueList(positions or ())),
    )
