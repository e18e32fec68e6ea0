"""Commands that take context back."""

from typing import Annotated

import typer

from bondgate.recall import Confirmation
from bondgate_apps.cli.failures import UNAVAILABLE
from bondgate_apps.cli.options import OBSERVERS, AsOption, BondArgument, HomeOption, JsonOption, acting, blocking
from bondgate_apps.cli.output import present, say, when


@blocking
async def revoke(
    bond: BondArgument,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept in the trail: quote no item.")] = "",
    force: Annotated[bool, typer.Option("--force", help="Revoke a whole id even if no worker knows it.")] = False,
    home: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop every receiver from serving a bond, and wait for them to confirm it.

    Example: bondgate revoke 3f2a9c1e --reason "The figure was wrong"
    """
    async with acting(home, name, *OBSERVERS, deciding=True) as gate:
        confirmation = await gate.revoke(bond, reason=reason, force=force)
    present(confirmation, as_json, _show_confirmation)
    raise typer.Exit(UNAVAILABLE if confirmation.unconfirmed else 0)


def _show_confirmation(done: Confirmation) -> None:
    for bond_id in done.bonds:
        say(f"Revoked the bond {bond_id}.", bold=True)
    say(f"Confirmed by: {', '.join(done.confirmed) or 'no receiver'}.")
    if done.unconfirmed:
        say(f"Not confirmed by: {', '.join(done.unconfirmed)}.", "red")
        say(f"A receiver that does not hear of it stops serving anyway, by {when(done.stopped_by)}.")
    say("A model that has read it does not forget: start a fresh model session for it.")
