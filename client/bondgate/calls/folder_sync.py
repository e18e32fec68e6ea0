"""Bring a collection's documents in line with its folder, and renew their leases.

The reviewer knows what has been submitted, so there is no local state to lose. All that is kept here is a cache.
"""

import asyncio
import os
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Final

from bondgate.bus.retry import Deadline, map_concurrently, retry
from bondgate.calls import sync_plan
from bondgate.calls.caller import Caller, checked_title
from bondgate.calls.editions import list_documents, next_number, renew_edition, retire_document, retire_edition
from bondgate.calls.item_ids import with_private_ids
from bondgate.calls.service import send_candidate
from bondgate.calls.status import preview_title
from bondgate.calls.sync_plan import SkippedFile, SyncedDocument, SyncReport, as_synced
from bondgate.home.collections import Collection, find_collection, run_file
from bondgate.home.edits import file_errors
from bondgate.home.locks import acquire
from bondgate.text.documents import Defaults, part_title, read_parts
from bondgate.text.folders import FileVersion, Listing, open_file
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.candidate import NewEdition, propose
from bondgate_contracts.bonds.documents import Document, GetDocumentsVersion
from bondgate_contracts.bonds.editions import Filing, document_key
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.queries import ReviewProgress
from bondgate_contracts.bonds.recall import CheckRecalledTexts
from bondgate_contracts.identity.trust import Role

# A large first sync fills the service's share of the stream, and the reviewer needs time to take it in.
_BACKLOG_SECONDS: Final = 60
_LOCK_SECONDS: Final = 120
_RECALLED: Final = "for holding a recalled text"


@dataclass(frozen=True)
class _Part:
    title: str
    source: str
    items: list[Item]
    """Empty when the part comes from the cache."""


@dataclass
class _Round:
    policy: Policy
    documents: dict[str, Document]
    """The service's documents under this policy, by key."""
    dry_run: bool
    room: int
    """How many more bonds may wait for review."""
    synced: list[SyncedDocument] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)
    submitted: set[str] = field(default_factory=set)


