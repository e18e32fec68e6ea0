"""The reviewer's item text, its index, and which texts are recalled. `matches.py` searches the index."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Final

import msgspec
from msgspec.structs import replace

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.packing import pack
from bondgate_contracts.bonds.candidate import Candidate
from bondgate_contracts.bonds.editions import TITLE_ID
from bondgate_contracts.bonds.text_match import fingerprint, normalize
from bondgate_contracts.identity.signatures import Signed
from bondgate_workers.reviewer.tables import comments, removals
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.storage.transaction import Transaction

# `bond` is a number of the table `bonds`. A row of `items` outlasts its text. `recalled.last` is the number of the
# newest bond at the time of the recall: later ones lose the item, and so do not count as holding it.
SCHEMA: Final = """
CREATE TABLE candidates (bond INTEGER PRIMARY KEY, candidate BLOB NOT NULL);
CREATE TABLE items (
    bond INTEGER NOT NULL, position INTEGER NOT NULL, id TEXT NOT NULL, digest BLOB NOT NULL,
    fingerprint BLOB NOT NULL, salt TEXT NOT NULL, PRIMARY KEY (bond, position)
) WITHOUT ROWID;
CREATE INDEX same_text ON items (substr(fingerprint, 1, 6));
CREATE TABLE texts (bond INTEGER PRIMARY KEY, folded TEXT NOT NULL);
CREATE TABLE recalled (fingerprint BLOB PRIMARY KEY, last INTEGER NOT NULL) WITHOUT ROWID;
"""

V2: Final = "ALTER TABLE items ADD declined BOOLEAN NOT NULL DEFAULT FALSE;"
_TEXTS_PER_PAGE: Final = 50
ARCHIVED_ID: Final = "archived"
"""Stands for the id of a pruned item whose archive is away."""
PLACES_PER_BOND: Final = limits.ITEMS_MAX + 1
"""The items and the title. A bond's number times this, plus a position, names an item in one number."""


async def add(transaction: Transaction, bond: int, candidate: Candidate) -> None:
    """Store a candidate. `texts` gets one line for each item, as normalized text has no line breaks.

    A title is indexed as one more item after the last, so that it is found, recalled and erased in the same way.
    """
    entries = [(each.item.id, digest(each.item), each.item.text, each.salt) for each in candidate.disclosures]
    if title := candidate.title:
        entries.append((TITLE_ID, digest(title.text), title.text, title.salt))
    rows = [
        (bond, position, item_id, bytes.fromhex(item_digest), fingerprint_bytes(text), salt)
        for position, (item_id, item_digest, text, salt) in enumerate(entries)
    ]
    without_manifest = replace(candidate, manifest=Signed("", b"", []))  # The table `bonds` has that.
    await transaction.run("INSERT INTO candidates VALUES (?, ?)", bond, pack(msgspec.json.encode(without_manifest)))
    await transaction.run("INSERT INTO texts VALUES (?, ?)", bond, "\n".join(searchable(each[2]) for each in entries))
    await transaction.run_each("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, FALSE)", rows)


async def candidate_of(transaction: Transaction, bond: StoredBond) -> Candidate:
    row = await transaction.row("SELECT candidate FROM candidates WHERE bond = ?", bond.text_number)
    if row is None:
        raise Refused(
            Reason.TEXT_ERASED, "the bond has ended or held a recalled text, and the reviewer has erased its text"
        )
    return replace(transaction.decode(row[0], Candidate), manifest=bond.manifest.signed)


async def openings(transaction: Transaction, bond: int) -> list[tuple[int, str, str]]:
    """Return each item's position, digest and salt. A title is not an item here."""
    rows = await transaction.rows(
        "SELECT position, digest, salt FROM items WHERE bond = ?1"
        " AND position < (SELECT item_count FROM bonds WHERE number = ?1) ORDER BY position",
        bond,
    )
    return [(position, item_digest.hex(), salt) for position, item_digest, salt in rows]


async def erase(transaction: Transaction, bond: int) -> None:
    await transaction.erase("DELETE FROM candidates WHERE bond = ?", bond)
    await comments.erase(transaction, bond)
    await transaction.erase("DELETE FROM texts WHERE bond = ?", bond)
    await removals.erase(transaction, bond)
    await transaction.erase("UPDATE editions SET title = NULL WHERE bond = ?", bond)
    await transaction.run(
        "UPDATE bonds SET erased = TRUE, outcome = COALESCE(outcome, 'left unanswered') WHERE number = ?", bond
    )


