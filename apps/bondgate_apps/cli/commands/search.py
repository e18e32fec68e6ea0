"""`bondgate search`: search the live bonds as a model would."""

from typing import Annotated

import typer

from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AgentOption, AsOption, HomeOption, JsonOption, SessionOption
from bondgate_apps.cli.output import present
from bondgate_apps.shared.terminal import echo, echo_quoted
from bondgate_contracts.base import limits
from bondgate_contracts.base.ids import short
from bondgate_contracts.bonds.queries import Hit
from bondgate_contracts.identity.trust import Role


@async_command
async def search(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A question, or a few words. Quote it.")],
    limit: Annotated[int, typer.Option(metavar="N", help="How many hits.")] = limits.HITS_DEFAULT,
    agent: AgentOption = None,
    session: SessionOption = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search the live bonds as a model would. Each hit is recorded as a read.

    Example: bondgate search "restart the ingest queue" --agent planner
    """
    async with open_gate(home_path, name, Role.GATEWAY) as gate:
        hits = await gate.search(query, limit=limit, agent=agent, session=session)
    present({"hits": hits}, as_json, lambda _: _show_hits(hits))


def _show_hits(hits: list[Hit]) -> None:
    if not hits:
        echo("Nothing that this agent may read has those words.")
    for hit in hits:
        echo(f"{hit.title or 'No title'}  (bond {short(hit.bond_id)}, item {hit.id})", bold=True)
        echo_quoted(hit.text)
        echo()
