"""Puts the commands together, and turns each failure into its message and exit status."""

import io
import sys
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Final

import typer

from bondgate_apps.cli import participants, policies, reading, recalling, reviewing, running, submitting, tracking
from bondgate_apps.cli.failures import BAD_INPUT, exit_status
from bondgate_apps.cli.output import print_json
from bondgate_apps.visible import visible
from bondgate_contracts.errors import BondgateError, Reason

_ABOUT: Final = """Hands context from one AI agent to another: approved, filtered, signed, short-lived and revocable.

Example: bondgate demo
"""

# By the panel of `--help` that lists them. A name with a space is a command of a group.
COMMANDS: Final[dict[str, dict[str, Callable[..., object]]]] = {
    "Running it": {
        "demo": running.demo,
        "init": running.init,
        "up": running.up,
        "down": running.down,
        "health": running.health,
        "worker": running.worker,
        "add": participants.add,
        "policy add": policies.add,
        "policy check": policies.check,
    },
    "Context": {
        "submit": submitting.submit,
        "pending": reviewing.pending,
        "show": reviewing.show,
        "approve": reviewing.approve,
        "reject": reviewing.reject,
        "status": tracking.status,
        "list": tracking.list_bonds,
        "read": reading.read,
    },
    "Recall and audit": {
        "revoke": recalling.revoke,
        "audit log": tracking.audit_log,
    },
    "Serving models": {
        "mcp": reading.mcp,
    },
}
_GROUPS: Final = {
    "policy": "Add and check context policies.\n\nExample: bondgate policy check policy.yaml",
    "audit": "The trail of everything that happened.\n\nExample: bondgate audit log",
}


def build() -> typer.Typer:
    app = typer.Typer(help=_ABOUT, add_completion=False, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(_entry)
    groups: dict[str, typer.Typer] = {}
    for panel, commands in COMMANDS.items():
        for path, command in commands.items():
            group, _, name = path.rpartition(" ")
            if group and group not in groups:
                groups[group] = typer.Typer(help=_GROUPS[group])
                app.add_typer(groups[group], name=group, rich_help_panel=panel)
            groups.get(group, app).command(name, rich_help_panel=None if group else panel)(command)
    return app


def _entry(context: typer.Context, version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        from importlib import metadata

        print(f"bondgate {metadata.version('bondgate')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def run(arguments: Sequence[str]) -> int:
    try:
        return build()(arguments, prog_name="bondgate", standalone_mode=False) or 0
    except BondgateError as error:
        reason, message, status = error.reason, str(error), exit_status(error)
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        reason, message, status = Reason.INVALID_INPUT, f"{error.format_message()} See --help.", BAD_INPUT
    if "--json" in takewhile(lambda each: each != "--", arguments):
        print_json({"error": reason, "message": message})
    else:
        print(f"bondgate: {visible(message)} [{reason}]", file=sys.stderr)
    return status


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
