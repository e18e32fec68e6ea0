"""One LangGraph agent proposes two findings. Another reads, over MCP, those that an operator approved."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_mcp_adapters.sessions import create_session
from langchain_mcp_adapters.tools import load_mcp_tools
from langsmith import tracing_context

FINDINGS = [
    {"id": "cause", "text": "Checkout slows down when the connection pool is full."},
    {"id": "guess", "text": "The last release may be to blame."},
]


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def model_that_calls(tool: str, **arguments) -> Scripted:
    """Stands in for a real chat model."""
    return Scripted(messages=iter([AIMessage("", tool_calls=[{"id": "1", "name": tool, "args": arguments}]), "Done."]))


@asynccontextmanager
async def bondgate_tools(*options: str):
    """One process is one model session, so keep it for the whole conversation."""
    server = {"transport": "stdio", "command": "bondgate", "args": ["mcp", *options], "env": dict(os.environ)}
    async with create_session(server) as session:
        await session.initialize()
        yield await load_mcp_tools(session)


async def tool_result(model, tools, task: str) -> dict:
    state = await create_agent(model, tools).ainvoke({"messages": [("user", task)]})
    return json.loads([each for each in state["messages"] if isinstance(each, ToolMessage)][-1].text)


async def main() -> None:
    async with bondgate_tools("--as", "service-1") as tools:
        model = model_that_calls("context_propose", items=FINDINGS, policy_id="starter")
        bond = (await tool_result(model, tools, "Hand your findings to the planner."))["bond_id"]
    print(f"Waiting for: bondgate approve {bond} cause", flush=True)
    waiting = await asyncio.create_subprocess_exec("bondgate", "status", bond, "--wait", "10m")
    if await waiting.wait():
        raise SystemExit("The bond was not released.")
    async with bondgate_tools("--as", "gateway-1", "--agent", "planner") as tools:
        context = await tool_result(model_that_calls("context_read", bond_id=bond), tools, f"Plan a fix from {bond}.")
    for item in context["state"]:
        print(f"The planner read: {item['text']}")


with tracing_context(enabled=False):
    asyncio.run(main())
