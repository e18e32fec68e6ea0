"""Commands that change who takes part."""

from pathlib import Path
from typing import Annotated

import typer

from bondgate.home import Home
from bondgate_apps.cli import passphrases
from bondgate_apps.cli.options import HomeOption, JsonOption, blocking
from bondgate_apps.cli.output import present, say
from bondgate_contracts.trust import Role, key_id


@blocking
async def add(
    role: Annotated[
        Role, typer.Argument(metavar="ROLE", help="service, operator, gateway, executor, receiver or issuer.")
    ],
    name: Annotated[str, typer.Argument(metavar="NAME", help="Lowercase letters, digits and hyphens.")],
    audience: Annotated[str | None, typer.Option(metavar="NAME", help="For a receiver: whose bonds it takes.")] = None,
    receiver: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a gateway or an issuer: its receiver.")
    ] = None,
    agent: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="For a gateway: speak for these agents only.")
    ] = None,
    public_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What `join` wrote, or an issuer's PEM key.")
    ] = None,
    passphrase: Annotated[bool, typer.Option("--passphrase", help="For an operator: lock the key.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a participant, with a key of its own. A running `up` follows.

    Example: bondgate add operator operator-2
    """
    from bondgate_deploy.running import await_followed
    from bondgate_deploy.setup import add_participant

    place = Home(home)
    added = add_participant(
        place,
        role,
        name,
        audience=audience,
        receiver=receiver,
        agents=agent or (),
        public_key=public_key,
        passphrase=passphrases.new(name, role) if passphrase else None,
    )
    effect = "It can be used now." if await await_followed(place, name) else "It takes part from the next `up`."
    result = {"name": name, "role": role, "key_id": key_id(added.keys[0])}
    present(result, as_json, lambda _: say(f"Added the {role} {name}. {effect}"))
