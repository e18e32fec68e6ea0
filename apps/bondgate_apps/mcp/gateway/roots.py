"""Make sure that a server has the host's roots before it gets a call. Without them a file server may reach further."""

import asyncio
from contextlib import suppress
from typing import Final

from bondgate_apps.mcp.gateway import bounds
from bondgate_apps.mcp.gateway.call import Call
from bondgate_apps.mcp.gateway.connection import server_unavailable
from bondgate_apps.mcp.gateway.host import Host
from bondgate_apps.mcp.gateway.upstream import Upstream

_APPLY_SECONDS: Final = 0.1  # A server does not say when it has applied the roots.


class Roots:
    """The roots of one server."""

    def __init__(self) -> None:
        self._open = 0
        self._asking, self._settled = asyncio.Event(), asyncio.Event()
        self._settled.set()
        self._latest: object = None
        self._is_behind = False
        """Whether the server has got no reply to its last question, or the roots have changed since."""
        self._answer, self._wanted = b"", False
        self._waiting: set[asyncio.Future[bytes]] = set()

    def asked(self, question: object) -> None:
        self._latest = question
        self._open += 1
        self._is_behind = True
        self._asking.set()
        self._settled.clear()

    def replied(self, question: object) -> None:
        if question is self._latest:
            self._is_behind = False

    def ended(self) -> None:
        asyncio.get_running_loop().call_later(_APPLY_SECONDS, self._applied)

    async def of_stateless_host(self, call: Call | None) -> bytes:
        """Such a host can be asked only during a call: this one, or else, as it may be abandoned, the next."""
        if call is None:
            self._wanted = True
            if self._answer:
                return self._answer
        from_next_call: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        answers = [from_next_call, *([asyncio.create_task(call.ask("roots/list", {}))] if call else [])]
        self._waiting.add(from_next_call)
        try:
            done, _ = await asyncio.wait(answers, return_when=asyncio.FIRST_COMPLETED)
            return done.pop().result()
        finally:
            self._waiting.discard(from_next_call)
            for each in answers:
                each.cancel()

    async def settle(self, call: Call, server: Upstream, host: Host) -> None:
        """A stateless host cannot announce new roots, so it is asked before each call."""
        if call.exchange.method == "subscriptions/listen":  # It reads nothing, and cannot carry a question.
            return
        if call.exchange.stateless and (self._wanted or self._waiting):
            self._take(await call.ask("roots/list", {}))
        await self._wait_for_reply(call, host)
        if self._is_behind and not self._open:
            server.connection.notify("notifications/roots/list_changed")
            await _wait_for(self._asking)
            if not self._open:  # A server that does not ask again does without.
                self._is_behind = False
            await self._wait_for_reply(call, host)
        if self._is_behind:
            raise server_unavailable(server.name, "waits for the host to list its roots")

    async def _wait_for_reply(self, call: Call, host: Host) -> None:
        if self._open:
            host.ask_beside(call.exchange)
            await _wait_for(self._settled)

    def _take(self, answer: bytes) -> None:
        self._is_behind |= answer != self._answer
        self._answer = answer
        while self._waiting:
            self._waiting.pop().set_result(answer)

    def _applied(self) -> None:
        self._open -= 1
        if not self._open:
            self._asking.clear()
            self._settled.set()


async def _wait_for(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(bounds.ANSWER_WAIT_SECONDS):
            await event.wait()
