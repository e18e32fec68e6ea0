"""The trail's records, and their indexes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple

import msgspec

from bondgate_contracts.audit.batches import Unbatcher, hash_of, hashes_in
from bondgate_contracts.audit.events import Event, Submitted
from bondgate_contracts.audit.queries import SignedRecord
from bondgate_contracts.audit.trail import RecordIndex, StoredRecord
from bondgate_contracts.base.encoding import canonical
from bondgate_contracts.base.errors import Refused
from bondgate_contracts.base.packing import pack, unpack
from bondgate_contracts.identity.signatures import Signed, Verified
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.health import Progress
from bondgate_contracts.wire.requests import Page
from bondgate_workers.auditor.tables import archives
from bondgate_workers.storage import bond_index, pruned
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.schema import store_fault
from bondgate_workers.storage.transaction import LISTED, Transaction

SCHEMA: Final = """
CREATE TABLE events (
    position INTEGER PRIMARY KEY, worker TEXT NOT NULL, series TEXT NOT NULL, number INTEGER NOT NULL,
    kind TEXT NOT NULL, bond_id TEXT, session TEXT, mark INTEGER, at INTEGER NOT NULL, event BLOB NOT NULL,
    UNIQUE (worker, series, number)
);
CREATE INDEX steps_of_bond ON events (bond_id) WHERE kind != 'read';
CREATE INDEX reads_of_bond ON events (bond_id) WHERE kind = 'read';
CREATE INDEX actions_of_session ON events (session) WHERE kind = 'redeemed';
CREATE TABLE series (worker TEXT, series TEXT, events INTEGER NOT NULL, PRIMARY KEY (worker, series)) WITHOUT ROWID;
"""

# Only a file that release 0.1.0 created has the trigger. `batched` has the bonds that each batch lists.
# `upgrade` has when a trail that release 0.1.0 wrote was upgraded. A trail that was empty then has no row.
V2: Final = """
DROP TRIGGER IF EXISTS counted;
CREATE TABLE batched (
    position INTEGER NOT NULL, bond_hash TEXT NOT NULL, PRIMARY KEY (position, bond_hash)
) WITHOUT ROWID;
CREATE INDEX batches_of_bond ON batched (bond_hash);
CREATE TABLE upgrade (at INTEGER NOT NULL);
INSERT INTO upgrade SELECT strftime('%s', 'now') FROM events LIMIT 1;
"""

ROWS_PER_PAGE: Final = 500
BYTES_PER_PAGE: Final = 2 * 2**20
_ARCHIVE_BYTES_MAX: Final = 8 * 2**20
_OF_BONDS: Final = "FROM events WHERE bond_id IN (SELECT value FROM json_each(?1))"
_BONDS_RECORDS: Final = (
    f"SELECT position {_OF_BONDS} AND kind != 'read' UNION ALL SELECT position {_OF_BONDS} AND kind = 'read'"
    " UNION ALL SELECT position FROM batched WHERE bond_hash IN (SELECT value FROM json_each(?2))"
)


class FirstRead(NamedTuple):
    session: str
    mark: int
    at: int

    def precedes(self, action: RecordIndex) -> bool:
        """A restore sets a receiver's numbers back, so an action with a later time also counts as coming after."""
        return (action.mark or 0) >= self.mark or action.at > self.at


async def append(transaction: Transaction, received: Verified[Event]) -> bool:
    """Store an event, or return False for a duplicate. A position that a checkpoint covers is never reused."""
    event = received.message
    if await _is_archived(transaction, event):
        return False
    added = await transaction.count(
        "INSERT OR IGNORE INTO events VALUES (1 + GREATEST((SELECT COALESCE(MAX(position), 0) FROM events),"
        " (SELECT COALESCE(MAX(size), 0) FROM checkpoint)), ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(
            event.by,
            event.series,
            event.number,
            *msgspec.structs.astuple(RecordIndex.of(event)),
            pack(received.signed.encode()),
        ),
    )
    if added and not isinstance(event.fact, Submitted):
        await transaction.run(
            "INSERT INTO series VALUES (?, ?, 1) ON CONFLICT (worker, series) DO UPDATE SET events = series.events + 1",
            *(event.by, event.series),
        )
    if added and (hashes := hashes_in(event.fact)):
        await transaction.run(
            "INSERT OR IGNORE INTO batched SELECT (SELECT MAX(position) FROM events), value FROM json_each(?)",
            ValueList(hashes),
        )
    return bool(added)


