"""Resolve a bond id or prefix for a caller. Only operators and the bond's own service may ask about a bond (G2)."""

from typing import Any

from bondgate.text.suggestions import unknown_bond
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.base.ids import BOND_ID_LENGTH, only_match
from bondgate_contracts.identity.trust import Participant, Role
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.storage import bond_index


class BondLookup:
    """For the reviewer and the auditor, which may have to read their streams before they know a new bond."""

    def __init__(self, worker: StreamWorker[Any]) -> None:
        self._worker = worker

    async def resolve(self, asker: Participant, prefix: str) -> str:
        own = visible_service(asker)
        if bond_id := await self._search(prefix, own):
            return bond_id
        async with self._worker.store.transaction() as transaction:
            raise unknown_bond(prefix, await bond_index.newest_ids(transaction, own))

    async def resolve_source(self, prefix: str) -> str:
        """A source may be any service's bond, so a mistyped id gets no suggestion."""
        if bond_id := await self._search(prefix, None):
            return bond_id
        raise unknown_bond(prefix, known=())

    async def _search(self, prefix: str, own: str | None) -> str | None:
        """Return None only once the worker has handled every message that could introduce the bond."""
        worker = self._worker
        if len(prefix) == BOND_ID_LENGTH and (bond_id := await self._find(prefix, own)):
            return bond_id
        await worker.catch_up()
        if bond_id := await self._find(prefix, own):
            return bond_id
        try:
            await worker.require_drained()
        except Unavailable:
            if not await self._find(prefix, own):
                raise
        return await self._find(prefix, own)

    async def _find(self, prefix: str, own: str | None) -> str | None:
        """Another service's bond is `not_permitted` by its whole id, and unknown by a prefix."""
        async with self._worker.store.transaction() as transaction:
            scope = None if len(prefix) == BOND_ID_LENGTH else own
            bond_id = only_match(prefix, await bond_index.ids_starting_with(transaction, prefix, scope))
            if bond_id and own and await bond_index.service_of(transaction, bond_id) != own:
                raise Refused(Reason.NOT_PERMITTED, f"the bond was not submitted by {own}")
        return bond_id


def visible_service(asker: Participant) -> str | None:
    """Return the service whose bonds the asker may see, or None for an operator, who sees all."""
    return None if asker.role is Role.OPERATOR else asker.name
