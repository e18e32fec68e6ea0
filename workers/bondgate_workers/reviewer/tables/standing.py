"""Store standing approvals, find those that cover a later bond, and withdraw them."""

from collections.abc import Container, Iterable, Mapping
from typing import Final

from msgspec.structs import replace

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.candidate import Manifest
from bondgate_contracts.bonds.queries import StandingApproval
from bondgate_contracts.bonds.quorum import Link, Precedent, may_stand_for, standing_id
from bondgate_contracts.identity.signatures import Signed, Verified
from bondgate_contracts.wire.requests import Page
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.reviewer.tables.items import openings
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.policy_versions import IS_OUTDATED, versions_in_force
from bondgate_workers.storage.transaction import LISTED, Transaction

# A standing approval covers the bonds that are queued after it: those whose number is above `after`.
SCHEMA: Final = """
CREATE TABLE standing (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, origin INTEGER NOT NULL,
    after INTEGER NOT NULL, operator TEXT NOT NULL, policy_digest TEXT NOT NULL, item_count INTEGER NOT NULL,
    not_after INTEGER NOT NULL, approval BLOB NOT NULL
);
CREATE TABLE rests (bond_id TEXT NOT NULL, standing TEXT NOT NULL, PRIMARY KEY (bond_id, standing)) WITHOUT ROWID;
"""

# `policy_version` is the count from `Worker.policy_versions` at the time of the approval.
# A document's approvals are found through the table `answers`, and cover no other bond.
# From `warn_at` on it ends soon. `warned` is set once the operator has been told.
# `given_lately` has every approval that is recent enough to be taken, even a replaced one, so that none is taken twice.
V2: Final = """
ALTER TABLE standing ADD policy_version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE standing ADD of_document BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE standing ADD warn_at INTEGER NOT NULL DEFAULT 0;
UPDATE standing SET warn_at = not_after - 3600;
ALTER TABLE standing ADD warned BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX plain_approvals ON standing (number) WHERE NOT of_document;
CREATE INDEX approvals_by_end ON standing (not_after);
CREATE INDEX unwarned ON standing (warn_at) WHERE NOT warned;
CREATE INDEX reliance_on_approval ON rests (standing);
CREATE TABLE given_lately (id TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
"""
# The editions that are renewed under the approval `s`.
_COVERED: Final = (
    "FROM answers CROSS JOIN editions ON editions.bond = answers.edition AND ended IS NULL"
    " CROSS JOIN documents ON approved = editions.bond WHERE answers.standing = s.id"
)
_IN_USE: Final = (
    f"CASE WHEN of_document THEN EXISTS (SELECT 1 {_COVERED})"
    " ELSE EXISTS (SELECT 1 FROM rests WHERE rests.standing = s.id) END"
)


async def add(
    transaction: Transaction, origin: StoredBond, given: Verified[Approval], policy_version: int, after: int | None
) -> str:
    """`after` is that of the approval that this one renews, if any."""
    approval, name = given.message, standing_id(given.signed)
    await transaction.run(
        "INSERT OR IGNORE INTO standing (id, origin, after, operator, policy_digest, item_count, not_after, approval,"
        " policy_version, of_document, warn_at)"
        " SELECT ?, ?, COALESCE(?, MAX(number)), ?, ?, ?, ?, ?, ?, ?, ? FROM bonds",
        *(name, origin.number, after, approval.by, approval.policy_digest, len(approval.approved), approval.not_after),
        *(given.signed.encode(), policy_version, origin.edition is not None, approval.warn_at),
    )
    await transaction.run("INSERT OR IGNORE INTO given_lately VALUES (?, ?)", name, approval.at)
    return name


async def is_repeat(transaction: Transaction, approval_id: str) -> bool:
    """Return whether this approval is stored already. Refuse one that was, and has been replaced or withdrawn."""
    if await transaction.row("SELECT 1 FROM standing WHERE id = ?", approval_id):
        return True
    if await transaction.row("SELECT 1 FROM given_lately WHERE id = ?", approval_id):
        raise Refused(Reason.ALREADY_DECIDED, "that approval was given before, and has been replaced or has ended")
    return False


