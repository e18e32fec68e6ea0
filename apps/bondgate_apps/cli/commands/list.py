"""`bondgate list`: list bonds and their states."""

from typing import Annotated

import typer

from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import OBSERVER_ROLES, open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption
from bondgate_apps.cli.output import present
from bondgate_apps.shared.bond_states import BOND_STATES
from bondgate_apps.shared.terminal import echo, echo_err, echo_table
from bondgate_apps.shared.times import local_time
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count


def _parse_state(typed: str) -> State:
    if typed.lower() not in BOND_STATES:
        raise typer.BadParameter(f"give one of {', '.join(BOND_STATES)}.")
    return BOND_STATES[typed.lower()]


@async_command
async def list_(
    state: Annotated[
        State | None,
        typer.Option(
            "--state", parser=_parse_state, metavar="STATE", help=f"Only bonds in this state: {', '.join(BOND_STATES)}."
        ),
    ] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """List bonds and their states, oldest first.

    Example: bondgate list --state live
    """
    async with open_gate(home_path, name, *OBSERVER_ROLES) as gate:
        statuses = await gate.statuses(state)
    present(statuses, as_json, _show_statuses)
    if away := [each for each in statuses if each.state is State.ARCHIVED]:
        echo_err(f"{count(len(away), 'bond')} could not be looked at. For the first, {away[0].reason}.")


def _show_statuses(statuses: list[BondStatus]) -> None:
    if not statuses:
        echo("There are no such bonds.")
        return
    has_titles = any(each.title for each in statuses)
    echo_table(
        ("bond", "state", "service", "policy", "items", "detail", *["title"] * has_titles),
        (
            (s.bond_id, s.state, s.service, s.policy_id, len(s.items), _detail(s), *[s.title] * has_titles)
            for s in statuses
        ),
    )


def _detail(found: BondStatus) -> str:
    if found.state is State.LIVE and found.expires_at:
        return f"until {local_time(found.expires_at)}" + f"; {found.reason}" * bool(found.reason)
    if found.revoked_with:
        return f"with its ancestor {short(found.revoked_with)}"
    return f"waiting on {found.waiting_on}" if found.waiting_on else found.code or ""
