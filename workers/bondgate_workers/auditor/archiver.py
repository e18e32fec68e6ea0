"""Move the oldest records of the trail to an archive, and prune the bonds that have no others."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Final

from bondgate_contracts.audit import events
from bondgate_contracts.audit.archives import ArchiveHead
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.queries import ArchiveTrail, ListArchives, ListedArchive, NoteCopied
from bondgate_contracts.audit.trail import RecordIndex
from bondgate_contracts.base import limits, merkle
from bondgate_contracts.base.errors import Refused
from bondgate_contracts.base.packing import unpack
from bondgate_contracts.identity.signatures import Verified
from bondgate_contracts.identity.trust import Participant
from bondgate_contracts.wire.requests import Page
from bondgate_workers.auditor.archive_folder import ArchivedRecord, ArchiveFolder
from bondgate_workers.auditor.tables import archives, bonds, records, tree
from bondgate_workers.auditor.tables.archives import Chunk
from bondgate_workers.runtime.retention import BONDS_PER_STEP, DAY_SECONDS
from bondgate_workers.runtime.worker import Handlers, Worker
from bondgate_workers.storage.schema import store_fault
from bondgate_workers.storage.transaction import Transaction

_RECORDS_MAX: Final = 32 * tree.CHUNK_RECORDS
_LOOK_SECONDS_MAX: Final = 600


class Archiver:
    def __init__(self, auditor: Worker, folder: ArchiveFolder, grow_tree: Callable[[], Awaitable[None]]) -> None:
        self._auditor, self._folder, self._grow_tree = auditor, folder, grow_tree
        self._lock = asyncio.Lock()
        self._looked_at = 0

    def handlers(self) -> Handlers:
        return {ArchiveTrail: self.archive_trail, ListArchives: self.list_archives, NoteCopied: self.note_copied}

    async def prune(self, ended_before: int) -> bool:
        """Let records wait up to a tenth longer, and a day at most, so that a quiet trail makes few files."""
        now = self._auditor.confirmed_now()
        slack = min((now - ended_before) / 10, DAY_SECONDS)
        if ended_before > 0 and abs(now - self._looked_at) >= min(slack, _LOOK_SECONDS_MAX):
            if await self._archive(ended_before, once_any_before=ended_before - slack):
                return True
            self._looked_at = now
        async with self._auditor.store.transaction() as transaction:
            return await bonds.prune(transaction, ended_before, BONDS_PER_STEP, now=now)

    async def archive_trail(self, query: ArchiveTrail, _operator: Participant) -> bool:
        before = self._auditor.clock() - query.age_seconds
        return await self._archive(before, once_any_before=before, up_to=query.size)

    async def list_archives(self, query: ListArchives, _operator: Participant) -> Page[ListedArchive]:
        async with self._auditor.store.transaction() as transaction:
            found = await archives.page(transaction, query.after)
        present = await asyncio.to_thread(self._folder.present, found)
        rows = [ListedArchive(each.head, each.is_copied, there) for each, there in zip(found, present, strict=True)]
        return Page(rows, found[-1].first if found else query.after, more=bool(found))

    async def note_copied(self, query: NoteCopied, _operator: Participant) -> None:
        async with self._auditor.store.transaction() as transaction:
            await archives.note_copied(transaction, query.first, query.last)

    async def _archive(self, before: float, *, once_any_before: float, up_to: int = 2**62) -> bool:
        """Write one archive, and return whether anything was due. Rows go only once their file is on disk."""
        auditor = self._auditor
        async with self._lock:
            await self._grow_tree()
            async with auditor.store.transaction() as transaction:
                start, up_to = await archives.size(transaction), min(up_to, await tree.size(transaction))
                last, oldest = await records.last_due(transaction, before, up_to, _RECORDS_MAX)
                if last <= start or (oldest > once_any_before and last - start < _RECORDS_MAX):
                    return False
                rows = await records.packed(transaction, start, min(last, start + _RECORDS_MAX))
                ends = [await tree.frontier(transaction, size) for size in (start, start + len(rows))]
            head, trail, chunks = await asyncio.to_thread(self._write, rows, *ends)
            async with auditor.store.transaction() as transaction:
                await _move(transaction, head, trail, chunks)
        return True

    def _write(
        self, rows: Sequence[bytes], grown: merkle.Frontier, expected: merkle.Frontier
    ) -> tuple[Verified[ArchiveHead], list[ArchivedRecord], list[Chunk]]:
        """Sign only records that still match the tree, so that an archive cannot hide an edit."""
        auditor, trail = self._auditor, []
        altered = store_fault(auditor.name, "the trail has been altered; run `bondgate audit verify`")
        for data in map(unpack, rows):
            grown.append(merkle.leaf_hash(data))
            try:
                trail.append(ArchivedRecord.of(grown.size, data))
            except Refused:
                raise altered from None
        if not trail or grown.subtrees != expected.subtrees:
            raise altered
        about = ArchiveHead.of(
            auditor.name, [Verified(each.event, each.signed) for each in trail], grown, now=auditor.now()
        )
        head = Verified(about, auditor.identity().sign(about))
        return head, trail, self._folder.write(head, trail)


async def _move(
    transaction: Transaction, head: Verified[ArchiveHead], trail: Sequence[ArchivedRecord], chunks: Sequence[Chunk]
) -> None:
    about = head.message
    await archives.add(transaction, head.signed, chunks)
    await archives.add_numbers(transaction, about.numbers)
    await archives.add_revoked_keys(transaction, about.revoked_keys)
    for chunk in chunks:
        held = trail[chunk.first - about.first : chunk.last - about.first + 1]
        await archives.index(transaction, chunk, [RecordIndex.of(each.event) for each in held])
        await bonds.note_archived(transaction, _endings(each.event for each in held))
        await asyncio.sleep(0)
    await tree.prune(transaction, about.first, about.last)
    await records.delete_up_to(transaction, about.last)


def _endings(trail: Iterable[Event]) -> list[bonds.Ending]:
    found: dict[str, bonds.Ending] = {}
    for event in trail:
        if bond_id := event.bond_id:
            known = found.get(bond_id) or bonds.Ending(bond_id, None, 0, was_read=False)
            is_submitted = isinstance(event.fact, events.Submitted)
            found[bond_id] = bonds.Ending(
                bond_id,
                events.deadline_in(event.fact) or known.deadline,
                event.at + limits.CANDIDATE_WAIT_SECONDS_MAX if is_submitted else known.otherwise,
                known.was_read or isinstance(event.fact, events.Served),
            )
    return list(found.values())
