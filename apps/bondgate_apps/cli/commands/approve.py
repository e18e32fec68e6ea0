"""`bondgate approve`: sign an approval of a bond's items, or of a waiting action."""

from typing import Annotated

import typer

from bondgate.calls.actions import is_request
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, BondOrRequestArgument, HomeOption, JsonOption, duration_option
from bondgate_apps.cli.output import present
from bondgate_apps.cli.views.reviews import present_answer
from bondgate_apps.shared.terminal import echo, echo_next_step
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.queries import ReviewProgress
from bondgate_contracts.identity.trust import Role


@async_command
async def approve(
    bond: BondOrRequestArgument,
    item_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ITEM_ID]...", help="The others are declined.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Approve every item that waits.")] = False,
    none: Annotated[
        bool, typer.Option("--none", help="Decline all that waits; standing approvals still count.")
    ] = False,
    stand_for: Annotated[
        float | None,
        duration_option("--for", "Let it stand for later, identical items, or for repeats of the action.", "DURATION"),
    ] = None,
    as_shown: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Sign nothing unless the bond is still as `show` gave it.")
    ] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sign an approval of a bond's items, or of a waiting action.

    Example: bondgate approve 3f2a9c1e --all
    """
    if is_request(bond):
        if item_ids or none:
            raise Refused(Reason.INVALID_INPUT, "an action has no items: it is approved whole, or rejected")
        async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
            present_answer("request_id", await gate.approve_action(bond, grant_for=stand_for), "approved", as_json)
        if stand_for and not as_json:
            echo("Its session may repeat the action for that long. `bondgate approvals list` shows the grant.")
        return
    if every + none + bool(item_ids) != 1:
        raise Refused(Reason.INVALID_INPUT, "either name the items to approve, or give --all")
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        progress = await gate.approve(bond, "all" if every else item_ids or [], stand_for=stand_for, as_shown=as_shown)
        present(progress, as_json, _show_progress)


def _show_progress(progress: ReviewProgress) -> None:
    echo(f"The approval of {progress.bond_id} is recorded.")
    if progress.standing_approval:
        echo(f"It stands for later bonds too, as {progress.standing_approval}.")
    if progress.pending:
        echo(f"It waits for {count(progress.quorum - len(progress.approved_by), 'more operator')}.")
    echo_next_step(f"status {short(progress.bond_id)} --wait 10")
