"""The reviewer's archive: the ids, digests and salts of pruned bonds' items as JSON lines, and no text."""

import asyncio
import zlib
from collections.abc import Collection
from contextlib import suppress

import msgspec

from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.recall import TextMatch
from bondgate_workers.reviewer.archive_folder import ItemFolder
from bondgate_workers.reviewer.tables import bonds, items, matches, retention
from bondgate_workers.reviewer.tables.matches import Holder
from bondgate_workers.reviewer.tables.retention import ArchivedItem, EndedBond, Place
from bondgate_workers.runtime.retention import BONDS_PER_STEP, DAY_SECONDS
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction


class _Line(Record, frozen=True):
    bond_id: str
    items: list[ArchivedItem]


class ItemArchive:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._folder = worker, ItemFolder(worker.home.archive_folder(worker.name))
        self._swept_at = 0

    async def prune(self, ended_before: int) -> bool:
        """The archive is synced before the rows are deleted. After a crash between the two, it has a bond twice."""
        now = self._worker.now()
        async with self._worker.store.transaction() as transaction:
            if (ended := await retention.take_due(transaction, ended_before, BONDS_PER_STEP, now=now)) is None:
                if ended_before > 0 and abs(now - self._swept_at) >= DAY_SECONDS:
                    await retention.drop_stale_reliance(transaction)
                    self._swept_at = now
                return False
            with_items = [each for each in ended if each.items]
            place = await self._append(transaction, with_items, now) if with_items else None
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
            return await matches.fingerprint_of(transaction, digest_prefix)
        except Refused as refusal:
            if refusal.reason is not Reason.UNKNOWN_ITEM:
                raise
            failure, found = refusal, set[str]()
        unread: Unavailable | None = None
        for each in await retention.with_digest(transaction, digest_prefix):
            try:
                archived = await self._items(each.bond_id, each.place)
            except Unavailable as error:
                unread = error
                continue
            if archived is None:
                failure = Refused(
                    Reason.UNKNOWN_ITEM, f"the item is archived; use --text, or {self._advice(each.place)}"
                )
            elif (item := archived[each.position]).digest.startswith(digest_prefix):
                found.add(item.fingerprint)
                if len(digest_prefix) == len(item.digest):
                    break
        if len(found) > 1:
            raise matches.ambiguous_digest()
        if not found:
            raise unread or failure
        return bytes.fromhex(found.pop())

    async def matches(self, transaction: Transaction, text: str, most: int) -> list[TextMatch]:
        """Find pruned items by their whole text. Without the archive file, only the start of a digest is known."""
        found = []
        for _, each in (await retention.with_texts(transaction, [items.fingerprint_bytes(text)]))[:most]:
            archived = await self._items_if_readable(each.bond_id, each.place)
            item = archived[each.position] if archived else None
            found.append(
                TextMatch(
                    each.bond_id, item.id if item else items.ARCHIVED_ID, item.digest if item else each.digest_start
                )
            )
        return found

    async def holders(self, transaction: Transaction, fingerprints: Collection[bytes]) -> list[Holder]:
        """Like `matches.holders`, with the ids of pruned items too, where their archive is there."""
        found = []
        for holder in await matches.holders(transaction, fingerprints):
            place = None if holder.item_id else await retention.items_place(transaction, holder.bond_id)
            archived = await self._items_if_readable(holder.bond_id, place) if isinstance(place, Place) else None
            found.append(holder._replace(item_id=archived[holder.place[1]].id) if archived else holder)
        return found

    async def _items_if_readable(self, bond_id: str, place: Place) -> list[ArchivedItem] | None:
        """Finding a text, and recalling it, do not depend on the archives."""
        with suppress(Unavailable):
            return await self._items(bond_id, place)
        return None

    async def _items(self, bond_id: str, place: Place) -> list[ArchivedItem] | None:
        """Return None if the file has been moved away, or is damaged."""
        try:
            for line in (await asyncio.to_thread(self._folder.read, place)).splitlines():
                if bond_id.encode() in line and (entry := msgspec.json.decode(line, type=_Line)).bond_id == bond_id:
                    return entry.items
        except (FileNotFoundError, zlib.error, msgspec.DecodeError):
            return None
        except OSError as error:
            raise Unavailable("store", f"{self._folder.path_of(place.file)} cannot be read: {error.strerror}") from None
        return None

    async def _append(self, transaction: Transaction, ended: list[EndedBond], now: int) -> Place:
        lines = b"".join(msgspec.json.encode(_Line(each.bond_id, each.items)) + b"\n" for each in ended)
        if place := await asyncio.to_thread(self._folder.append, lines, now=now):
            return place
        newest = await retention.newest_file(transaction)
        return await asyncio.to_thread(self._folder.start_file, lines, now=now, newest=newest)

    def _advice(self, place: Place) -> str:
        return f"put {self._folder.path_of(place.file).name} back in the reviewer's state/archive/{self._worker.name}"
