"""`bondgate key`: list, protect and rotate participants' keys."""

import time
from pathlib import Path
from typing import Annotated

import typer

from bondgate.bus.courier import deliver_changes
from bondgate.home import Home
from bondgate.home.trust_updates import following
from bondgate_apps.cli import prompts
from bondgate_apps.cli.administration import confirm_impact, finish_change, home_to_change, impact_of
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.options import AdminOption, HomeOption, JsonOption, YesOption, duration_option
from bondgate_apps.cli.output import present, save_json
from bondgate_apps.shared.terminal import echo, echo_table
from bondgate_apps.shared.times import local_time
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.identity.trust import Right, Role
from bondgate_deploy.config.passphrases import change_passphrase


class ListedKey(Record, frozen=True):
    key_id: str
    name: str
    role: Role
    state: str
    ends_at: int | None
    passkey_origin: str | None
    may: list[Right] | None
    """An operator's rights."""


def list_(home_path: HomeOption = None, as_json: JsonOption = False) -> None:
    """List every key in trust.yaml, with its id and whether it counts.

    Example: bondgate key list
    """
    listed, keys = Home(home_path).listed(), []
    for name, (owner, _) in listed.history.keys.items():
        ends_at = listed.ended_keys.get(name)
        state = "revoked" if ends_at == 0 else "removed" if owner.removed else "active"
        if ends_at and state == "active":
            state = "retiring" if ends_at > time.time() else "retired"
        passkey, rights = listed.history.passkeys.get(name), [each for each in Right if owner.has_right(each)]
        origin = passkey.origin if passkey else None
        keys.append(ListedKey(name, owner.name, owner.role, state, ends_at or None, origin, rights or None))
    rows = [(key.key_id, key.name, _role_text(key), key.state, key.ends_at and local_time(key.ends_at)) for key in keys]
    present(keys, as_json, lambda _: echo_table(("key", "name", "role", "state", "ends"), rows))


def _role_text(key: ListedKey) -> str:
    notes = [*(key.may if key.may and len(key.may) < len(Right) else ()), *(["passkey"] if key.passkey_origin else ())]
    return f"{key.role} ({', '.join(notes)})" if notes else key.role


@async_command
async def protect(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An operator whose key is in this home.")],
    remove: Annotated[bool, typer.Option("--remove", help="Take the passphrase off.")] = False,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a passphrase on an operator's key, or change it. It is asked for once per command or console.

    Example: bondgate key protect operator-1
    """
    home = Home(home_path, prompts.existing_passphrase)
    change_passphrase(home, name, None if remove else prompts.new_passphrase)
    await deliver_changes(home)
    outcome = f"The key of {name} has {'no' if remove else 'a'} passphrase now."
    present({"name": name, "protected": not remove}, as_json, lambda _: echo(outcome))


@async_command
async def rotate(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A participant.")],
    overlap: Annotated[
        float | None,
        duration_option(
            "--overlap", "How long the old key still counts. Default: as long as a bond can need it.", "DURATION"
        ),
    ] = None,
    now: Annotated[bool, typer.Option("--now", help="Use the new key at once, though other machines lack it.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the new public key, for --public-key.")
    ] = None,
    public_key: Annotated[Path | None, typer.Option(metavar="FILE", help="List a new key made elsewhere.")] = None,
    yes: YesOption = False,
    admin: AdminOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a participant a new key. With other machines about, the first run stages it and the second uses it.

    Example: bondgate key rotate signer
    """
    from bondgate_deploy.homes.rotation import rotate_key, will_only_stage

    home = home_to_change(home_path, admin)
    if overlap is not None and (now or public_key or not will_only_stage(home, name)):
        old_keys = home.participant(name).key_ids
        confirm_impact(home, await impact_of(home, keys=old_keys, overlap=overlap), yes, as_json)
    new_key, old_keys_end_at = await rotate_key(
        home,
        name,
        new_passphrase=prompts.new_passphrase,
        on_staged=lambda card: save_json(out, card) if out else None,
        overlap=overlap,
        immediately=now,
        public_key=public_key,
    )
    if old_keys_end_at is None:
        message = f"The key {new_key} is staged. Once the bus and every other home list it, run this again."
        present({"name": name, "key_id": new_key, "state": "staged"}, as_json, lambda _: echo(message))
        await finish_change(home, name)
        return
    until = "the time that the main home has set" if following(home) else local_time(old_keys_end_at)
    copies = " Give its standbys this home's keys/ and trust.yaml." * home.store_position_file(name).exists()
    message = f"{name} has the key {new_key}. Its earlier keys count until {until}.{copies}"
    present({"name": name, "key_id": new_key, "state": "active"}, as_json, lambda _: echo(message))
    await (finish_change(home) if now or public_key else deliver_changes(home))
