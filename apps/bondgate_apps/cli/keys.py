"""Commands for keys."""

import time
from typing import Annotated

import typer

from bondgate.home import Home
from bondgate.keys import key_bytes, replace_file
from bondgate_apps.cli import passphrases
from bondgate_apps.cli.options import HomeOption, JsonOption
from bondgate_apps.cli.output import present, say, table, when
from bondgate_contracts.encoding import Record
from bondgate_contracts.trust import Role


class ListedKey(Record, frozen=True):
    key_id: str
    name: str
    role: Role
    state: str
    ends_at: int | None


def list_keys(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List every key in trust.yaml, with its id and whether it counts.

    Example: bondgate key list
    """
    listed, keys = Home(home).listed(), []
    for key_id, (owner, _) in listed.history().keys.items():
        ends_at = listed.ended_keys.get(key_id)
        state = "revoked" if ends_at == 0 else "removed" if owner.removed else "active"
        if ends_at and state == "active":
            state = "retiring" if ends_at > time.time() else "retired"
        keys.append(ListedKey(key_id, owner.name, owner.role, state, ends_at or None))
    rows = [(key.key_id, key.name, key.role, key.state, key.ends_at and when(key.ends_at)) for key in keys]
    present(keys, as_json, lambda _: table(("key", "name", "role", "state", "ends"), rows))


def protect(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An operator whose key is in this home.")],
    remove: Annotated[bool, typer.Option("--remove", help="Take the passphrase off.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a passphrase on an operator's key, or change it. It is asked for once per command or console.

    Example: bondgate key protect operator-1
    """
    place = Home(home, passphrases.existing)
    identity = place.identity(name)
    passphrase = None if remove else passphrases.new(name, place.participant(name).role)
    replace_file(place.key_file(name), key_bytes(identity, passphrase))
    outcome = f"The key of {name} has {'no' if remove else 'a'} passphrase now."
    present({"name": name, "protected": not remove}, as_json, lambda _: say(outcome))
