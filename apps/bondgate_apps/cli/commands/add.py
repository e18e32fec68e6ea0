"""`bondgate add`: add a participant to the home."""

from pathlib import Path
from typing import Annotated

import typer

from bondgate.home import Home
from bondgate_apps.cli import prompts
from bondgate_apps.cli.action_policy_check import warn_of_unknown_action_policies
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.options import (
    ActionPoliciesOption,
    AgentsOption,
    AudienceOption,
    HomeOption,
    JsonOption,
    NameArgument,
    PassphraseOption,
    ReceiverOption,
    RoleArgument,
)
from bondgate_apps.cli.output import present
from bondgate_apps.cli.reminders import remind_to_update_others
from bondgate_apps.shared.terminal import echo
from bondgate_contracts.identity.trust import key_id


@async_command
async def add(
    role: RoleArgument,
    name: NameArgument,
    audience: AudienceOption = None,
    receiver: ReceiverOption = None,
    agent: AgentsOption = None,
    action_policy: ActionPoliciesOption = None,
    public_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What `join` wrote, or an issuer's PEM key.")
    ] = None,
    passphrase: PassphraseOption = False,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a participant, with a key of its own. A running `up` follows.

    Example: bondgate add operator operator-2
    """
    from bondgate_deploy.homes.participants import add_participant
    from bondgate_deploy.processes.control import wait_until_applied

    home = Home(home_path)
    added = add_participant(
        home,
        role,
        name,
        audience=audience,
        receiver=receiver,
        agents=agent or (),
        action_policies=action_policy or (),
        public_key=public_key,
        new_passphrase=prompts.new_passphrase if passphrase else None,
    )
    effect = "It can be used now." if await wait_until_applied(home, name) else "It takes part from the next `up`."
    if not home.settings.run_bus:
        effect = ""
    result = {"name": name, "role": role, "key_id": key_id(added.keys[0])}
    present(result, as_json, lambda _: echo(f"Added the {role} {name}. {effect}".rstrip()))
    await warn_of_unknown_action_policies(home, action_policy or ())
    remind_to_update_others(home, name, has_login=bool(added.logins))
