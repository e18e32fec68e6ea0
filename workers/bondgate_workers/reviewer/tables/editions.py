"""Documents and their editions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Final

import msgspec

from bondgate_contracts.base.encoding import Record
from bondgate_contracts.bonds.editions import Filing, document_key
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.transaction import LISTED, Transaction

# An edition is named by the number of its first bond. `documents.approved` is the newest that has left review.
# `base` is the edition that it was reviewed against, and `parent` the nearest one that it descends from.
# `latest` and `waiting` are its newest decided bond and its newest renewal that needed review.
# `recalled` says that it was revoked for holding, or descending from, a recalled text, and not for its own sake.
# `was_retired` stays set when a later end replaces the retirement.
V2: Final = """
CREATE TABLE documents (
    number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, service TEXT NOT NULL, policy_id TEXT NOT NULL,
    newest INTEGER NOT NULL, approved INTEGER UNIQUE
);
CREATE TABLE editions (
    bond INTEGER PRIMARY KEY, document TEXT NOT NULL, serial INTEGER NOT NULL, title TEXT, collection TEXT,
    source TEXT NOT NULL, base INTEGER, parent INTEGER, ended TEXT, recalled BOOLEAN NOT NULL DEFAULT FALSE,
    latest TEXT, waiting TEXT, released_at INTEGER, terms BLOB, amends TEXT,
    was_retired BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX editions_of_document ON editions (document, serial);
CREATE INDEX editions_of_base ON editions (base);
CREATE INDEX children_of_edition ON editions (parent);
CREATE INDEX pending_of_edition ON bonds (edition) WHERE outcome IS NULL AND edition IS NOT NULL;
"""
# A restore may have lost a revocation, so its documents are reviewed in full again.
ON_NEW_EPOCH: Final = (
    "UPDATE editions SET ended = CASE ended WHEN 'rejected' THEN ended ELSE 'revoked' END, recalled = FALSE",
)


class Terms(Record, frozen=True):
    """What an edition's newest bond depends on. If the policy changes or a key ends, so does that bond."""

    policy_digest: str
    policy_version: int
    keys: list[str]


@dataclass(frozen=True)
class StoredEdition:
    number: int
    bond_id: str
    document: str
    serial: int
    """The edition's own number, from its manifest."""
    ended: str | None
    recalled: bool
    was_retired: bool
    waiting: str | None
    base: int | None
    """Until it has left review, this is the document's approved edition, which can change."""
    is_current: bool


async def add(transaction: Transaction, bond: StoredBond, title: str, filing: Filing, renamed: int | None) -> None:
    manifest = bond.manifest.message
    key, serial = (
        document_key(manifest.service, manifest.policy_id, title),
        manifest.edition and manifest.edition.number,
    )
    await transaction.run(
        "INSERT INTO editions (bond, document, serial, title, collection, source, base, amends)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(bond.number, key, serial, title, filing.collection, filing.source, renamed),
        manifest.amends and manifest.amends.bond_id,
    )
    await transaction.run(
        "INSERT INTO documents (key, service, policy_id, newest) VALUES (?1, ?2, ?3, ?4) ON CONFLICT (key)"
        " DO UPDATE SET newest = ?4 WHERE ?5 > (SELECT serial FROM editions WHERE bond = documents.newest)",
        *(key, manifest.service, manifest.policy_id, bond.number, serial),
    )


async def get(transaction: Transaction, edition: int) -> StoredEdition:
    found = StoredEdition(
        *await transaction.row(
            "SELECT bond, id, document, serial, ended, recalled, was_retired, waiting,"
            " CASE WHEN latest IS NULL THEN COALESCE(approved, base) ELSE base END, COALESCE(approved = bond, FALSE)"
            " FROM editions JOIN bonds ON bonds.number = bond JOIN documents ON key = document WHERE bond = ?",
            edition,
        )
    )
    # SQLite gives 0 or 1.
    return replace(
        found, recalled=bool(found.recalled), was_retired=bool(found.was_retired), is_current=bool(found.is_current)
    )


async def newest_serial(transaction: Transaction, key: str, *, approved: bool) -> int:
    """Return the number of the document's newest edition, or of its approved one. It is -1 if there is none."""
    column = "approved" if approved else "newest"
    row = await transaction.row(f"SELECT serial FROM documents JOIN editions ON bond = {column} WHERE key = ?", key)
    return row[0] if row else -1


async def was_compared_with(transaction: Transaction, key: str, base: int) -> bool:
    return bool(await transaction.row("SELECT 1 FROM editions WHERE document = ? AND base = ? LIMIT 1", key, base))


async def approved(transaction: Transaction, key: str) -> list[int]:
    """Return the document's approved edition, if it has one."""
    return await transaction.column("SELECT approved FROM documents WHERE key = ? AND approved IS NOT NULL", key)


async def pending_before(transaction: Transaction, edition: StoredEdition) -> list[tuple[str, int, bool]]:
    """Return each pending bond of the document's older editions: its id, its edition, and if it is a renewal."""
    return await transaction.rows(
        "SELECT id, edition, bonds.number != edition FROM editions CROSS JOIN bonds ON edition = bond"
        " WHERE document = ? AND serial <= ? AND bond != ? AND outcome IS NULL AND edition IS NOT NULL",
        *(edition.document, edition.serial, edition.number),
    )


async def pending_against(transaction: Transaction, edition: StoredEdition) -> list[str]:
    """Return the pending bonds of this edition's document, and of those that were renamed or copied from it."""
    return await transaction.column(
        "SELECT id FROM editions CROSS JOIN bonds ON edition = bond"
        " WHERE (document = ? OR base = ?) AND outcome IS NULL AND edition IS NOT NULL ORDER BY bonds.number",
        *(edition.document, edition.number),
    )


async def nearest_unrevoked(transaction: Transaction, edition: StoredEdition) -> int | None:
    """Return this edition, or else the nearest one that it descends from and that is not revoked."""
    row = await transaction.row(
        "WITH RECURSIVE above (number, next, ended) AS (SELECT bond, parent, ended FROM editions WHERE bond = ?"
        " UNION SELECT bond, parent, editions.ended FROM above JOIN editions ON bond = next"
        " WHERE above.ended = 'revoked') SELECT number FROM above WHERE COALESCE(ended, '') != 'revoked'",
        edition.number,
    )
    return row[0] if row else None


async def approve(transaction: Transaction, edition: StoredEdition, parent: int | None) -> None:
    await transaction.run(
        "UPDATE editions SET base = ?, parent = ? WHERE bond = ?", edition.base, parent, edition.number
    )
    await transaction.run("UPDATE documents SET approved = ? WHERE key = ?", edition.number, edition.document)


async def note_release(transaction: Transaction, bond: StoredBond, terms: Terms, *, now: int) -> None:
    await transaction.run(
        "UPDATE editions SET latest = ?, released_at = ?, terms = ? WHERE bond = ?",
        *(bond.bond_id, now, msgspec.json.encode(terms), bond.edition),
    )


async def note_waiting(transaction: Transaction, renewal: StoredBond) -> None:
    await transaction.run("UPDATE editions SET waiting = ? WHERE bond = ?", renewal.bond_id, renewal.edition)


async def end(transaction: Transaction, bond_ids: Iterable[str], how: str) -> bool:
    """End the editions that these bonds belong to, and return whether there were any.

    Any end replaces a retirement. Revoking an edition that was released replaces the end of one of its renewals.
    """
    return bool(
        await transaction.count(
            "UPDATE editions SET ended = ?2, was_retired = was_retired OR ?2 = 'retired'"
            f" WHERE bond IN (SELECT edition FROM bonds WHERE id IN {LISTED})"
            " AND (COALESCE(ended, 'retired') = 'retired' OR ?2 = 'revoked' AND latest IS NOT NULL"
            f" AND bond IN (SELECT number FROM bonds WHERE id IN {LISTED}))",
            *(ValueList(bond_ids), how),
        )
    )


async def pending_of_ended(transaction: Transaction) -> list[str]:
    return await transaction.column(
        "SELECT id FROM bonds CROSS JOIN editions ON bond = edition"
        " WHERE outcome IS NULL AND edition IS NOT NULL AND ended IS NOT NULL"
    )


async def mark_recalled(transaction: Transaction, bond_ids: Iterable[str]) -> None:
    """Note that a recall of a text is about to revoke these bonds' editions, and those that descend from them."""
    await transaction.run(
        "UPDATE editions SET recalled = TRUE WHERE COALESCE(ended, 'retired') = 'retired' AND bond IN ("
        f"WITH RECURSIVE below (edition) AS (SELECT edition FROM bonds WHERE id IN {LISTED}"
        " UNION SELECT bond FROM below JOIN editions ON parent = edition) SELECT edition FROM below)",
        ValueList(bond_ids),
    )


async def titles(transaction: Transaction, bond_ids: Iterable[str], service: str | None) -> dict[str, str]:
    return dict(
        await transaction.rows(
            f"SELECT id, title FROM bonds JOIN editions ON bond = edition WHERE id IN {LISTED}"
            " AND title IS NOT NULL AND COALESCE(service = ?2, TRUE)",
            *(ValueList(bond_ids), service),
        )
    )


async def replaced_lately(transaction: Transaction, key: str, service: str | None, *, now: int) -> list[str]:
    return await transaction.column(
        "SELECT id FROM editions CROSS JOIN bonds ON bonds.number = bond CROSS JOIN documents ON key = document"
        " WHERE document = ? AND bond != approved AND latest IS NOT NULL AND ended IS NULL AND ends_at > ?"
        " AND COALESCE(bonds.service = ?, TRUE)",
        *(key, now, service),
    )
