"""Each bond's state as it was last worked out, so that a list by state need not replay every bond."""

from collections.abc import Iterable
from typing import Final

from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.transaction import LISTED, Transaction

FOREVER: Final = 2**62
# A row counts until `valid_until`, which each new step of its bond sets to 0. Batches name bonds by `bond_hash`.
V2: Final = """
CREATE TABLE states (
    number INTEGER PRIMARY KEY, bond_hash TEXT, state TEXT, valid_from INTEGER, valid_until INTEGER NOT NULL
);
CREATE INDEX bonds_of_edition ON bonds (edition) WHERE edition IS NOT NULL;
CREATE INDEX state_of_hash ON states (bond_hash) WHERE valid_until > 0;
CREATE INDEX bonds_in_state ON states (state, number) WHERE state IS NOT NULL;
CREATE INDEX states_by_end ON states (valid_until);
INSERT INTO states SELECT number, NULL, NULL, NULL, 0 FROM bonds;
"""


async def add(transaction: Transaction, bond_id: str) -> None:
    await transaction.run(
        "INSERT OR IGNORE INTO states SELECT number, NULL, NULL, NULL, 0 FROM bonds WHERE id = ?", bond_id
    )


async def remove(transaction: Transaction, bond_id: str) -> None:
    await transaction.run("DELETE FROM states WHERE number = (SELECT number FROM bonds WHERE id = ?)", bond_id)


async def outdate(transaction: Transaction, bond_hashes: Iterable[str]) -> None:
    await transaction.run(
        f"UPDATE states SET valid_until = 0 WHERE bond_hash IN {LISTED} AND valid_until > 0", ValueList(bond_hashes)
    )


async def outdate_editions(transaction: Transaction, revoked: Iterable[str]) -> None:
    await transaction.run_long(
        "UPDATE states SET valid_until = 0 WHERE state != 'revoked'"
        f" AND number IN (SELECT number FROM bonds WHERE edition IS NOT NULL AND edition IN {LISTED})",
        ValueList(revoked),
    )


async def outdate_unless_final(transaction: Transaction) -> None:
    await transaction.run_long("UPDATE states SET valid_until = 0 WHERE valid_until > 0 AND valid_until < ?", FOREVER)


async def outdate_later_than(transaction: Transaction, time: int) -> None:
    await transaction.run_long("UPDATE states SET valid_until = 0 WHERE valid_from > ?", time)


async def outdated(transaction: Transaction, most: int, *, now: int) -> list[tuple[int, str]]:
    """Return the numbers and ids of some bonds whose rows no longer count."""
    return await transaction.rows(
        "SELECT number, id FROM (SELECT number FROM states WHERE valid_until <= ? LIMIT ?) due"
        " CROSS JOIN bonds USING (number)",
        *(now, most),
    )


async def save(
    transaction: Transaction, number: int, bond_hash: str, state: str, valid_from: int, valid_until: int
) -> None:
    await transaction.run(
        "UPDATE states SET bond_hash = ?, state = ?, valid_from = ?, valid_until = ? WHERE number = ?",
        *(bond_hash, str(state), valid_from, valid_until, number),
    )


async def may_be_in(transaction: Transaction, state: str, after: int, most: int, *, now: int) -> list[int]:
    """Return the numbers of the next bonds that are in this state, or whose state is not known."""
    found = await transaction.column(
        "SELECT number FROM states WHERE valid_until <= ? AND +number > ? ORDER BY +number LIMIT ?", now, after, most
    )
    for each in (str(state), "archived"):
        found += await transaction.column(
            "SELECT number FROM states WHERE state = ? AND number > ? ORDER BY number LIMIT ?", each, after, most
        )
    return sorted(set(found))[:most]
