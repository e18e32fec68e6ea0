"""MCP on standard input and output: one process is one agent and one model session."""

from mcp.server.stdio import stdio_server

from bondgate.gate import Gate
from bondgate_apps.mcp.guard import Guard
from bondgate_apps.mcp.server import Handlers


async def serve_stdio(gate: Gate, agent: str | None, guard: Guard | None) -> None:
    session = gate.model_session(agent)
    server = Handlers(gate, lambda: session, guard).server()
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