async def precedents(
    transaction: Transaction, bond: StoredBond, policy_digest: str, policy_version: int, *, now: int
) -> tuple[list[Precedent], dict[int, str]]:
    """Return each operator's newest standing vote on each of the bond's items, and those items' digests."""
    rows = await transaction.rows(
        "SELECT origin, operator, approval, manifest FROM standing CROSS JOIN bonds ON bonds.number = origin"
        " WHERE NOT of_document AND after < ? AND service = ? AND policy_digest = ? AND policy_version = ?"
        " AND +not_after > ? ORDER BY standing.number DESC",
        *(bond.number, bond.manifest.message.service, policy_digest, policy_version, now),
    )
    if not rows:
        return [], {}
    digests = {position: item for position, item, _ in await openings(transaction, bond.number)}
    found, covered = list[Precedent](), set[tuple[str, int]]()
    for origin, operator, data, manifest in rows:
        signed, earlier = transaction.decode(data, Signed), transaction.decode(manifest, Signed)
        if not may_stand_for(transaction.decode(earlier.payload, Manifest), bond.manifest.message):
            continue
        abstains = set(transaction.decode(signed.payload, Approval).abstains)
        seen = {item: (at, salt) for at, item, salt in await openings(transaction, origin) if at not in abstains}
        links = [
            Link(at, *seen[item]) for at, item in digests.items() if item in seen and (operator, at) not in covered
        ]
        if links and len(found) < limits.PRECEDENTS_MAX:
            found.append(Precedent(earlier, signed, links))
            covered |= {(operator, link.position) for link in links}
    return found, digests


async def record_reliance(transaction: Transaction, bond_id: str, relied_on: Iterable[Precedent]) -> None:
    for precedent in relied_on:
        await transaction.run("INSERT OR IGNORE INTO rests VALUES (?, ?)", bond_id, precedent.id)


async def end(transaction: Transaction, revoked: Iterable[str]) -> list[tuple[str, str]]:
    """Delete the standing approvals that revocations end. Return each that a revoked bond relied on, and the bond."""
    targets = ValueList(revoked)
    await transaction.run(f"DELETE FROM standing WHERE id IN {LISTED}", targets)
    await transaction.run(
        f"DELETE FROM standing WHERE origin IN (SELECT number FROM bonds WHERE id IN {LISTED})", targets
    )
    # An old renewal does not enter the log with its edition.
    if editions := await transaction.column(
        f"SELECT number FROM bonds WHERE id IN {LISTED} AND edition = number", targets
    ):
        await transaction.run(
            f"DELETE FROM standing WHERE (SELECT edition FROM bonds WHERE bonds.number = standing.origin) IN {LISTED}",
            ValueList(editions),
        )
    relied_on = await transaction.rows(
        f"SELECT id, MIN(bond_id) FROM rests CROSS JOIN standing ON id = standing WHERE bond_id IN {LISTED}"
        " GROUP BY id",
        targets,
    )
    await transaction.run(f"DELETE FROM standing WHERE id IN {LISTED}", ValueList(row[0] for row in relied_on))
    return relied_on


async def take_lapsing(transaction: Transaction, *, now: int) -> list[tuple[str, str | None, int, int]]:
    """Return, once, the approvals in use that end soon: by operator and collection, how many and the first end.

    A collection's approvals are given within minutes of each other, so those due within a quarter of the time that is
    left are reported together with the first.
    """
    if not await transaction.row(f"SELECT 1 FROM standing s WHERE NOT warned AND warn_at <= ? AND {_IN_USE}", now):
        return []
    due = f"NOT warned AND warn_at <= ?1 + (not_after - ?1) / 4 AND not_after > ?1 AND {_IN_USE}"
    groups = await transaction.rows(
        f"SELECT operator, (SELECT MIN(editions.collection) {_COVERED}), COUNT(*), MIN(not_after)"
        f" FROM standing s WHERE {due} GROUP BY 1, 2",
        now,
    )
    await transaction.run(f"UPDATE standing AS s SET warned = TRUE WHERE {due}", now)
    return groups


