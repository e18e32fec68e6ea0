"""`bondgate invite`: write an invitation for a participant on another machine."""

from bondgate.home import Home
from bondgate_apps.cli.action_policy_check import warn_of_unknown_action_policies
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.options import (
    ActionPoliciesOption,
    AgentsOption,
    AudienceOption,
    HomeOption,
    JsonOption,
    NameArgument,
    OutOption,
    ReceiverOption,
    RoleArgument,
)
from bondgate_apps.cli.output import print_json, save_json
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step


@async_command
async def invite(
    role: RoleArgument,
    name: NameArgument,
    out: OutOption,
    audience: AudienceOption = None,
    receiver: ReceiverOption = None,
    agent: AgentsOption = None,
    action_policy: ActionPoliciesOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write what another machine needs in order to take part, or to catch up with changes. It holds no secret.

    Example: bondgate invite receiver vendor-1 --audience vendor --out invitation.json
    """
    from bondgate_deploy.homes import invitations

    home = Home(home_path)
    invitation = invitations.invite(home, role, name, audience, receiver, agent or [], action_policy or [])
    save_json(out, invitation)
    await warn_of_unknown_action_policies(home, action_policy or ())
    if not home.settings.uses_tls:
        echo_err("This bus is on loopback, so only a home on this machine can join. See `bondgate deploy tls --help`.")
    if as_json:
        print_json({"name": name, "role": role, "fingerprint": invitation.fingerprint})
    else:
        echo(f"Wrote {out}. Its fingerprint is {invitation.fingerprint}; `join` must show the same.")
        echo_next_step(f"join {out.name} --out {name}.json    (on the other machine)")
