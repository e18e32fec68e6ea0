"""`bondgate retire`: stop serving a bond that is out of date, without tainting anyone."""

from typing import Annotated

import typer

from bondgate.calls.caller import bond_prefix
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.failures import UNAVAILABLE
from bondgate_apps.cli.gates import OBSERVER_ROLES, open_gate
from bondgate_apps.cli.options import AsOption, BondArgument, HomeOption, JsonOption
from bondgate_apps.cli.views.revocations import also_live, print_confirmation, show_receivers, show_unknown_siblings
from bondgate_apps.shared.id_lists import IDS_SHOWN, some_of
from bondgate_apps.shared.terminal import echo


@async_command
async def retire(
    bond: BondArgument,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept in the trail: quote no item.")] = "",
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop serving a bond that is out of date. Unlike `revoke`, this stops no model session and no derived bond.

    Example: bondgate retire 3f2a9c1e --reason "Replaced by the new runbook"
    """
    async with open_gate(home_path, name, *OBSERVER_ROLES, signs_decision=True) as gate:
        done = await gate.retire(bond, reason=reason)
        siblings = await also_live(gate, done)
    if as_json:
        print_confirmation(done, siblings)
    else:
        for bond_id in done.bonds:
            echo(f"Retired the bond {bond_id}.", bold=True)
        if not any(each.startswith(bond_prefix(bond)) for each in done.bonds):
            echo("That is the first bond of the edition that you named. All of its renewals have ended with it.")
        show_receivers(done)
        echo("Retiring stops no model session and no derived bond. `revoke` does, whether it comes before or after.")
        if siblings.live:
            echo(f"The same items are still live in: {some_of(siblings.live, IDS_SHOWN)}.", "yellow")
        show_unknown_siblings(siblings)
    raise typer.Exit(UNAVAILABLE if done.unconfirmed else 0)
