"""The lineage graph."""

from collections.abc import Iterable, Sequence
from typing import Final

from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.pruned import compact, expand
from bondgate_workers.storage.transaction import Transaction

# An edge that is not `listed` comes from a dependency of a source: it takes part in a cascade, but is not shown.
# `renewals` has the renewals that are still nodes of the graph. `folded` has the older ones, with their editions.
# `reached_again` has the bonds that a revocation reached when they were revoked already, which the log does not show.
V2: Final = """
CREATE TABLE edges (source TEXT NOT NULL, derived TEXT NOT NULL, listed BOOLEAN NOT NULL, UNIQUE (source, derived));
CREATE INDEX sources_of_bond ON edges (derived);
CREATE TABLE renewals (id TEXT PRIMARY KEY, edition TEXT NOT NULL, at INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX renewals_by_age ON renewals (at);
CREATE TABLE folded (id BLOB PRIMARY KEY, edition BLOB NOT NULL) WITHOUT ROWID;
CREATE INDEX folded_into ON folded (edition);
CREATE TABLE reached_again (id TEXT PRIMARY KEY, ancestor TEXT NOT NULL) WITHOUT ROWID;
"""


async def add_edges(transaction: Transaction, sources: Iterable[str], derived: str, *, listed: bool) -> None:
    await transaction.run(
        "INSERT INTO edges SELECT value, ?2, ?3 FROM json_each(?1) WHERE true"
        " ON CONFLICT (source, derived) DO UPDATE SET listed = TRUE WHERE ?3 AND NOT edges.listed",
        ValueList(dict.fromkeys(sources)),
        derived,
        listed,
    )


async def sources(transaction: Transaction, bond_id: str) -> list[str]:
    return await transaction.column("SELECT source FROM edges WHERE derived = ? AND listed ORDER BY rowid", bond_id)


async def edges_into(transaction: Transaction, bond_id: str) -> list[tuple[str, bool]]:
    """Return a bond's sources and dependencies, each with whether it is listed."""
    return await transaction.rows("SELECT source, listed FROM edges WHERE derived = ? ORDER BY rowid", bond_id)


async def descendants(transaction: Transaction, targets: Sequence[str]) -> list[str]:
    """Return all that derives from these bonds or keys, breadth first, without the targets themselves."""
    editions = await editions_of_folded(transaction, targets)
    found = await transaction.column(
        "WITH RECURSIVE below(id) AS (SELECT value FROM json_each(?)"
        " UNION SELECT derived FROM below JOIN edges ON source = below.id) SELECT id FROM below",
        ValueList([*targets, *editions]),
    )
    own = set(targets)
    return [bond_id for bond_id in found if bond_id not in own]


async def note_reached_again(transaction: Transaction, bonds: Iterable[str], ancestor: str) -> None:
    await transaction.run_each(
        "INSERT OR IGNORE INTO reached_again VALUES (?, ?)", [(each, ancestor) for each in bonds]
    )


async def reached_again_from(transaction: Transaction, bond_id: str) -> list[str]:
    return await transaction.column("SELECT ancestor FROM reached_again WHERE id = ?", bond_id)


async def add_renewal(transaction: Transaction, renewal: str, edition: str, *, now: int) -> None:
    await transaction.run("INSERT OR IGNORE INTO renewals VALUES (?, ?, ?)", renewal, edition, now)


async def fold_renewals(transaction: Transaction, registered_before: int, most: int) -> bool:
    """Merge old renewals into their editions' nodes, and return whether more may be due.

    A renewal and its edition descend from each other, so every revocation reaches the same bonds as before.
    """
    due = await transaction.rows("SELECT id, edition FROM renewals WHERE at < ? LIMIT ?", registered_before, most)
    for renewal, edition in due:
        await transaction.run(
            "INSERT OR IGNORE INTO edges SELECT ?2, derived, FALSE FROM edges WHERE source = ?1 AND derived != ?2"
            " UNION SELECT source, ?2, FALSE FROM edges WHERE derived = ?1 AND source != ?2",
            *(renewal, edition),
        )
        await transaction.run("DELETE FROM edges WHERE derived = ?", renewal)
        await transaction.run("DELETE FROM edges WHERE source = ? AND NOT listed", renewal)
        await transaction.run("INSERT OR IGNORE INTO folded VALUES (?, ?)", compact(renewal), compact(edition))
        await transaction.run("DELETE FROM renewals WHERE id = ?", renewal)
    return len(due) == most


async def editions_of_folded(transaction: Transaction, targets: Iterable[str]) -> list[str]:
    rows = await transaction.rows_among("SELECT edition FROM folded WHERE id IN (?)", map(compact, targets))
    return list(dict.fromkeys(expand(edition) for (edition,) in rows))


async def folded_into(transaction: Transaction, editions: Iterable[str]) -> list[str]:
    rows = await transaction.rows_among("SELECT id FROM folded WHERE edition IN (?)", map(compact, editions))
    return [expand(renewal) for (renewal,) in rows]
