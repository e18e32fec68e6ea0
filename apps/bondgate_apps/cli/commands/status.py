"""`bondgate status`: show one bond's state."""

import time
from functools import partial
from typing import Annotated, Final

import msgspec
import typer

from bondgate.bus.retry import is_unavailable
from bondgate.calls.status import NotSettled
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.failures import REFUSED, UNAVAILABLE
from bondgate_apps.cli.gates import OBSERVER_ROLES, open_gate
from bondgate_apps.cli.options import AsOption, BondArgument, HomeOption, JsonOption, duration_option
from bondgate_apps.cli.output import present, print_json
from bondgate_apps.cli.progress import WaitProgress
from bondgate_apps.cli.views.lineage import show_sources
from bondgate_apps.cli.views.verdicts import explain_drop_reasons
from bondgate_apps.shared.terminal import echo, echo_next_step, echo_quoted
from bondgate_apps.shared.times import local_time
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.trust import Role

_COLOUR: Final = {
    State.LIVE: "green",
    State.PENDING: "yellow",
    State.RELEASING: "yellow",
    State.RETIRED: "yellow",
    State.AMENDED: "yellow",
}


@async_command
async def status(
    bond: BondArgument,
    wait: Annotated[float | None, duration_option("--wait", "Wait until it has settled; exit 0 only if live.")] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say where a bond is, what it waits for, and which items were dropped.

    Example: bondgate status 3f2a9c1e --wait 10
    """
    async with open_gate(home_path, name, *OBSERVER_ROLES) as gate:
        try:
            found = await (
                gate.status(bond)
                if wait is None
                else WaitProgress(wait).until(partial(gate.wait, bond), is_unavailable)
            )
        except NotSettled as late:
            if as_json:
                print_json(msgspec.to_builtins(late.status) | {"error": late.reason, "message": str(late)})
            else:
                _show_status(late.status)
            raise typer.Exit(UNAVAILABLE) from None
    present(found, as_json, _show_status)
    raise typer.Exit(0 if wait is None or found.state is State.LIVE else REFUSED)


def _show_status(found: BondStatus) -> None:
    awaited = f", waiting on {found.waiting_on}" if found.waiting_on else ""
    echo(f"Bond {found.bond_id} is {found.state}{awaited}.", _COLOUR.get(found.state, "red"), bold=True)
    if found.title:
        echo(f"  Title: {found.title}")
    if found.edition not in (None, found.bond_id):
        echo(f"  It renews the edition {found.edition}.")
    if not found.operator_evidence:
        echo(f"  It came from the outside issuer {found.service}, with no operator evidence.", "yellow")
    if why := ": ".join(filter(None, (found.code, found.reason))):
        echo(f"  {why}")
    if found.revoked_with:
        echo(f"  It was revoked with its ancestor {found.revoked_with}.")
    if found.amends:
        echo(f"  It is an operator's amendment of {found.amends}.")
    show_sources(found.sources, "  ")
    if found.expires_at and found.state in (State.LIVE, State.EXPIRED):
        echo(f"  Its lease {'ends' if found.expires_at > time.time() else 'ended'} at {local_time(found.expires_at)}.")
    for receiver, state in found.receivers.items():
        echo(
            f"  At {receiver}: {state}"
            + " (it has not yet reported that it stopped serving)" * (state is State.UNCONFIRMED)
        )
    if any(item.kept is not None for item in found.items):
        echo(
            f"  The filter kept {sum(bool(item.kept) for item in found.items):,} of {count(len(found.items), 'item')}."
        )
    for item in found.items:
        if item.reasons:
            echo(f"  Dropped {item.id}: {explain_drop_reasons(item.reasons)}")
    _show_comments(found)
    if found.amended_by:
        echo_next_step(f"status {short(found.amended_by)} --wait 10")
    elif found.state is State.LIVE:
        echo_next_step(f"read {short(found.bond_id)}", "mcp --print-config")
    elif found.revoked_with:
        echo_next_step(f"exposure {short(found.revoked_with)}")
    elif found.waiting_on:
        echo_next_step(f"show {short(found.bond_id)}" if found.waiting_on == Role.OPERATOR else "health")


def _show_comments(found: BondStatus) -> None:
    commented = [item for item in found.items if item.comment]
    for item in commented:
        echo(f"  Comment on {item.id}:")
        echo_quoted(str(item.comment))
    if found.has_comments and not commented:
        echo("  It was returned with comments, but the reviewer is away or has erased them.", "yellow")
