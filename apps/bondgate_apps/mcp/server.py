"""The MCP request handlers for one participant, independent of the transport."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import metadata
from typing import Any, Final

import msgspec
from mcp import MCPError, types
from mcp.server.lowlevel import Server

from bondgate.gate import Gate
from bondgate_apps.mcp import action_tools, context_tools
from bondgate_apps.mcp.tools import Tool, ToolContext
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.bonds.queries import ModelSession
from bondgate_contracts.identity.trust import Role

TOOLS_OF: Final[dict[Role, list[Tool[Any]]]] = {
    Role.GATEWAY: [*context_tools.READ_TOOLS, *action_tools.AUTHORIZE_TOOLS, *action_tools.LOOKUP_TOOLS],
    Role.OPERATOR: [*action_tools.POLICY_EDIT_TOOLS, *action_tools.LOOKUP_TOOLS],
    Role.SERVICE: context_tools.PROPOSE_TOOLS,
}
_JSON: Final = "application/json"


class Handlers:
    """MCP handlers. Resources have a TTL of zero, because a cached bond would outlive its revocation."""

    def __init__(
        self,
        tools: Sequence[Tool[Any]],
        caller: Callable[[], ToolContext[Any]],
        proposer: Gate | None = None,
    ) -> None:
        self._proposers = {tool.name: proposer for tool in context_tools.PROPOSE_TOOLS} if proposer else {}
        self.tools = {tool.name: tool for tool in (*tools, *(context_tools.PROPOSE_TOOLS if proposer else ()))}
        self._caller = caller

    @classmethod
    def of(
        cls,
        gate: Gate,
        session: Callable[[], ModelSession],
        proposer: Gate | None = None,
        *,
        guarded: bool = False,
        may_have_read: bool = True,
    ) -> "Handlers":
        """`proposer` is the service as which a gateway's model proposes. A guarded model handles no blocks."""
        allowed = [Role.GATEWAY] if guarded or proposer else list(TOOLS_OF)
        if gate.role not in allowed:
            roles = " or ".join(allowed)
            raise Refused(Reason.INVALID_INPUT, f"this is served as a {roles}; {gate.name} has the role {gate.role}")
        tools = context_tools.READ_TOOLS if guarded else TOOLS_OF[gate.role]
        return cls(tools, lambda: ToolContext(gate, session(), may_have_read), proposer)

    def server(self) -> Server[Any]:
        reads = context_tools.context_read.__name__ in self.tools
        return Server(
            "bondgate",
            version=metadata.version("bondgate"),
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
            on_list_resources=self.list_resources if reads else None,
            on_list_resource_templates=self.list_templates if reads else None,
            on_read_resource=self.read_resource if reads else None,
        )

    async def list_tools(self, _context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.definition() for tool in self.tools.values()])

    async def call_tool(self, _context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if tool := self.tools.get(params.name):
            caller = self._caller()
            gate = self._proposers.get(tool.name, caller.gate)
            return await tool.call(replace(caller, gate=gate), params.arguments or {})
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name[:64]}")

    async def list_resources(self, _context: object, _params: object) -> types.ListResourcesResult:
        with _as_protocol_error():
            bonds = await context_tools.live_bonds(self._caller())
        resources = [
            types.Resource(
                uri=f"bond://{each.bond_id}",
                name=each.bond_id,
                title=each.title,
                description=each.purpose,
                mime_type=_JSON,
            )
            for each in bonds
        ]
        return types.ListResourcesResult(resources=resources, ttl_ms=0)

    async def list_templates(self, _context: object, _params: object) -> types.ListResourceTemplatesResult:
        template = types.ResourceTemplate(name="bond", uri_template="bond://{bond_id}", mime_type=_JSON)
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def read_resource(
        self, _context: object, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        with _as_protocol_error():
            context = await context_tools.context_read(self._caller(), context_tools.ReadArguments(str(params.uri)))
        text = msgspec.json.encode(context).decode()
        contents = types.TextResourceContents(uri=params.uri, mime_type=_JSON, text=text)
        return types.ReadResourceResult(contents=[contents], ttl_ms=0)


@contextmanager
def _as_protocol_error() -> Iterator[None]:
    try:
        yield
    except BondgateError as error:
        code = types.INVALID_PARAMS if isinstance(error, Refused) else types.INTERNAL_ERROR
        raise MCPError(code, f"{error.reason}: {error}", {"error": error.reason}) from None
