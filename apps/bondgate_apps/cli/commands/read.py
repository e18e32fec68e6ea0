"""`bondgate read`: read a live bond as a model would."""

from typing import Annotated

import typer

from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import (
    AgentOption,
    AsOption,
    HomeOption,
    JsonOption,
    OptionalBond,
    SessionOption,
)
from bondgate_apps.cli.output import present
from bondgate_apps.shared.terminal import echo, echo_quoted
from bondgate_apps.shared.times import local_time
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.queries import Context
from bondgate_contracts.identity.trust import Role


@async_command
async def read(
    bond: OptionalBond = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="A document's title, in place of a bond.")] = None,
    agent: AgentOption = None,
    session: SessionOption = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read a live bond as a model would. The read is recorded.

    Example: bondgate read 3f2a9c1e --agent planner
    """
    if (bond is None) == (title is None):
        raise Refused(Reason.INVALID_INPUT, "name a bond, or give --title")
    async with open_gate(home_path, name, Role.GATEWAY) as gate:
        present(await gate.read(bond, title=title, agent=agent, session=session), as_json, _show_context)


def _show_context(context: Context) -> None:
    echo(f"Bond {context.bond_id}, for {context.purpose}, until {local_time(context.expires_at)}", bold=True)
    if context.title:
        echo(f"Title: {context.title}")
    for item in context.items:
        echo()
        echo(f"{item.id}  {item.kind}, topic {item.topic}", bold=True)
        echo_quoted(item.text)
