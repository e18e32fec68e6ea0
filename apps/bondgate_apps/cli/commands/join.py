"""`bondgate join`: create or update a home from an invitation."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from bondgate.bus.courier import announce_leaving
from bondgate.home import Home
from bondgate.home.private_files import replace_file
from bondgate_apps.cli import prompts
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.files import load_json
from bondgate_apps.cli.options import FollowOption, HomeOption, JsonOption, PassphraseOption, YesOption
from bondgate_apps.cli.output import json_bytes, print_json, save_json
from bondgate_apps.cli.prompts import confirm
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.trust import key_id


@async_command
async def join(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `invite` wrote.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="For the public key. Default: in the home.")] = None,
    follow: FollowOption = None,
    passphrase: PassphraseOption = False,
    yes: YesOption = False,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make or update a home from an invitation. The private key is made here, and stays here.

    Example: bondgate join invitation.json --out vendor-1.json
    """
    from bondgate_deploy.homes.invitations import Invitation
    from bondgate_deploy.homes.join import changes_by, join_home

    home = Home(home_path, prompts.existing_passphrase)
    invitation = load_json(file, Invitation, Reason.INVALID_INPUT)
    name, role = invitation.name, invitation.role
    echo_err(f"The invitation's fingerprint is {invitation.fingerprint}.")
    if changes := changes_by(home, invitation):
        for line in changes:
            echo_err(line)
        if any(line.startswith("-") for line in changes):
            echo_err("A receiver here stops serving the bonds that need a removed key, or whose policy changes.")
        confirm(
            f"This makes {count(len(changes), 'change')} to trust and policies: {'; '.join(changes[:5])}.", yes, as_json
        )
    card = join_home(home, invitation, prompts.new_passphrase if passphrase else None, follow=follow)
    if follow is False:
        await announce_leaving(home)
    elif follow:
        echo_err("This home follows: it takes the changes of trust and policies that the administrators sign.")
    is_known, card_file = name in invitation.trust.history.participants, out or home.path / f"{name}.json"
    if out is None:
        replace_file(card_file, json_bytes(card))
    elif not out.exists() or out.read_bytes() != json_bytes(card):
        save_json(out, card)
    if as_json:
        print_json(
            {"name": name, "role": role, "key_id": key_id(card.key), "public_key": str(card_file), "changes": changes}
        )
    elif is_known:
        echo(f"The home of {name} is up to date.")
    else:
        echo(f"Made the key {key_id(card.key)} for {name}. Its public half is in {card_file}.")
        role_options = {"--audience": invitation.audience, "--receiver": invitation.receiver}
        options = [f"{flag} {value}" for flag, value in role_options.items() if value]
        options += [f"--agent {shlex.quote(each)}" for each in invitation.agents or ()]
        options += [f"--action-policy {shlex.quote(each)}" for each in invitation.action_policies or ()]
        options += [f"--may {each}" for each in invitation.may or ()]
        echo_next_step(
            f"add {role} {name} {' '.join([*options, '--public-key', card_file.name])}    (where it was invited)"
        )
