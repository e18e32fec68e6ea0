"""`bondgate worker`: run one worker in the foreground."""

from typing import Annotated

import typer

from bondgate.home import Home
from bondgate_apps.cli.options import HomeOption, JsonOption
from bondgate_apps.cli.output import present


def worker(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A worker's role, a receiver's name, or publisher:COLLECTION.")
    ],
    metrics: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve /metrics, /ready and /live.")] = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one worker in the foreground. With `store_url`, a second copy of it stands by.

    Example: bondgate worker signer
    """
    from bondgate_apps.worker import process

    process.run(Home(home_path), name, metrics)
    present({"stopped": True}, as_json, lambda _: None)
