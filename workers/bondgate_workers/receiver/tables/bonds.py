"""The bonds that a receiver has seen, and the live ones' text."""

from collections.abc import Container, Iterable, Mapping, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from bondgate_contracts.audit import batches, events
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.base.packing import pack
from bondgate_contracts.bonds.capsule import Capsule
from bondgate_contracts.bonds.delivery import Admissible
from bondgate_contracts.bonds.read_rules import POLICY_CHANGED, bond_retired
from bondgate_contracts.bonds.revocation import KEY_PREFIX, keys_among
from bondgate_contracts.identity.signatures import Signed
from bondgate_workers.storage import pruned
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.policy_versions import IS_OUTDATED, versions_in_force
from bondgate_workers.storage.transaction import LISTED, Transaction


class BondState(StrEnum):
    HELD = auto()
    """Its delivery waits for the policy engine or a revocation status."""
    ADMITTED = auto()
    REFUSED = auto()
    REVOKED = auto()
    OUTDATED = auto()
    """Its policy changed while it was live."""
    SUPERSEDED = auto()
    """A newer edition or a renewal of its document has taken its place."""


class ListedBond(NamedTuple):
    number: int
    bond_id: str
    policy_digest: str
    expires_at: int
    item_count: int
    keys: str
    has_newer_copy: bool
    needs_manifest: bool
    """It has a title or recipients, which are taken from the verified delivery and never from a row."""


async def pinned(transaction: Transaction, bond_id: str) -> tuple[str, str] | None:
    row = await transaction.row("SELECT delivery_digest, state FROM bonds WHERE id = ?", bond_id)
    if row is None and await pruned.contains(transaction, bond_id):
        return "", BondState.REFUSED
    return row and (row[0], row[1])


async def pin(
    transaction: Transaction, capsule: Capsule, delivery_digest: str, state: BondState, keys: str = ""
) -> bool:
    """Tie a bond to its first valid delivery. Only that delivery can change its state, and only while it is held."""
    if await pruned.contains(transaction, capsule.bond_id):
        return False
    changed = await transaction.count(
        "INSERT INTO bonds VALUES (?1, ?2, ?3, ?4, NULL, ?5) ON CONFLICT (id) DO UPDATE SET state = ?3, keys = ?4"
        " WHERE bonds.state = 'held' AND bonds.delivery_digest = ?2",
        *(capsule.bond_id, delivery_digest, state, keys, capsule.expires_at),
    )
    return bool(changed)


async def store_delivery(
    transaction: Transaction, admissible: Admissible, delivery: bytes, keys: list[str], policy_version: int
) -> int:
    """Store a live bond, and return its number."""
    capsule = admissible.capsule
    (number,) = await transaction.row(
        "INSERT INTO deliveries (bond_id, policy_digest, content, expires_at, item_count, delivery, policy_version,"
        " is_restricted) VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING number",
        *(capsule.bond_id, capsule.policy_digest, admissible.content, capsule.expires_at, len(capsule.state)),
        *(pack(delivery), policy_version, admissible.to is not None),
    )
    if origins := {precedent.origin for precedent in admissible.precedents}:
        await transaction.run_each("INSERT INTO rests VALUES (?, ?)", [(each, capsule.bond_id) for each in origins])
    transaction.record(capsule.bond_id, events.Admitted(len(capsule.state), capsule.expires_at, keys))
    return int(number)


class StoredBond(NamedTuple):
    delivery_digest: str
    state: str
    keys: list[str]
    edition: str | None
    is_live: bool


async def get(transaction: Transaction, bond_id: str) -> StoredBond:
    delivery_digest, state, keys, edition, is_live = await transaction.row(
        "SELECT delivery_digest, state, keys, edition, EXISTS (SELECT 1 FROM deliveries WHERE bond_id = id)"
        " FROM bonds WHERE id = ?",
        bond_id,
    )
    return StoredBond(delivery_digest, state, keys.split(), edition, is_live)


async def delivery_of(transaction: Transaction, bond_id: str) -> Signed:
    (data,) = await transaction.row("SELECT CAST(delivery AS BLOB) FROM deliveries WHERE bond_id = ?", bond_id)
    return transaction.decode(data, Signed)


async def live_version(transaction: Transaction) -> tuple[int, int]:
    """Return a value that changes whenever the set of live bonds does."""
    count, newest = await transaction.row(
        "SELECT COUNT(*), (SELECT COALESCE(MAX(number), 0) FROM deliveries) FROM deliveries"
    )
    return count, newest


async def live_numbers(transaction: Transaction) -> dict[str, int]:
    return dict(await transaction.rows("SELECT bond_id, number FROM deliveries"))


async def ids_starting_with(transaction: Transaction, prefix: str) -> list[str]:
    return await transaction.column("SELECT id FROM bonds WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2", prefix)


async def newest_live_ids(transaction: Transaction) -> list[str]:
    return await transaction.column(
        "SELECT bond_id FROM deliveries WHERE NOT is_restricted ORDER BY number DESC LIMIT ?", limits.PAGE_SIZE
    )


