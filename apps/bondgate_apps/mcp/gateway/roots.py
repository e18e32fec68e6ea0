"""Make sure that a server has the host's roots before it gets a call. Without them a file server may reach further."""

import asyncio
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
        self._settled, self._known = asyncio.Event(), asyncio.Event()
        self._settled.set()
        self._answer, self._wanted = b"", False

    def asked(self) -> None:
        self._open += 1
        self._settled.clear()

    def answered(self) -> None:
        asyncio.get_running_loop().call_later(_APPLY_SECONDS, self._applied)

    async def remembered(self) -> bytes:
        """Answer a server that asks outside any call. A stateless host can be asked only during its next one."""
        self._wanted = True
        await self._known.wait()
        return self._answer

    async def settle(self, call: Call, server: Upstream, host: Host) -> None:
        """A stateless host cannot announce new roots, so it is asked before each call."""
        if call.exchange.method == "subscriptions/listen":  # It reads nothing, and cannot carry a question.
            return
        if self._wanted and call.exchange.stateless:
            answer = await call.ask("roots/list", {})
            if answer != self._answer:
                if self._known.is_set() or not self._open:
                    server.connection.notify("notifications/roots/list_changed")
                self._answer = answer
                self._known.set()
                await asyncio.sleep(_APPLY_SECONDS)
        if self._open:
            host.ask_beside(call.exchange)
            try:
                async with asyncio.timeout(bounds.ANSWER_WAIT_SECONDS):
                    await self._settled.wait()
            except TimeoutError:
                raise server_unavailable(server.name, "waits for the host to list its roots") from None

    def _applied(self) -> None:
        self._open -= 1
        if not self._open:
            self._settled.set()
