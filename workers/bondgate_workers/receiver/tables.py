"""All of a receiver's SQL: the bonds that it has seen, the live ones' text, and who read what."""

from collections.abc import Container, Iterable, Mapping, Sequence
from enum import StrEnum, auto
from typing import Final, NamedTuple

import msgspec

from bondgate_contracts.actions.queries import SessionState
from bondgate_contracts.audit import batches, events
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.bonds.capsule import Capsule
from bondgate_contracts.bonds.lineage import Provenance
from bondgate_contracts.bonds.read_rules import POLICY_CHANGED, bond_retired
from bondgate_contracts.bonds.revocation import KEY_PREFIX, keys_among
from bondgate_workers.storage.database import SHARED_V2, Schema
from bondgate_workers.storage.transaction import Transaction, json_list

# A row of `bonds` pins a bond to the first delivery seen with valid evidence, for good (G4).
# Text is in `deliveries` alone, and only while the bond is live.
_TABLES: Final = """
CREATE TABLE bonds (id TEXT PRIMARY KEY, delivery_digest TEXT NOT NULL, state TEXT NOT NULL, keys TEXT NOT NULL);
CREATE TABLE deliveries (
    number INTEGER PRIMARY KEY AUTOINCREMENT, bond_id TEXT NOT NULL UNIQUE, policy_digest TEXT NOT NULL,
    content TEXT NOT NULL, expires_at INTEGER NOT NULL, item_count INTEGER NOT NULL, delivery BLOB NOT NULL
);
CREATE INDEX expiry ON deliveries (expires_at);
CREATE INDEX same_content ON deliveries (content);
CREATE TABLE rests (origin TEXT NOT NULL, bond_id TEXT NOT NULL, PRIMARY KEY (origin, bond_id)) WITHOUT ROWID;
CREATE TABLE reads (session TEXT NOT NULL, bond_id TEXT NOT NULL, UNIQUE (bond_id, session));
CREATE INDEX reads_of_session ON reads (session);
CREATE TABLE tainted (session TEXT PRIMARY KEY, bond_id TEXT NOT NULL) WITHOUT ROWID;
"""
# Any bond that was read may have been revoked in the time that the restored log has forgotten.
_ON_NEW_EPOCH: Final = ("DELETE FROM deliveries", "INSERT OR IGNORE INTO tainted SELECT session, bond_id FROM reads")
# `policy_version` is the count from `Worker.policy_versions` at admission.
# `readers` has the agents that have read in each session. '' is an unnamed one, and counts for any.
_V2: Final = """
ALTER TABLE deliveries ADD policy_version INTEGER NOT NULL DEFAULT 0;
CREATE INDEX origins_of_bond ON rests (bond_id);
CREATE TABLE readers (session TEXT NOT NULL, agent TEXT NOT NULL, PRIMARY KEY (session, agent)) WITHOUT ROWID;
INSERT INTO readers SELECT DISTINCT session, '' FROM reads;
"""
SCHEMA: Final = Schema(_TABLES, on_new_epoch=_ON_NEW_EPOCH, migrations=[SHARED_V2 + _V2])
_LISTED: Final = "(SELECT value FROM json_each(?1))"


class BondState(StrEnum):
    HELD = auto()
    """Its delivery waits for the policy engine or a revocation status."""
    ADMITTED = auto()
    REFUSED = auto()
    REVOKED = auto()
    OUTDATED = auto()
    """Its policy changed while it was live."""


class ListedBond(NamedTuple):
    number: int
    bond_id: str
    policy_digest: str
    expires_at: int
    item_count: int
    keys: str
    superseded: bool


async def pinned(transaction: Transaction, bond_id: str) -> tuple[str, str] | None:
    row = await transaction.row("SELECT delivery_digest, state FROM bonds WHERE id = ?", bond_id)
    return row and (row[0], row[1])


