"""`bondgate a2a`: take other agents' proposals as A2A tasks."""

from typing import Annotated

import typer

from bondgate_apps.a2a import TASKS_PORT, require_extra
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import (
    AllowHostOption,
    AsOption,
    BehindProxyOption,
    HomeOption,
    PolicyIdOption,
    TlsCertOption,
    TlsKeyOption,
    duration_option,
)
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Role


@async_command
async def a2a(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to serve.")] = f"127.0.0.1:{TASKS_PORT}",
    policy_id: PolicyIdOption = None,
    gateway: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Take this gateway's tokens, with what their sessions have read as sources."),
    ] = None,
    wait: Annotated[float, duration_option("--wait", "How long a blocking call waits. Default: 50s.", "DURATION")] = 50,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
    behind_tls_proxy: BehindProxyOption = False,
    allow_host: AllowHostOption = None,
    home_path: HomeOption = None,
    name: AsOption = None,
) -> None:
    """Serve A2A, where another vendor's agent proposes context and follows it as a task.

    Example: bondgate a2a --as service-1
    """
    require_extra()
    from bondgate_apps.a2a.task_handler import TaskHandler
    from bondgate_apps.a2a.task_server import serve_tasks
    from bondgate_apps.shared.web import Listener
    from bondgate_workers.support import logs

    listener = Listener.of(listen, TASKS_PORT, tls_cert, tls_key, behind_tls_proxy, allow_host or [])
    async with open_gate(home_path, name, Role.SERVICE) as service:
        for participant, role in ((service.name, Role.SERVICE), (gateway, Role.GATEWAY)):
            if participant and service.home.participant(participant).role is not role:
                raise Refused(Reason.INVALID_INPUT, f"{participant} is not a {role}")
        issuer = gateway or service.name
        logs.configure("a2a")

        def announce(line: str) -> None:
            echo_err(line)
            echo_err(f"Each caller needs a token: bondgate token issue AGENT --as {issuer}")

        await serve_tasks(
            TaskHandler(service, issuer, service.home.policy(policy_id).policy_id, wait), listener, announce
        )
