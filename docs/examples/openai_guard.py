"""An OpenAI Agents SDK agent whose tools are behind the guard: one call is allowed, and one needs an operator."""

import asyncio
import os
import sys
from pathlib import Path

from agents import Agent, Runner, ToolCallOutputItem, set_tracing_disabled
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call

GUARD = ["mcp", "--as", "gateway-1", "--agent", "responder", "--guard", "delegatic://examples/ops"]
SERVER = [sys.executable, str(Path(__file__).with_name("ops_server.py"))]

# Stands in for a real model.
model = ScriptedModel(
    [
        [function_call("service_status", {"name": "checkout"}, call_id="1")],
        [function_call("restart_service", {"name": "checkout"}, call_id="2")],
        [assistant_message("Done.")],
    ]
)


async def main() -> None:
    command = {"command": "bondgate", "args": [*GUARD, "--", *SERVER], "env": dict(os.environ)}
    # The timeout also covers the start of both servers, for which the default of 5 s can be too short.
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as guarded:
        print("Tools:", ", ".join(sorted(tool.name for tool in await guarded.list_tools())))
        result = await Runner.run(Agent("responder", model=model, mcp_servers=[guarded]), "Checkout is slow. Fix it.")
    for item in result.new_items:
        if isinstance(item, ToolCallOutputItem):
            print(item.output["text"])


set_tracing_disabled(True)
asyncio.run(main())
