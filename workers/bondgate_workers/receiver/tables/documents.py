"""For each document, the newest bond that a receiver has admitted. Titles are kept here only as digests."""

from typing import NamedTuple

from bondgate_contracts.base.encoding import digest
from bondgate_contracts.bonds.delivery import Placement
from bondgate_workers.storage.transaction import Transaction


class Newest(NamedTuple):
    bond_id: str
    edition_id: str
    edition_number: int
    renewal_number: int


async def newest(transaction: Transaction, key: str) -> Newest | None:
    row = await transaction.row(
        "SELECT bond_id, edition, edition_number, renewal_number FROM documents WHERE key = ?", key
    )
    return Newest(*row) if row else None


async def advance(transaction: Transaction, bond_id: str, number: int, placed: Placement) -> None:
    """Make a bond its document's newest. `number` is its delivery's, and becomes a new document's place in the list."""
    (place,) = await transaction.row(
        "INSERT INTO documents VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (key) DO UPDATE"
        " SET edition = ?3, edition_number = ?4, renewal_number = ?5, bond_id = ?6 RETURNING place",
        *(placed.key, digest(placed.title), placed.edition_id, placed.edition_number, placed.renewal_number),
        *(bond_id, number),
    )
    await transaction.run("UPDATE deliveries SET place = ? WHERE number = ?", place, number)
    await transaction.run("UPDATE bonds SET edition = ? WHERE id = ?", placed.edition_id, bond_id)


async def newest_of_edition(transaction: Transaction, bond_id: str) -> str | None:
    """Return the newest bond of this bond's edition, if that is still its document's newest edition."""
    row = await transaction.row(
        "SELECT bond_id FROM documents WHERE edition = COALESCE((SELECT edition FROM bonds WHERE id = ?1), ?1)", bond_id
    )
    return row[0] if row else None


async def live_with_title(transaction: Transaction, title: str) -> list[str]:
    return await transaction.column(
        "SELECT bond_id FROM documents CROSS JOIN deliveries USING (bond_id) WHERE title_digest = ?", digest(title)
    )


async def any_live(transaction: Transaction) -> bool:
    return bool(await transaction.row("SELECT 1 FROM documents CROSS JOIN deliveries USING (bond_id) LIMIT 1"))
