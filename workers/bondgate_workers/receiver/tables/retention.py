"""Prune a receiver's ended bonds, and close its idle sessions.

A bond stays for as long as an open session has read it, so a recall still finds that session. A closed session is
refused for good, and so needs no record of its reads.
"""

from typing import Final

from bondgate_contracts.base.encoding import sha256
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.pruned import compact
from bondgate_workers.storage.transaction import LISTED, Transaction

# `bonds.ends_at` is the end of its lease, or when it was last found to be still needed.
# Bonds and sessions from before the upgrade count as used at that time.
V2: Final = """
ALTER TABLE bonds ADD ends_at INTEGER NOT NULL DEFAULT 0;
UPDATE bonds SET ends_at = strftime('%s', 'now') + 3600;
CREATE INDEX bonds_by_end ON bonds (ends_at);
CREATE INDEX bonds_of_edition ON bonds (edition) WHERE edition IS NOT NULL;
CREATE INDEX document_of_bond ON documents (bond_id);
CREATE TABLE pruned (id BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE sessions (session TEXT PRIMARY KEY, used_at INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO sessions SELECT DISTINCT session, strftime('%s', 'now') FROM reads;
CREATE INDEX sessions_by_use ON sessions (used_at);
CREATE TABLE closed_sessions (hash BLOB PRIMARY KEY) WITHOUT ROWID;
"""
_IS_NEEDED: Final = (
    "EXISTS (SELECT 1 FROM reads WHERE bond_id = id) OR EXISTS (SELECT 1 FROM deliveries WHERE bond_id = id)"
    " OR EXISTS (SELECT 1 FROM rests WHERE origin = id) OR EXISTS (SELECT 1 FROM documents WHERE bond_id = id)"
    " OR EXISTS (SELECT 1 FROM documents WHERE documents.edition = id)"
)
_READS_PER_STEP: Final = 2_000


async def prune_bonds(transaction: Transaction, ended_before: int, most: int, *, now: int) -> bool:
    """Return whether more may be due. A bond that is still needed is looked at again after the same time."""
    rows = await transaction.rows(f"SELECT id, {_IS_NEEDED} FROM bonds WHERE ends_at < ? LIMIT ?", ended_before, most)
    needed, ended = ([bond_id for bond_id, is_needed in rows if is_needed == wanted] for wanted in (True, False))
    if rows:
        await transaction.run(f"UPDATE bonds SET ends_at = ?2 WHERE id IN {LISTED}", ValueList(needed), now)
        await transaction.run_each("INSERT OR IGNORE INTO pruned VALUES (?)", [(compact(each),) for each in ended])
        await transaction.run(f"DELETE FROM rests WHERE bond_id IN {LISTED}", ValueList(ended))
        await transaction.run(f"DELETE FROM bonds WHERE id IN {LISTED}", ValueList(ended))
    return len(rows) == most


async def note_use(transaction: Transaction, session: str, *, now: int, within: float) -> None:
    """`within` is how far the stored time may lag, so that few requests cost a write."""
    if await transaction.row("SELECT 1 FROM sessions WHERE session = ? AND used_at < ?", session, int(now - within)):
        await transaction.run("UPDATE sessions SET used_at = ? WHERE session = ?", now, session)


async def close_idle_sessions(transaction: Transaction, idle_since: float, most: int) -> bool:
    """Close sessions, and delete some of their reads. Return whether more may be due."""
    idle = await transaction.column("SELECT session FROM sessions WHERE used_at < ? LIMIT ?", int(idle_since), most)
    room = _READS_PER_STEP
    for session in idle:
        await transaction.run("INSERT OR IGNORE INTO closed_sessions VALUES (?)", _hash_of(session))
        room -= await transaction.count(
            "DELETE FROM reads WHERE session = ?1"
            " AND bond_id IN (SELECT bond_id FROM reads WHERE session = ?1 LIMIT ?2)",
            *(session, room),
        )
        if not room:
            return True
        await transaction.run("DELETE FROM readers WHERE session = ?", session)
        await transaction.run("DELETE FROM sessions WHERE session = ?", session)
    return len(idle) == most


async def is_closed(transaction: Transaction, session: str) -> bool:
    return bool(await transaction.row("SELECT 1 FROM closed_sessions WHERE hash = ?", _hash_of(session)))


def _hash_of(session: str) -> bytes:
    return bytes.fromhex(sha256(session.encode())[:32])
