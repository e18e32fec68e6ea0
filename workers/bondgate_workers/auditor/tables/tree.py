"""The Merkle tree over the auditor's records, and the newest signed checkpoint of it."""

from collections.abc import Iterable, Mapping
from typing import Final

from bondgate_contracts.audit.trail import Checkpoint
from bondgate_contracts.base import merkle
from bondgate_contracts.base.packing import unpack
from bondgate_contracts.identity.signatures import Identity, Signed, unverified
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.schema import store_fault
from bondgate_workers.storage.transaction import Transaction

# `nodes` has the root of each full subtree that ends with that record, by height: first of all, its leaf.
SCHEMA: Final = """
CREATE TABLE tree (position INTEGER PRIMARY KEY, nodes BLOB NOT NULL);
CREATE TABLE checkpoint (size INTEGER NOT NULL, signed BLOB);
INSERT INTO checkpoint VALUES (0, NULL);
"""
# Of the archived records, `tree` keeps the last of each full chunk, and those in `pinned`: what it takes to link an
# archive's end, or a checkpoint that was handed out, to any later tree without reading an archive.
V2: Final = "CREATE TABLE pinned (position INTEGER PRIMARY KEY);"
CHUNK_RECORDS: Final = 256
_HASH: Final = 32
_RECORDS_AT_ONCE: Final = 2_000


async def newest(transaction: Transaction) -> Signed | None:
    row = await transaction.row("SELECT signed FROM checkpoint")
    return transaction.decode(row[0], Signed) if row and row[0] else None


async def grow(transaction: Transaction, auditor: Identity, *, now: int) -> bool:
    """Add new records to the tree, and sign a checkpoint. Return whether more records may be waiting.

    Refuse if the tree no longer matches the last checkpoint, since a new one would hide the damage.
    """
    signed = await newest(transaction)
    last = unverified(signed, Checkpoint) if signed else Checkpoint(auditor.name, 0, merkle.root_of([]).hex(), 0)
    rows = await transaction.rows(
        "SELECT position, CAST(event AS BLOB) FROM events WHERE position > ? ORDER BY 1 LIMIT ?",
        last.size,
        _RECORDS_AT_ONCE,
    )
    if signed and signed.key_id == auditor.key_id and not rows:
        return False
    grown = await frontier(transaction, last.size)
    if grown.root.hex() != last.root or (rows and rows[-1][0] != last.size + len(rows)):
        raise store_fault(auditor.name, "the trail has been altered; run `bondgate audit verify`")
    nodes = [(position, b"".join(grown.append(merkle.leaf_hash(unpack(data))))) for position, data in rows]
    await transaction.run_each("INSERT INTO tree VALUES (?, ?)", nodes)
    checkpoint = auditor.sign(Checkpoint(auditor.name, grown.size, grown.root.hex(), now))
    await transaction.run("UPDATE checkpoint SET size = ?, signed = ?", grown.size, checkpoint.encode())
    return len(rows) == _RECORDS_AT_ONCE


async def size(transaction: Transaction) -> int:
    return int((await transaction.row("SELECT COALESCE(MAX(size), 0) FROM checkpoint"))[0])


async def frontier(transaction: Transaction, size: int) -> merkle.Frontier:
    nodes = await nodes_at(transaction, [end for _, end in merkle.full_subtrees(0, size)])
    return merkle.Frontier(size, subtrees_in(nodes, 0, size))


async def nodes_at(transaction: Transaction, positions: Iterable[int]) -> dict[int, bytes]:
    return dict(
        await transaction.rows(
            "SELECT position, CAST(nodes AS BLOB) FROM tree WHERE position IN (SELECT value FROM json_each(?))",
            ValueList(positions),
        )
    )


def subtrees_in(nodes: Mapping[int, bytes], start: int, end: int) -> list[bytes]:
    """Return the roots of the full subtrees in a range. A missing one is empty, and so matches nothing."""
    wanted = merkle.full_subtrees(start, end)
    return [nodes.get(last, b"")[height * _HASH : (height + 1) * _HASH] for height, last in wanted]


async def pin(transaction: Transaction, size: int) -> None:
    """Keep the nodes on the path from the record `size` to the root of its chunk."""
    chunk_end = size + -size % CHUNK_RECORDS
    ends = {size, *(end for _, end in merkle.sibling_ranges(size - 1, chunk_end))}
    await transaction.run_each(
        "INSERT OR IGNORE INTO pinned VALUES (?)", [(end,) for end in ends if end % CHUNK_RECORDS]
    )


async def prune(transaction: Transaction, first: int, last: int) -> None:
    await pin(transaction, last)
    await transaction.run_long(
        "DELETE FROM tree WHERE position BETWEEN ?1 AND ?2 AND position % ?3 > 0"
        " AND position NOT IN (SELECT position FROM pinned WHERE position BETWEEN ?1 AND ?2)",
        *(first, last, CHUNK_RECORDS),
    )
    await transaction.run("DELETE FROM pinned WHERE position <= ?", last)
