"""Comments on the items of rejected bonds."""

from typing import Final

import msgspec

from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.storage.transaction import Transaction

# `text` is the number of the bond that holds the items, with whose text the comments are erased.
V2: Final = """
CREATE TABLE comments (bond INTEGER PRIMARY KEY, text INTEGER NOT NULL, by_item BLOB NOT NULL);
CREATE INDEX comments_on_text ON comments (text);
"""


async def add(transaction: Transaction, bond: StoredBond, by_item: dict[str, str]) -> None:
    await transaction.run(
        "INSERT INTO comments VALUES (?, ?, ?)", bond.number, bond.text_number, msgspec.json.encode(by_item)
    )


async def of_bond(transaction: Transaction, bond: StoredBond) -> dict[str, str]:
    row = await transaction.row("SELECT by_item FROM comments WHERE bond = ?", bond.number)
    return transaction.decode(row[0], dict[str, str]) if row else {}


async def erase(transaction: Transaction, text_number: int) -> None:
    await transaction.erase("DELETE FROM comments WHERE text = ?", text_number)
