"""Find the bonds that hold a text, or that share texts with another bond."""

from collections.abc import Collection
from typing import Final, NamedTuple

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.recall import TextMatch
from bondgate_contracts.bonds.text_match import without_emphasis
from bondgate_workers.reviewer.tables import retention
from bondgate_workers.reviewer.tables.items import PLACES_PER_BOND, fingerprint_bytes, searchable
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.transaction import Transaction

# Of an edition's bonds, the one whose state tells whether the text is live.
_LATEST_ID: Final = "COALESCE((SELECT latest FROM editions WHERE editions.bond = bonds.number), bonds.id)"
_SAME_TEXT: Final = "items.fingerprint = {0} AND substr(items.fingerprint, 1, 6) = substr({0}, 1, 6)"


async def find(transaction: Transaction, text: str) -> list[TextMatch]:
    """Find items that contain the text. An erased item is found only by its whole text."""
    if not (wanted := searchable(text)):
        raise Refused(Reason.INVALID_INPUT, "give some text to look for")
    most = limits.FOUND_MAX + 1
    places = [bond * PLACES_PER_BOND + position for bond, position in await _places_with(transaction, wanted, most)]
    rows = await transaction.rows(
        f"SELECT {_LATEST_ID}, items.id, digest FROM ("
        " SELECT CAST(value AS INTEGER) / ?4 bond, CAST(value AS INTEGER) % ?4 AS position FROM json_each(?1)"
        f" UNION SELECT bond, position FROM items WHERE {_SAME_TEXT.format('?2')}"
        ") places CROSS JOIN items USING (bond, position) CROSS JOIN bonds ON number = bond"
        " ORDER BY bond, position LIMIT ?3",
        *(ValueList(places), fingerprint_bytes(text), most, PLACES_PER_BOND),
    )
    if len(rows) == most:
        raise Refused(Reason.TOO_MANY_ITEMS, f"more than {limits.FOUND_MAX:,} items hold that; give more of the text")
    return [TextMatch(bond_id, item_id, item_digest.hex()) for bond_id, item_id, item_digest in rows]


async def _places_with(transaction: Transaction, wanted: str, bonds_max: int) -> list[tuple[int, int]]:
    """Return the bond and position of each text that holds `wanted`, as it is or without Markdown emphasis."""
    plain, marks = without_emphasis(wanted)
    unmarked = "replace(" * len(marks) + "folded" + ", ?, '')" * len(marks)
    held = await transaction.scan(
        f"SELECT * FROM (SELECT bond, folded, {unmarked} unmarked FROM texts) texts"
        " WHERE instr(folded, ?) > 0 OR instr(unmarked, ?) > 0 LIMIT ?",
        *(*marks, wanted, plain, bonds_max),
    )
    return [
        (bond, position)
        for bond, lines, plain_lines in held
        for position, (line, plain_line) in enumerate(zip(lines.split("\n"), plain_lines.split("\n"), strict=True))
        if wanted in line or plain in plain_line
    ]


async def fingerprint_of(transaction: Transaction, prefix: str) -> bytes:
    """Resolve an item digest with a table scan: recalls are rare, and an index would slow every submission.

    A refusal is stored with its order, so it does not quote the digest, which could confirm a guess at the text.
    """
    lowest, highest = (bytes.fromhex(prefix.ljust(64, filler)) for filler in "0f")
    found = await transaction.scan(
        "SELECT DISTINCT fingerprint FROM items WHERE digest BETWEEN ? AND ? LIMIT 2", lowest, highest
    )
    if not found:
        raise Refused(Reason.UNKNOWN_ITEM, "no item has that digest; `bondgate find TEXT` gives digests")
    if len(found) > 1:
        raise ambiguous_digest()
    return bytes(found[0][0])


def ambiguous_digest() -> Refused:
    return Refused(Reason.AMBIGUOUS_ID, "more than one item's digest starts like that; give more of it")


class Holder(NamedTuple):
    """An item that has one of the wanted texts."""

    bond_id: str
    item_id: str | None
    """None if the bond has been pruned."""
    declined: bool
    is_later: bool
    """Whether it was submitted after its text was barred, and so was dropped."""
    place: tuple[int, int]
    """The bond's number, and the item's position."""


async def holders(transaction: Transaction, fingerprints: Collection[bytes]) -> list[Holder]:
    """Return the items with these texts, oldest first."""
    rows = []
    for each in fingerprints:
        rows += await transaction.rows(
            "SELECT bond, position, bonds.id, items.id, declined,"
            " bond > COALESCE((SELECT last FROM recalled WHERE fingerprint = ?1), bond)"
            f" FROM items JOIN bonds ON number = bond WHERE {_SAME_TEXT.format('?1')}",
            each,
        )
    for each, item in await retention.with_texts(transaction, fingerprints):
        is_later = await transaction.row("SELECT 1 FROM recalled WHERE fingerprint = ? AND last < ?", each, item.number)
        rows.append((item.number, item.position, item.bond_id, None, False, bool(is_later)))
    return [Holder._make([*row[2:], row[:2]]) for row in sorted(rows)]


async def siblings(transaction: Transaction, bond: int, service: str | None, *, now: int) -> list[str]:
    return await transaction.column(
        f"SELECT DISTINCT {_LATEST_ID} FROM items own CROSS JOIN items ON {_SAME_TEXT.format('own.fingerprint')}"
        " CROSS JOIN bonds ON number = items.bond WHERE own.bond = ?1 AND number != ?1 AND outcome = 'decided'"
        " AND NOT items.declined AND ends_at > ?2 AND COALESCE(service = ?3, TRUE) LIMIT ?4",
        *(bond, now, service, limits.PAGE_SIZE),
    )


async def siblings_of_pruned(transaction: Transaction, bond_id: str, service: str | None, *, now: int) -> list[str]:
    found: list[str] = []
    for mark in sorted(await retention.text_marks(transaction, bond_id)):
        found += await transaction.column(
            f"SELECT DISTINCT {_LATEST_ID} FROM items CROSS JOIN bonds ON number = items.bond"
            " WHERE substr(items.fingerprint, 1, 6) = ?1 AND outcome = 'decided'"
            " AND NOT items.declined AND ends_at > ?2 AND COALESCE(service = ?3, TRUE) LIMIT ?4",
            *(mark, now, service, limits.PAGE_SIZE),
        )
    return list(dict.fromkeys(found))[: limits.PAGE_SIZE]


async def renamed_edition(transaction: Transaction, bond: int) -> int | None:
    """Return the service's approved edition that has most of this bond's items, if one has more than half."""
    row = await transaction.row(
        "SELECT items.bond, COUNT(DISTINCT own.position) FROM items own"
        f" CROSS JOIN items ON {_SAME_TEXT.format('own.fingerprint')} AND items.digest = own.digest"
        " CROSS JOIN documents ON approved = items.bond CROSS JOIN bonds ON bonds.number = own.bond"
        " WHERE own.bond = ? AND (documents.service, documents.policy_id) = (bonds.service, bonds.policy_id)"
        " GROUP BY 1 HAVING 2 * COUNT(DISTINCT own.position) > MAX(item_count) ORDER BY 2 DESC, 1 DESC LIMIT 1",
        bond,
    )
    return row[0] if row else None
