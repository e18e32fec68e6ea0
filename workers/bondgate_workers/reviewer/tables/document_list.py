"""List each document with its newest edition, and with the approved one if that can still be renewed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bondgate_contracts.base import limits
from bondgate_contracts.bonds.documents import CurrentEdition, Document, ListDocuments, SubmittedEdition
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.identity.trust import Trust
from bondgate_contracts.wire.requests import Page
from bondgate_workers.reviewer.tables.editions import Terms
from bondgate_workers.storage.transaction import Transaction


@dataclass(frozen=True)
class InForce:
    policies: Mapping[str, int]
    """The version of each policy, by its digest."""
    trust: Trust
    revoked_keys: frozenset[str]
    now: int


async def page(
    transaction: Transaction, service: str | None, query: ListDocuments, in_force: InForce
) -> Page[Document]:
    key_matches = "key = ?4" if query.key else "CAST(?4 AS TEXT) IS NULL"
    rows = await transaction.rows(
        "SELECT d.number, key, COALESCE(new.title, old.title), d.service, d.policy_id,"
        " COALESCE(old.collection, new.collection),"
        " submitted.id, new.serial, new.source, submitted.review_by, submitted.outcome, new.ended, new.amends,"
        " submitted.manifest,"
        " first.id, old.source, old.latest, old.released_at, old.terms,"
        " CASE WHEN renewal.outcome IS NULL AND renewal.review_by >= ?1 THEN renewal.id END"
        " FROM documents d CROSS JOIN editions new ON new.bond = newest"
        " CROSS JOIN bonds submitted ON submitted.number = newest"
        " LEFT JOIN editions old ON old.bond = approved AND old.ended IS NULL"
        " AND EXISTS (SELECT 1 FROM candidates WHERE bond = approved) LEFT JOIN bonds first ON first.number = old.bond"
        " LEFT JOIN bonds renewal ON renewal.id = old.waiting"
        f" WHERE d.number > ?2 AND COALESCE(d.service = ?3, TRUE) AND {key_matches}"
        " ORDER BY d.number LIMIT ?5",
        *(in_force.now, query.after, service, query.key, limits.PAGE_SIZE),
    )
    return Page.of([_document(transaction, row[1:], in_force) for row in rows], [row[0] for row in rows], query.after)


def _document(transaction: Transaction, row: Any, in_force: InForce) -> Document:
    key, title, service, policy_id, collection = row[:5]
    newest, current = _submitted(transaction, row[5:13], in_force), _current(transaction, row[13:], in_force)
    return Document(key, title, service, policy_id, collection, newest, current)


def _submitted(transaction: Transaction, row: Any, in_force: InForce) -> SubmittedEdition:
    bond_id, serial, source, review_by, outcome, ended, amends, manifest = row
    state: Any = "approved" if outcome == "decided" else "unanswered"
    if in_force.revoked_keys and transaction.decode(manifest, Signed).key_id in in_force.revoked_keys:
        state = "revoked"
    elif outcome is None and in_force.now <= review_by:
        state = "waiting"
    return SubmittedEdition(bond_id, serial, source, ended or state, review_by, amends)


def _current(transaction: Transaction, row: Any, in_force: InForce) -> CurrentEdition | None:
    """An edition that rests on a revoked key is not renewed, but submitted again."""
    bond_id, source, latest, released_at, stored, waiting = row
    if bond_id is None or not in_force.revoked_keys.isdisjoint((terms := transaction.decode(stored, Terms)).keys):
        return None
    holds = in_force.policies.get(terms.policy_digest) == terms.policy_version and in_force.trust.has_keys(terms.keys)
    return CurrentEdition(bond_id, source, latest, released_at if holds else 0, waiting)
