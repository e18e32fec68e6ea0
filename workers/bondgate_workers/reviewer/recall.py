"""The reviewer's part in a recall: find the bonds that hold a text, and bar the text."""

from collections.abc import Iterable
from typing import Final

from bondgate_contracts.base.limits import FOUND_MAX
from bondgate_contracts.bonds.candidate import Candidate
from bondgate_contracts.bonds.orders import BarText, Holders, verify_relayed
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.recall import (
    CheckRecalled,
    CheckRecalledTexts,
    FindHolders,
    FindText,
    GetHolders,
    GetSalts,
    GetSiblings,
    RecallItem,
    TextMatch,
)
from bondgate_contracts.bonds.text_match import fingerprint
from bondgate_contracts.identity.trust import Participant
from bondgate_workers.reviewer.amended_text import with_removed_as_declined
from bondgate_workers.reviewer.archive import ItemArchive
from bondgate_workers.reviewer.phrases import PhraseSearch, ids_by_bond, record_recalled
from bondgate_workers.reviewer.tables import bonds, editions, items, matches, phrases, retention
from bondgate_workers.runtime.bond_lookup import BondLookup, visible_service
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers

_TEXTS_PER_STEP: Final = 10


class RecallHandlers:
    def __init__(self, worker: StreamWorker[Candidate], lookup: BondLookup, archive: ItemArchive) -> None:
        self._worker, self._lookup = worker, lookup
        self._phrases, self._archive = PhraseSearch(worker.store, archive), archive

    def handlers(self) -> Handlers:
        return {
            FindText: self.find_text,
            GetHolders: self.get_holders,
            RecallItem: self.recall_item,
            CheckRecalled: self.check_recalled,
            GetSiblings: self.get_siblings,
            GetSalts: self.get_salts,
            FindHolders: self.find_holders,
            CheckRecalledTexts: self.check_recalled_texts,
            BarText: self.bar_text,
        }

    async def find_text(self, query: FindText, _operator: Participant) -> list[TextMatch]:
        await self._worker.catch_up()
        async with self._worker.store.transaction() as transaction:
            found = await matches.find(transaction, query.text)
            return [*await self._archive.matches(transaction, query.text, FOUND_MAX - len(found)), *found]

    async def find_holders(self, query: FindHolders, _operator: Participant) -> dict[str, list[str]]:
        await self._worker.catch_up()
        found = await self._phrases.texts_with(query.target) if isinstance(query.target, Phrase) else None
        async with self._worker.store.transaction() as transaction:
            texts = {await self._archive.fingerprint_of(transaction, str(query.target))} if found is None else found
            holders = await self._archive.holders(transaction, texts)
            if isinstance(query.target, Phrase):
                holders = await with_removed_as_declined(transaction, holders, query.target, remember=False)
            return ids_by_bond(_to_revoke(holders, purge=query.purge))

    async def get_holders(self, query: GetHolders, operator: Participant) -> list[str]:
        return list(await self.find_holders(FindHolders(query.item), operator))

    async def bar_text(self, query: BarText, _revocation: Participant) -> Holders:
        recall, order = verify_relayed(query.recall, self._worker.home.listed().history)
        await (self._worker.require_drained() if query.drained else self._worker.catch_up())
        if recall.phrase:
            texts = await self._phrases.bar(recall.phrase, order.by)
        else:
            texts = {await self._bar_item(str(recall.item), order.by)}
        async with self._worker.store.transaction() as transaction:
            holders = await matches.holders(transaction, texts)
            if recall.phrase:
                holders = await with_removed_as_declined(transaction, holders, recall.phrase, remember=True)
            to_revoke = ids_by_bond(_to_revoke(holders, purge=order.purge))
            await editions.mark_recalled(transaction, to_revoke)
        await self._worker.flush_outbox()
        return Holders(list(to_revoke), [bond_id for bond_id in ids_by_bond(holders) if bond_id not in to_revoke])

    async def recall_item(self, query: RecallItem, operator: Participant) -> list[str]:
        """For clients of release 0.1.0, which revoke and purge the bonds themselves."""
        await self._worker.catch_up()
        fingerprint = await self._bar_item(query.item, operator.name)
        async with self._worker.store.transaction() as transaction:
            holders = await matches.holders(transaction, [fingerprint])
        await self._worker.flush_outbox()
        return list(ids_by_bond(holders if query.for_purge else _to_revoke(holders, purge=False)))

    async def check_recalled(self, query: CheckRecalled, _asker: Participant) -> list[int]:
        async with self._worker.store.transaction() as transaction:
            return await items.recalled_among(transaction, query.fingerprints)

    async def check_recalled_texts(self, query: CheckRecalledTexts, _asker: Participant) -> list[int]:
        recalled: list[int] = []
        for start in range(0, len(query.texts), _TEXTS_PER_STEP):
            texts = query.texts[start : start + _TEXTS_PER_STEP]
            async with self._worker.store.transaction() as transaction:
                whole = await items.recalled_among(transaction, [fingerprint(text) for text in texts])
                barred = [position for position, _ in await phrases.barred_in(transaction, texts)]
            recalled += sorted({start + position for position in (*whole, *barred)})
            await self._worker.scheduler.give_way()
        return recalled

    async def get_siblings(self, query: GetSiblings, asker: Participant) -> list[str]:
        bond_id, service = await self._lookup.resolve(asker, query.bond_id), visible_service(asker)
        async with self._worker.store.transaction() as transaction:
            if isinstance(place := await retention.items_place(transaction, bond_id), retention.Place):
                return await matches.siblings_of_pruned(transaction, bond_id, service, now=self._worker.now())
            text_number = place or (await bonds.get(transaction, bond_id)).text_number
            return await matches.siblings(transaction, text_number, service, now=self._worker.now())

    async def get_salts(self, query: GetSalts, _operator: Participant) -> list[str]:
        async with self._worker.store.transaction() as transaction:
            return await self._archive.salts(transaction, query.bond_id)

    async def _bar_item(self, digest_prefix: str, operator: str) -> bytes:
        async with self._worker.store.transaction() as transaction:
            fingerprint = await self._archive.fingerprint_of(transaction, digest_prefix)
            if await items.bar(transaction, fingerprint):
                record_recalled(transaction, await self._archive.holders(transaction, [fingerprint]), operator)
        return fingerprint


def _to_revoke(holders: Iterable[matches.Holder], *, purge: bool) -> list[matches.Holder]:
    """A declined item reached no model. Nor did one that arrived after its recall, but a purge revokes its bond too."""
    return [holder for holder in holders if (purge if holder.is_later else not holder.declined)]
