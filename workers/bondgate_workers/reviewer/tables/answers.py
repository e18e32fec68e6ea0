"""Each operator's last standing approval for an edition.

An answer for a document repeats that operator's earlier one, so one row is enough, however often the
document has been edited. A row outlasts its approval, so that the operator can sign for the same items again.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.quorum import standing_id
from bondgate_contracts.identity.signatures import Signed, Verified
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.transaction import Transaction

# `origin` is the bond on which the approval was given, which may belong to an earlier edition.
V2: Final = """
CREATE TABLE answers (
    edition INTEGER NOT NULL, operator TEXT NOT NULL, standing TEXT NOT NULL, origin INTEGER NOT NULL,
    approval BLOB NOT NULL, PRIMARY KEY (edition, operator)
);
CREATE INDEX answers_by_approval ON answers (standing);
"""


@dataclass(frozen=True)
class Answer:
    operator: str
    approval: Signed
    manifest: Signed
    text_number: int
    in_force_under: tuple[str, int] | None
    """The digest and version of its policy, unless the approval has ended."""


async def put(transaction: Transaction, origin: StoredBond, given: Verified[Approval]) -> None:
    replaced = await transaction.column(
        "DELETE FROM answers WHERE edition = ? AND operator = ? RETURNING standing", origin.edition, given.message.by
    )
    await transaction.run(
        "INSERT INTO answers VALUES (?, ?, ?, ?, ?)",
        *(origin.edition, given.message.by, standing_id(given.signed), origin.number, given.signed.encode()),
    )
    await _drop_unused(transaction, replaced)


async def of_edition(transaction: Transaction, edition: int, *, now: int) -> list[Answer]:
    rows = await transaction.rows(
        "SELECT answers.operator, answers.approval, manifest, bonds.edition, policy_digest, policy_version FROM answers"
        " JOIN bonds ON bonds.number = answers.origin LEFT JOIN standing ON standing.id = answers.standing"
        " AND not_after > ?"
        " WHERE answers.edition = ? ORDER BY answers.rowid DESC",
        *(now, edition),
    )
    return [
        Answer(
            operator,
            transaction.decode(approval, Signed),
            transaction.decode(manifest, Signed),
            text,
            digest and (digest, version),
        )
        for operator, approval, manifest, text, digest, version in rows
    ]


async def inherit(transaction: Transaction, edition: int, base: int, standing_ids: Iterable[str]) -> None:
    """Keep those of the base's approvals that the edition relies on, where their operator has given no newer one."""
    await transaction.run(
        "INSERT OR IGNORE INTO answers SELECT ?, operator, standing, origin, approval FROM answers"
        " WHERE edition = ? AND standing IN (SELECT value FROM json_each(?))",
        *(edition, base, ValueList(standing_ids)),
    )


async def drop_edition(transaction: Transaction, edition: int) -> None:
    dropped = await transaction.column("DELETE FROM answers WHERE edition = ? RETURNING standing", edition)
    await _drop_unused(transaction, dropped)


async def withdraw(transaction: Transaction, standing_ids: Iterable[str]) -> None:
    await transaction.run(
        "DELETE FROM answers WHERE standing IN (SELECT value FROM json_each(?))", ValueList(standing_ids)
    )


async def _drop_unused(transaction: Transaction, standing_ids: Iterable[str]) -> None:
    await transaction.run(
        "DELETE FROM standing WHERE id IN (SELECT value FROM json_each(?))"
        " AND NOT EXISTS (SELECT 1 FROM answers WHERE answers.standing = standing.id)",
        ValueList(standing_ids),
    )
