"""Passphrases on private key files. Only operators may have one."""

from collections.abc import Callable

from bondgate.home import Home
from bondgate.home.edits import locked_for_change
from bondgate.home.keys import key_bytes
from bondgate.home.private_files import replace_file
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Role

# Given a participant's name, it returns the passphrase for a new key file, usually by prompting.
NewPassphrase = Callable[[str], str]


def choose_passphrase(name: str, role: Role, ask: NewPassphrase | None) -> str | None:
    """Check that the role may have a passphrase, and only then ask for one. Return None if there is no `ask`."""
    if ask is None:
        return None
    if role is not Role.OPERATOR:
        raise Refused(Reason.INVALID_INPUT, "only an operator's key takes a passphrase: the others run unattended")
    return ask(name)


def change_passphrase(home: Home, name: str, ask: NewPassphrase | None) -> None:
    """Rewrite a participant's key file under a new passphrase, or with none if there is no `ask`."""
    identity = home.identity(name)
    passphrase = choose_passphrase(name, home.participant(name).role, ask)
    with locked_for_change(home, name):
        replace_file(home.key_file(name), key_bytes(identity, passphrase))
