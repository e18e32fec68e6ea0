"""`bondgate init`: create a home."""

from pathlib import Path
from typing import Annotated

import typer

from bondgate.home import Home
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.first_run import make_home
from bondgate_apps.cli.local_opa import load_and_check_policy
from bondgate_apps.cli.options import HomeOption, JsonOption
from bondgate_apps.cli.output import print_json
from bondgate_apps.shared.terminal import echo, echo_next_step


@async_command
async def init(
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: a commented starter.")] = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a home, with keys, stores, one policy and a participant of each role.

    Example: bondgate init --policy policy.yaml
    """
    home = Home(home_path)
    if policy:
        await load_and_check_policy(policy)
    make_home(home, policy)
    if as_json:
        print_json({"home": str(home.path), "participants": list(home.trust().participants)})
    else:
        echo(f"Its policy is in {home.policies_folder}.")
        echo_next_step("up --detach")
