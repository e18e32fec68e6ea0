"""`bondgate health`: show which parts are ready."""

from typing import Annotated

import typer

from bondgate.home import Home
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.failures import UNAVAILABLE
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption, duration_option
from bondgate_apps.cli.progress import WaitProgress
from bondgate_apps.cli.views.health import present_health
from bondgate_contracts.wire.health import PartHealth


@async_command
async def health(
    wait: Annotated[float, duration_option("--wait", "Wait this long for all to be ready.")] = 0,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show whether each part is ready, what the others wait for, disk use and warnings.

    Example: bondgate health --wait 30
    """
    from bondgate_deploy.processes.control import health_report, not_ready, wait_for_health

    waiting = WaitProgress(wait)

    def all_ready(parts: dict[str, PartHealth]) -> bool:
        if late := not_ready(parts):
            waiting.report(f"not ready yet: {', '.join(late)}")
        return not late

    parts = await wait_for_health(home := Home(home_path), all_ready, wait, name)
    present_health(await health_report(home, parts, name), as_json)
    raise typer.Exit(UNAVAILABLE if not_ready(parts) else 0)
