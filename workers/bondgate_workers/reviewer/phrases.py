"""Bar a phrase, and find the items that hold it."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from bondgate_contracts.audit import events
from bondgate_contracts.bonds.phrases import Phrase, candidate_digests
from bondgate_workers.reviewer.archive import ItemArchive
from bondgate_workers.reviewer.tables import items, matches, phrases
from bondgate_workers.storage.store import Store
from bondgate_workers.storage.transaction import Transaction


class PhraseSearch:
    """A phrase is barred by barring the whole text of each item that holds it, when that item is found or arrives."""

    def __init__(self, store: Store, archive: ItemArchive) -> None:
        self._store, self._archive = store, archive
        self._lock = asyncio.Lock()
        self._unsearched: dict[Phrase, str] = {}
        """The barred phrases that wait for a search, each with the operator who recalled it."""

    async def texts_with(self, phrase: Phrase) -> set[bytes]:
        """Return the fingerprints of the texts that hold a phrase. This changes nothing."""
        async with self._store.transaction() as transaction:
            known = await _known_texts(transaction, phrase)
            is_searched = await phrases.is_searched(transaction, await phrases.hash_of(transaction, phrase))
        return known if is_searched else known | (await self._search([phrase]))[phrase.digest]

    async def bar(self, phrase: Phrase, operator: str) -> set[bytes]:
        """Bar the phrase before searching for it, so that no bond can arrive unnoticed during the search."""
        async with self._store.transaction() as transaction:
            await phrases.add(transaction, phrase_hash := await phrases.hash_of(transaction, phrase), phrase)
            is_searched = await phrases.is_searched(transaction, phrase_hash)
        if not is_searched:
            self._unsearched.setdefault(phrase, operator)
            async with self._lock:  # The phrases that come during one search share the next, as does a retry.
                if phrase in self._unsearched:
                    await self._search_and_bar(dict(self._unsearched))
        async with self._store.transaction() as transaction:
            return await self._bar_texts(transaction, phrase, set(), operator)

    async def _search_and_bar(self, operators: Mapping[Phrase, str]) -> None:
        found = await self._search(operators)
        async with self._store.transaction() as transaction:
            for phrase, operator in operators.items():
                await self._bar_texts(transaction, phrase, found[phrase.digest], operator)
        for phrase in operators:
            del self._unsearched[phrase]

    async def _bar_texts(
        self, transaction: Transaction, phrase: Phrase, found: set[bytes], operator: str
    ) -> set[bytes]:
        """Bar what a search has found and what is known without one, and return both."""
        phrase_hash, texts = await phrases.hash_of(transaction, phrase), found | await _known_texts(transaction, phrase)
        is_repeat = await phrases.is_searched(transaction, phrase_hash)
        if new := texts.difference(await phrases.texts_with(transaction, phrase_hash) if is_repeat else ()):
            await phrases.add_texts(transaction, phrase_hash, new)
            for fingerprint in new:
                await items.bar(transaction, fingerprint)
            record_recalled(transaction, await self._archive.holders(transaction, new), operator)
        if not is_repeat:
            await phrases.mark_searched(transaction, phrase_hash)
        return texts

    async def _search(self, wanted: Collection[Phrase]) -> dict[str, set[bytes]]:
        """Return the texts that hold each phrase, by its digest. It reads by pages, so that other work goes on."""
        places, after = {each.digest: list[tuple[int, int]]() for each in wanted}, 0
        while True:
            async with self._store.transaction() as transaction:
                texts = await items.texts_after(transaction, after)
            if not texts:
                break
            for digest, place in await asyncio.to_thread(_places_of, wanted, texts):
                places[digest].append(place)
            after = max(texts)
        async with self._store.transaction() as transaction:
            return {digest: await items.fingerprints_at(transaction, each) for digest, each in places.items()}


async def _known_texts(transaction: Transaction, phrase: Phrase) -> set[bytes]:
    known = set(await phrases.texts_with(transaction, await phrases.hash_of(transaction, phrase)))
    # An erased item is found only as a whole. Its punctuation then matters, unlike in the phrase's hash.
    if await matches.holders(transaction, [whole := bytes.fromhex(phrase.fingerprint)]):
        known.add(whole)
    return known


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


def _places_of(wanted: Collection[Phrase], texts: Mapping[int, Sequence[str]]) -> list[tuple[str, tuple[int, int]]]:
    digests, lengths = {each.digest for each in wanted}, defaultdict[int, set[int]](set)
    for each in wanted:
        lengths[each.hint].add(each.length)
    return [
        (digest, (bond, position))
        for bond, each in texts.items()
        for position, text in enumerate(each)
        for digest in digests.intersection(candidate_digests(text, lengths))
    ]
