"""Organizations, their attachments, and the signed changes that have been applied."""

from typing import Final

import msgspec

from bondgate_contracts.base import limits
from bondgate_contracts.orgs.records import Attachment, Org
from bondgate_contracts.wire.requests import Page
from bondgate_workers.storage.transaction import Transaction

# `org_version` has a random value that changes with every write to `orgs`, to check a copy in memory against.
V2: Final = """
CREATE TABLE orgs (number INTEGER PRIMARY KEY, slug TEXT NOT NULL UNIQUE, org BLOB NOT NULL);
CREATE TABLE org_version (version TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE attachments (
    number INTEGER PRIMARY KEY AUTOINCREMENT, org TEXT NOT NULL, kind TEXT NOT NULL, id TEXT NOT NULL,
    attachment BLOB NOT NULL, UNIQUE (org, kind, id)
);
CREATE INDEX attachments_of_org ON attachments (org, number);
CREATE TABLE applied_changes (nonce TEXT PRIMARY KEY, expires_at INTEGER NOT NULL) WITHOUT ROWID;
"""


async def version(transaction: Transaction) -> str | None:
    row = await transaction.row("SELECT version FROM org_version")
    return row[0] if row else None


async def all_orgs(transaction: Transaction) -> list[Org]:
    """Return them in the order in which they were made."""
    return [transaction.decode(data, Org) for (data,) in await transaction.scan("SELECT org FROM orgs ORDER BY number")]


async def put(transaction: Transaction, org: Org, new_version: str) -> None:
    await transaction.run(
        "INSERT INTO orgs (slug, org) VALUES (?1, ?2) ON CONFLICT (slug) DO UPDATE SET org = ?2",
        *(org.slug, msgspec.json.encode(org)),
    )
    await transaction.run("DELETE FROM org_version")
    await transaction.run("INSERT INTO org_version VALUES (?)", new_version)


async def find_attachment(transaction: Transaction, slug: str, kind: str, attachment_id: str) -> Attachment | None:
    row = await transaction.row(
        "SELECT attachment FROM attachments WHERE org = ? AND kind = ? AND id = ?", slug, str(kind), attachment_id
    )
    return transaction.decode(row[0], Attachment) if row else None


async def count_attachments(transaction: Transaction, slug: str, kind: str) -> int:
    return int(
        (await transaction.row("SELECT COUNT(*) FROM attachments WHERE org = ? AND kind = ?", slug, str(kind)))[0]
    )


async def set_attachment(
    transaction: Transaction, slug: str, kind: str, attachment_id: str, attachment: Attachment | None
) -> None:
    key = slug, str(kind), attachment_id
    await transaction.run("DELETE FROM attachments WHERE org = ? AND kind = ? AND id = ?", *key)
    if attachment:
        await transaction.run(
            "INSERT INTO attachments (org, kind, id, attachment) VALUES (?, ?, ?, ?)",
            *(*key, msgspec.json.encode(attachment)),
        )


async def attachments(transaction: Transaction, slug: str, after: int) -> Page[Attachment]:
    rows = await transaction.rows(
        "SELECT number, attachment FROM attachments WHERE org = ? AND number > ? ORDER BY number LIMIT ?",
        *(slug, after, limits.PAGE_SIZE),
    )
    return Page.of([transaction.decode(data, Attachment) for _, data in rows], [row[0] for row in rows], after)


async def mark_applied(transaction: Transaction, nonce: str, expires_at: int) -> bool:
    """Return False if the change has been applied before."""
    return bool(await transaction.count("INSERT OR IGNORE INTO applied_changes VALUES (?, ?)", nonce, expires_at))


async def delete_expired(transaction: Transaction, *, now: int) -> None:
    await transaction.run("DELETE FROM applied_changes WHERE expires_at < ?", now - 1)