async def listed(transaction: Transaction, after: int, *, by_place: bool) -> list[ListedBond]:
    """In the order of admission, or `by_place`, where a document's new bond takes the place of its old one."""
    order = "COALESCE(place, number)" if by_place else "number"
    rows = await transaction.rows(
        f"SELECT {order}, bond_id, policy_digest, expires_at, item_count, keys,"
        " EXISTS (SELECT 1 FROM deliveries newer WHERE newer.content = d.content AND newer.number > d.number),"
        " is_restricted OR edition IS NOT NULL"
        f" FROM deliveries d CROSS JOIN bonds ON id = bond_id WHERE {order} > ? ORDER BY {order} LIMIT ?",
        *(after, limits.PAGE_SIZE),
    )
    return [ListedBond(*row) for row in rows]


async def erase_expired(transaction: Transaction, *, now: int) -> None:
    if await transaction.row("SELECT 1 FROM deliveries WHERE expires_at <= ?", now):
        await transaction.erase("DELETE FROM deliveries WHERE expires_at <= ?", now)


async def erase_outdated(transaction: Transaction, policy_versions: Mapping[str, int]) -> None:
    """End the live bonds whose policy has changed, so that changing it back does not revive them."""
    outdated = await transaction.column(
        f"SELECT bond_id FROM deliveries WHERE {IS_OUTDATED}", versions_in_force(policy_versions)
    )
    await transaction.run(f"UPDATE bonds SET state = 'outdated' WHERE id IN {LISTED}", ValueList(outdated))
    for bond_id in await _erase_deliveries(transaction, outdated):
        transaction.record(bond_id, events.Denied(Reason.POLICY_MISMATCH, POLICY_CHANGED))


async def revoke(transaction: Transaction, targets: Sequence[str], retired: Container[str]) -> None:
    """End each bond that is a target or depends on one, even if expired, and taint the sessions that read it (G9)."""
    causes: dict[str, str] = {}
    for key in keys_among(targets):
        needing = await transaction.column("SELECT id FROM bonds WHERE instr(keys, ?) > 0", key)
        causes |= dict.fromkeys(needing, KEY_PREFIX + key)
    # The revocation worker does not list an edition's renewals once they are long past.
    causes |= await transaction.rows(f"SELECT id, edition FROM bonds WHERE edition IN {LISTED}", ValueList(targets))
    causes |= await transaction.rows(
        f"WITH RECURSIVE below (id, cause) AS (SELECT bond_id, origin FROM rests WHERE origin IN {LISTED}"
        " UNION SELECT bond_id, cause FROM rests JOIN below ON origin = id) SELECT id, cause FROM below",
        ValueList(targets),
    )
    causes |= await transaction.rows(f"SELECT id, id FROM bonds WHERE id IN {LISTED}", ValueList(targets))
    if not causes:
        return
    states = await transaction.rows(f"SELECT id, state FROM bonds WHERE id IN {LISTED}", ValueList(causes))
    stopped_early = [
        bond_id
        for bond_id, state in states
        if state == BondState.OUTDATED or (state == BondState.ADMITTED and bond_id in retired)
    ]
    await transaction.run(f"UPDATE bonds SET state = 'revoked' WHERE id IN {LISTED}", ValueList(causes))
    await transaction.run(
        f"INSERT OR IGNORE INTO tainted SELECT session, bond_id FROM reads WHERE bond_id IN {LISTED}",
        ValueList(causes),
    )
    ended = [*await _erase_deliveries(transaction, causes), *stopped_early]
    transaction.record_each(batches.ended([each for each in ended if causes[each] == each]))
    transaction.record_each((each, events.Ended(causes[each])) for each in ended if causes[each] != each)


async def retire(transaction: Transaction, bond_ids: Sequence[str]) -> None:
    """Stop serving these bonds and their renewals. Their reads stay on record, in case they are revoked later."""
    renewals = await transaction.column(f"SELECT bond_id FROM documents WHERE edition IN {LISTED}", ValueList(bond_ids))
    for bond_id in await _erase_deliveries(transaction, [*bond_ids, *renewals]):
        transaction.record(bond_id, events.Denied(Reason.RETIRED, str(bond_retired())))


async def supersede(transaction: Transaction, bond_id: str, reason: str) -> None:
    await transaction.run("UPDATE bonds SET state = 'superseded' WHERE id = ? AND state = 'admitted'", bond_id)
    if await _erase_deliveries(transaction, [bond_id]):
        transaction.record(bond_id, events.Denied(Reason.RETIRED, reason))


async def _erase_deliveries(transaction: Transaction, bond_ids: Iterable[str]) -> list[str]:
    """Return those of the bonds that were live."""
    erased = await transaction.column(
        f"DELETE FROM deliveries WHERE bond_id IN {LISTED} RETURNING bond_id", ValueList(bond_ids)
    )
    transaction.erases_text |= bool(erased)
    return erased
