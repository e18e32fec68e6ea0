"""`bondgate up`: run the bus and the workers under a supervisor."""

from typing import Annotated

import typer

from bondgate.home import Home
from bondgate.home.locks import holder
from bondgate_apps import a2a
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.failures import UNAVAILABLE
from bondgate_apps.cli.first_run import find_programs, make_home
from bondgate_apps.cli.options import HomeOption, JsonOption
from bondgate_apps.cli.output import present
from bondgate_apps.cli.views.health import present_health
from bondgate_apps.shared.launch import bondgate_command, worker_command
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_contracts.base.errors import Reason, Refused


@async_command
async def up(
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once all is ready.")] = False,
    without: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Leave this part out.")] = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the bus, OPA and every worker, and restart what dies. Makes a home if there is none.

    Example: bondgate up --detach
    """
    from bondgate_deploy.bus.disk_space import require_disk_space
    from bondgate_deploy.processes import control
    from bondgate_deploy.processes.supervisor import Supervisor
    from bondgate_workers.support import logs

    home, left_out = Home(home_path), without or []
    if not home.exists():
        make_home(home, None)
    control.require_known_parts(home, [*left_out, *home.settings.metrics, *home.settings.doors])
    home.policies()
    if home.settings.doors:
        a2a.require_extra()
    if not control.run_state(home):
        require_disk_space(home)
    if not detach:
        nats, opa = find_programs()
        logs.configure("up")
        await Supervisor(home, nats, opa, worker_command(), left_out).run()
        present({"stopped": True}, as_json, lambda _: None)
        return
    if state := control.run_state(home):
        if sorted(left_out) != state.without:
            raise Refused(Reason.ALREADY_EXISTS, "this home is running with other parts; run `bondgate down` first")
        parts = await control.wait_for_health(home, lambda parts: not control.not_ready_here(home, parts, left_out), 10)
    else:
        find_programs()
        echo_err("Starting the bus and the workers." if home.settings.run_bus else "Starting the workers.")
        command = bondgate_command("up", "--home", home.path, *(f"--without={name}" for name in left_out))
        parts = await control.start_detached(home, command, left_out)
    failed = control.not_ready_here(home, parts, left_out)
    if as_json or failed:
        present_health(await control.health_report(home, parts), as_json)
        if failed:
            echo_err(f"It keeps trying, and logs to {control.log_file(home)}. `bondgate down` stops it.")
    else:
        echo(f"Running, as process {holder(control.lock_file(home))}. Its log is {control.log_file(home)}.")
        echo_next_step(*(("submit FILE", "wrap HOST_SETTINGS_FILE") if home.settings.admin_login else ("health",)))
    raise typer.Exit(UNAVAILABLE if failed else 0)
