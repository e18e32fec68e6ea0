"""The governed requests: calling a tool, reading a resource and getting a prompt. What is admitted is what is sent."""

from typing import Any, Final

from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

from bondgate_apps.mcp.gateway.call import Call
from bondgate_apps.mcp.gateway.catalog import Catalog
from bondgate_apps.mcp.gateway.connection import server_unavailable
from bondgate_apps.mcp.gateway.definitions import ACTION_METHODS, TOOLS, Entry
from bondgate_apps.mcp.gateway.forwarder import Forwarder
from bondgate_apps.mcp.gateway.from_servers import FromServers
from bondgate_apps.mcp.gateway.governor import Governor
from bondgate_apps.mcp.gateway.jsonrpc import INVALID_PARAMS, Members, RpcError, encode, get, members
from bondgate_apps.mcp.gateway.names import public_name
from bondgate_apps.mcp.gateway.output_schemas import OutputSchemas
from bondgate_apps.mcp.gateway.tasks import Tasks
from bondgate_apps.mcp.gateway.upstream import Upstream
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.bonds.phrases import words_of

_CHECKED: Final = ("name", "arguments", "uri", "task")


class Actions:
    def __init__(
        self,
        governor: Governor,
        catalog: Catalog,
        schemas: OutputSchemas,
        from_servers: FromServers,
        forwarder: Forwarder,
        tasks: Tasks,
    ) -> None:
        self._governor, self._catalog, self._schemas = governor, catalog, schemas
        self._from_servers, self._forwarder, self._tasks = from_servers, forwarder, tasks

    async def call_tool(self, call: Call) -> bytes:
        """A refusal is a result, which the model can read, unless the host expects a task."""
        params = _unambiguous(call.exchange.params)
        public = get(params, "name", str) or ""
        server, name = self._catalog.named(public, "tool")
        if name in ACTION_METHODS:
            raise RpcError.of(INVALID_PARAMS, f"Unknown tool: {public[:64]}")
        try:
            return await self._call_tool(server, call, public, name)
        except BondgateError as error:
            if "task" in params:
                raise
            return self._schemas.refusal(public, error)

    async def read_resource(self, call: Call) -> bytes:
        params = _unambiguous(call.exchange.params)
        server = await self._catalog.serving(get(params, "uri", str))
        return await self._fetch(server, call, params, {"uri": params["uri"]})

    async def get_prompt(self, call: Call) -> bytes:
        params = _unambiguous(call.exchange.params)
        server, name = self._catalog.named(get(params, "name", str), "prompt")
        arguments = {"name": name, "arguments": params.get("arguments", {})}
        return await self._fetch(server, call, params | {"name": name}, arguments)

    async def admit_subscription(self, server: Upstream, call: Call, uri: str) -> None:
        """A subscription sends its URI to the server, so it needs what reading that URI needs."""
        await self._admit(server, call, public_name(server.prefix, "resources/read"), encode({"uri": uri}))

    async def _fetch(self, server: Upstream, call: Call, params: Members, arguments: Members) -> bytes:
        method = call.exchange.method
        await self._admit(server, call, public_name(server.prefix, method), encode(arguments))
        result = await self._forwarder.send(server, call, method, params)
        return await self._forwarder.released(server, call, method, result)

    async def _call_tool(self, server: Upstream, call: Call, public: str, name: str) -> bytes:
        params: Members = {**call.exchange.params, "name": name}
        if (entry := (await server.listing(TOOLS)).entries.get(name)) is None:
            entry = (await server.listing(TOOLS, fresh=True)).entries.get(name)
        if entry is None and any(words_of(name) == words_of(each) for each in server.listings[TOOLS].entries):
            # The server may take it for the listed tool, whose rule and pin would then not have been applied.
            raise RpcError.of(INVALID_PARAMS, f"Unknown tool: {public[:64]}; spell it as it is listed")
        if server.is_late(TOOLS) and await self._governor.is_pinned(public):
            raise server_unavailable(server.name, "has not listed its tools yet, so their pins cannot be checked")
        arguments = bytes(params.get("arguments", b"null"))
        if arguments != b"null" and not arguments.startswith(b"{"):
            raise Refused(Reason.INVALID_INPUT, "the arguments must be a JSON object")
        await self._admit(server, call, public, None if arguments == b"null" else arguments, entry)
        if _needs_task(entry) and "task" not in params and not server.connection.stateless:
            result = await self._tasks.run_for_host(server, call, params)
        else:
            result = await self._forwarder.send(server, call, "tools/call", params, _headers(server, entry, params))
            if announced := self._tasks.created(server, call, result):
                return announced
        result = await self._forwarder.released(server, call, "tools/call", result)
        return await self._schemas.acceptable(public, entry, result)

    async def _admit(
        self, server: Upstream, call: Call, action: str, arguments: bytes | None, tool: Entry | None = None
    ) -> None:
        if server.ready:
            await self._from_servers.settle_roots(server, call)
            await server.connection.confirm()

        def require_ready() -> None:
            server.require_ready()
            now = server.listings[TOOLS].entries.get(tool.key) if tool else None
            if tool and now is not tool and (now is None or now.definition != tool.definition):
                raise Refused(Reason.TOOL_CHANGED, "the tool changed while this call waited; list the tools again")

        async def on_wait(message: str) -> None:
            await call.waiting(message)
            await server.listing(TOOLS)
            if server.ready:
                await server.connection.confirm()

        call.admission = await self._governor.admit(
            action,
            arguments,
            definition=tool.definition if tool else None,
            require_ready=require_ready,
            on_wait=on_wait,
        )
        self._from_servers.traffic[server].admitted(call.admission)


def _unambiguous(params: Members) -> Members:
    """Go's JSON reader ignores letter case, and would take `Arguments` for the `arguments` that were checked."""
    if any(name not in _CHECKED and name.casefold() in _CHECKED for name in params):
        raise RpcError.of(INVALID_PARAMS, "A parameter's name differs from a standard one only in letter case")
    return params


def _needs_task(entry: Entry | None) -> bool:
    return bool(entry and get(members(entry.listed.get("execution")), "taskSupport", str) == "required")


def _headers(server: Upstream, entry: Entry | None, params: Members) -> dict[str, str]:
    """In the stateless version, a tool can ask to have some arguments repeated in HTTP headers."""
    if not (entry and server.connection.stateless and b"x-mcp-header" in bytes(entry.listed["inputSchema"])):
        return {}
    arguments: dict[str, Any] = get(params, "arguments", dict) or {}
    return mcp_param_headers(x_mcp_header_map(entry.definition.get("inputSchema")), arguments)
