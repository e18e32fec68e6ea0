"""The gateway's commands."""

import json
from typing import Annotated

import typer

from bondgate_apps.cli.options import (
    AgentOption,
    AsOption,
    BondArgument,
    HomeOption,
    JsonOption,
    SessionOption,
    acting,
    blocking,
)
from bondgate_apps.cli.output import present, quote, say, when
from bondgate_apps.launch import bondgate_command
from bondgate_contracts.queries import Context
from bondgate_contracts.trust import Role


@blocking
async def read(
    bond: BondArgument,
    agent: AgentOption = None,
    session: SessionOption = None,
    home: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read a live bond as a model would. The read is recorded.

    Example: bondgate read 3f2a9c1e --agent planner
    """
    async with acting(home, name, Role.GATEWAY) as gate:
        present(await gate.read(bond, agent=agent, session=session), as_json, _show_context)


@blocking
async def mcp(
    agent: AgentOption = None,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print the entry for an MCP host's settings.")
    ] = False,
    home: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve a model over MCP: a gateway lets it read, and a service lets it propose.

    Example: bondgate mcp --agent planner --print-config
    """
    async with acting(home, name, Role.GATEWAY) as gate:
        if print_config:
            chosen = ["--agent", agent] if agent else []
            program, *arguments = bondgate_command("mcp", "--home", gate.home.path, "--as", gate.name, *chosen)
            print(json.dumps({"mcpServers": {"bondgate": {"command": program, "args": arguments}}}, indent=2))
            return
        from bondgate_apps.mcp.stdio import serve_stdio

        await serve_stdio(gate, agent)


def _show_context(context: Context) -> None:
    say(f"Bond {context.bond_id}, for {context.purpose}, until {when(context.expires_at)}", bold=True)
    for item in context.items:
        say()
        say(f"{item.id}  {item.kind}, topic {item.topic}", bold=True)
        quote(item.text)
