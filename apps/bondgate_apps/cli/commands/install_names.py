"""`bondgate install-names`: install the model that marks names and street addresses."""

from pathlib import Path
from typing import Annotated

import typer

from bondgate_apps.cli.options import JsonOption
from bondgate_apps.cli.output import present
from bondgate_apps.shared.terminal import echo, echo_err


def install_names(
    source: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Has the model's files, so nothing is downloaded.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Install the model that marks names and street addresses. Needs the extra `names`.

    Example: bondgate install-names
    """
    from bondgate_deploy.programs import name_model

    folder = name_model.install(source, echo_err)
    present({"path": str(folder)}, as_json, lambda _: echo(f"Installed in {folder}. Set `detect.names` to `flag`."))
