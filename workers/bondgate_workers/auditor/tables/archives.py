"""The index of the trail's archives: where each run of records is, and which bonds and sessions it concerns."""

from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from msgspec.structs import astuple

from bondgate_contracts.audit.archives import NumberRun
from bondgate_contracts.audit.batches import hash_of
from bondgate_contracts.audit.trail import RecordIndex
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.identity.signatures import Signed
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.pruned import compact
from bondgate_workers.storage.transaction import Transaction

# A chunk is a part of an archive file that can be read alone. It is named by its first record's position.
# Its `digest` is of its records, so that they are recognized in a saved copy too.
# `pruned` has a row for each bond and each chunk with records of it.
# Once the bond has left `bonds`, the first such row names its service, and its edition if it has left `rests` too.
# `archived_actions` has the chunks in which a session redeemed a block, with the highest mark and time of those.
V2: Final = """
CREATE TABLE archives (
    first INTEGER PRIMARY KEY, last INTEGER NOT NULL, file TEXT NOT NULL, copied BOOLEAN NOT NULL, head BLOB NOT NULL
);
CREATE TABLE chunks (
    first INTEGER PRIMARY KEY, last INTEGER NOT NULL, archive INTEGER NOT NULL, start INTEGER NOT NULL,
    size INTEGER NOT NULL, digest BLOB NOT NULL
);
CREATE TABLE pruned (id BLOB, chunk INTEGER, service TEXT, edition BLOB, PRIMARY KEY (id, chunk)) WITHOUT ROWID;
CREATE TABLE archived_actions (
    session BLOB, chunk INTEGER, mark INTEGER NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (session, chunk)
) WITHOUT ROWID;
CREATE TABLE archived_numbers (
    worker TEXT, series TEXT, first INTEGER, last INTEGER NOT NULL, key TEXT NOT NULL,
    PRIMARY KEY (worker, series, first)
) WITHOUT ROWID;
CREATE TABLE archived_revocations (key TEXT PRIMARY KEY) WITHOUT ROWID;
"""
_HEAD_BYTES_PER_PAGE: Final = 2**20
_CHUNK: Final = (
    "SELECT chunks.first, chunks.last, file, start, size, digest FROM chunks JOIN archives ON archives.first = archive"
)
_HOLDING: Final = "(SELECT MAX(first) FROM chunks WHERE first <= {})"


class Chunk(NamedTuple):
    first: int
    last: int
    file: str
    start: int
    size: int
    digest: bytes


class Archive(NamedTuple):
    first: int
    file: str
    is_copied: bool
    head: Signed


async def size(transaction: Transaction) -> int:
    """Return how many records are archived."""
    row = await transaction.row("SELECT last FROM archives ORDER BY first DESC LIMIT 1")
    return row[0] if row else 0


async def add(transaction: Transaction, head: Signed, chunks: Sequence[Chunk]) -> None:
    first, file = chunks[0].first, chunks[0].file
    await transaction.run(
        "INSERT INTO archives VALUES (?, ?, ?, FALSE, ?)", first, chunks[-1].last, file, head.encode()
    )
    await transaction.run_each(
        "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)",
        [(each.first, each.last, first, each.start, each.size, each.digest) for each in chunks],
    )


async def index(transaction: Transaction, chunk: Chunk, filed: Sequence[RecordIndex]) -> None:
    """`filed` has the chunk's records."""
    bond_ids, latest = {each.bond_id for each in filed if each.bond_id}, dict[bytes, tuple[int, int]]()
    for each in filed:
        if each.kind == "redeemed" and each.session:
            mark, at = latest.get(session := _hash_of(each.session), (0, 0))
            latest[session] = max(mark, each.mark or 0), max(at, each.at)
    await transaction.run_each(
        "INSERT INTO pruned VALUES (?, ?, NULL, NULL)", [(compact(each), chunk.first) for each in bond_ids]
    )
    await transaction.run_each(
        "INSERT INTO archived_actions VALUES (?, ?, ?, ?)", [(each, chunk.first, *latest[each]) for each in latest]
    )


