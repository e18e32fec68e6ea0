"""`bondgate token`: issue, list and revoke bearer tokens for MCP over HTTP, and for A2A."""

from typing import Annotated

import typer

from bondgate.bus.courier import deliver_changes
from bondgate.calls.caller import new_session
from bondgate.home import Home
from bondgate_apps.cli.administration import home_to_change
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AdminOption, AsOption, HomeOption, JsonOption
from bondgate_apps.cli.output import present, print_json
from bondgate_apps.shared import tokens
from bondgate_apps.shared.terminal import echo, echo_err, echo_table
from bondgate_apps.shared.times import local_time
from bondgate_contracts.identity.trust import Role


@async_command
async def issue(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="The agent that the token stands for.")],
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a bearer token for one agent and one model session. It is shown once.

    Example: bondgate token issue planner
    """
    async with open_gate(home_path, name, Role.GATEWAY) as gate:
        secret, token = tokens.issue(gate.home, gate.name, gate.model_session(agent, new_session()))
    await deliver_changes(gate.home)
    if as_json:
        print_json({"token": secret, "id": token.id, "agent": token.agent, "session": token.session})
    else:
        echo(secret)
        echo_err(f"That is the token {token.id}. Send it to `bondgate mcp --listen` or `a2a`, as a bearer token.")


def list_(home_path: HomeOption = None, as_json: JsonOption = False) -> None:
    """List the tokens that are in force.

    Example: bondgate token list
    """
    present(tokens.issued(Home(home_path)), as_json, _show_tokens)


@async_command
async def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")],
    admin: AdminOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a token at once.

    Example: bondgate token revoke 9d41c07be2aa
    """
    tokens.revoke(home := home_to_change(home_path, admin), token_id)
    await deliver_changes(home)
    present({"revoked": token_id}, as_json, lambda _: echo(f"Revoked the token {token_id}."))


def _show_tokens(issued: list[tokens.Token]) -> None:
    if not issued:
        echo("There are no tokens. Make one with `bondgate token issue AGENT`.")
        return
    rows = ((each.id, each.agent, each.session, each.server, local_time(each.issued_at)) for each in issued)
    echo_table(("id", "agent", "session", "served as", "issued"), rows)
