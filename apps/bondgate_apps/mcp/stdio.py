"""MCP on standard input and output: one process serves one agent, in one model session."""

import signal

from mcp.server.stdio import stdio_server

from bondgate_apps.mcp.server import Handlers


async def serve_stdio(handlers: Handlers) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The SDK reads in a thread, which cancelling would wait for.
    server = handlers.server()
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
