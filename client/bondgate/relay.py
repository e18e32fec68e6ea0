"""A gate for an operator who has only a passkey: a console asks and relays, and the operator's browser signs."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from bondgate.bus.connection import Bus
from bondgate.calls.health import HEALTH_SECONDS
from bondgate.gate import Gate
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.orders import Order, Recall, target_commitment
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.revocation import RelayedRevocation, Revocation
from bondgate_contracts.identity.signatures import Message, Signed
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.health import GetVersion
from bondgate_contracts.wire.requests import ANSWER_SECONDS, Query

R = TypeVar("R")
Touch = Callable[[Sequence[Message]], Awaitable[list[Signed]]]
"""Has the operator's passkey sign these messages, and returns their envelopes in the same order."""


class RelayGate(Gate):
    """The calls of the operator who owns `passkey`, made over the connection of `console`.

    Decisions of concurrent calls share one touch: it is asked for once none of those calls still waits for a worker.
    """

    def __init__(self, console: Gate, passkey: str, touch: Touch) -> None:
        trust = console.home.trust()
        if passkey not in trust.passkeys:
            raise Refused(Reason.UNKNOWN_KEY, f"the passkey {passkey} is not trusted")
        self._console, self._passkey, self._touch = console, passkey, touch
        self._asking: set[asyncio.Future[None]] = set()
        self._unsigned: list[Message] = []
        self._next_touch: asyncio.Task[list[Signed]] | None = None
        super().__init__(console.home, trust.keys[passkey][0].name)

    async def aclose(self) -> None:
        """Leave the connection open, since it is the console's."""

    async def require_unrevoked(self) -> None:
        """Ask the revocation worker, since the console's `trust.yaml` may be behind. Each later call is checked too."""
        with suppress(Unavailable):
            await self._ask(Role.REVOCATION, GetVersion(), HEALTH_SECONDS)

    def _open_bus(self) -> Bus:
        return self._console._bus

    async def _ask(self, worker: str, query: Query[R], timeout: float = ANSWER_SECONDS) -> R:
        self._require_role(*sorted(query.askers))
        self._asking.add(answered := asyncio.get_running_loop().create_future())
        try:
            return await self._bus.ask(worker, validated(query, type(query)), timeout, self._passkey)
        finally:
            self._asking.remove(answered)
            answered.set_result(None)

    async def _sign_all(self, messages: Sequence[Message]) -> list[Signed]:
        if not messages:
            return []
        self._require_rights(messages)
        start = len(self._unsigned)
        self._unsigned += messages
        self._next_touch = self._next_touch or asyncio.create_task(self._sign_together())
        return (await self._next_touch)[start : start + len(messages)]

    async def _sign_together(self) -> list[Signed]:
        while self._asking:
            await asyncio.wait(self._asking)
        messages, self._unsigned, self._next_touch = self._unsigned, [], None
        return await self._touch(messages)

    async def _send_revocation(self, revocation: Revocation) -> None:
        await self._bus.send(RelayedRevocation(self._console.name, await self._sign(revocation)))

    async def _recall_for(
        self, order: Order, manifest: Signed | None, item: str | None, phrase: Phrase | None
    ) -> Recall:
        salt = secrets.token_hex(16)
        signed = await self._sign(replace(order, target=target_commitment(salt, item, phrase)))
        return Recall(self._console.name, signed, manifest, item, phrase, salt)
