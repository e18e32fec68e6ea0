"""Read-only views across the reviewer's tables, for operators."""

import asyncio
from typing import Final, NamedTuple

import msgspec

from bondgate_contracts.base import limits
from bondgate_contracts.bonds.review_queries import ListResting
from bondgate_contracts.wire.requests import Page
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.reviewer.tables.editions import StoredEdition
from bondgate_workers.reviewer.tables.items import PLACES_PER_BOND
from bondgate_workers.storage.transaction import Transaction


class _Note(msgspec.Struct):
    note: str


async def note_of(transaction: Transaction, bond: int) -> str:
    rows = await transaction.scan("SELECT candidate FROM candidates WHERE bond = ?", bond)
    return (await asyncio.to_thread(transaction.decode, rows[0][0], _Note)).note if rows else ""


async def item_ids(transaction: Transaction, bond: int) -> list[str]:
    return await transaction.column("SELECT id FROM items WHERE bond = ? ORDER BY position", bond)


# An item that an operator declined, or changed in an amendment.
_TURNED_DOWN: Final = (
    "({0}.declined OR EXISTS (SELECT 1 FROM removals r WHERE r.bond = {0}.bond AND r.position = {0}.position))"
)


class LastAnswer(NamedTuple):
    """The bond in which operators last answered for the text of an item."""

    item_id: str
    bond_id: str
    outcome: str | None
    declined: bool


async def last_answers(transaction: Transaction, bond: StoredBond) -> list[LastAnswer]:
    """Look among the same service's earlier bonds under the same policy. The newest bond comes first."""
    rows = await transaction.scan(
        f"SELECT own.id, bonds.id, outcome, {_TURNED_DOWN.format('last')} FROM ("
        " SELECT id, position, ("
        "  SELECT bond * ?6 + position FROM items CROSS JOIN bonds ON number = bond"
        "  WHERE substr(fingerprint, 1, 6) = substr(own.fingerprint, 1, 6) AND fingerprint = own.fingerprint"
        "  AND bond < ?1 AND service = ?2 AND policy_id = ?3"
        f"  AND (outcome IN ('decided', 'rejected') OR {_TURNED_DOWN.format('items')})"
        f"  ORDER BY bond DESC, {_TURNED_DOWN.format('items')} DESC LIMIT 1"
        " ) place FROM items own WHERE bond = ?4 AND position < ?5 LIMIT ?5"
        ") own CROSS JOIN items last ON last.bond = place / ?6 AND last.position = place % ?6"
        " CROSS JOIN bonds ON number = last.bond ORDER BY number DESC, own.position",
        *(bond.number, bond.manifest.message.service, bond.policy_id),
        *(bond.text_number, len(bond.manifest.message.items), PLACES_PER_BOND),
    )
    return [LastAnswer(*row) for row in rows]


async def rejected_editions(transaction: Transaction, edition: StoredEdition) -> list[str]:
    """Look from the edition's base on, also under the title that it had then. Of a rejected renewal, give its id."""
    return await transaction.column(
        "SELECT COALESCE(waiting, id) FROM editions CROSS JOIN bonds ON number = bond"
        " WHERE document IN (?1, (SELECT document FROM editions WHERE bond = ?2))"
        " AND ended = 'rejected' AND bond >= COALESCE(?2, 0) AND bond != ?3 ORDER BY bond DESC LIMIT 5",
        *(edition.document, edition.base, edition.number),
    )


async def approved_before(transaction: Transaction, bond: StoredBond) -> list[tuple[int, str]]:
    """Return the numbers and ids of recent approved bonds with no title.

    Those that share half of this bond's items come first, then those that share any, and the newest first among them.
    """
    return await transaction.scan(
        "SELECT number, id FROM ("
        " SELECT id, number, (SELECT COUNT(*) FROM items WHERE bond = number AND ("
        "  items.id IN (SELECT id FROM items WHERE bond = ?1)"
        "  OR fingerprint IN (SELECT fingerprint FROM items WHERE bond = ?1))) shared"
        " FROM bonds WHERE number < ?1 AND service = ?2 AND policy_id = ?3 AND outcome = 'decided' AND NOT erased"
        " AND edition IS NULL ORDER BY number DESC LIMIT 200"
        ") recent ORDER BY 2 * shared >= ?4 DESC, shared > 0 DESC, number DESC",
        *(bond.number, bond.manifest.message.service, bond.policy_id, len(bond.manifest.message.items)),
    )


async def declined_ids(transaction: Transaction, bond: int) -> list[str]:
    return await transaction.column("SELECT id FROM items WHERE bond = ? AND declined ORDER BY position", bond)


async def resting_on(transaction: Transaction, query: ListResting, *, now: int) -> Page[str]:
    """Of a document's edition, return the newest bond that has left review."""
    rows = await transaction.scan(
        "SELECT first.number, COALESCE(latest, first.id) FROM ("
        " SELECT COALESCE(edition, number) number FROM bonds WHERE id = ?2"
        " UNION SELECT COALESCE(edition, number) FROM rests CROSS JOIN bonds ON id = bond_id WHERE standing = ?1"
        ") resting CROSS JOIN bonds first USING (number) LEFT JOIN editions ON bond = first.number"
        " WHERE +first.number > ?3 AND first.ends_at > ?4 ORDER BY 1 LIMIT ?5",
        *(query.approval_id, query.given_for, query.after, now, limits.PAGE_SIZE),
    )
    return Page.of([row[1] for row in rows], [row[0] for row in rows], query.after)
