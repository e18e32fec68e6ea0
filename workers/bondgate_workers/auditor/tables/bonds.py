"""The auditor's index of bonds, and of which bond depends on which."""

from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

import msgspec

from bondgate_contracts.base.packing import pack
from bondgate_contracts.bonds.candidate import Origin, edition_id_of
from bondgate_contracts.bonds.lineage import Edge
from bondgate_contracts.wire.requests import Page
from bondgate_workers.auditor.tables import states, tasks
from bondgate_workers.storage import pruned
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.pruned import compact, expand
from bondgate_workers.storage.transaction import Transaction

_EDGES_PER_PAGE: Final = 20_000
# `rests` has the lineage edges: `bond_id` derives from `origin`, or rests on its standing approvals.
SCHEMA: Final = """
CREATE TABLE bonds (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, service TEXT NOT NULL, origin BLOB NOT NULL);
CREATE TABLE rests (origin TEXT NOT NULL, bond_id TEXT NOT NULL, UNIQUE (origin, bond_id));
"""

# `renewed` is set once a later bond of the same edition of a document has left review.
# `ends_at` and `was_read` go by a bond's archived records. `ends_at` is null while it has none.
V2: Final = """
ALTER TABLE bonds ADD edition TEXT;
ALTER TABLE bonds ADD renewed BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX unrenewed ON bonds (edition) WHERE NOT renewed AND edition IS NOT NULL;
ALTER TABLE bonds ADD ends_at INTEGER;
ALTER TABLE bonds ADD was_read BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX archived_by_end ON bonds (ends_at) WHERE ends_at IS NOT NULL;
CREATE INDEX origins_of_bond ON rests (bond_id);
"""
_HAS_RECORDS: Final = (
    "EXISTS (SELECT 1 FROM events WHERE bond_id = id AND kind != 'read')"
    " OR EXISTS (SELECT 1 FROM events WHERE bond_id = id AND kind = 'read')"
)


class Ending(NamedTuple):
    """What some archived records say of a bond. `otherwise` counts only if no record has ever given a `deadline`."""

    bond_id: str
    deadline: int | None
    otherwise: int
    was_read: bool


async def add(transaction: Transaction, origin: Origin) -> None:
    if await pruned.service_of(transaction, origin.bond_id):
        return
    await transaction.run(
        "INSERT OR IGNORE INTO bonds (id, service, origin, edition) VALUES (?, ?, ?, ?)",
        origin.bond_id,
        origin.service,
        pack(msgspec.json.encode(origin)),
        origin.manifest and edition_id_of(origin.manifest),
    )
    await states.add(transaction, origin.bond_id)


async def mark_renewed_by(transaction: Transaction, bond_id: str) -> None:
    await transaction.run(
        "UPDATE bonds SET renewed = TRUE WHERE NOT renewed AND edition = (SELECT edition FROM bonds WHERE id = ?1)"
        " AND number < (SELECT number FROM bonds WHERE id = ?1)",
        bond_id,
    )


async def origin_of(transaction: Transaction, bond_id: str) -> Origin | None:
    """Return None for a pruned bond."""
    row = await transaction.row("SELECT origin FROM bonds WHERE id = ?", bond_id)
    return transaction.decode(row[0], Origin) if row else None


async def archived_deadline(transaction: Transaction, bond_id: str) -> int:
    """Return when a bond ends, going by its archived records alone."""
    row = await transaction.row("SELECT COALESCE(ends_at, 0) FROM bonds WHERE id = ?", bond_id)
    return int(row[0]) if row else 0


async def note_archived(transaction: Transaction, endings: Sequence[Ending]) -> None:
    await transaction.run_each(
        "UPDATE bonds SET ends_at = COALESCE(?2, ends_at, ?3), was_read = was_read OR ?4 WHERE id = ?1", endings
    )


