"""The reviewer's archive: the ids, digests and salts of pruned bonds' items, and no text.

Each day has a file of JSON lines. It grows by one gzip member at a time, which can be read alone from its offset.
"""

import asyncio
import gzip
import os
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

import msgspec

from bondgate.home.private_files import sync_folder
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.recall import TextMatch
from bondgate_workers.reviewer.tables import bonds, items, retention
from bondgate_workers.reviewer.tables.retention import ArchivedItem, EndedBond, Place
from bondgate_workers.runtime.retention import BONDS_PER_STEP, DAY_SECONDS
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction

_MEMBER_BYTES_MAX: Final = 2**20


class _Line(Record, frozen=True):
    bond_id: str
    items: list[ArchivedItem]


class ItemArchive:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._folder = worker, worker.home.archive_folder(worker.name)

    async def prune(self, ended_before: int) -> bool:
        """The archive is synced before the rows are deleted. After a crash between the two, it has a bond twice."""
        now = self._worker.now()
        async with self._worker.store.transaction() as transaction:
            if (ended := await retention.take_due(transaction, ended_before, BONDS_PER_STEP, now=now)) is None:
                return False
            with_items = [each for each in ended if each.items]
            place = await asyncio.to_thread(self._append, with_items, now // DAY_SECONDS) if with_items else None
            await retention.prune(transaction, ended, place)
        return True

    async def salts(self, transaction: Transaction, bond_id: str) -> list[str]:
        if isinstance(place := await retention.items_place(transaction, bond_id), Place):
            if (archived := await self._items(bond_id, place)) is None:
                raise Refused(Reason.ARCHIVED, f"the items' salts are archived; {self._advice(place)}")
            return [each.salt for each in archived]
        return await items.salts(transaction, place or (await bonds.get(transaction, bond_id)).text_number)

    async def fingerprint_of(self, transaction: Transaction, digest_prefix: str) -> bytes:
        """Resolve an item's digest, also among the pruned bonds."""
        try:
            return await items.fingerprint_of(transaction, digest_prefix)
        except Refused as refusal:
            if refusal.reason is not Reason.UNKNOWN_ITEM:
                raise
            failure, found = refusal, set[str]()
        for each in await retention.with_digest(transaction, digest_prefix):
            if (archived := await self._items(each.bond_id, each.place)) is None:
                failure = Refused(
                    Reason.UNKNOWN_ITEM, f"the item is archived; use --text, or {self._advice(each.place)}"
                )
            elif (item := archived[each.position]).digest.startswith(digest_prefix):
                found.add(item.fingerprint)
                if len(digest_prefix) == len(item.digest):
                    break
        if len(found) > 1:
            raise items.ambiguous_digest(digest_prefix)
        if not found:
            raise failure
        return bytes.fromhex(found.pop())

    async def matches(self, transaction: Transaction, text: str, most: int) -> list[TextMatch]:
        """Find pruned items by their whole text. Without the archive file, only the start of a digest is known."""
        found = []
        for _, each in (await retention.with_texts(transaction, [items.fingerprint_bytes(text)]))[:most]:
            archived = await self._items(each.bond_id, each.place)
            item = archived[each.position] if archived else None
            found.append(
                TextMatch(each.bond_id, item.id if item else "archived", item.digest if item else each.digest_start)
            )
        return found

    async def _items(self, bond_id: str, place: Place) -> list[ArchivedItem] | None:
        """Return None if the file has been moved away, or is damaged."""
        with suppress(OSError, zlib.error, msgspec.DecodeError):
            for line in (await asyncio.to_thread(self._read, place)).splitlines():
                if bond_id.encode() in line and (entry := msgspec.json.decode(line, type=_Line)).bond_id == bond_id:
                    return entry.items
        return None

    def _read(self, place: Place) -> bytes:
        with self._file(place.day).open("rb") as file:
            file.seek(place.offset)
            return zlib.decompressobj(wbits=31).decompress(file.read(_MEMBER_BYTES_MAX))

    def _append(self, ended: list[EndedBond], day: int) -> Place:
        lines = b"".join(msgspec.json.encode(_Line(each.bond_id, each.items)) + b"\n" for each in ended)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self._file(day), "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            offset = file.tell()
            file.write(gzip.compress(lines, compresslevel=4))
            file.flush()
            os.fsync(file.fileno())
        if not offset:
            sync_folder(self._folder)
        return Place(day, offset)

    def _file(self, day: int) -> Path:
        return self._folder / f"items-{datetime.fromtimestamp(day * DAY_SECONDS, UTC):%Y-%m-%d}.jsonl.gz"

    def _advice(self, place: Place) -> str:
        return f"put {self._file(place.day).name} back in the reviewer's state/archive/{self._worker.name}"
