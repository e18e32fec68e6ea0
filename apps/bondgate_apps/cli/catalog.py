"""Every command, by the panel of `--help` that lists it, with the function behind it.

A run imports its own command's module only, so that it starts fast.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Final

import typer

_ABOUT: Final = """Hands context from one AI agent to another: approved, filtered, signed, short-lived and revocable.

Example: bondgate demo
"""

PANELS: Final = {
    "Running it": {
        "demo": "running.demo",
        "init": "running.init",
        "up": "running.up",
        "down": "running.down",
        "health": "running.health",
        "worker": "running.worker",
        "add": "participants.add",
        "policy add": "policies.add",
        "remove": "participants.remove",
        "policy replace": "policies.replace",
        "policy check": "policies.check",
    },
    "Context": {
        "submit": "submitting.submit",
        "review": "queue.review",
        "pending": "reviewing.pending",
        "show": "reviewing.show",
        "approve": "reviewing.approve",
        "reject": "reviewing.reject",
        "console": "console.console",
        "approvals list": "standing.list_approvals",
        "approvals withdraw": "standing.withdraw",
        "status": "tracking.status",
        "list": "tracking.list_bonds",
        "read": "reading.read",
    },
    "Actions": {
        "action-policy put": "acting.put_policy",
        "action-policy get": "acting.get_policy",
        "action-policy list": "acting.list_policies",
        "action-policy delete": "acting.delete_policy",
        "authorize": "acting.authorize",
        "redeem": "acting.redeem",
    },
    "Recall and audit": {
        "find": "recalling.find",
        "revoke": "recalling.revoke",
        "exposure": "recalling.exposure",
        "audit log": "tracking.audit_log",
        "audit checkpoint": "auditing.checkpoint",
        "audit export": "auditing.export",
        "audit verify": "auditing.verify",
    },
    "Serving models": {
        "mcp": "serving.mcp",
        "token issue": "serving.issue_token",
        "token list": "serving.list_tokens",
        "token revoke": "serving.revoke_token",
    },
    "Operations": {
        "invite": "participants.invite",
        "join": "participants.join",
        "key list": "keys.list_keys",
        "key rotate": "keys.rotate",
        "key protect": "keys.protect",
        "backup": "deploying.backup",
        "restore": "deploying.restore",
        "deploy tls": "deploying.tls",
        "deploy render": "deploying.render",
        "deploy provision": "deploying.provision",
        "deploy split": "deploying.split",
    },
    "With files alone, as Parabiont and Axionorm": {
        "keygen": "files.keygen",
        "filter": "files.filter_candidate",
        "pack": "files.pack",
        "verify": "files.verify",
        "serve": "carrying.serve",
        "send": "carrying.send",
        "schema": "files.schema",
        "install-opa": "files.install_opa",
    },
}
_GROUPS: Final = {
    "deploy": ("A bus that other machines reach.", "provision"),
    "approvals": ("Standing approvals.", "list"),
    "key": ("Participants' keys.", "list"),
    "action-policy": ("Which agents may do which actions.", "put ops.yaml"),
    "token": ("Bearer tokens for MCP over HTTP.", "issue planner"),
    "policy": ("Add and check context policies.", "check policy.yaml"),
    "audit": ("The trail of everything that happened.", "log"),
}


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """An app with the command or group that `arguments` name. If they name none, it has them all."""
    every = [(panel, *path.rpartition(" ")[::2], place) for panel in PANELS for path, place in PANELS[panel].items()]
    named = [(panel, group, name, place) for panel, group, name, place in every if (group or name) in arguments[:1]]
    app = typer.Typer(
        help=_ABOUT, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None if named else "rich"
    )
    app.callback(invoke_without_command=True)(_entry)
    groups: dict[str, typer.Typer] = {}
    for panel, group, name, place in named or every:
        if group and group not in groups:
            about, example = _GROUPS[group]
            groups[group] = typer.Typer(help=f"{about}\n\nExample: bondgate {group} {example}")
            app.add_typer(groups[group], name=group, rich_help_panel=panel)
        module, function = place.split(".")
        command = getattr(import_module(f"{__package__}.{module}"), function)
        groups.get(group, app).command(name, rich_help_panel=panel)(command)
    return app


def _entry(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", metavar="", help="Print the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"bondgate {metadata.version('bondgate')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
