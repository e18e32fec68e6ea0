"""The Merkle tree over the auditor's records, and the newest signed checkpoint of it."""

from collections.abc import Iterable, Sequence
from typing import Final

from bondgate_contracts.audit.trail import Checkpoint
from bondgate_contracts.base import merkle
from bondgate_contracts.base.packing import unpack
from bondgate_contracts.identity.signatures import Identity, Signed, unverified
from bondgate_workers.storage.database import store_fault
from bondgate_workers.storage.transaction import Transaction, json_list

# `nodes` has the root of each full subtree that ends with that record, by height: first of all, its leaf.
SCHEMA: Final = """
CREATE TABLE tree (position INTEGER PRIMARY KEY, nodes BLOB NOT NULL);
CREATE TABLE checkpoint (size INTEGER NOT NULL, signed BLOB);
INSERT INTO checkpoint VALUES (0, NULL);
"""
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
    (subtrees,) = await _subtrees(transaction, [(0, last.size)])
    frontier = merkle.Frontier(last.size, subtrees)
    if frontier.root.hex() != last.root or (rows and rows[-1][0] != last.size + len(rows)):
        raise store_fault(auditor.name, "the trail has been altered; run `bondgate audit verify`")
    nodes = [(position, b"".join(frontier.append(merkle.leaf_hash(unpack(data))))) for position, data in rows]
    await transaction.run_each("INSERT INTO tree VALUES (?, ?)", nodes)
    checkpoint = auditor.sign(Checkpoint(auditor.name, frontier.size, frontier.root.hex(), now))
    await transaction.run("UPDATE checkpoint SET size = ?, signed = ?", frontier.size, checkpoint.encode())
    return len(rows) == _RECORDS_AT_ONCE


async def proofs(transaction: Transaction, positions: Iterable[int], size: int) -> list[list[str]]:
    paths = [merkle.sibling_ranges(position - 1, size) for position in positions]
    ranges = list({each for path in paths for each in path})
    roots = dict(zip(ranges, map(merkle.root_of, await _subtrees(transaction, ranges)), strict=True))
    return [[roots[each].hex() for each in path] for path in paths]


async def _subtrees(transaction: Transaction, ranges: Sequence[tuple[int, int]]) -> list[list[bytes]]:
    """The roots of the full subtrees in each range. A missing one is empty, and so matches nothing."""
    wanted = [list(merkle.full_subtrees(*each)) for each in ranges]
    ends = json_list({end for each in wanted for _, end in each})
    rows = await transaction.rows(
        "SELECT position, CAST(nodes AS BLOB) FROM tree WHERE position IN (SELECT value FROM json_each(?))", ends
    )
    nodes = dict(map(tuple, rows))
    return [[nodes.get(end, b"")[height * _HASH : (height + 1) * _HASH] for height, end in each] for each in wanted]