async def key_before(transaction: Transaction, event: Event) -> str | None:
    """Return the id of the key that signed the nearest earlier event of this one's series."""
    row = await transaction.row(
        "SELECT event, number FROM events WHERE worker = ? AND series = ? AND number < ? ORDER BY number DESC LIMIT 1",
        *(event.by, event.series, event.number),
    )
    archived = await archives.key_between(transaction, event.by, event.series, row[1] if row else 0, event.number)
    return archived or (transaction.decode(row[0], Signed).key_id if row else None)


async def _is_archived(transaction: Transaction, event: Event) -> bool:
    """A service's event only introduces its bond, so it adds nothing to a known bond with archived records."""
    if isinstance(event.fact, Submitted):
        bond_id = str(event.bond_id)
        return await pruned.contains(transaction, bond_id) and bool(await bond_index.service_of(transaction, bond_id))
    return await archives.has_number(transaction, event.by, event.series, event.number)


async def last_due(transaction: Transaction, before: float, up_to: int, most: int) -> tuple[int, int]:
    """Of the oldest records, return the position of the last that is dated by `before`, and the earliest date.

    A service's clock is not trusted with that. The newest record always stays, since it tells the trail's length.
    """
    ((last, oldest),) = await transaction.scan(
        "SELECT MAX(position), MIN(at) FROM (SELECT position, at FROM events WHERE kind != 'submitted'"
        " AND position <= ?2 ORDER BY position LIMIT ?3) oldest WHERE at <= ?1",
        *(math.floor(before), up_to, most),
    )
    (newest,) = await transaction.row("SELECT MAX(position) FROM events")
    return (min(last, newest - 1), oldest) if last else (0, 0)


async def packed(transaction: Transaction, after: int, last: int) -> list[bytes]:
    """Return the records in a range as they are stored, or fewer if they are large."""
    rows = await transaction.scan(
        "SELECT CAST(event AS BLOB) FROM events WHERE position > ?1 AND position <= (SELECT MAX(position) FROM"
        " (SELECT position, SUM(length(event)) OVER (ORDER BY position) total FROM events"
        " WHERE position > ?1 AND position <= ?2) sizes WHERE total <= ?3) ORDER BY position",
        *(after, last, _ARCHIVE_BYTES_MAX),
    )
    return [data for (data,) in rows]


async def delete_up_to(transaction: Transaction, last: int) -> None:
    await transaction.run_long("DELETE FROM events WHERE position <= ?", last)


async def first_reads(transaction: Transaction, bonds: Sequence[str]) -> list[FirstRead]:
    rows = await transaction.scan(
        f"SELECT session, MIN(mark), MIN(at) {_OF_BONDS} AND kind = 'read' GROUP BY session", ValueList(bonds)
    )
    return [FirstRead(*row) for row in rows]


async def steps(transaction: Transaction, bond_id: str) -> list[Event]:
    """Return a bond's events except its reads, which can be very many."""
    rows = await transaction.rows(
        "SELECT position, event FROM events WHERE bond_id = ? AND kind != 'read' UNION ALL"
        " SELECT position, event FROM batched CROSS JOIN events USING (position) WHERE bond_hash = ? ORDER BY 1",
        *(bond_id, hash_of(bond_id)),
    )
    unbatcher = Unbatcher([bond_id])
    return [each for _, data in rows for each in unbatcher.events_in(event_in(transaction.decode(data, Signed)))]


async def key_and_approval_revocations(transaction: Transaction) -> list[Event]:
    rows = await transaction.column(
        "SELECT event FROM events WHERE bond_id IS NULL AND kind != 'read' AND kind || '' = 'revoked'"
    )
    return [event_in(transaction.decode(data, Signed)) for data in rows]


def event_in(signed: Signed) -> Event:
    try:
        return Event.parse(signed.payload)
    except Refused:
        raise store_fault(Role.AUDITOR, "one of its rows is damaged") from None


async def upgraded_at(transaction: Transaction) -> int:
    return int((await transaction.row("SELECT COALESCE(MAX(at), -1) FROM upgrade"))[0])


