"""Keep the search index in step with the live bonds, and find the items that an agent may read.

The index is in memory, and is built from verified deliveries. A receiver with no documents and no searches has none.
"""

import asyncio
import math
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final

from msgspec import UNSET

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Refused
from bondgate_contracts.bonds.candidate import is_pipeline_id
from bondgate_contracts.bonds.delivery import Admissible
from bondgate_contracts.bonds.editions import includes
from bondgate_contracts.bonds.policy import require_readable
from bondgate_contracts.bonds.queries import Hit, Search
from bondgate_contracts.bonds.read_rules import count_fitting
from bondgate_workers.receiver.search_index import SearchIndex
from bondgate_workers.receiver.stored_bonds import StoredBonds
from bondgate_workers.receiver.tables import bonds, documents
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction

# After a restart the index is built in slices of this length, so that reads go on meanwhile.
_SLICE_SECONDS: Final = 0.02


@dataclass
class _Content:
    """One text in the index, and the live bonds that carry it. A renewal adds a bond, and no second copy."""

    to: list[str] | None
    bonds: dict[str, int] = field(default_factory=dict)
    """Each bond's delivery number, by its id."""


@dataclass(frozen=True)
class _Visible(Container[str]):
    contents: dict[str, _Content]
    agent: list[str]
    excluded: set[str]

    def __contains__(self, key: object) -> bool:
        return key not in self.excluded and includes(self.contents[str(key)].to, self.agent)


class LiveSearch:
    def __init__(self, worker: Worker, stored: StoredBonds) -> None:
        self._worker, self._stored = worker, stored
        self._index: SearchIndex | None = None
        self._contents: dict[str, _Content] = {}
        self._content_of: dict[str, str | None] = {}
        """By bond id. None for a bond that its policy does not let a model read."""
        self._version: tuple[int, int] | None = None

    async def tick(self) -> None:
        """Index documents ahead of the first search, and drop ended text."""
        async with self._worker.store.transaction() as transaction:
            await self._stored.forget_ended(transaction)
            is_wanted = self._index is not None or await documents.any_live(transaction)
        if is_wanted:
            await self.catch_up()

    async def catch_up(self) -> None:
        while True:
            async with self._worker.store.transaction() as transaction:
                if await self._update(transaction, _SLICE_SECONDS):
                    return
            await asyncio.sleep(0)

    async def hits(self, transaction: Transaction, query: Search) -> list[Hit]:
        """Return the best items. A bond that fails a read's checks is left out, and the search is run again."""
        await self._update(transaction, math.inf)
        visible, checked = _Visible(self._contents, [query.session.agent], set()), dict[str, Admissible]()
        while True:
            found = self._open_index().search(query.text, query.limit, visible)
            for key in {key for key, _ in found}.difference(checked):
                if admissible := await self._servable(transaction, key):
                    checked[key] = admissible
                else:
                    visible.excluded.add(key)
            if all(key in checked for key, _ in found):
                hits = [_hit(checked[key], position) for key, position in found]
                return hits[: count_fitting(hits, limits.SEARCH_RESULT_CHARS_MAX)]

    async def _servable(self, transaction: Transaction, key: str) -> Admissible | None:
        numbers = self._contents[key].bonds
        for bond_id in sorted(numbers, key=numbers.__getitem__, reverse=True):
            with suppress(Refused):
                return await self._stored.remembered(transaction, bond_id)
        return None

    async def _update(self, transaction: Transaction, seconds: float) -> bool:
        """Return whether the index is up to date, or False if the time ran out first."""
        if self._version == (version := await bonds.live_version(transaction)):
            return True
        deadline, live, is_whole = time.monotonic() + seconds, await bonds.live_numbers(transaction), True
        for bond_id in sorted(live.keys() - self._content_of.keys(), key=live.__getitem__):
            if not await self._add(transaction, bond_id, live[bond_id]):
                is_whole = False
            elif time.monotonic() > deadline:
                return False
        for bond_id in self._content_of.keys() - live.keys():  # After adding, so that a renewal keeps its text.
            self._remove(bond_id)
        self._version = version if is_whole else None
        return True

    async def _add(self, transaction: Transaction, bond_id: str, number: int) -> bool:
        """Return False if the bond could not be verified, so that it is tried again: a clock can be put right."""
        try:
            admissible = await self._stored.remembered(transaction, bond_id)
        except Refused:
            return False
        try:
            require_readable(admissible.capsule.state, admissible.policy)
        except Refused:
            self._content_of[bond_id] = None
            return True
        if (key := admissible.content) not in self._contents:
            self._open_index().add(key, admissible.title, admissible.capsule.state)
            self._contents[key] = _Content(admissible.to)
        self._contents[key].bonds[bond_id], self._content_of[bond_id] = number, key
        return True

    def _remove(self, bond_id: str) -> None:
        if key := self._content_of.pop(bond_id):
            del self._contents[key].bonds[bond_id]
            if not self._contents[key].bonds:
                del self._contents[key]
                self._open_index().remove(key)

    def _open_index(self) -> SearchIndex:
        if self._index is None:
            self._index = SearchIndex()
        return self._index


def _hit(admissible: Admissible, position: int) -> Hit:
    bond_id, item = admissible.capsule.bond_id, admissible.capsule.state[position]
    evidence = UNSET if is_pipeline_id(bond_id) else False
    return Hit(bond_id, admissible.title, item.id, item.kind, item.topic, item.text, evidence)
