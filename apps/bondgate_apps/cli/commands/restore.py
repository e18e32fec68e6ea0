"""`bondgate restore`: restore a home from a backup."""

from pathlib import Path
from typing import Annotated

import typer

from bondgate.home import Home
from bondgate_apps.cli.options import HomeOption, JsonOption, YesOption
from bondgate_apps.cli.output import present
from bondgate_apps.cli.prompts import confirm_on_terminal
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_apps.shared.times import local_time
from bondgate_deploy.homes.restore import Restoration
from bondgate_deploy.homes.restore import restore as restore_home


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `backup` wrote.")],
    yes: YesOption = False,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Restore a home that is down or lost. No bond or block from before is served or redeemed again.

    Example: bondgate restore bondgate.tar.gz
    """
    if (home := Home(home_path)).exists():
        echo_err("This ends every live bond, standing approval, block and token of this home.")
        confirm_on_terminal(yes, as_json)
    present(restore_home(home, file), as_json, _show_restored)


def _show_restored(done: Restoration) -> None:
    echo(f"Restored the backup of {local_time(done.backup_at)}. Nothing issued before now counts.", bold=True)
    if done.kept:
        echo(f"Kept as they were, being sound and newer: {', '.join(done.kept)}.")
    if done.set_aside:
        echo(f"What was replaced is in {done.set_aside}. It may hold item text; delete it when you are sure.")
    echo("A store that was not kept lacks the recalls, revocations or action policy changes since; repeat those.")
    echo("Restart MCP hosts, and issue their tokens again.")
    echo("Change any session name that you set with --session: the home may have lost what that session read.")
    echo_next_step("up --detach")
