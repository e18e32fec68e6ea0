"""Read the audit trail from an index on: once, or without end for a log shipper."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Final

from bondgate.bus.retry import is_running, with_fallback
from bondgate.calls.caller import Caller, bond_prefix
from bondgate_contracts.audit.queries import GetCheckpoint, GetTrail, TrailRecord
from bondgate_contracts.audit.trail import Checkpoint
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import unverified
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.health import PROTOCOL_VERSION
from bondgate_contracts.wire.requests import Page

_POLL_SECONDS: Final = 0.5


class _Reader:
    def __init__(self, caller: Caller, bond: str | None, after: int) -> None:
        self._caller, self._bond = caller, None if bond is None else bond_prefix(bond)
        self._page, self._is_old_auditor = Page[TrailRecord]([], after, more=True), False

    async def new_records(self) -> AsyncIterator[TrailRecord]:
        more = True
        while more:
            self._page = await (self._unversioned() if self._is_old_auditor else self._versioned())
            more = self._page.more
            for record in self._page.rows:
                yield record

    async def require_not_rewound(self) -> None:
        """A restored trail gives its later indexes out again, and a reader that went on would skip those records."""
        if (cursor := self._page.cursor) and self._caller.role is Role.OPERATOR:
            size = unverified(await self._caller._ask(Role.AUDITOR, GetCheckpoint()), Checkpoint).size
            if size < cursor:
                advice = "if it was restored from a backup, read it again from an earlier index"
                raise Refused(Reason.TRAIL_BROKEN, f"the trail ends at record {size}, before {cursor}; {advice}")

    async def _versioned(self) -> Page[TrailRecord]:
        query = GetTrail(self._bond, self._page.cursor, PROTOCOL_VERSION)
        return await with_fallback(self._caller._ask(Role.AUDITOR, query), self._unversioned)

    async def _unversioned(self) -> Page[TrailRecord]:
        """An auditor of release 0.1.0 records each query that it does not know, so it is not asked another."""
        self._is_old_auditor = True
        return await self._caller._ask(Role.AUDITOR, GetTrail(self._bond, self._page.cursor))

    def forget_release(self) -> None:
        self._is_old_auditor = False


def trail_records(caller: Caller, bond: str | None, after: int) -> AsyncIterator[TrailRecord]:
    return _Reader(caller, bond, after).new_records()


async def followed_trail(
    caller: Caller, bond: str | None, after: int, on_outage: Callable[[Unavailable], None] | None
) -> AsyncIterator[TrailRecord]:
    """`on_outage` is called once as each outage begins."""
    reader, is_checked, is_out = _Reader(caller, bond, after), False, False
    while is_running():
        try:
            if not is_checked:
                await reader.require_not_rewound()
            async for record in reader.new_records():
                yield record
            is_checked, is_out = True, False
        except Unavailable as error:
            if on_outage and not is_out:
                on_outage(error)
            reader.forget_release()
            is_checked, is_out = False, True
        await asyncio.sleep(_POLL_SECONDS)
    raise asyncio.CancelledError
