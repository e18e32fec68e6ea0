"""Prompts for passphrases and confirmations."""

import os
import sys
from collections.abc import Callable
from functools import cache

import typer

from bondgate.home.keys import PASSPHRASE_VARIABLE, passphrase_from_environment
from bondgate_apps.shared.visible import one_line
from bondgate_contracts.base.errors import Reason, Refused


def existing_passphrase(name: str) -> str:
    return _read_passphrase(name, f"Passphrase of {name}", twice=False)


def new_passphrase(name: str) -> str:
    return _read_passphrase(name, f"New passphrase for {name}", twice=True)


def _read_passphrase(name: str, prompt: str, *, twice: bool) -> str:
    if os.environ.get(PASSPHRASE_VARIABLE) or not sys.stdin.isatty():
        return passphrase_from_environment(name)
    return str(typer.prompt(prompt, hide_input=True, confirmation_prompt=twice, err=True))


def confirm(question: str, yes: bool, as_json: bool) -> None:
    """Ask the user to confirm. Without a terminal, or with --json, require --yes."""
    if not yes and (as_json or not sys.stdin.isatty() or not typer.confirm(f"{question} Go on?", err=True)):
        raise Refused(Reason.NOT_CONFIRMED, f"{question} Nothing was changed; give --yes to go on.")


def confirm_on_terminal(yes: bool, as_json: bool) -> None:
    """Ask a person whether to go on. A script is not asked."""
    if not (yes or as_json) and sys.stdin.isatty() and not typer.confirm("Go on?", err=True):
        raise Refused(Reason.NOT_CONFIRMED, "Nothing was changed.")


def host_values(as_json: bool) -> Callable[[str], str | None]:
    """Return a function that asks once for each value that a host would ask for, if there is a terminal."""

    @cache
    def ask(variable: str) -> str | None:
        if as_json or not sys.stdin.isatty():
            return None
        question = f"Value of {one_line(variable)}, to list the tools (not saved; Enter skips)"
        return str(typer.prompt(question, default="", show_default=False, hide_input=True, err=True))

    return ask