async def erase_recalled(transaction: Transaction, bond: int) -> bool:
    """Erase a bond's recalled texts, but keep its others searchable. Return False if that was done before."""
    recalled, lines = set(await recalled_in(transaction, bond)), await texts_of(transaction, bond)
    kept = ["" if position in recalled else line for position, line in enumerate(lines)]
    await transaction.erase("DELETE FROM candidates WHERE bond = ?", bond)
    await comments.erase(transaction, bond)
    await transaction.erase("UPDATE texts SET folded = ? WHERE bond = ?", "\n".join(kept), bond)
    await removals.erase(transaction, bond, recalled)
    return kept != lines


async def bar(transaction: Transaction, fingerprint: bytes, *, first_bond: int | None = None) -> bool:
    """Bar a text from the bond number `first_bond` on, by default from the next. Return False if it already was."""
    return bool(
        await transaction.count(
            "INSERT OR IGNORE INTO recalled SELECT ?, COALESCE(CAST(? AS INTEGER) - 1, MAX(number), 0) FROM bonds",
            *(fingerprint, first_bond),
        )
    )


async def mark_declined(transaction: Transaction, bond: int, positions: Collection[int]) -> None:
    await transaction.run_each(
        "UPDATE items SET declined = TRUE WHERE bond = ? AND position = ?", [(bond, each) for each in positions]
    )


async def unmark_declined(transaction: Transaction, bond: int, positions: Collection[int]) -> None:
    """A renewal that was reviewed again can release an item that its edition's first bond did not."""
    await transaction.run_each(
        "UPDATE items SET declined = FALSE WHERE bond = ? AND position = ? AND declined",
        [(bond, each) for each in positions],
    )


async def texts_of(transaction: Transaction, bond: int) -> list[str]:
    """Return a bond's normalized texts, by position, or none once they are erased."""
    row = await transaction.row("SELECT folded FROM texts WHERE bond = ?", bond)
    return row[0].split("\n") if row else []


async def texts_after(transaction: Transaction, after: int) -> dict[int, list[str]]:
    """Return the normalized item texts of the next few bonds, by bond number."""
    rows = await transaction.scan(
        "SELECT bond, folded FROM texts WHERE bond > ? ORDER BY bond LIMIT ?", after, _TEXTS_PER_PAGE
    )
    return {bond: lines.split("\n") for bond, lines in rows}


async def fingerprints_at(transaction: Transaction, places: Iterable[tuple[int, int]]) -> set[bytes]:
    """`places` are pairs of a bond's number and a position."""
    rows = [
        await transaction.row("SELECT fingerprint FROM items WHERE bond = ? AND position = ?", *at) for at in places
    ]
    return {row[0] for row in rows if row}


async def recalled_in(transaction: Transaction, bond: int) -> list[int]:
    return await transaction.column("SELECT position FROM items JOIN recalled USING (fingerprint) WHERE bond = ?", bond)


async def recalled_ids(transaction: Transaction, bond: int) -> list[str]:
    return await transaction.column("SELECT id FROM items JOIN recalled USING (fingerprint) WHERE bond = ?", bond)


async def recalled_among(transaction: Transaction, fingerprints: Sequence[str]) -> list[int]:
    wanted = [bytes.fromhex(each) for each in fingerprints]
    barred = set(await transaction.rows_among("SELECT fingerprint FROM recalled WHERE fingerprint IN (?)", wanted))
    return [position for position, each in enumerate(wanted) if (each,) in barred]


async def ids_by_text(
    transaction: Transaction, bonds: Iterable[int], fingerprints: Iterable[str]
) -> dict[str, list[str]]:
    """Return, by fingerprint, the ids that a text has in the last of these bonds that holds it."""
    wanted, found = set(fingerprints), dict[str, list[str]]()
    for bond in bonds:
        ids = defaultdict[str, list[str]](list)
        for text, item_id in await transaction.rows(
            "SELECT fingerprint, id FROM items WHERE bond = ? ORDER BY position", bond
        ):
            if text.hex() in wanted:
                ids[text.hex()].append(item_id)
        found |= ids
    return found


async def salts(transaction: Transaction, bond: int) -> list[str]:
    return await transaction.column("SELECT salt FROM items WHERE bond = ? ORDER BY position", bond)


def fingerprint_bytes(text: str) -> bytes:
    return bytes.fromhex(fingerprint(text))


def searchable(text: str) -> str:
    """Normalize a text, and replace NULs, at which SQLite's text functions stop, and which PostgreSQL refuses."""
    return normalize(text.replace("\0", " "))
