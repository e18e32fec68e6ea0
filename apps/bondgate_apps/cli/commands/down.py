"""`bondgate down`: stop the supervisor and its processes."""

from typing import Annotated

import typer

from bondgate.home import Home
from bondgate_apps.cli.options import HomeOption, JsonOption
from bondgate_apps.cli.output import present
from bondgate_apps.shared.terminal import echo, echo_err


def down(
    remove_service: Annotated[bool, typer.Option("--remove-service", help="Also undo `up --at-login`.")] = False,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop what `up` started.

    Example: bondgate down
    """
    from bondgate_deploy.processes.control import stop
    from bondgate_deploy.processes.login_service import login_service

    service = login_service(home := Home(home_path))
    if not (remove_service and service.file.exists()):  # A service can be removed after its home is.
        home.require_exists()
    stopped = stop(home)
    present({"stopped": stopped}, as_json, lambda _: echo("Stopped." if stopped else "Nothing was running."))
    if remove_service:
        echo_err("It no longer starts when you log in." if service.remove() else "It had no service.")
    elif service.file.exists():
        echo_err("It starts again when you next log in, unless you give --remove-service.")
