"""Read the trail as one, whether a record is in the store or in an archive."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from bondgate_contracts.audit.batches import Unbatcher, hash_of, hashes_in
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.queries import SignedRecord
from bondgate_contracts.audit.trail import RecordIndex, StoredRecord, filing_of
from bondgate_contracts.base import merkle
from bondgate_contracts.wire.requests import Page
from bondgate_workers.auditor.archive_folder import ArchivedRecord, ArchiveFolder
from bondgate_workers.auditor.tables import archives, records, tree
from bondgate_workers.auditor.tables.archives import Chunk
from bondgate_workers.auditor.tables.records import FirstRead
from bondgate_workers.storage.transaction import Transaction

R = TypeVar("R")


class WholeTrail:
    """A read that needs an archive which is missing or altered is refused as `archived`, and never answered in part."""

    def __init__(self, folder: ArchiveFolder) -> None:
        self._folder = folder
        self._last_story: tuple[Sequence[str], Sequence[Chunk], list[FirstRead]] = (), (), []
        """The archived first reads of the bonds last asked about, since every page of their story needs them."""

    async def steps(self, transaction: Transaction, bond_id: str) -> list[Event]:
        """Return a bond's events except its reads."""
        return [*await self.archived_steps(transaction, [bond_id]), *await records.steps(transaction, bond_id)]

    async def archived_steps(self, transaction: Transaction, bond_ids: Sequence[str]) -> list[Event]:
        unbatcher, wanted, found = Unbatcher(bond_ids), set(bond_ids), list[Event]()
        for chunk in await archives.chunks_of(transaction, bond_ids):
            held = (event for each in await self._read(chunk) for event in unbatcher.events_in(each.event))
            found += [event for event in held if event.bond_id in wanted and event.fact.kind != "read"]
        return found

    async def page(self, transaction: Transaction, after: int) -> Page[SignedRecord]:
        """From the very start, a page begins with the oldest archive that has not been moved away."""
        start = after or await self._moved_away(transaction)
        if chunk := await archives.chunk_with(transaction, start + 1):
            return await self._page([chunk], start, lambda _: True, _signed)
        return await records.page(transaction, None, start)

    async def stored_page(self, transaction: Transaction, after: int) -> Page[StoredRecord]:
        if chunk := await archives.chunk_with(transaction, after + 1):
            return await self._page([chunk], after, lambda _: True, _stored)
        return await records.stored_page(transaction, after)

    async def story(
        self, transaction: Transaction, bond_ids: Sequence[str], after: int, *, with_actions: bool = False
    ) -> Page[SignedRecord]:
        """These bonds' records, and perhaps those of the actions that their readers redeemed afterwards."""
        reads = await self._first_reads(transaction, bond_ids) if with_actions else {}
        wanted, hashes = set(bond_ids), set(map(hash_of, bond_ids))

        def belongs(event: Event) -> bool:
            if event.bond_id in wanted or not hashes.isdisjoint(hashes_in(event.fact)):
                return True
            filed = RecordIndex.of(event)
            return filed.kind == "redeemed" and filed.session in reads and reads[filed.session].precedes(filed)

        archived = await archives.chunks_of(transaction, bond_ids, reads.values())
        if chunks := [each for each in archived if each.last > after]:
            return await self._page(chunks, after, belongs, _signed)
        return await records.page(transaction, bond_ids, after, reads.values())

    async def roots(self, transaction: Transaction, paths: Sequence[Sequence[tuple[int, int]]]) -> list[list[str]]:
        """Return the root of each range of leaves. Nodes that were pruned are computed again from their archives."""
        ranges = list({each for path in paths for each in path})
        ends = {end for each in ranges for _, end in merkle.full_subtrees(*each)}
        nodes = await tree.nodes_at(transaction, ends)
        for end in sorted(ends):
            if end not in nodes and (chunk := await archives.chunk_with(transaction, end)):
                nodes |= {at: each for at, each in (await self._nodes_in(transaction, chunk)).items() if at in ends}
        roots = {each: merkle.root_of(tree.subtrees_in(nodes, *each)).hex() for each in ranges}
        return [[roots[each] for each in path] for path in paths]

    async def _nodes_in(self, transaction: Transaction, chunk: Chunk) -> dict[int, bytes]:
        """Only the last record of a full chunk has nodes that reach beyond the chunk, and its row is never pruned."""
        grown = await tree.frontier(transaction, chunk.first - 1)
        return {each.position: b"".join(grown.append(merkle.leaf_hash(each.data))) for each in await self._read(chunk)}

    async def _first_reads(self, transaction: Transaction, bond_ids: Sequence[str]) -> dict[str, FirstRead]:
        chunks = await archives.chunks_of(transaction, bond_ids)
        if self._last_story[:2] != (bond_ids, chunks):
            wanted, found = set(bond_ids), dict[str, FirstRead]()
            for chunk in chunks:
                filed = (RecordIndex.of(each.event) for each in await self._read(chunk) if each.event.bond_id in wanted)
                reads = (FirstRead(str(each.session), each.mark or 0, each.at) for each in filed if each.kind == "read")
                _keep_earliest(found, reads)
            self._last_story = bond_ids, chunks, list(found.values())
        firsts = {each.session: each for each in self._last_story[2]}
        _keep_earliest(firsts, await records.first_reads(transaction, bond_ids))
        return firsts

    async def _page(
        self,
        chunks: Sequence[Chunk],
        after: int,
        belongs: Callable[[Event], bool],
        row_of: Callable[[ArchivedRecord], R],
    ) -> Page[R]:
        rows, size = list[R](), 0
        for chunk in chunks[: records.ROWS_PER_PAGE // 4]:
            for each in await self._read(chunk):
                if each.position > after and belongs(each.event):
                    rows.append(row_of(each))
                    if (size := size + len(each.data)) > records.BYTES_PER_PAGE:
                        return Page(rows, each.position, more=True)
            after = chunk.last
        return Page(rows, after, more=True)

    async def _moved_away(self, transaction: Transaction) -> int:
        """Return how many records the missing archives at the start of the trail hold."""
        after = 0
        while found := await archives.page(transaction, after):
            if any(present := await asyncio.to_thread(self._folder.present, found)):
                return found[present.index(True)].first - 1
            after = found[-1].first
        return await archives.size(transaction)

    async def _read(self, chunk: Chunk) -> list[ArchivedRecord]:
        return await asyncio.to_thread(self._folder.read, chunk)


def _keep_earliest(firsts: dict[str, FirstRead], reads: Iterable[FirstRead]) -> None:
    for read in reads:
        known = firsts.get(read.session, read)
        firsts[read.session] = FirstRead(read.session, min(known.mark, read.mark), min(known.at, read.at))


def _signed(record: ArchivedRecord) -> SignedRecord:
    return SignedRecord(record.position, record.signed)


def _stored(record: ArchivedRecord) -> StoredRecord:
    return StoredRecord(record.position, record.data, None, filing_of(record.event))
