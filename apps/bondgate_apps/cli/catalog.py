"""The list of commands, grouped by the panels of `--help`.

A command's first word names its module in `commands/`, and its last word names the function: `key rotate` is
`commands.key.rotate`. A function that would shadow a builtin ends in an underscore, as `list_` does.
Running a command imports only its own module, to keep start-up fast.
"""

import builtins
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, Final

import typer

_ABOUT: Final = """Hands context from one AI agent to another: approved, filtered, signed, short-lived and revocable.

Example: bondgate demo
"""

PANELS: Final = {
    "Every day": (
        *("up", "down", "wrap", "sync", "submit", "review", "console", "mcp", "status", "revoke", "health", "demo"),
    ),
    "Reviewing and reading": (
        *("pending", "show", "approve", "amend", "reject", "approvals list", "approvals renew", "approvals withdraw"),
        *("list", "read", "search"),
    ),
    "Setting up": (
        *("init", "add", "remove", "policy add", "policy replace", "policy check", "install-names", "worker"),
    ),
    "Actions": (
        "action-policy put",
        "action-policy get",
        "action-policy list",
        "action-policy delete",
        "action-policy check",
        "action-policy pin",
        "authorize",
        "redeem",
    ),
    "Organizations": (
        *("org create", "org list", "org show", "org update", "org move", "org suspend", "org resume", "org archive"),
        *("org member add", "org member remove", "org policy put", "org policy effective"),
        *("org attach", "org detach", "org export"),
    ),
    "Recall and audit": (
        "find",
        "retire",
        "exposure",
        "audit log",
        "audit checkpoint",
        "audit export",
        "audit verify",
        "audit archive",
    ),
    "Agents over HTTP": ("a2a", "token issue", "token list", "token revoke"),
    "Operations": (
        "invite",
        "join",
        "trust show",
        "trust sign",
        "trust reset",
        "key list",
        "key rotate",
        "key protect",
        "backup",
        "restore",
        "deploy tls",
        "deploy render",
        "deploy provision",
        "deploy split",
        "deploy migrate-store",
    ),
    "With files alone, as Parabiont and Axionorm": (
        "keygen",
        "filter",
        "pack",
        "verify",
        "serve",
        "send",
        "schema",
        "install-opa",
    ),
}
# Each group's help text, and the arguments of its example.
_GROUPS: Final = {
    "deploy": ("A bus that other machines reach, separate homes, and PostgreSQL.", "provision"),
    "approvals": ("Standing approvals, and grants for actions.", "list"),
    "trust": ("Signed versions of trust and policies, for homes that follow.", "show"),
    "key": ("Participants' keys.", "list"),
    "action-policy": ("Which agents may do which actions.", "put ops.yaml"),
    "org": ("A tree of teams, whose policies limit all actions below them.", "list"),
    "org member": ("Who has which role in an organization.", "add payments operator-2 --role admin"),
    "org policy": ("An organization's own policy, and its effective one.", "effective payments"),
    "token": ("Bearer tokens for MCP over HTTP, and for A2A.", "issue planner"),
    "policy": ("Add and check context policies.", "check policy.yaml"),
    "audit": ("The trail of everything that happened.", "log"),
}


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """Build a typer app with only the command or group that `arguments` name, or with all if they name none."""
    every = [(panel, path.split()) for panel, paths in PANELS.items() for path in paths]
    named = [(panel, words) for panel, words in every if words[0] in arguments[:1]]
    app = typer.Typer(
        help=_ABOUT, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None if named else "rich"
    )
    app.callback(invoke_without_command=True)(_top_level_options)
    groups: dict[str, typer.Typer] = {}
    for panel, words in named or every:
        parent = app
        for length, word in enumerate(words[:-1], 1):
            if (path := " ".join(words[:length])) not in groups:
                about, example = _GROUPS[path]
                groups[path] = typer.Typer(help=f"{about}\n\nExample: bondgate {path} {example}")
                parent.add_typer(groups[path], name=word, rich_help_panel=panel)
            parent = groups[path]
        parent.command(words[-1], rich_help_panel=panel)(_import_command(words))
    return app


def _import_command(words: Sequence[str]) -> Any:
    module, function = (word.replace("-", "_") for word in (words[0], words[-1]))
    suffix = "_" if hasattr(builtins, function) else ""
    return getattr(import_module(f"{__package__}.commands.{module}"), function + suffix)


def _top_level_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", metavar="", help="Print the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"bondgate {metadata.version('bondgate')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
