"""Decide what syncing does with each file and each document. These functions do no I/O."""

import math
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Literal

from bondgate.text.documents import whole_title
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Refused
from bondgate_contracts.bonds.documents import Document, EditionState, renew_at
from bondgate_contracts.bonds.queries import ReviewProgress

Change = Literal["new", "edited", "unchanged", "removed"]


class SyncedDocument(Record, frozen=True):
    title: str
    bond_id: str | None
    """None in a dry run, for what would be submitted."""
    change: Change
    state: EditionState
    """`waiting` while it needs a review. A `rejected` or `amended` file is not submitted again until it changes."""


class SkippedFile(Record, frozen=True):
    path: str
    reason: str
    is_fault: bool
    """False for what is left out on purpose, such as an ignored file or an image."""


class SyncReport(Record, frozen=True):
    collection: str
    documents: list[SyncedDocument]
    skipped: list[SkippedFile]


def as_synced(title: str, source: str, document: Document | None) -> SyncedDocument | None:
    """Return the document's entry if the reviewer already has this content, or None if it must be submitted."""
    if document is None:
        return None
    newest, current = document.newest, document.current
    if newest.source == source and newest.state in ("waiting", "rejected"):
        return SyncedDocument(title, newest.bond_id, "unchanged", newest.state)
    if newest.source == source and newest.amends and newest.state in ("unanswered", "revoked"):
        return SyncedDocument(title, newest.bond_id, "unchanged", "amended")
    if current and current.source == source:
        return SyncedDocument(
            title, current.waiting or current.latest, "unchanged", "waiting" if current.waiting else "approved"
        )
    return None


def change_of(source: str, document: Document | None) -> Change:
    """Name the change of a file that is submitted. An unchanged one goes again after a recall, or if unanswered."""
    if document is None or (document.newest.state == "retired" and not document.current):
        return "new"
    return "unchanged" if document.newest.source == source else "edited"


def abandoned_edit(source: str, document: Document | None) -> str | None:
    """Return the edition that waits for review although the file is back to what was approved."""
    is_back = document and document.current and document.current.source == source != document.newest.source
    return document.waiting_edition if document and is_back else None


def gone(documents: Iterable[Document], titles: Collection[str], kept_paths: Iterable[str]) -> list[Document]:
    """Return the documents whose file is gone. One at or under a path that could not be read stays."""
    paths = set(kept_paths)

    def is_kept(title: str) -> bool:
        path = PurePosixPath(whole_title(title))
        return not paths.isdisjoint(map(str, [path, *path.parents]))

    return [
        each
        for each in documents
        if each.is_active and each.title and each.title not in titles and not is_kept(each.title)
    ]


def holds_title(document: Document, lease_seconds: int, *, is_kept: bool, now: float) -> bool:
    """Whether a document keeps its title from another collection. In a kept one it does even while its file is away."""
    is_served = document.current is not None and now < document.current.released_at + lease_seconds
    return is_kept or is_served or document.waiting_edition is not None


def next_renewal(document: Document, lease_seconds: int) -> float:
    """Return when to renew. Never, while there is no approved edition or a renewal of it waits for review."""
    current = document.current
    return renew_at(current, lease_seconds) if current and not current.waiting else math.inf


def with_renewals(report: SyncReport, outcomes: Mapping[str, ReviewProgress | Refused]) -> SyncReport:
    """Put each renewal in the place of the bond that it renews."""
    documents, skipped = [], list(report.skipped)
    for each in report.documents:
        outcome = outcomes.get(each.bond_id or "")
        if isinstance(outcome, Refused):
            skipped.append(SkippedFile(each.title, f"it was not renewed: {outcome}", is_fault=True))
        if isinstance(outcome, ReviewProgress):
            documents.append(
                SyncedDocument(each.title, outcome.bond_id, each.change, "waiting" if outcome.pending else "approved")
            )
        else:
            documents.append(each)
    return SyncReport(report.collection, documents, skipped)
