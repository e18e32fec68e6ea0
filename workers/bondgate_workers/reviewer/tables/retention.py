"""Prune the reviewer's ended bonds, and keep of each what a replay and a recall need."""

from collections.abc import Collection, Sequence
from typing import Final, NamedTuple

from bondgate_contracts.base.encoding import Record
from bondgate_contracts.bonds.quorum import standing_id
from bondgate_contracts.identity.signatures import Signed
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.pruned import compact, expand
from bondgate_workers.storage.transaction import LISTED, Transaction

# `marks` has, for each item, the start of its text's fingerprint and the start of its digest. A declined item has no
# fingerprint there, since no model had it. `file` and `place` say where the bond's items are in the archive.
# A renewal has no items of its own, but an `edition`. An edition's first bond and an amended bond are never pruned.
# `needed_at` is when a bond was last found to be still needed.
# A renewal's `ends_at` can be as late as its approval's end, but it has no text, and matters only as the latest.
_DUE_AT: Final = "GREATEST(CASE WHEN edition IS NULL THEN ends_at ELSE LEAST(ends_at, review_by) END, needed_at)"
_IS_PRUNABLE: Final = "erased AND COALESCE(edition, 0) != number AND COALESCE(outcome, '') != 'amended'"
V2: Final = f"""
CREATE TABLE pruned (
    number INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, service TEXT NOT NULL,
    edition INTEGER, file INTEGER, place INTEGER, marks BLOB
);
ALTER TABLE bonds ADD needed_at INTEGER NOT NULL DEFAULT 0;
CREATE INDEX prunable ON bonds (({_DUE_AT})) WHERE {_IS_PRUNABLE};
CREATE INDEX approvals_on_bond ON standing (origin);
CREATE INDEX answers_on_bond ON answers (origin);
"""
_FINGERPRINT_BYTES: Final = 6
_DIGEST_BYTES: Final = 4
_MARK_BYTES: Final = _FINGERPRINT_BYTES + _DIGEST_BYTES
# The newest bond stays, so that its number is not used again.
_IS_NEEDED: Final = (
    "number = (SELECT MAX(number) FROM bonds) OR EXISTS (SELECT 1 FROM standing WHERE origin = b.number)"
    " OR EXISTS (SELECT 1 FROM answers WHERE origin = b.number) OR EXISTS (SELECT 1 FROM held WHERE bond_id = b.id)"
    " OR EXISTS (SELECT 1 FROM editions WHERE bond = b.edition AND b.id IN (latest, waiting))"
    " OR EXISTS (SELECT 1 FROM comments WHERE bond = b.number)"
)
_ITEMS_PER_STEP: Final = 2_000
_SOUGHT_IN_SQL_MAX: Final = 100


class ArchivedItem(Record, frozen=True):
    id: str
    digest: str
    fingerprint: str
    salt: str
    declined: bool


class EndedBond(NamedTuple):
    number: int
    bond_id: str
    service: str
    edition: int | None
    items: list[ArchivedItem]


class Place(NamedTuple):
    """The second that names an archive file, and an offset in it."""

    file: int
    offset: int


class PrunedItem(NamedTuple):
    number: int
    bond_id: str
    position: int
    place: Place
    digest_start: str


async def take_due(transaction: Transaction, ended_before: int, most: int, *, now: int) -> list[EndedBond] | None:
    """Return some bonds to prune, or None if none is due. One that is still needed is put off by the same time."""
    rows = await transaction.rows(
        f"SELECT number, id, service, edition, {_IS_NEEDED} FROM bonds b WHERE {_DUE_AT} < ?"
        f" AND {_IS_PRUNABLE} LIMIT ?",
        *(ended_before, most),
    )
    ended, room = list[EndedBond](), _ITEMS_PER_STEP
    for number, bond_id, service, edition, is_needed in rows:
        if is_needed or await _is_rested_on(transaction, number):
            await transaction.run("UPDATE bonds SET needed_at = ? WHERE number = ?", now, number)
        elif room > 0:
            ended.append(EndedBond(number, bond_id, service, edition, items := await _items_of(transaction, number)))
            room -= len(items)
    return ended if rows else None


async def prune(transaction: Transaction, ended: Sequence[EndedBond], place: Place | None) -> None:
    """`place` is where their items have been archived, if they have any."""
    await transaction.run_each(
        "INSERT INTO pruned VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (each.number, compact(each.bond_id), each.service, each.edition)
            + ((*place, b"".join(map(_mark_of, each.items))) if place and each.items else (None, None, None))
            for each in ended
        ],
    )
    given = [each for bond in ended for each in await _approval_ids(transaction, bond.number)]
    for table, column in (("items", "bond"), ("approvals", "bond"), ("bonds", "number")):
        await transaction.run(f"DELETE FROM {table} WHERE {column} IN {LISTED}", ValueList(e.number for e in ended))
    # Revoking a bond withdraws the approvals that it rested on, so the rows of those in force stay.
    await transaction.run(f"DELETE FROM rests WHERE standing IN {LISTED}", ValueList(given))
    await transaction.run(
        f"DELETE FROM rests WHERE bond_id IN {LISTED}"
        " AND NOT EXISTS (SELECT 1 FROM standing WHERE id = rests.standing)",
        ValueList(each.bond_id for each in ended),
    )