async def add_numbers(transaction: Transaction, runs: Iterable[NumberRun]) -> None:
    for run in map(astuple, runs):
        if not await transaction.count(
            "UPDATE archived_numbers SET last = ?4, key = ?5 WHERE worker = ?1 AND series = ?2 AND last + 1 = ?3", *run
        ):
            await transaction.run("INSERT OR IGNORE INTO archived_numbers VALUES (?, ?, ?, ?, ?)", *run)


async def key_between(transaction: Transaction, worker: str, series: str, after: int, before: int) -> str | None:
    """Return the key that signed the last run of archived events that ends between these numbers."""
    row = await transaction.row(
        "SELECT key FROM archived_numbers WHERE worker = ? AND series = ? AND last > ? AND last < ?"
        " ORDER BY first DESC LIMIT 1",
        *(worker, series, after, before),
    )
    return row[0] if row else None


async def has_number(transaction: Transaction, worker: str, series: str, number: int) -> bool:
    row = await transaction.row(
        "SELECT last FROM archived_numbers WHERE worker = ? AND series = ? AND first <= ? ORDER BY first DESC LIMIT 1",
        *(worker, series, number),
    )
    return bool(row and row[0] >= number)


async def add_revoked_keys(transaction: Transaction, keys: Iterable[str]) -> None:
    await transaction.run_each("INSERT OR IGNORE INTO archived_revocations VALUES (?)", [(each,) for each in keys])


async def revoked_keys(transaction: Transaction) -> list[str]:
    return await transaction.column("SELECT key FROM archived_revocations")


async def page(transaction: Transaction, after: int) -> list[Archive]:
    """Return the next archives, as many as fit in a message."""
    found, room = list[Archive](), _HEAD_BYTES_PER_PAGE
    for first, file, copied, head in await transaction.scan(
        "SELECT first, file, copied, head FROM archives WHERE first > ? ORDER BY first LIMIT 200", after
    ):
        found.append(Archive(first, file, bool(copied), transaction.decode(head, Signed)))
        if (room := room - len(head)) < 0:
            break
    return found


async def note_copied(transaction: Transaction, first: int, last: int) -> None:
    await transaction.run("UPDATE archives SET copied = TRUE WHERE first BETWEEN ? AND ?", first, last)


async def chunk_with(transaction: Transaction, position: int) -> Chunk | None:
    row = await transaction.row(
        f"{_CHUNK} WHERE chunks.first = {_HOLDING.format('?1')} AND chunks.last >= ?1", position
    )
    return Chunk(*row) if row else None


async def chunks_of(
    transaction: Transaction, bond_ids: Sequence[str], reads: Iterable[tuple[str, int, int]] = ()
) -> list[Chunk]:
    """Return, in order, the chunks with records of these bonds, or with actions that one of these reads precedes.

    A read is a session, a mark and a time, as in `records.FirstRead`.
    """
    if not (archived := await size(transaction)):
        return []
    firsts = await transaction.column(
        f"SELECT {_HOLDING.format('position')} FROM batched"
        " WHERE bond_hash IN (SELECT value FROM json_each(?)) AND +position <= ?",
        *(ValueList(map(hash_of, bond_ids)), archived),
    )
    of_bonds = await transaction.rows_among("SELECT chunk FROM pruned WHERE id IN (?)", map(compact, bond_ids))
    firsts += [chunk for (chunk,) in of_bonds]
    for session, mark, at in reads:
        firsts += await transaction.column(
            "SELECT chunk FROM archived_actions WHERE session = ? AND (mark >= ? OR at > ?)",
            _hash_of(session),
            mark,
            at,
        )
    rows = await transaction.rows(
        f"{_CHUNK} WHERE chunks.first IN (SELECT value FROM json_each(?)) ORDER BY 1", ValueList(firsts)
    )
    return [Chunk(*row) for row in rows]


def _hash_of(session: str) -> bytes:
    """A collision only makes a query read one more chunk."""
    return bytes.fromhex(sha256(session.encode())[:16])
