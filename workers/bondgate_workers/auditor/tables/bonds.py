"""The auditor's index of bonds, and of which bond depends on which."""

from collections.abc import Iterable
from typing import Final

import msgspec

from bondgate_contracts.base.packing import pack
from bondgate_contracts.bonds.candidate import Origin, edition_id_of
from bondgate_contracts.bonds.lineage import Edge
from bondgate_contracts.wire.requests import Page
from bondgate_workers.storage.transaction import Transaction, json_list

_EDGES_PER_PAGE: Final = 20_000
# `rests` has the lineage edges: `bond_id` derives from `origin`, or rests on its standing approvals.
SCHEMA: Final = """
CREATE TABLE bonds (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, service TEXT NOT NULL, origin BLOB NOT NULL);
CREATE TABLE rests (origin TEXT NOT NULL, bond_id TEXT NOT NULL, UNIQUE (origin, bond_id));
"""

# `renewed` is set once a later bond of the same edition of a document has left review.
V2: Final = """
ALTER TABLE bonds ADD edition TEXT;
ALTER TABLE bonds ADD renewed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unrenewed ON bonds (edition) WHERE NOT renewed AND edition IS NOT NULL;
"""


async def add(transaction: Transaction, origin: Origin) -> None:
    await transaction.run(
        "INSERT OR IGNORE INTO bonds VALUES (NULL, ?, ?, ?, ?, 0)",
        origin.bond_id,
        origin.service,
        pack(msgspec.json.encode(origin)),
        origin.manifest and edition_id_of(origin.manifest),
    )


async def mark_renewed_by(transaction: Transaction, bond_id: str) -> None:
    await transaction.run(
        "UPDATE bonds SET renewed = 1 WHERE NOT renewed AND edition = (SELECT edition FROM bonds WHERE id = ?1)"
        " AND number < (SELECT number FROM bonds WHERE id = ?1)",
        bond_id,
    )


async def origin_of(transaction: Transaction, bond_id: str) -> Origin:
    (data,) = await transaction.row("SELECT origin FROM bonds WHERE id = ?", bond_id)
    return transaction.decode(data, Origin)


async def page(
    transaction: Transaction, service: str | None, after: int, size: int, *, skip_renewed: bool
) -> dict[int, str]:
    """Return the ids of the next bonds by their numbers. A `service` of None means any."""
    return dict(
        await transaction.rows(
            "SELECT number, id FROM bonds WHERE number > ? AND IFNULL(service = ?, 1) AND NOT (renewed AND ?)"
            " ORDER BY number LIMIT ?",
            *(after, service, skip_renewed, size),
        )
    )


async def active_since(transaction: Transaction, since: int, after: int, size: int) -> dict[int, str]:
    """Like `page`, for the bonds that have taken a step since that time."""
    return dict(
        await transaction.scan(
            "SELECT number, id FROM bonds WHERE number > ? AND EXISTS"
            " (SELECT 1 FROM events WHERE bond_id = bonds.id AND kind != 'read' AND at >= ?) ORDER BY number LIMIT ?",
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
        json_list(bond_ids),
        after,
        _EDGES_PER_PAGE,
    )
    return Page.of([Edge(*row[1:]) for row in rows], [row[0] for row in rows], after, _EDGES_PER_PAGE)