async def drop_stale_reliance(transaction: Transaction) -> None:
    """Drop a pruned bond's reliance on approvals that have ended since. This scans the table, so call it rarely."""
    await transaction.run_long(
        "DELETE FROM rests WHERE NOT EXISTS (SELECT 1 FROM bonds WHERE id = rests.bond_id)"
        " AND NOT EXISTS (SELECT 1 FROM standing WHERE id = rests.standing)"
    )


async def newest_file(transaction: Transaction) -> int:
    ((newest,),) = await transaction.scan("SELECT COALESCE(MAX(file), 0) FROM pruned")
    return int(newest)


async def text_marks(transaction: Transaction, bond_id: str) -> set[bytes]:
    """Return the starts of the fingerprints of a pruned bond's texts."""
    row = await transaction.row("SELECT marks FROM pruned WHERE id = ? AND marks IS NOT NULL", compact(bond_id))
    marks = row[0] if row else b""
    return {marks[at : at + _FINGERPRINT_BYTES] for at in range(0, len(marks), _MARK_BYTES)}


async def items_place(transaction: Transaction, bond_id: str) -> Place | int | None:
    """Return where a pruned bond's items are: in the archive, or under the number of its edition."""
    row = await transaction.row("SELECT edition, file, place FROM pruned WHERE id = ?", compact(bond_id))
    return row and (row[0] or Place(*row[1:]))


async def with_texts(transaction: Transaction, fingerprints: Collection[bytes]) -> list[tuple[bytes, PrunedItem]]:
    """Return the items that may have reached a model with one of these texts, each with that text's fingerprint."""
    wanted = {each[:_FINGERPRINT_BYTES]: each for each in fingerprints}
    return [(wanted[start], item) for start, item in await _marked(transaction, wanted, 0, _FINGERPRINT_BYTES)]


async def with_digest(transaction: Transaction, prefix: str) -> list[PrunedItem]:
    """Return the items whose digests may start with `prefix`, which has at least eight digits."""
    wanted = {bytes.fromhex(prefix[: 2 * _DIGEST_BYTES])}
    return [item for _, item in await _marked(transaction, wanted, _FINGERPRINT_BYTES, _DIGEST_BYTES)]


async def _marked(
    transaction: Transaction, wanted: Collection[bytes], offset: int, size: int
) -> list[tuple[bytes, PrunedItem]]:
    """Scan the marks: recalls are rare, and an index would double what a pruned bond costs."""
    if not wanted:
        return []
    sought = list(wanted) if len(wanted) <= _SOUGHT_IN_SQL_MAX else []
    condition = " OR ".join(["instr(marks, ?) > 0"] * len(sought)) or "marks IS NOT NULL"
    rows = await transaction.scan(f"SELECT number, id, file, place, marks FROM pruned WHERE {condition}", *sought)
    return [
        (part, PrunedItem(number, expand(bond_id), at // _MARK_BYTES, Place(file, place), _digest_start(marks, at)))
        for number, bond_id, file, place, marks in rows
        for at in range(0, len(marks), _MARK_BYTES)
        if (part := marks[at + offset : at + offset + size]) in wanted
    ]


async def _is_rested_on(transaction: Transaction, bond: int) -> bool:
    """Whether a bond with text rests on this one's approvals, by which a purge of this one finds it."""
    return bool(
        await transaction.row(
            f"SELECT 1 FROM rests CROSS JOIN bonds ON id = bond_id WHERE standing IN {LISTED} AND NOT erased LIMIT 1",
            ValueList(await _approval_ids(transaction, bond)),
        )
    )


async def _approval_ids(transaction: Transaction, bond: int) -> list[str]:
    given = await transaction.column("SELECT approval FROM approvals WHERE bond = ?", bond)
    return [standing_id(transaction.decode(each, Signed)) for each in given]


async def _items_of(transaction: Transaction, bond: int) -> list[ArchivedItem]:
    rows = await transaction.rows(
        "SELECT id, digest, fingerprint, salt, declined FROM items WHERE bond = ? ORDER BY position", bond
    )
    return [ArchivedItem(row[0], row[1].hex(), row[2].hex(), row[3], bool(row[4])) for row in rows]


def _mark_of(item: ArchivedItem) -> bytes:
    text = bytes(_FINGERPRINT_BYTES) if item.declined else bytes.fromhex(item.fingerprint)[:_FINGERPRINT_BYTES]
    return text + bytes.fromhex(item.digest)[:_DIGEST_BYTES]


def _digest_start(marks: bytes, at: int) -> str:
    return marks[at + _FINGERPRINT_BYTES : at + _MARK_BYTES].hex()
