"""`bondgate revoke`: revoke a bond, a text or a key."""

from pathlib import Path
from typing import Annotated, Final

import typer

from bondgate.calls.recall import Confirmation
from bondgate.gate import Gate
from bondgate.parabiont.envelope_store import EnvelopeStore
from bondgate_apps.cli.administration import confirm_impact
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.failures import UNAVAILABLE
from bondgate_apps.cli.files import text_or_stdin
from bondgate_apps.cli.gates import OBSERVER_ROLES, open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, ItemOption, JsonOption, OptionalBond, TextOption
from bondgate_apps.cli.output import present
from bondgate_apps.cli.views.exposure import present_exposure
from bondgate_apps.cli.views.lineage import show_ids
from bondgate_apps.cli.views.revocations import also_live, print_confirmation, show_receivers, show_unknown_siblings
from bondgate_apps.shared.siblings import Siblings
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.trust import Role

# The key may be stolen, so counting what ends must not hold its revocation up for long.
_COUNT_SECONDS: Final = 2


@async_command
async def revoke(
    bond: OptionalBond = None,
    item: ItemOption = None,
    text: TextOption = None,
    key: Annotated[str | None, typer.Option(metavar="KEY_ID", help="A key, as `key list` shows it.")] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept in the trail: quote no item.")] = "",
    purge: Annotated[
        bool,
        typer.Option("--purge", help="Also erase the text, derived bonds' text, and actions that may quote it."),
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Change nothing; show what `exposure` would.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Revoke a whole id even if no worker knows it.")] = False,
    store: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Revoke in a store of `serve`, with no home.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --key: do not ask first.")] = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop every receiver from serving a bond, a text, or what a key signed, and all that was derived from it.

    Example: bondgate revoke 3f2a9c1e --reason "The figure was wrong"
    """
    if [bond, item, text, key].count(None) != 3 or (key and purge):
        raise Refused(
            Reason.INVALID_INPUT,
            "name one of BOND, --item, --text and --key; --purge goes with the first three"
            + "; put a phrase in quotes" * bool(bond and text),
        )
    if dry_run and (key is not None or store):
        raise Refused(Reason.INVALID_INPUT, "--dry-run goes with BOND, --item or --text, and not with --key or --store")
    if store:
        if bond is None:
            raise Refused(Reason.INVALID_INPUT, "--store goes with a BOND")
        present({"bonds": [EnvelopeStore(store).revoke(bond, force=force)]}, as_json, lambda _: None)
        return
    phrase, siblings = text_or_stdin(text), Siblings()
    if dry_run:
        async with open_gate(home_path, name, Role.OPERATOR) as gate:
            await present_exposure(gate, await gate.exposure(bond, item=item, text=phrase, purge=purge), as_json)
        if not as_json:
            echo("Nothing was revoked.")
            if phrase is not None:
                echo("This would bar these words for good, even in a correction. For a wrong fact, use --item.")
        return
    async with open_gate(home_path, name, *OBSERVER_ROLES, signs_decision=True) as gate:
        if key is not None:
            done = await _revoke_key(gate, key.strip().lower(), reason, yes, as_json)
        elif item is not None:
            done = await gate.revoke_item(item, reason=reason, purge=purge)
        elif phrase is not None:
            done = await gate.revoke_text(phrase, reason=reason, purge=purge)
        else:
            done = await gate.revoke(str(bond), reason=reason, force=force, purge=purge)
            siblings = await also_live(gate, done)
    if as_json:
        print_confirmation(done, siblings)
    else:
        if key is None:
            _show_bonds(done.bonds, is_named=bond is not None)
        if item is not None or phrase is not None:
            echo("Later items that hold the text are dropped as `recalled`.")
        if phrase is not None and not done.bonds:
            echo("--text matches whole words. `bondgate find` also matches parts of words.")
        if item is not None:
            echo("--item matches whole items. For the same words under another heading, use --text.")
        _show_effects(done, siblings, purge)
        if done.bonds:
            # A phrase cannot be searched for once it is erased.
            by_text = f"--item {item}" if item else "--text TEXT" if phrase and not purge else None
            echo_next_step(f"exposure {by_text or short(done.bonds[0])}")
    raise typer.Exit(UNAVAILABLE if done.unconfirmed else 0)


async def _revoke_key(gate: Gate, key_id: str, reason: str, yes: bool, as_json: bool) -> Confirmation:
    if gate.role is Role.OPERATOR and key_id in gate.home.trust().keys:
        impact = await gate.impact(keys=[key_id], timeout=_COUNT_SECONDS)
        confirm_impact(gate.home, impact, yes, as_json, of_one_key=True)
    done = await gate.revoke_key(key_id, reason=reason)
    owner = gate.home.listed().history.keys[key_id][0].name
    echo_err(f"The key {key_id} of {owner} is revoked.")
    if all(each.name != owner for each, _ in gate.home.trust().keys.values()):
        has_key_file = gate.home.listed().history.participants[owner].keys
        remedy = f"key rotate {owner} --now" if has_key_file else f"invite operator {owner} --link"
        echo_err(f"{owner} can do nothing until it has a new key: bondgate {remedy}")
    return done


def _show_bonds(bonds: list[str], *, is_named: bool) -> None:
    if not bonds:
        echo("No bond had to be revoked.", bold=True)
    elif not is_named:
        echo(f"Revoked {count(len(bonds), 'bond')}, derived ones included:", bold=True)
        show_ids(bonds, "  ")
    else:
        echo(f"Revoked the bond {bonds[0]}.", bold=True)
        if descendants := bonds[1:]:
            echo(f"Also revoked {count(len(descendants), 'bond')} derived from it:", bold=True)
            show_ids(descendants, "  ")


def _show_effects(done: Confirmation, siblings: Siblings, purge: bool) -> None:
    show_receivers(done)
    echo("A model session that has read any of it can no longer read, act or propose; start a fresh one.")
    show_unknown_siblings(siblings)
    if siblings.live:
        echo("The same items are still live in:", "yellow")
        show_ids(siblings.live, "  ")
        echo("To pull a text everywhere, use `bondgate revoke --text TEXT`.")
    if purge:
        echo("The reviewer has erased the text, with that of every bond that was revoked.")
        echo("The authorizer has erased the waiting actions whose arguments could quote it.")
        echo("The bus keeps a released bond for two hours, and backups for good.")
