"""`bondgate console`: serve the web console on loopback, or host it for a team."""

import asyncio
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from bondgate.home import Home
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption
from bondgate_apps.cli.output import print_json
from bondgate_apps.shared.terminal import echo, echo_err
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.trust import Role

if TYPE_CHECKING:
    from bondgate_apps.shared.web import Listener

_HOSTED_PORT: Final = 4500


@async_command
async def console(
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65_535, help="Default: a free one.", show_default=False)
    ] = 0,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Host the console for operators who have passkeys.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(metavar="PUBLIC_URL", help="With --listen: where browsers reach it. Passkeys are bound to it."),
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="With --listen: the certificate chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="With --listen: its private key.")] = None,
    behind_tls_proxy: Annotated[
        bool, typer.Option("--behind-tls-proxy", help="Allow plain HTTP off loopback: a proxy does the TLS.")
    ] = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Review, approve and recall in a browser. Prints a link that signs you in once, unless it is hosted.

    Example: bondgate console --as operator-1
    """
    from bondgate_apps.shared.web import Listener

    if listen is not None and url is not None and not port:
        listener = Listener.of(listen, _HOSTED_PORT, tls_cert, tls_key, behind_tls_proxy, ())
        await _serve_hosted(listener, url, home_path, name, as_json)
    elif listen is not None or url is not None or tls_cert or tls_key or behind_tls_proxy:
        raise Refused(Reason.INVALID_INPUT, "a hosted console needs both --listen and --url, and takes no --port")
    else:
        await _serve_local(Listener("127.0.0.1", port), home_path, name, as_json)


async def _serve_hosted(
    listener: "Listener", url: str, home_path: Path | None, name: str | None, as_json: bool
) -> None:
    from bondgate_apps.console.hosted.server import public_origin, serve_hosted

    origin, home = public_origin(url, listener), Home(home_path)
    if not home.trust().having(Role.CONSOLE):
        raise Refused(Reason.INVALID_INPUT, "a hosted console needs a key of its own: bondgate add console console-1")

    def announce(address: str) -> None:
        print_json({"url": origin, "listening": address}) if as_json else echo(origin)
        echo_err(f"Listening on {address}. To enrol someone: bondgate invite operator NAME --link")
        if others := [each for each in home.trust().participants if each != gate.name and home.key_file(each).exists()]:
            echo_err(
                f"This home also holds {count(len(others), 'other key')}, which whoever breaks into the console could"
                f" use. Give it a home of its own: bondgate deploy split {gate.name} --out DIR"
            )

    async with open_gate(home_path, name, Role.CONSOLE, signs_decision=True) as gate:
        await serve_hosted(gate, origin, listener, announce)


async def _serve_local(listener: "Listener", home_path: Path | None, name: str | None, as_json: bool) -> None:
    from bondgate_apps.console.access import LINK_SECONDS, Access
    from bondgate_apps.console.app import console_app

    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        access = Access()

        def print_link(address: str) -> None:
            link = f"{address}/login?token={access.new_link(now=time.time())}"
            print_json({"url": link}) if as_json else echo(link)

        def announce(address: str) -> None:
            print_link(address)
            echo_err(f"That link signs one browser in as {gate.name}, within {LINK_SECONDS // 60} minutes.")
            if os.isatty(0) and not as_json:
                _on_enter(lambda: print_link(address))
                echo_err("Press Enter for a new link, or Ctrl-C to stop.")

        await listener.serve(console_app(gate, access), announce)


def _on_enter(callback: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # Otherwise reading the terminal suspends a background job.

    def read() -> None:
        with suppress(OSError):
            if os.read(0, 4096):
                callback()
                return
        loop.remove_reader(0)

    loop.add_reader(0, read)
