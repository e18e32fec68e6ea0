"""Send a host's request to a server, and bring back what its admission lets through."""

import asyncio
from typing import Final

from msgspec import Raw

from bondgate_apps.mcp.gateway import bounds, versions
from bondgate_apps.mcp.gateway.call import Call, all_of
from bondgate_apps.mcp.gateway.catalog import Catalog
from bondgate_apps.mcp.gateway.connection import server_unavailable
from bondgate_apps.mcp.gateway.from_servers import FromServers
from bondgate_apps.mcp.gateway.governor import Governor
from bondgate_apps.mcp.gateway.jsonrpc import Members, RpcError, get, members, with_meta
from bondgate_apps.mcp.gateway.upstream import Upstream
from bondgate_contracts.base.errors import Unavailable

_ONLY_ABOUT_A_TASK: Final = ("tasks/get", "tasks/result", "tasks/cancel")


class Forwarder:
    def __init__(self, governor: Governor, from_servers: FromServers, catalog: Catalog) -> None:
        self._governor, self._from_servers, self._catalog = governor, from_servers, catalog

    async def send(
        self, server: Upstream, call: Call, method: str, params: Members, headers: dict[str, str] | None = None
    ) -> bytes:
        """Return the server's final result, after any rounds in which a stateless server asks for input."""
        if level := get(call.exchange.meta, versions.LOG_LEVEL, str):
            await server.set_log_level(level)
        server.require_ready()
        with self._from_servers.traffic[server].carrying(call) as token:
            params = with_meta(params, {"progressToken": token}) if token else params
            try:
                async with asyncio.timeout(bounds.REQUEST_SECONDS_MAX):
                    return await self._rounds(server, call, method, params, headers)
            except RpcError as error:
                raise RpcError(await call.admission.error(error.error) if call.admission else error.error) from None
            except (TimeoutError, Unavailable) as error:
                if isinstance(error, Unavailable) and error.waiting_on != server.name:
                    raise
                what = str(error).removeprefix(f"the server {server.name} ") or "took too long"
                advice = "It may have carried out the request: check that before you repeat it"
                raise server_unavailable(server.name, f"{what}. {advice}") from None

    async def released(self, server: Upstream, call: Call, method: str, result: bytes) -> bytes:
        if call.admission:
            result = await call.admission.result(method, result, call.waiting)
        self._catalog.note_links(server, result)
        return result

    async def _rounds(
        self, server: Upstream, call: Call, method: str, params: Members, headers: dict[str, str] | None
    ) -> bytes:
        again: Members = {}
        if method.startswith("tasks/") and method not in _ONLY_ABOUT_A_TASK:  # Such as `tasks/update`, with answers.
            await self._governor.require_may_answer()
        elif call.admission:  # Only answers to questions that the gateway has put to the host may reach the server.
            params = {name: value for name, value in params.items() if name != "inputResponses"}
        for _ in range(bounds.INPUT_ROUNDS_MAX):
            result = await server.request(method, params | again, headers)
            if get(found := members(result), "resultType", str) != "input_required":
                return result
            if not server.connection.stateless:
                raise server_unavailable(server.name, "asked for input in a way that its MCP version does not have")
            again = {"requestState": found["requestState"]} if "requestState" in found else {}
            if questions := members(found.get("inputRequests")):
                answers = await all_of([self._ask(server, call, *each) for each in questions.items()])
                again["inputResponses"] = dict(zip(questions, map(Raw, answers), strict=True))
            else:
                await asyncio.sleep(0.25)
            await self._governor.require_may_answer()
        raise server_unavailable(server.name, "keeps asking for input")

    async def _ask(self, server: Upstream, call: Call, key: str, question: Raw) -> bytes:
        found = members(question)
        method, params = get(found, "method", str) or "", members(found.get("params"))
        return await self._from_servers.ask(server, method, params, call, "input" if call.withholds else key or "input")
