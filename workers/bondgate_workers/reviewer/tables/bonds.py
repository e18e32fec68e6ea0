"""The bonds that the reviewer holds, and their approvals."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

from msgspec.structs import replace

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.packing import pack
from bondgate_contracts.bonds.candidate import Manifest
from bondgate_contracts.bonds.queries import PendingBond
from bondgate_contracts.identity.signatures import Signed, Verified
from bondgate_contracts.wire.requests import Page
from bondgate_workers.storage import pruned
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.transaction import Transaction

# `outcome` is null while a bond is pending. `ends_at` is when it ended, or the latest that it can.
SCHEMA: Final = """
CREATE TABLE bonds (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, service TEXT NOT NULL, policy_id TEXT NOT NULL,
    item_count INTEGER NOT NULL, review_by INTEGER NOT NULL, ends_at INTEGER NOT NULL, outcome TEXT,
    manifest BLOB NOT NULL, erased BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX pending ON bonds (number) WHERE outcome IS NULL;
CREATE INDEX pending_of_service ON bonds (service, review_by) WHERE outcome IS NULL;
CREATE INDEX holding_text ON bonds (ends_at) WHERE NOT erased;
CREATE TABLE approvals (bond INTEGER NOT NULL, approval BLOB NOT NULL);
CREATE INDEX approvals_of_bond ON approvals (bond);
"""

# `purged_early` has the bonds that were purged before their candidates arrived.
# For a document, `edition` is the number of its edition's first bond. Only that one holds text; renewals share it.
V2: Final = """
CREATE TABLE purged_early (id TEXT PRIMARY KEY, asker TEXT NOT NULL) WITHOUT ROWID;
ALTER TABLE bonds ADD edition INTEGER;
CREATE INDEX texts_of_service ON bonds (service, number) WHERE NOT erased;
"""


@dataclass(frozen=True)
class StoredBond:
    number: int
    bond_id: str
    manifest: Verified[Manifest]
    outcome: str | None
    review_by: int
    approvals: list[Signed]
    edition: int | None

    @property
    def text_number(self) -> int:
        """The number under which its items are stored."""
        return self.edition or self.number

    @property
    def policy_id(self) -> str:
        return self.manifest.message.policy_id

    def is_pending(self, now: int) -> bool:
        return self.outcome is None and now <= self.review_by

    def require_pending(self, now: int) -> None:
        if self.outcome is not None:
            raise Refused(Reason.ALREADY_DECIDED, f"the bond is no longer pending: it was {self.outcome}")
        if not self.is_pending(now):
            raise Refused(Reason.REVIEW_EXPIRED, "the review window has ended; the service can submit again")


async def add(
    transaction: Transaction, bond_id: str, manifest: Verified[Manifest], review_by: int, renews: int | None = None
) -> StoredBond | None:
    """Store a new bond, or return None if it is already stored. `renews` is the number of a renewal's edition."""
    about = manifest.message
    if await pruned.contains(transaction, bond_id):
        return None
    added = await transaction.row(
        "INSERT OR IGNORE INTO bonds (id, service, policy_id, item_count, review_by, ends_at, manifest)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6) RETURNING number",
        *(bond_id, about.service, about.policy_id, len(about.items), review_by, pack(manifest.signed.encode())),
    )
    if not added:
        return None
    edition = (renews or added[0]) if about.edition else None
    if edition:
        await transaction.run(
            "UPDATE bonds SET edition = ?, erased = ? WHERE number = ?", edition, bool(renews), added[0]
        )
    return StoredBond(added[0], bond_id, manifest, None, review_by, [], edition)


async def require_below_pending_limit(transaction: Transaction, service: str, most: int, *, now: int) -> None:
    (count,) = await transaction.row(
        "SELECT COUNT(*) FROM bonds WHERE service = ? AND review_by >= ? AND outcome IS NULL", service, now
    )
    if count > most:
        raise Refused(
            Reason.TOO_MANY_PENDING, f"{service} has {most:,} bonds pending, which is its limit (pending_bonds_max)"
        )


async def get(transaction: Transaction, bond_id: str) -> StoredBond:
    row = await transaction.row("SELECT number, manifest, outcome, review_by, edition FROM bonds WHERE id = ?", bond_id)
    if row is None and await pruned.contains(transaction, bond_id):
        raise Refused(Reason.TEXT_ERASED, "the bond ended long ago, and the reviewer has erased its text and pruned it")
    if row is None:
        raise Refused(Reason.UNKNOWN_BOND, f"no bond with the id {bond_id} is known here")
    signed = transaction.decode(row[1], Signed)
    manifest = Verified(transaction.decode(signed.payload, Manifest), signed)
    stored = await transaction.column("SELECT approval FROM approvals WHERE bond = ? ORDER BY rowid", row[0])
    approvals = [transaction.decode(each, Signed) for each in stored]
    return StoredBond(row[0], bond_id, manifest, row[2], row[3], approvals, row[4])


async def set_manifest(transaction: Transaction, bond: StoredBond, manifest: Signed) -> None:
    await transaction.run("UPDATE bonds SET manifest = ? WHERE number = ?", manifest.encode(), bond.number)


async def add_approval(transaction: Transaction, bond: StoredBond, approval: Signed) -> None:
    if len(bond.approvals) >= limits.APPROVALS_MAX:
        raise Refused(Reason.TOO_LARGE, f"a bond takes {limits.APPROVALS_MAX} approvals at most; submit it again")
    await transaction.run("INSERT INTO approvals VALUES (?, ?)", bond.number, pack(approval.encode()))


async def decide(transaction: Transaction, bond: StoredBond, *, ends_at: int) -> None:
    """A renewal keeps its edition's text from being erased."""
    await transaction.run(
        "UPDATE bonds SET outcome = 'decided', ends_at = ? WHERE number IN (?, ?)", ends_at, bond.number, bond.edition
    )


async def end(transaction: Transaction, bond_ids: Iterable[str], outcome: str, *, now: int) -> None:
    await transaction.run(
        "UPDATE bonds SET outcome = COALESCE(outcome, ?), ends_at = LEAST(ends_at, ?)"
        " WHERE id IN (SELECT value FROM json_each(?))",
        *(outcome, now, ValueList(bond_ids)),
    )


async def pending(transaction: Transaction, service: str | None, after: int, *, now: int) -> Page[PendingBond]:
    rows = await transaction.rows(
        "SELECT bonds.number, id, service, policy_id, item_count, review_by, title, collection,"
        " COALESCE(edition != bonds.number, FALSE)"
        " FROM bonds LEFT JOIN editions ON editions.bond = edition WHERE outcome IS NULL"
        " AND bonds.number > ? AND review_by >= ? AND COALESCE(service = ?, TRUE) ORDER BY bonds.number LIMIT ?",
        *(after, now, service, limits.PAGE_SIZE),
    )
    return Page.of(
        [replace(PendingBond("bond", *row[1:-1]), is_renewal=bool(row[-1])) for row in rows],
        [row[0] for row in rows],
        after,
    )


async def earlier(transaction: Transaction, bond: StoredBond) -> list[str]:
    """Return a few of the service's recent bonds: those that share the most item ids with this one, newest first."""
    return await transaction.column(
        "SELECT id FROM (SELECT id, number FROM bonds WHERE number < ?1 AND service = ?2 AND NOT erased"
        " ORDER BY number DESC LIMIT 200) recent ORDER BY (SELECT COUNT(*) FROM items WHERE bond = number"
        # `IS TRUE` makes PostgreSQL hash the list once, instead of scanning it for each item.
        " AND (items.id IN (SELECT id FROM items WHERE bond = ?1)) IS TRUE) DESC, number DESC LIMIT 5",
        *(bond.number, bond.manifest.message.service),
    )


async def number_if_holding_text(transaction: Transaction, bond_id: str, service: str | None) -> int | None:
    row = await transaction.row(
        "SELECT number FROM bonds WHERE id = ? AND NOT erased AND COALESCE(service = ?, TRUE)", bond_id, service
    )
    return row[0] if row else None


async def past_retention(transaction: Transaction, ended_before: float) -> list[int]:
    """Return the numbers of some bonds whose text is due to be erased."""
    return await transaction.column(
        "SELECT number FROM bonds WHERE NOT erased AND ends_at < ? LIMIT 500", math.ceil(ended_before)
    )


async def purge_on_arrival(transaction: Transaction, bond_id: str, asker: str) -> None:
    if await pruned.contains(transaction, bond_id):
        return
    await transaction.run(
        "INSERT OR IGNORE INTO purged_early SELECT ?1, ?2 WHERE NOT EXISTS (SELECT 1 FROM bonds WHERE id = ?1)",
        bond_id,
        asker,
    )


async def purged_by(transaction: Transaction, bond_id: str) -> str | None:
    """Return who purged a bond before it arrived, if anyone did."""
    return next(iter(await transaction.column("SELECT asker FROM purged_early WHERE id = ?", bond_id)), None)


async def approvals_of(transaction: Transaction, bond_ids: Iterable[str]) -> list[Signed]:
    rows = await transaction.column(
        "SELECT approval FROM approvals JOIN bonds ON number = bond WHERE id IN (SELECT value FROM json_each(?))",
        ValueList(bond_ids),
    )
    return [transaction.decode(row, Signed) for row in rows]