async def prune(transaction: Transaction, ended_before: int, most: int, *, now: int) -> bool:
    """Drop ended bonds whose records are all archived, and return whether more may be due.

    A renewal that nobody read and that nothing derives from leaves the lineage too, as it adds nothing to an exposure.
    """
    rows = await transaction.rows(
        f"SELECT id, service, edition, {_HAS_RECORDS},"
        " id != edition AND NOT was_read AND NOT EXISTS (SELECT 1 FROM rests WHERE rests.origin = id)"
        " FROM bonds WHERE ends_at < ? LIMIT ?",
        *(ended_before, most),
    )
    for bond_id, service, edition, has_records, is_idle_renewal in rows:
        if has_records:
            await transaction.run("UPDATE bonds SET ends_at = GREATEST(ends_at, ?) WHERE id = ?", now, bond_id)
            continue
        await transaction.run(
            "UPDATE pruned SET service = ?2, edition = ?3 WHERE id = ?1"
            " AND chunk = (SELECT MIN(chunk) FROM pruned WHERE id = ?1)",
            *(compact(bond_id), service, compact(edition) if is_idle_renewal else None),
        )
        await states.remove(transaction, bond_id)
        await transaction.run("DELETE FROM bonds WHERE id = ?", bond_id)
        await tasks.prune(transaction, bond_id)
        if is_idle_renewal:
            await transaction.run("DELETE FROM rests WHERE bond_id = ?", bond_id)
    return len(rows) == most


async def rejoin(transaction: Transaction, bond_ids: Iterable[str]) -> None:
    """Put pruned renewals back in the lineage, since a late record shows that they were read or derived from."""
    for edition, bond_id in await transaction.rows_among(
        "SELECT edition, id FROM pruned WHERE id IN (?) AND edition IS NOT NULL", map(compact, bond_ids)
    ):
        await transaction.run("INSERT OR IGNORE INTO rests VALUES (?, ?)", expand(edition), expand(bond_id))


async def page(
    transaction: Transaction, service: str | None, after: int, size: int, *, skip_renewed: bool
) -> dict[int, str]:
    """Return the ids of the next bonds by their numbers. A `service` of None means any."""
    return dict(
        await transaction.rows(
            "SELECT number, id FROM bonds WHERE number > ? AND COALESCE(service = ?, TRUE) AND NOT (renewed AND ?)"
            " ORDER BY number LIMIT ?",
            *(after, service, skip_renewed, size),
        )
    )


async def among(
    transaction: Transaction, numbers: Iterable[int], service: str | None, *, skip_renewed: bool
) -> dict[int, str]:
    """Like `page`, for the bonds with these numbers."""
    return dict(
        await transaction.rows(
            "SELECT number, id FROM bonds WHERE number IN (SELECT value FROM json_each(?1))"
            " AND COALESCE(service = ?2, TRUE) AND NOT (renewed AND ?3) ORDER BY number",
            *(ValueList(numbers), service, skip_renewed),
        )
    )


async def active_since(transaction: Transaction, since: int, after: int, size: int) -> dict[int, str]:
    """Like `page`, for the bonds that have taken a step since that time, or may have by their archived records."""
    return dict(
        await transaction.scan(
            "SELECT number, id FROM bonds WHERE number > ?1 AND (ends_at >= ?2 OR EXISTS (SELECT 1 FROM events"
            " WHERE bond_id = bonds.id AND kind != 'read' AND at >= ?2)) ORDER BY number LIMIT ?3",
            *(after, since, size),
        )
    )


async def add_edges(transaction: Transaction, sources: Iterable[str], bond_id: str) -> None:
    await transaction.run_each("INSERT OR IGNORE INTO rests VALUES (?, ?)", [(source, bond_id) for source in sources])


async def dependents(transaction: Transaction, bond_id: str) -> list[str]:
    return await transaction.column("SELECT bond_id FROM rests WHERE origin = ? ORDER BY rowid", bond_id)


async def edges_below(transaction: Transaction, bond_ids: Iterable[str], after: int) -> Page[Edge]:
    rows = await transaction.scan(
        "WITH RECURSIVE below(id) AS (SELECT value FROM json_each(?) UNION SELECT bond_id FROM below"
        " JOIN rests ON origin = below.id) SELECT rests.rowid, origin, bond_id FROM below"
        " CROSS JOIN rests ON origin = below.id WHERE +rests.rowid > ? ORDER BY 1 LIMIT ?",
        ValueList(bond_ids),
        after,
        _EDGES_PER_PAGE,
    )
    return Page.of([Edge(*row[1:]) for row in rows], [row[0] for row in rows], after, _EDGES_PER_PAGE)
