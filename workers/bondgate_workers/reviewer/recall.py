"""The reviewer's part in a recall: find the bonds that hold a text, bar the text, and erase it."""

from collections.abc import Iterable, Sequence
from typing import Final

from bondgate_contracts.audit import events
from bondgate_contracts.base.limits import FOUND_MAX, PAGE_SIZE
from bondgate_contracts.bonds.candidate import Candidate
from bondgate_contracts.bonds.orders import BarText, EraseText, Holders, verify_purge, verify_relayed
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.quorum import standing_id
from bondgate_contracts.bonds.recall import (
    CheckRecalled,
    CheckRecalledTexts,
    FindHolders,
    FindText,
    GetHolders,
    GetSalts,
    GetSiblings,
    Purge,
    RecallItem,
    TextMatch,
)
from bondgate_contracts.bonds.text_match import fingerprint
from bondgate_contracts.identity.trust import Participant
from bondgate_workers.reviewer.amended_text import originals_of, with_removed_as_declined
from bondgate_workers.reviewer.archive import ItemArchive
from bondgate_workers.reviewer.phrases import PhraseSearch, ids_by_bond, record_recalled
from bondgate_workers.reviewer.tables import bonds, editions, items, phrases, retention, standing
from bondgate_workers.runtime.bond_lookup import BondLookup, visible_service
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers
from bondgate_workers.storage.transaction import Transaction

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
            Purge: self.purge,
            FindHolders: self.find_holders,
            CheckRecalledTexts: self.check_recalled_texts,
            BarText: self.bar_text,
            EraseText: self.erase_text,
        }

    async def find_text(self, query: FindText, _operator: Participant) -> list[TextMatch]:
        await self._worker.catch_up()
        async with self._worker.store.transaction() as transaction:
            found = await items.find(transaction, query.text)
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
            holders = await items.holders(transaction, texts)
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
            holders = await items.holders(transaction, [fingerprint])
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
                return await items.siblings_of_pruned(transaction, bond_id, service, now=self._worker.now())
            text_number = place or (await bonds.get(transaction, bond_id)).text_number
            return await items.siblings(transaction, text_number, service, now=self._worker.now())

    async def get_salts(self, query: GetSalts, _operator: Participant) -> list[str]:
        async with self._worker.store.transaction() as transaction:
            return await self._archive.salts(transaction, query.bond_id)

    async def erase_text(self, query: EraseText, _revocation: Participant) -> None:
        worker = self._worker
        _, order = verify_purge(query.recall, worker.home.listed().history)
        await worker.revocations.require_length(query.log_length)
        revoked = worker.revocations.log.targets
        async with worker.store.transaction() as transaction:
            for bond_id in query.bonds:
                # Operators declined the text in such a bond. Its other items may be live, and must stay recallable.
                number = bond_id not in revoked and await bonds.number_if_holding_text(transaction, bond_id, None)
                if number and await items.erase_recalled(transaction, number):
                    transaction.record(bond_id, events.Purged(order.by))
        await self._erase([bond_id for bond_id in query.bonds if bond_id in revoked], order.by, service=None)

    async def purge(self, query: Purge, asker: Participant) -> None:
        """A service's list is taken in steps, so that a long one cannot hold the store against others."""
        if (service := visible_service(asker)) is None:
            await self._erase(query.bonds, asker.name, None)
            return
        for start in range(0, len(query.bonds), PAGE_SIZE):
            await self._erase(query.bonds[start : start + PAGE_SIZE], asker.name, service)
            await self._worker.scheduler.give_way()

    async def _bar_item(self, digest_prefix: str, operator: str) -> bytes:
        async with self._worker.store.transaction() as transaction:
            fingerprint = await self._archive.fingerprint_of(transaction, digest_prefix)
            if await items.bar(transaction, fingerprint):
                record_recalled(transaction, await self._archive.holders(transaction, [fingerprint]), operator)
        return fingerprint

    async def _erase(self, bond_ids: Sequence[str], asker: str, service: str | None) -> None:
        """Return only once the text has left the outbox and the write-ahead log too."""
        worker = self._worker
        await worker.catch_up()
        async with worker.store.transaction() as transaction:
            worker.store.needs_scrub = True
            # The lineage graph lacks a renewal that release 0.1.0 decided, or that is still held.
            revoked = [bond_id for bond_id in bond_ids if bond_id in worker.revocations.log.targets]
            approvals = await bonds.approvals_of(transaction, revoked)
            renewals = await standing.bonds_resting_on(transaction, map(standing_id, approvals))
            for bond_id in [*bond_ids, *renewals]:
                if number := await bonds.number_if_holding_text(transaction, bond_id, service):
                    await bonds.end(transaction, [bond_id], "revoked", now=worker.now())
                    await items.erase(transaction, number)
                    transaction.record(bond_id, events.Purged(asker))
                    await _erase_originals(transaction, bond_id, asker)
                elif service is None:
                    await bonds.purge_on_arrival(transaction, bond_id, asker)
        await worker.flush_outbox()
        await worker.store.clean_up()


async def _erase_originals(transaction: Transaction, bond_id: str, asker: str) -> None:
    """The bonds that an amendment replaced hold its text too."""
    for original in await originals_of(transaction, await bonds.get(transaction, bond_id)):
        if await bonds.number_if_holding_text(transaction, original.bond_id, None):
            await items.erase(transaction, original.number)
            transaction.record(original.bond_id, events.Purged(asker))


def _to_revoke(holders: Iterable[items.Holder], *, purge: bool) -> list[items.Holder]:
    """A declined item reached no model. Nor did one that arrived after its recall, but a purge revokes its bond too."""
    return [holder for holder in holders if (purge if holder.is_later else not holder.declined)]
