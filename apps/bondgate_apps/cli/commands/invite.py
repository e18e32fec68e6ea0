"""`bondgate invite`: invite a participant on another machine, or an operator to the hosted console."""

from pathlib import Path
from typing import Annotated

import typer

from bondgate.bus.courier import deliver_changes
from bondgate_apps.cli.action_policy_check import warn_of_unknown_action_policies
from bondgate_apps.cli.administration import home_to_change
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_admin_gate
from bondgate_apps.cli.options import (
    ActionPoliciesOption,
    AdminOption,
    AgentsOption,
    AudienceOption,
    ConsoleOption,
    HomeOption,
    JsonOption,
    MayOption,
    NameArgument,
    ReceiverOption,
    RoleArgument,
)
from bondgate_apps.cli.output import print_json, save_json
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_apps.shared.times import local_time
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Right, Role


@async_command
async def invite(
    role: RoleArgument,
    name: NameArgument,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A new file. None is ever overwritten.")] = None,
    link: Annotated[
        bool, typer.Option("--link", help="For an operator: print a one-time link to the hosted console instead.")
    ] = False,
    audience: AudienceOption = None,
    receiver: ReceiverOption = None,
    agent: AgentsOption = None,
    action_policy: ActionPoliciesOption = None,
    may: MayOption = None,
    console: ConsoleOption = None,
    admin: AdminOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write what another machine needs in order to take part, or to catch up with changes. It holds no secret.

    Example: bondgate invite receiver vendor-1 --audience vendor --out invitation.json
    """
    from bondgate_deploy.homes import invitations

    if link:
        if role is not Role.OPERATOR or any((out, audience, receiver, agent, action_policy)):
            raise Refused(Reason.INVALID_INPUT, "--link is for an operator, and takes no --out or other role's option")
        await _invite_by_link(name, may or [], console, admin, home_path, as_json)
        return
    if out is None or console:
        raise typer.BadParameter("give --out FILE, or else --link, which alone takes --console")
    home = home_to_change(home_path, admin)
    invitation = invitations.invite(home, role, name, audience, receiver, agent or [], action_policy or [], may or [])
    save_json(out, invitation)
    await deliver_changes(home)
    await warn_of_unknown_action_policies(home, action_policy or ())
    if not home.settings.uses_tls:
        echo_err("This bus is on loopback, so only a home on this machine can join. See `bondgate deploy tls --help`.")
    if as_json:
        print_json({"name": name, "role": role, "fingerprint": invitation.fingerprint})
    else:
        echo(f"Wrote {out}. Its fingerprint is {invitation.fingerprint}; `join` must show the same.")
        echo_next_step(f"join {out.name} --out {name}.json    (on the other machine)")


async def _invite_by_link(
    name: str, may: list[Right], console: str | None, admin: str | None, home_path: Path | None, as_json: bool
) -> None:
    from bondgate_deploy.homes.passkey_operators import invite_by_link

    async with open_admin_gate(home_path, admin) as gate:
        link = await invite_by_link(gate, name, may, console)
    if as_json:
        print_json(link)
        return
    echo(link.url)
    echo_err(f"Send that link to {name}. It works once, until {local_time(link.expires_at)}, and shows them a code.")
    echo_next_step(f"add operator {name} --passkey CODE{f' --console {console}' if console else ''}")