async def signed_approval(transaction: Transaction, approval_id: str) -> Signed:
    if not (row := await transaction.row("SELECT approval FROM standing WHERE id = ?", approval_id)):
        raise Refused(Reason.NOT_FOUND, "that standing approval has ended")
    return transaction.decode(row[0], Signed)


async def hand_over(transaction: Transaction, origin: int, operator: str, successor: str) -> int:
    """Replace an operator's approval on a bond, also for the bonds that rest on it. Return its `after`."""
    dropped = await transaction.rows(
        "DELETE FROM standing WHERE origin = ? AND operator = ? RETURNING id, after", origin, operator
    )
    if not dropped:
        raise Refused(Reason.NOT_FOUND, f"{operator} has no standing approval in force on this bond")
    await transaction.run(
        "INSERT OR IGNORE INTO rests SELECT bond_id, ? FROM rests WHERE standing IN (SELECT value FROM json_each(?))",
        *(successor, ValueList(name for name, _ in dropped)),
    )
    return min(int(after) for _, after in dropped)


async def drop_ended(transaction: Transaction, *, now: int) -> None:
    await transaction.run("DELETE FROM standing WHERE not_after <= ?", now)
    await transaction.run("DELETE FROM given_lately WHERE at < ?", now - limits.SIGNING_DELAY_SECONDS_MAX)


async def drop_signed_by(transaction: Transaction, ended_keys: Container[str]) -> None:
    """Delete the standing approvals whose key has ended. They count for nothing, and must not look as if they did."""
    rows = await transaction.scan("SELECT id, approval FROM standing")
    ended = (name for name, approval in rows if transaction.decode(approval, Signed).key_id in ended_keys)
    await transaction.run("DELETE FROM standing WHERE id IN (SELECT value FROM json_each(?))", ValueList(ended))


async def drop_outdated(transaction: Transaction, policy_versions: Mapping[str, int]) -> None:
    """Delete the standing approvals whose policy has changed, so that changing it back does not revive them."""
    await transaction.run(f"DELETE FROM standing WHERE {IS_OUTDATED}", versions_in_force(policy_versions))


async def bonds_resting_on(transaction: Transaction, standing_ids: Iterable[str]) -> list[str]:
    rows = await transaction.scan(
        "SELECT bond_id FROM rests WHERE standing IN (SELECT value FROM json_each(?))", ValueList(standing_ids)
    )
    return [row[0] for row in rows]


async def plain_origins(transaction: Transaction, service: str, policy_id: str, *, now: int) -> list[int]:
    """Return the service's untitled bonds that have a standing approval, oldest first."""
    origins = await transaction.column(
        "SELECT origin FROM standing CROSS JOIN bonds ON bonds.number = origin"
        " WHERE NOT of_document AND service = ? AND policy_id = ? AND +not_after > ? ORDER BY standing.number",
        *(service, policy_id, now),
    )
    return sorted(set(origins))


async def listed(transaction: Transaction, service: str | None, after: int, *, now: int) -> Page[StandingApproval]:
    rows = await transaction.rows(
        "SELECT s.number, s.id, bonds.id, bonds.service, bonds.policy_id, operator, s.item_count, not_after,"
        f" given.title, given.collection, (warned OR warn_at <= ?2) AND {_IN_USE}"
        " FROM standing s CROSS JOIN bonds ON bonds.number = s.origin LEFT JOIN editions given ON given.bond = edition"
        " WHERE s.number > ?1 AND +not_after > ?2 AND COALESCE(bonds.service = ?3, TRUE) ORDER BY 1 LIMIT ?4",
        *(after, now, service, limits.PAGE_SIZE),
    )
    in_force = [replace(StandingApproval(*row[1:-1]), ends_soon=bool(row[-1])) for row in rows]
    return Page.of(in_force, [row[0] for row in rows], after)