async def pin(transaction: Transaction, bond_id: str, delivery_digest: str, state: BondState, keys: str = "") -> bool:
    """Tie a bond to its first valid delivery. Only that delivery can change its state, and only while it is held."""
    changed = await transaction.run(
        "INSERT INTO bonds VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE SET state = ?3, keys = ?4"
        " WHERE state = 'held' AND delivery_digest = ?2",
        *(bond_id, delivery_digest, state, keys),
    )
    return bool(changed)


async def store_delivery(
    transaction: Transaction, capsule: Capsule, delivery: bytes, keys: list[str], origins: set[str], policy_version: int
) -> None:
    content = digest([capsule.policy_digest, capsule.state])
    await transaction.run(
        "INSERT INTO deliveries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        *(capsule.bond_id, capsule.policy_digest, content, capsule.expires_at, len(capsule.state), delivery),
        policy_version,
    )
    if origins:
        await transaction.run_each("INSERT INTO rests VALUES (?, ?)", [(each, capsule.bond_id) for each in origins])
    transaction.record(capsule.bond_id, events.Admitted(len(capsule.state), capsule.expires_at, keys))


class StoredBond(NamedTuple):
    delivery_digest: str
    state: str
    keys: list[str]
    delivery: bytes | None
    """None unless the bond is live."""


async def get(transaction: Transaction, bond_id: str) -> StoredBond:
    delivery_digest, state, keys, delivery = await transaction.row(
        "SELECT delivery_digest, state, keys, CAST(delivery AS BLOB) FROM bonds"
        " LEFT JOIN deliveries ON bond_id = id WHERE id = ?",
        bond_id,
    )
    return StoredBond(delivery_digest, state, keys.split(), delivery)


async def ids_starting_with(transaction: Transaction, prefix: str) -> list[str]:
    return await transaction.column("SELECT id FROM bonds WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2", prefix)


async def newest_live_ids(transaction: Transaction) -> list[str]:
    return await transaction.column("SELECT bond_id FROM deliveries ORDER BY number DESC LIMIT ?", limits.PAGE_SIZE)


async def listed(transaction: Transaction, after: int) -> list[ListedBond]:
    rows = await transaction.rows(
        "SELECT number, bond_id, policy_digest, expires_at, item_count, keys,"
        " EXISTS (SELECT 1 FROM deliveries newer WHERE newer.content = d.content AND newer.number > d.number)"
        " FROM deliveries d CROSS JOIN bonds ON id = bond_id WHERE number > ? ORDER BY number LIMIT ?",
        *(after, limits.PAGE_SIZE),
    )
    return [ListedBond(*row) for row in rows]


async def erase_expired(transaction: Transaction, *, now: int) -> None:
    if await transaction.row("SELECT 1 FROM deliveries WHERE expires_at <= ?", now):
        await transaction.erase("DELETE FROM deliveries WHERE expires_at <= ?", now)


async def erase_outdated(transaction: Transaction, policy_versions: Mapping[str, int]) -> None:
    """End the live bonds whose policy has changed, so that changing it back does not revive them."""
    outdated = await transaction.column(
        "SELECT bond_id FROM deliveries"
        " WHERE (policy_digest, policy_version) NOT IN (SELECT key, value FROM json_each(?))",
        msgspec.json.encode(policy_versions).decode(),
    )
    await transaction.run(f"UPDATE bonds SET state = 'outdated' WHERE id IN {_LISTED}", json_list(outdated))
    for bond_id in await _erase_deliveries(transaction, outdated):
        transaction.record(bond_id, events.Denied(Reason.POLICY_MISMATCH, POLICY_CHANGED))


async def record_read(transaction: Transaction, bond_id: str, served: events.Served) -> None:
    await transaction.run("INSERT OR IGNORE INTO reads VALUES (?, ?)", served.session, bond_id)
    agent = "" if served.agent == served.gateway else served.agent  # The gateway's name means that none was given.
    await transaction.run("INSERT OR IGNORE INTO readers VALUES (?, ?)", served.session, agent)
    transaction.record(bond_id, served)