async def page(
    transaction: Transaction, bonds: Sequence[str] | None, after: int, reads: Iterable[FirstRead] = ()
) -> Page[SignedRecord]:
    """The records of these bonds and of the actions after these reads, or all records."""
    if bonds is None:
        found = await transaction.scan(
            "SELECT position, event FROM events WHERE position > ? ORDER BY position LIMIT ?", after, ROWS_PER_PAGE
        )
    else:
        positions = {*await _positions_of(transaction, bonds, after), *await _actions_after(transaction, reads, after)}
        found = await transaction.scan(
            f"SELECT position, event FROM events WHERE position IN {LISTED} ORDER BY position",
            ValueList(sorted(positions)[:ROWS_PER_PAGE]),
        )
    rows, more = _cut_to_message_size(found)
    records = [SignedRecord(position, transaction.decode(data, Signed)) for position, data in rows]
    return Page(records, rows[-1][0] if rows else after, more)


async def _positions_of(transaction: Transaction, bonds: Sequence[str], after: int) -> list[int]:
    rows = await transaction.scan(
        f"SELECT DISTINCT position FROM ({_BONDS_RECORDS}) chosen WHERE +position > ?3"
        " AND +position >= (SELECT MIN(position) FROM events) ORDER BY 1 LIMIT ?4",
        *(ValueList(bonds), ValueList(map(hash_of, bonds)), after, ROWS_PER_PAGE),
    )
    return [position for (position,) in rows]


async def _actions_after(transaction: Transaction, reads: Iterable[FirstRead], after: int) -> list[int]:
    """Return the positions of the actions that sessions took after these reads."""
    of_session = defaultdict[str, list[FirstRead]](list)
    for read in reads:
        of_session[read.session].append(read)
    rows = await transaction.scan(
        f"SELECT position, session, mark, at FROM events WHERE session IN {LISTED} AND kind = 'redeemed'"
        " AND +position > ?2",
        *(ValueList(of_session), after),
    )
    return [
        position
        for position, session, mark, at in rows
        if any(each.precedes(RecordIndex("redeemed", None, session, mark, at)) for each in of_session[session])
    ]


async def stored_page(transaction: Transaction, after: int) -> Page[StoredRecord]:
    """Return records unparsed, so that a damaged one reaches the verifier and is reported."""
    rows, more = _cut_to_message_size(
        await transaction.scan(
            "SELECT position, CAST(event AS BLOB), CAST(substr(nodes, 1, 32) AS BLOB), kind, bond_id, session, mark, at"
            " FROM events LEFT JOIN tree USING (position) WHERE position > ? ORDER BY position LIMIT ?",
            *(after, ROWS_PER_PAGE),
        )
    )
    last, hashes = rows[-1][0] if rows else after, defaultdict[int, list[str]](list)
    for position, bond_hash in await transaction.scan(
        "SELECT position, bond_hash FROM batched WHERE position > ? AND position <= ? ORDER BY 1, 2", after, last
    ):
        hashes[position].append(bond_hash)
    records = [StoredRecord(row[0], row[1], row[2], canonical([*row[3:], *hashes[row[0]]])) for row in rows]
    return Page(records, last, more)


async def has_all(transaction: Transaction, progress: Progress) -> bool:
    """Return whether the trail has every event up to the worker's own count."""
    held, highest = await transaction.row(
        "SELECT COALESCE((SELECT events FROM series WHERE worker = ?1 AND series = ?2), 0),"
        " GREATEST(COALESCE((SELECT MAX(number) FROM events WHERE worker = ?1 AND series = ?2), 0),"
        " COALESCE((SELECT MAX(last) FROM archived_numbers WHERE worker = ?1 AND series = ?2), 0))",
        *(progress.worker, progress.series),
    )
    return bool(held == highest >= progress.events)


async def lost_until(transaction: Transaction) -> int:
    return int((await transaction.row("SELECT lost_until FROM worker"))[0])


async def may_be_lost(transaction: Transaction, bonds: Sequence[str]) -> bool:
    """Return whether one of these bonds predates a restore that replaced the trail with a backup."""
    older = f"SELECT 1 {_OF_BONDS} AND kind != 'read' AND at < (SELECT lost_until FROM worker) LIMIT 1"
    return bool(await transaction.rows(older, ValueList(bonds)))


def _cut_to_message_size(rows: list[Any]) -> tuple[list[Any], bool]:
    """Return the rows that fit in one message, unpacked, and whether there may be more."""
    size, fitting = 0, []
    for position, stored, *rest in rows:
        fitting.append((position, data := unpack(stored), *rest))
        if (size := size + len(data)) > BYTES_PER_PAGE:
            return fitting, True
    return fitting, len(rows) == ROWS_PER_PAGE
