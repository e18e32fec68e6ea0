"""`bondgate add`: add a participant to the home."""

from pathlib import Path
from typing import Annotated

import typer

from bondgate_apps.cli import prompts
from bondgate_apps.cli.action_policy_check import warn_of_unknown_action_policies
from bondgate_apps.cli.administration import finish_change, home_to_change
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
    PassphraseOption,
    ReceiverOption,
    RoleArgument,
)
from bondgate_apps.cli.output import present
from bondgate_apps.shared.terminal import echo
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Right, Role, key_id


@async_command
async def add(
    role: RoleArgument,
    name: NameArgument,
    audience: AudienceOption = None,
    receiver: ReceiverOption = None,
    agent: AgentsOption = None,
    action_policy: ActionPoliciesOption = None,
    may: MayOption = None,
    public_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What `join` wrote, or an issuer's PEM key.")
    ] = None,
    passphrase: PassphraseOption = False,
    passkey: Annotated[
        str | None, typer.Option(metavar="CODE", help="For an operator: confirm the code that their link showed them.")
    ] = None,
    console: ConsoleOption = None,
    admin: AdminOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a participant, with a key of its own. A running `up` follows.

    Example: bondgate add operator operator-2
    """
    from bondgate_deploy.homes.participants import add_participant
    from bondgate_deploy.processes.control import wait_until_applied

    if passkey is not None:
        if role is not Role.OPERATOR or any((audience, receiver, agent, action_policy, public_key, passphrase)):
            raise Refused(Reason.INVALID_INPUT, "--passkey is for an operator, and takes no other key or role's option")
        await _confirm_passkey(name, passkey, may or [], console, admin, home_path, as_json)
        return
    if console:
        raise typer.BadParameter("--console goes with --passkey")
    home = home_to_change(home_path, admin)
    added = add_participant(
        home,
        role,
        name,
        audience=audience,
        receiver=receiver,
        agents=agent or (),
        action_policies=action_policy or (),
        may=may or (),
        public_key=public_key,
        new_passphrase=prompts.new_passphrase if passphrase else None,
    )
    effect = "It can be used now." if await wait_until_applied(home, name) else "It takes part from the next `up`."
    if not home.settings.run_bus:
        effect = ""
    result = {"name": name, "role": role, "key_id": key_id(added.keys[0])}
    present(result, as_json, lambda _: echo(f"Added the {role} {name}. {effect}".rstrip()))
    await warn_of_unknown_action_policies(home, action_policy or ())
    await finish_change(home, name, has_login=bool(added.logins))


async def _confirm_passkey(
    name: str,
    code: str,
    may: list[Right],
    console: str | None,
    admin: str | None,
    home_path: Path | None,
    as_json: bool,
) -> None:
    from bondgate_deploy.homes.passkey_operators import confirm_passkey

    async with open_admin_gate(home_path, admin) as gate:
        passkey = (await confirm_passkey(gate, name, code, may, console)).passkey
    rights = ", ".join(gate.home.participant(name).may or Right)
    message = f"Added the passkey {passkey.key_id}. {name} can sign in at {passkey.origin}, and may: {rights}."
    present({"name": name, "role": Role.OPERATOR, "key_id": passkey.key_id}, as_json, lambda _: echo(message))
    await finish_change(gate.home, has_login=False)
