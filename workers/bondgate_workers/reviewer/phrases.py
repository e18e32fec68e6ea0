"""Bar a phrase, and find the items that hold it."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from bondgate_contracts.audit import events
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_workers.reviewer.archive import ItemArchive
from bondgate_workers.reviewer.tables import items, matches, phrases
from bondgate_workers.storage.store import Store
from bondgate_workers.storage.transaction import Transaction


class PhraseSearch:
    """A phrase is barred by barring the whole text of each item that holds it, when that item is found or arrives."""

    def __init__(self, store: Store, archive: ItemArchive) -> None:
        self._store, self._archive = store, archive
        self._lock = asyncio.Lock()

    async def texts_with(self, phrase: Phrase) -> set[bytes]:
        """Return the fingerprints of the texts that hold a phrase. This changes nothing."""
        async with self._store.transaction() as transaction:
            phrase_hash = await phrases.hash_of(transaction, phrase)
            known = set(await phrases.texts_with(transaction, phrase_hash))
            is_searched = await phrases.is_searched(transaction, phrase_hash)
            # An erased item is found only as a whole. Its punctuation then matters, unlike in `phrase_hash`.
            if await matches.holders(transaction, [whole := bytes.fromhex(phrase.fingerprint)]):
                known.add(whole)
        return known if is_searched else known | await self._search(phrase)

    async def bar(self, phrase: Phrase, operator: str) -> set[bytes]:
        """Bar the phrase before searching for it, so that no bond can arrive unnoticed during the search."""
        async with self._lock:  # A retry waits for the search that is under way.
            async with self._store.transaction() as transaction:
                await phrases.add(transaction, phrase_hash := await phrases.hash_of(transaction, phrase), phrase)
            found = await self.texts_with(phrase)
            async with self._store.transaction() as transaction:
                is_repeat = await phrases.is_searched(transaction, phrase_hash)
                new = found.difference(await phrases.texts_with(transaction, phrase_hash) if is_repeat else ())
                await phrases.mark_searched(transaction, phrase_hash)
                await phrases.add_texts(transaction, phrase_hash, new)
                for fingerprint in new:
                    await items.bar(transaction, fingerprint)
                record_recalled(transaction, await self._archive.holders(transaction, new), operator)
        return found

    async def _search(self, phrase: Phrase) -> set[bytes]:
        """Read all stored text a page at a time, so that the reviewer keeps working meanwhile."""
        places, after = list[tuple[int, int]](), 0
        while True:
            async with self._store.transaction() as transaction:
                texts = await items.texts_after(transaction, after)
            if not texts:
                break
            places += await asyncio.to_thread(_places_of, phrase, texts)
            after = max(texts)
        async with self._store.transaction() as transaction:
            return await items.fingerprints_at(transaction, places)


async def bar_new_items(transaction: Transaction, bond: int, texts: Sequence[str]) -> None:
    """Bar those of a new bond's texts that hold a barred phrase, so that the filter drops them as `recalled`."""
    for position, phrase_hash in await phrases.barred_in(transaction, texts):
        fingerprint = items.fingerprint_bytes(texts[position])
        await phrases.add_texts(transaction, phrase_hash, [fingerprint])
        await items.bar(transaction, fingerprint, first_bond=bond)


def ids_by_bond(holders: Iterable[matches.Holder]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for holder in holders:
        ids.setdefault(holder.bond_id, []).extend(filter(None, [holder.item_id]))
    return ids


def record_recalled(transaction: Transaction, holders: Iterable[matches.Holder], operator: str) -> None:
    for bond_id, item_ids in ids_by_bond(holder for holder in holders if not holder.is_later).items():
        transaction.record(bond_id, events.Recalled(operator, item_ids or [items.ARCHIVED_ID]))


def _places_of(phrase: Phrase, texts: Mapping[int, Sequence[str]]) -> list[tuple[int, int]]:
    return [
        (bond, position) for bond, each in texts.items() for position, text in enumerate(each) if phrase.is_in(text)
    ]
