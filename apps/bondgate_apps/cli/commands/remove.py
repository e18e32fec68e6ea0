"""`bondgate remove`: remove a participant from the home."""

from typing import Annotated

import typer
from msgspec.structs import asdict

from bondgate_apps.cli.administration import confirm_impact, finish_change, home_to_change, impact_of, say_what_ends
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.options import AdminOption, HomeOption, JsonOption, NameArgument, YesOption
from bondgate_apps.cli.output import present
from bondgate_apps.shared.terminal import echo, echo_err
from bondgate_contracts.identity.trust import key_id


@async_command
async def remove(
    name: NameArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Change nothing; say what would end.")] = False,
    yes: YesOption = False,
    admin: AdminOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a participant's part, and the live bonds that need its signature. It says first what will end.

    Example: bondgate remove service-2
    """
    from bondgate_deploy.homes.participants import removable, remove_participant

    home = home_to_change(home_path, admin)
    removable(home, name)
    impact = await impact_of(home, remove=name)
    if dry_run:
        say_what_ends(home, impact)
        present({"removed": None} | asdict(impact), as_json, lambda _: echo("Nobody was removed."))
        return
    confirm_impact(home, impact, yes, as_json)
    gone = remove_participant(home, name)
    present({"removed": name} | asdict(impact), as_json, lambda _: echo(f"Removed the {gone.role} {name}."))
    await finish_change(home, name, has_login=bool(gone.logins))
    for key in [*gone.keys[-1:], *(each.public_key for each in gone.passkeys)]:
        echo_err(f"If its key is stolen, stop it everywhere at once: bondgate revoke --key {key_id(key)}")