class FolderSync:
    def __init__(self, service: Caller, collection: Collection) -> None:
        self._service, self._collection = service, collection
        self._cache: dict[str, tuple[object, list[_Part]]] = {}

    async def documents(self) -> list[Document]:
        """Return the collection's documents as the reviewer has them."""
        return [each for each in await list_documents(self._service) if self._is_own(each)]

    async def version(self) -> int:
        """Return a number that changes when the reviewer's view of any document does."""
        return await self._service._ask(Role.REVIEWER, GetDocumentsVersion())

    async def sync(self, listing: Listing, *, dry_run: bool = False, allow_empty: bool = False) -> SyncReport:
        """Submit what is new or changed, and retire what is gone. One bad file does not stop the others."""
        async with self._one_at_a_time():
            every, policy = await self._all_documents(), self._service.home.policy(self._collection.policy_id)
            own = [each for each in every if self._is_own(each)]
            if not (listing.files or allow_empty or dry_run) and (active := sum(each.is_active for each in own)):
                cause = f"the folder has no documents, so syncing would retire {count(active, 'document')}"
                raise Refused(Reason.NOT_CONFIRMED, cause)
            waiting = sum(bool(each.waiting_edition) + bool(each.current and each.current.waiting) for each in every)
            room = self._service.home.settings.pending_bonds_max - waiting
            this = _Round(policy, {each.key: each for each in every}, dry_run, room)
            this.skipped += [SkippedFile(each.path, each.reason, each.keeps) for each in listing.skipped]
            await map_concurrently(
                lambda title: self._sync_file(this, title, listing.files[title]), list(listing.files), 4
            )
            self._cache = {title: each for title, each in self._cache.items() if title in listing.files}
            kept = [each.path for each in this.skipped if each.is_fault]
            await map_concurrently(
                partial(self._remove, this), sync_plan.gone(own, {each.title for each in this.synced}, kept)
            )
            if this.submitted:
                await self._note_outcomes(this)
        return SyncReport(
            self._collection.name,
            sorted(this.synced, key=lambda each: each.title),
            sorted(this.skipped, key=lambda each: each.path),
        )

    async def renew_due(self, documents: list[Document]) -> dict[str, ReviewProgress | Refused]:
        """Renew the leases that end soon. Return each outcome, by the id of the bond that was to be renewed."""
        lease, now = self._service.home.policy(self._collection.policy_id).lease_seconds, time.time()
        due = [each.current.latest for each in documents if each.current and now >= sync_plan.next_renewal(each, lease)]

        async def renew(latest: str) -> ReviewProgress | Refused:
            try:
                return await renew_edition(self._service, latest)
            except Refused as refusal:
                return refusal

        return dict(zip(due, await map_concurrently(renew, due), strict=True))

    async def _sync_file(self, this: _Round, title: str, version: FileVersion) -> None:
        try:
            parts = await self._parts(this, title, version)
            for part in parts:
                self._require_free_title(this, part.title)
            for part in parts:
                this.synced.append(await self._sync_part(this, part))
        except Refused as refusal:
            this.skipped.append(SkippedFile(title, str(refusal).removeprefix(title).lstrip(":, "), is_fault=True))

    async def _parts(self, this: _Round, title: str, version: FileVersion) -> list[_Part]:
        """Read a file, unless it is the version that was read before and the reviewer has all of it."""
        (read_as, parts), policy = self._cache.get(title, (None, [])), this.policy
        known = (as_synced(each.title, each.source, self._document(this, each.title)) for each in parts)
        if read_as == (version, policy.digest) and all(known):
            return parts
        folder = Path(self._collection.folder)
        split = await asyncio.to_thread(lambda: read_parts(open_file(folder, version), policy, Defaults.of(policy)))
        parts = [
            _Part(part_title(title, n), digest([items, self._collection.name]), items)
            for n, items in enumerate(split, 1)
        ]
        self._cache[title] = (version, policy.digest), [_Part(each.title, each.source, []) for each in parts]
        return parts

    async def _sync_part(self, this: _Round, part: _Part) -> SyncedDocument:
        document = self._document(this, part.title)
        if synced := as_synced(part.title, part.source, document):
            if not this.dry_run and (abandoned := sync_plan.abandoned_edit(part.source, document)):
                await retire_edition(self._service, abandoned, "its collection's file holds the approved edition")
            return synced
        items = await self._without_recalled(this.policy, part)
        note = ""
        if missing := len(part.items) - len(items):
            this.skipped.append(
                SkippedFile(part.title, f"only {count(missing, 'passage')} of it, {_RECALLED}", is_fault=False)
            )
            note = f"This leaves out {count(missing, 'passage')} of the file, {_RECALLED}."
        if not (document and document.waiting_edition):
            if this.room <= 0:
                raise Refused(
                    Reason.TOO_MANY_PENDING, "too many bonds wait for review (pending_bonds_max); sync again after one"
                )
            this.room -= 1
        change = sync_plan.change_of(part.source, document)
        if this.dry_run:
            return SyncedDocument(part.title, None, change, "waiting")
        items = await with_private_ids(
            self._service, items, {item.id for item in items}, this.policy.policy_id, part.title
        )
        edition = NewEdition(
            checked_title(part.title), next_number(document), Filing(self._collection.name, part.source)
        )
        candidate = propose(
            self._service._identity, this.policy.policy_id, items, note, secrets.token_hex(16), None, edition
        )
        await retry(partial(send_candidate, self._service, candidate), Deadline(_BACKLOG_SECONDS).pauses(), _is_backlog)
        this.submitted.add(candidate.about)
        return SyncedDocument(part.title, candidate.about, change, "waiting")

    async def _without_recalled(self, policy: Policy, part: _Part) -> list[Item]:
        """Leave out recalled items, so that a purged text does not return to the reviewer with its file."""
        with suppress(Unavailable):  # The policy filter checks the title again in any case.
            if reasons := (await preview_title(self._service, part.title, policy)).reasons:
                raise Refused(
                    Reason.POLICY_REJECTED, f"the policy refuses its name as a title, for: {', '.join(reasons)}"
                )
        recalled = await self._service._ask(Role.REVIEWER, CheckRecalledTexts([item.text for item in part.items]))
        if len(recalled) == len(part.items):
            raise Refused(Reason.NOTHING_KEPT, "all of its text has been recalled")
        return [item for position, item in enumerate(part.items) if position not in recalled]

    async def _remove(self, this: _Round, document: Document) -> None:
        if not this.dry_run:
            await retire_document(self._service, document, "its file is gone")
        this.synced.append(
            SyncedDocument(
                str(document.title),
                document.current.latest if document.current else document.newest.bond_id,
                "removed",
                "retired",
            )
        )

    async def _note_outcomes(self, this: _Round) -> None:
        """Wait until the reviewer has every candidate, so that the next command finds them. Report any it refused."""
        taken = {each.newest.bond_id for each in await self._all_documents()}
        for each in [each for each in this.synced if each.bond_id in this.submitted - taken]:
            this.synced.remove(each)
            this.skipped.append(
                SkippedFile(
                    each.title, f"the reviewer did not take it; see `bondgate status {each.bond_id}`", is_fault=True
                )
            )

    async def _all_documents(self) -> list[Document]:
        listed = partial(list_documents, self._service, drained=True)
        return await retry(listed, Deadline(_BACKLOG_SECONDS).pauses(), _is_backlog)

    def _document(self, this: _Round, title: str) -> Document | None:
        return this.documents.get(document_key(self._service.name, this.policy.policy_id, title))

    def _require_free_title(self, this: _Round, title: str) -> None:
        other = self._document(this, title)
        if other is None or other.collection is None or other.collection == self._collection.name:
            return
        owner = find_collection(self._service.home, other.collection)
        if sync_plan.holds_title(other, this.policy.lease_seconds, is_kept=bool(owner and owner.keep), now=time.time()):
            advice = "rename the file, or sync a folder that holds both, or use another service"
            raise Refused(
                Reason.ALREADY_EXISTS, f"the collection {other.collection} has a document with this title; {advice}"
            )

    def _is_own(self, document: Document) -> bool:
        return (document.collection, document.policy_id) == (self._collection.name, self._collection.policy_id)

    @asynccontextmanager
    async def _one_at_a_time(self) -> AsyncIterator[None]:
        """A publisher and a `sync` command would otherwise both submit the same edit."""
        path = run_file(self._service.home, self._collection.name, "sync.lock")
        with file_errors(self._service.home):
            descriptor = await asyncio.to_thread(acquire, path, "a sync of this collection", _LOCK_SECONDS)
        try:
            yield
        finally:
            os.close(descriptor)


def _is_backlog(error: Exception) -> bool:
    return isinstance(error, Unavailable) and error.reason in (Reason.STREAM_FULL, Reason.TIMEOUT)