async def session_state(transaction: Transaction, session: str, as_of: int) -> SessionState:
    newest = await transaction.column(
        "SELECT bond_id FROM reads WHERE session = ? ORDER BY rowid DESC LIMIT ?", session, limits.PAGE_SIZE
    )
    (count,) = await transaction.row("SELECT COUNT(*) FROM reads WHERE session = ?", session)
    return SessionState(newest[::-1], count, as_of)


async def has_read(transaction: Transaction, session: str, agent: str) -> bool:
    return bool(await transaction.row("SELECT 1 FROM readers WHERE session = ? AND agent IN (?, '')", session, agent))


async def provenance(transaction: Transaction, session: str) -> Provenance:
    """Return the bonds that a session has read, with the keys and earlier bonds that those rest on."""
    read = await transaction.scan(
        "SELECT bond_id, keys FROM reads JOIN bonds ON id = bond_id WHERE session = ? ORDER BY reads.rowid LIMIT ?",
        session,
        limits.SOURCES_MAX + 1,
    )
    origins = await transaction.scan(
        "SELECT DISTINCT origin FROM reads JOIN rests USING (bond_id) WHERE session = ?", session
    )
    keys = [KEY_PREFIX + key for listed in {row[1] for row in read} for key in listed.split()]
    return Provenance.of((row[0] for row in read), [*keys, *(row[0] for row in origins)])


async def tainted_by(transaction: Transaction, session: str) -> str | None:
    return next(iter(await transaction.column("SELECT bond_id FROM tainted WHERE session = ?", session)), None)


async def revoke(transaction: Transaction, targets: Sequence[str], retired: Container[str]) -> None:
    """End each bond that is a target or depends on one, even if expired, and taint the sessions that read it (G9)."""
    causes: dict[str, str] = {}
    for key in keys_among(targets):
        needing = await transaction.column("SELECT id FROM bonds WHERE instr(keys, ?)", key)
        causes |= dict.fromkeys(needing, KEY_PREFIX + key)
    causes |= await transaction.rows(
        f"WITH RECURSIVE below (id, cause) AS (SELECT bond_id, origin FROM rests WHERE origin IN {_LISTED}"
        " UNION SELECT bond_id, cause FROM rests JOIN below ON origin = id) SELECT id, cause FROM below",
        json_list(targets),
    )
    causes |= await transaction.rows(f"SELECT id, id FROM bonds WHERE id IN {_LISTED}", json_list(targets))
    if not causes:
        return
    states = await transaction.rows(f"SELECT id, state FROM bonds WHERE id IN {_LISTED}", json_list(causes))
    stopped_early = [
        bond_id
        for bond_id, state in states
        if state == BondState.OUTDATED or (state == BondState.ADMITTED and bond_id in retired)
    ]
    await transaction.run(f"UPDATE bonds SET state = 'revoked' WHERE id IN {_LISTED}", json_list(causes))
    await transaction.run(
        f"INSERT OR IGNORE INTO tainted SELECT session, bond_id FROM reads WHERE bond_id IN {_LISTED}",
        json_list(causes),
    )
    ended = [*await _erase_deliveries(transaction, causes), *stopped_early]
    transaction.record_each(batches.ended([each for each in ended if causes[each] == each]))
    transaction.record_each((each, events.Ended(causes[each])) for each in ended if causes[each] != each)


async def retire(transaction: Transaction, bond_ids: Iterable[str]) -> None:
    """Stop serving these bonds. Their reads stay on record, in case they are revoked later."""
    for bond_id in await _erase_deliveries(transaction, bond_ids):
        transaction.record(bond_id, events.Denied(Reason.RETIRED, str(bond_retired())))


async def _erase_deliveries(transaction: Transaction, bond_ids: Iterable[str]) -> list[str]:
    """Return those of the bonds that were live."""
    erased = await transaction.column(
        f"DELETE FROM deliveries WHERE bond_id IN {_LISTED} RETURNING bond_id", json_list(bond_ids)
    )
    transaction.erases_text |= bool(erased)
    return erased
