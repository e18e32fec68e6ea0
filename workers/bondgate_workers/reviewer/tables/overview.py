"""Read-only views across the reviewer's tables, for operators."""

from bondgate_contracts.base import limits
from bondgate_contracts.wire.requests import Page
from bondgate_workers.storage.transaction import Transaction


async def note_of(transaction: Transaction, bond: int) -> str:
    rows = await transaction.scan(
        "SELECT json_extract(CAST(candidate AS TEXT), '$.note') FROM candidates WHERE bond = ?", bond
    )
    return rows[0][0] if rows else ""


async def item_ids(transaction: Transaction, bond: int) -> list[str]:
    return await transaction.column("SELECT id FROM items WHERE bond = ? ORDER BY position", bond)


async def refused_before(
    transaction: Transaction, bond: int, service: str, policy_id: str
) -> list[tuple[str, str, str]]:
    """Return (earlier bond, how, item id) for each item whose text was turned down when it was last answered."""
    return await transaction.scan(
        "SELECT bonds.id, IIF(outcome = 'rejected', 'rejected', 'declined'), own.id FROM items own"
        " CROSS JOIN items last ON (last.bond, last.position) = ("
        "  SELECT bond, position FROM items CROSS JOIN bonds ON number = bond"
        "  WHERE substr(fingerprint, 1, 6) = substr(own.fingerprint, 1, 6) AND fingerprint = own.fingerprint"
        "  AND bond < ?1 AND service = ?2 AND policy_id = ?3 AND (outcome IN ('decided', 'rejected') OR declined)"
        "  ORDER BY bond DESC LIMIT 1"
        " ) CROSS JOIN bonds ON number = last.bond"
        " WHERE own.bond = ?1 AND (outcome = 'rejected' OR last.declined) ORDER BY number DESC, own.position",
        *(bond, service, policy_id),
    )


async def resting_on(transaction: Transaction, standing_id: str, after: int, *, now: int) -> Page[str]:
    rows = await transaction.scan(
        "SELECT number, id FROM rests CROSS JOIN bonds ON id = bond_id"
        " WHERE standing = ? AND number > ? AND ends_at > ? ORDER BY number LIMIT ?",
        *(standing_id, after, now, limits.PAGE_SIZE),
    )
    return Page.of([row[1] for row in rows], [row[0] for row in rows], after)
