"""The revocation worker's SQL: lineage edges, recall orders and bundles. The log is in `storage/revocation_log.py`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final

import msgspec

from bondgate_contracts.administration.publication import Publication
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.wire.requests import Failure
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.pruned import compact, expand
from bondgate_workers.storage.schema import SHARED_V2, Schema
from bondgate_workers.storage.transaction import Transaction

# An edge that is not `listed` comes from a dependency of a source: it takes part in a cascade, but is not shown.
# `orders.recall` is the signed message until the order is done. `bonds` is set once they are revoked or retired.
# `renewals` has the renewals that are still nodes of the graph. `folded` has the older ones, with their editions.
_V2: Final = """
CREATE TABLE edges (source TEXT NOT NULL, derived TEXT NOT NULL, listed BOOLEAN NOT NULL, UNIQUE (source, derived));
CREATE INDEX sources_of_bond ON edges (derived);
CREATE TABLE renewals (id TEXT PRIMARY KEY, edition TEXT NOT NULL, at INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX renewals_by_age ON renewals (at);
CREATE TABLE folded (id BLOB PRIMARY KEY, edition BLOB NOT NULL) WITHOUT ROWID;
CREATE INDEX folded_into ON folded (edition);
CREATE TABLE orders (
    digest TEXT PRIMARY KEY, signer TEXT NOT NULL, recall BLOB, bonds BLOB, to_erase BLOB, failure BLOB, at INTEGER
);
CREATE INDEX orders_with_bonds ON orders (at) WHERE at IS NOT NULL;
CREATE INDEX open_orders ON orders (digest) WHERE recall IS NOT NULL;
CREATE TABLE publication (id INTEGER PRIMARY KEY CHECK (id = 1), data BLOB NOT NULL);
CREATE TABLE followers (name TEXT PRIMARY KEY, home_id TEXT NOT NULL, version INTEGER NOT NULL) WITHOUT ROWID;
"""
SCHEMA: Final = Schema("", migrations=[SHARED_V2 + _V2], ordered_tables=["edges"])


@dataclass(frozen=True)
class StoredOrder:
    signer: str
    recall: Signed | None
    """None once the order is done."""
    bonds: list[str] | None
    to_erase: list[str]
    failure: Failure | None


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


async def forget_order_results(transaction: Transaction, given_before: int, most: int) -> bool:
    """A finished order keeps only its digest, so that it is not carried out again. Return whether more may be due."""
    due = await transaction.column(
        "SELECT digest FROM orders WHERE at < ? AND recall IS NULL LIMIT ?", given_before, most
    )
    await transaction.run_each(
        "UPDATE orders SET bonds = '[]', to_erase = NULL, at = NULL WHERE digest = ?", [(each,) for each in due]
    )
    return len(due) == most


async def add_order(transaction: Transaction, digest: str, signer: str, recall: Signed, *, now: int) -> bool:
    """Store a new order, or return False if it has been here before."""
    return bool(
        await transaction.count(
            "INSERT OR IGNORE INTO orders (digest, signer, recall, at) VALUES (?, ?, ?, ?)",
            digest,
            signer,
            recall.encode(),
            now,
        )
    )


async def find_order(transaction: Transaction, digest: str) -> StoredOrder | None:
    row = await transaction.row("SELECT signer, recall, bonds, to_erase, failure FROM orders WHERE digest = ?", digest)
    if row is None:
        return None
    signer, recall, bonds, to_erase, failure = row
    return StoredOrder(
        signer,
        recall and transaction.decode(recall, Signed),
        bonds and transaction.decode(bonds, list[str]),
        transaction.decode(to_erase or b"[]", list[str]),
        failure and transaction.decode(failure, Failure),
    )


async def open_orders(transaction: Transaction) -> list[str]:
    return await transaction.column("SELECT digest FROM orders WHERE recall IS NOT NULL")


async def set_order_bonds(transaction: Transaction, digest: str, bonds: Sequence[str], to_erase: Sequence[str]) -> None:
    await transaction.run(
        "UPDATE orders SET bonds = ?, to_erase = ? WHERE digest = ?",
        *map(msgspec.json.encode, (bonds, to_erase)),
        digest,
    )


async def finish_order(transaction: Transaction, digest: str, failure: Failure | None = None) -> None:
    """Erase the signed message, whose item digest or phrase hash could confirm a guess at the text."""
    await transaction.erase(
        "UPDATE orders SET recall = NULL, failure = ? WHERE digest = ?",
        failure and msgspec.json.encode(failure),
        digest,
    )


async def publication(transaction: Transaction) -> Publication | None:
    row = await transaction.row("SELECT data FROM publication")
    return transaction.decode(row[0], Publication) if row else None


async def set_publication(transaction: Transaction, new: Publication) -> None:
    await transaction.run(
        "INSERT INTO publication VALUES (1, ?1) ON CONFLICT (id) DO UPDATE SET data = ?1", msgspec.json.encode(new)
    )


async def followers(transaction: Transaction) -> dict[str, tuple[str, int]]:
    """Return the id of each follower's home, and the version that the follower last reported."""
    rows = await transaction.rows("SELECT name, home_id, version FROM followers")
    return {name: (home_id, version) for name, home_id, version in rows}


async def set_follower(transaction: Transaction, name: str, home_id: str, version: int) -> None:
    await transaction.run(
        "INSERT INTO followers VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET home_id = ?2, version = ?3",
        *(name, home_id, version),
    )


async def drop_followers(transaction: Transaction, home_id: str) -> None:
    await transaction.run("DELETE FROM followers WHERE home_id = ?", home_id)
