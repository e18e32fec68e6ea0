"""`bondgate up`: run the bus and the workers under a supervisor."""

import asyncio
import os
from typing import TYPE_CHECKING, Annotated

import typer

from bondgate.home import Home
from bondgate.home.locks import holder
from bondgate_apps import a2a
from bondgate_apps.cli.failures import UNAVAILABLE
from bondgate_apps.cli.first_run import find_programs, make_home
from bondgate_apps.cli.options import HomeOption, JsonOption
from bondgate_apps.cli.output import present
from bondgate_apps.cli.views.health import present_health
from bondgate_apps.shared.launch import bondgate_command, worker_command
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_contracts.base.errors import Reason, Refused

if TYPE_CHECKING:
    from bondgate_deploy.processes.control import Parts


def up(
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once all is ready.")] = False,
    at_login: Annotated[
        bool, typer.Option("--at-login", help="Like --detach, and start again whenever you log in.")
    ] = False,
    without: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Leave this part out.")] = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the bus, OPA and every worker, and restart what dies. Makes a home if there is none.

    Example: bondgate up --detach
    """
    from bondgate_deploy.bus.disk_space import require_disk_space
    from bondgate_deploy.processes import control

    home, left_out = Home(home_path), without or []
    if is_new := not home.exists():
        make_home(home, None)
    control.require_known_parts(home, [*left_out, *home.settings.metrics, *home.settings.doors])
    home.policies()
    if home.settings.doors:
        a2a.require_extra()
    if not control.run_state(home):
        require_disk_space(home)
    if detach or at_login:
        parts = asyncio.run(_start_in_background(home, left_out, at_login))
        raise typer.Exit(asyncio.run(_report(home, parts, left_out, as_json)))
    if is_new:  # The keys that were just made are in this process's memory, which the workers would inherit.
        find_programs()
        command = _foreground_command(home, left_out) + ["--json"] * as_json
        os.execv(command[0], command)
    _supervise(home, left_out)
    present({"stopped": True}, as_json, lambda _: None)


def _foreground_command(home: Home, left_out: list[str]) -> list[str]:
    return bondgate_command("up", "--home", home.path, *(f"--without={name}" for name in left_out))


def _supervise(home: Home, left_out: list[str]) -> None:
    from bondgate_apps.worker.forks import fork_server_for
    from bondgate_deploy.processes.supervisor import Supervisor
    from bondgate_deploy.programs.programs import OPA
    from bondgate_workers.support import logs

    nats, opa = find_programs()
    os.environ[OPA.variable] = str(opa.path)
    forks = fork_server_for(home, left_out)  # Before the supervisor reads the bus administrator's key.
    logs.configure("up")
    asyncio.run(Supervisor(home, nats, worker_command(), forks, left_out).run())


async def _start_in_background(home: Home, left_out: list[str], at_login: bool) -> "Parts":
    from bondgate_deploy.processes import control
    from bondgate_deploy.processes.login_service import login_service

    state, command, service = control.run_state(home), _foreground_command(home, left_out), login_service(home)
    if state and sorted(left_out) != state.without:
        raise Refused(Reason.ALREADY_EXISTS, "this home is running with other parts; run `bondgate down` first")
    if not state:
        find_programs()
    if at_login:
        service.install(command)
        echo_err(f"It starts whenever you log in, by {service.file}. `bondgate down --remove-service` undoes that.")
    if state:
        return await control.wait_for_health(home, lambda parts: not control.not_ready_here(home, parts, left_out), 10)
    echo_err("Starting the bus and the workers." if home.settings.run_bus else "Starting the workers.")
    if at_login:
        service.start()
        return await control.wait_for_start(home, left_out)
    return await control.start_detached(home, command, left_out)


async def _report(home: Home, parts: "Parts", left_out: list[str], as_json: bool) -> int:
    """Return the exit status."""
    from bondgate_deploy.processes import control

    failed = control.not_ready_here(home, parts, left_out)
    if as_json or failed:
        present_health(await control.health_report(home, parts), as_json)
        if failed:
            echo_err(f"It keeps trying, and logs to {control.log_file(home)}. `bondgate down` stops it.")
    else:
        echo(f"Running, as process {holder(control.lock_file(home))}. Its log is {control.log_file(home)}.")
        echo_next_step(*(("submit FILE", "wrap HOST_SETTINGS_FILE") if home.settings.admin_login else ("health",)))
    return UNAVAILABLE if failed else 0
