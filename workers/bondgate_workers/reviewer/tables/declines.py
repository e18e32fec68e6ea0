"""The texts that operators have declined in each document. A row outlasts the edition and the approval."""

from collections.abc import Iterable
from typing import Final

from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.quorum import standing_id
from bondgate_contracts.identity.signatures import Verified
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.transaction import LISTED, Transaction

# `operator` declined the text first. Other operators' approvals only repeat that, and leave the row alone.
# `approval` is that operator's last approval that declined it, and `bond_id` the bond that it was given for.
V2: Final = """
CREATE TABLE declines (
    document TEXT NOT NULL, text_digest TEXT NOT NULL, operator TEXT NOT NULL, approval TEXT NOT NULL,
    bond_id TEXT NOT NULL, PRIMARY KEY (document, text_digest)
) WITHOUT ROWID;
CREATE INDEX declines_by_approval ON declines (approval);
"""


async def of_document(transaction: Transaction, document: str) -> dict[str, str]:
    """Return the operator who declined each text, by the text's digest."""
    return dict(await transaction.rows("SELECT text_digest, operator FROM declines WHERE document = ?", document))


async def in_other_documents(transaction: Transaction, document: str) -> dict[str, str]:
    """Return a bond in which each text was declined, among the same service's documents under the same policy."""
    return dict(
        await transaction.rows(
            "SELECT text_digest, MAX(bond_id) FROM documents own CROSS JOIN declines ON document != own.key"
            " CROSS JOIN documents other ON other.key = document"
            " WHERE own.key = ? AND other.service = own.service AND other.policy_id = own.policy_id"
            " GROUP BY text_digest",
            document,
        )
    )


async def add(
    transaction: Transaction, document: str, texts: Iterable[str], given: Verified[Approval], bond_id: str
) -> None:
    operator, approval_id = given.message.by, standing_id(given.signed)
    await transaction.run_each(
        "INSERT INTO declines VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (document, text_digest)"
        " DO UPDATE SET approval = ?4, bond_id = ?5 WHERE declines.operator = ?3",
        [(document, text, operator, approval_id, bond_id) for text in texts],
    )


async def lift(transaction: Transaction, document: str, texts: Iterable[str]) -> None:
    await transaction.run(
        f"DELETE FROM declines WHERE text_digest IN {LISTED} AND document = ?2", ValueList(texts), document
    )


async def copy(transaction: Transaction, document: str, from_edition: int) -> None:
    """Give a renamed or copied document the declines of the one that it came from."""
    await transaction.run(
        "INSERT OR IGNORE INTO declines SELECT ?, text_digest, operator, approval, bond_id FROM declines"
        " WHERE document = (SELECT document FROM editions WHERE bond = ?)",
        *(document, from_edition),
    )


async def withdraw(transaction: Transaction, approval_ids: Iterable[str]) -> None:
    await transaction.run(f"DELETE FROM declines WHERE approval IN {LISTED}", ValueList(approval_ids))
