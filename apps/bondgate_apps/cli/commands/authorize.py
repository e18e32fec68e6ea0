"""`bondgate authorize`: get a single-use authorization block for an action."""

from functools import partial
from typing import Annotated

import typer

from bondgate.calls.actions import is_approval_pending
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import named_session, open_gate
from bondgate_apps.cli.options import (
    ActingAgentOption,
    ArgumentsOption,
    AsOption,
    HomeOption,
    JsonOption,
    duration_option,
)
from bondgate_apps.cli.output import print_json
from bondgate_apps.cli.progress import WaitProgress
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.actions.arguments import parse_arguments
from bondgate_contracts.identity.trust import Role


@async_command
async def authorize(
    action: Annotated[str, typer.Argument(metavar="ACTION", help="The action's type, such as file_write.")],
    policy_id: Annotated[str, typer.Option(metavar="ID", help="The action policy.")],
    agent: ActingAgentOption,
    approved_by: Annotated[str, typer.Option(metavar="TEXT", help="Replaced by the operator's name, if one signs.")],
    arguments: ArgumentsOption = "{}",
    ttl: Annotated[int | None, typer.Option(metavar="SECONDS", min=1, help="Default: the policy's longest.")] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="The model session that asks, if any. Default: BONDGATE_SESSION.")
    ] = None,
    wait: Annotated[float, duration_option("--wait", "Wait this long for an operator, if one is needed.")] = 0,
    goal: Annotated[str | None, typer.Option(metavar="ID", help="A goal of the policy's organization.")] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Get a single-use block for one exact action, and print it.

    Example: bondgate authorize restart --policy-id ops --agent bot --approved-by on-call --args '{"host": "db1"}'
    """
    if session == "":
        echo_err("Warning: --session is empty, so this block belongs to no model session, and no recall can end it.")
    async with open_gate(home_path, name, Role.GATEWAY) as gate:
        ask = partial(
            gate.authorize,
            action,
            policy_id=policy_id,
            approved_by=approved_by,
            agent_id=agent,
            arguments=parse_arguments(arguments),
            ttl_seconds=ttl,
            session=named_session(session or None) or False,
            goal=goal,
        )
        block = await WaitProgress(wait).until(lambda seconds: ask(wait=seconds), is_approval_pending)
    print_json({"authorization_block": block}, indent=None if as_json else 2)
    if not as_json:
        echo_err(f"It is good until {block.expires_at}. Save it in a file, for `bondgate redeem`.")
