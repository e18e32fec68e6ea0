"""`bondgate review`: answer the review queue interactively, or write a review file."""

import asyncio
import sys
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

from bondgate.calls.actions import PendingAction
from bondgate.calls.operator import Review
from bondgate.gate import Gate
from bondgate.text.suggestions import did_you_mean
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.files import load_json
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption, duration_option
from bondgate_apps.cli.output import present, save_json
from bondgate_apps.cli.views.reviews import pending_actions_or_warn, show_action, show_heading, show_item
from bondgate_apps.shared.grants import longest_grant
from bondgate_apps.shared.optional import optional_result
from bondgate_apps.shared.review_view import ReviewView
from bondgate_apps.shared.terminal import echo, echo_err, echo_quoted
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.items import CandidateFile, ReviewFile
from bondgate_contracts.bonds.queries import PendingBond
from bondgate_contracts.bonds.text_match import normalize
from bondgate_contracts.identity.trust import Role


@async_command
async def review(
    candidate: Annotated[
        Path | None, typer.Argument(metavar="[CANDIDATE]", help="A file to review, with no home.")
    ] = None,
    approve: Annotated[list[str] | None, typer.Option(metavar="ID...", help="With a file: the items.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="With a file: the review to write.")] = None,
    stand_for: Annotated[
        float | None, duration_option("--for", "Make each approval a standing one, or a grant.", "DURATION")
    ] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Go through all that waits, in the terminal. Nothing is signed until you say so.

    Given a file, it writes Axionorm's unsigned review of that, for `pack`.

    Example: bondgate review
    """
    if candidate or approve or out or as_json:
        if not (candidate and approve and out):
            raise Refused(Reason.INVALID_INPUT, "for a file, give CANDIDATE, --approve ID... and --out FILE")
        present(_write_review(candidate, approve, out), as_json, lambda _: None)
        return
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        actions = await pending_actions_or_warn(gate)
        queue: list[PendingAction | PendingBond] = [
            *actions,
            *(each.bond for each in await gate.queue() if each.open_items),
        ]
        for waiting in queue:
            try:
                if isinstance(waiting, PendingAction):
                    await _answer_action(gate, waiting, stand_for)
                else:
                    await _review_bond(gate, waiting.bond_id, stand_for)
            except Refused as refusal:
                echo_err(f"Not done: {refusal}.")
    echo("That was all that waits for you.")


async def _answer_action(gate: Gate, waiting: PendingAction, stand_for: float | None) -> None:
    echo()
    since = await optional_result(gate.session_since(waiting.request_id))
    show_action(waiting, since)
    grant_for = min(stand_for or 0, longest_grant(waiting)) or None
    if grant_for:
        echo(f"An approval also allows repeats for {grant_for:g} s, with any arguments that the rule matches.")
    elif stand_for:
        echo("There can be no grant for it, so an approval counts once.")
    choices = ("reject", "skip") if since.value and since.value.tainted else ("approve", "reject", "skip")
    match await _choose(f"{', '.join(choices[:-1]).capitalize()} or skip?", choices, "skip"):
        case "approve":
            echo(f"Approved {await gate.approve_action(waiting.request_id, grant_for=grant_for)}.", "green")
        case "reject":
            echo(f"Rejected {await gate.reject_action(waiting.request_id, await _read_reason())}.")


async def _review_bond(gate: Gate, bond_id: str, stand_for: float | None) -> None:
    """Show the bond again whenever it has changed while the operator was reading it."""
    while (shown := await gate.show(bond_id)).pending and gate.name not in shown.approved_by:
        try:
            await _answer_bond(gate, shown, stand_for)
            return
        except Refused as refusal:
            if refusal.reason is not Reason.REVIEW_CHANGED:
                raise
            echo_err(f"Not done: {refusal}.")


async def _answer_bond(gate: Gate, shown: Review, stand_for: float | None) -> None:
    echo()
    show_heading(view := await ReviewView.of(gate, shown))
    earlier, ticked = await gate.earlier_items(shown.bond_id), []
    for each in (each for each in view.items if each.item.standing is None):
        show_item(each, view)
        item = each.item
        if (before := earlier.get(item.id)) and before.text != item.text:
            echo(f"  Earlier, in {before.bond_id}:")
            echo_quoted(before.text)
        if await _choose("  Tick it?", ("yes", "no"), "yes" if each.is_clean else "no") == "yes":
            ticked.append(item.id)
    covered = any(item.standing == "approved" for item in shown.items)
    choices = ("approve", "reject", "skip") if ticked or covered else ("reject", "skip")
    match await _choose(f"{count(len(ticked), 'item')} ticked. What now?", choices, "skip"):
        case "approve":
            await gate.approve(shown.bond_id, ticked, stand_for=stand_for, as_shown=shown.version)
            echo(f"Approved {count(len(ticked), 'item')} of {shown.bond_id}.", "green")
        case "reject":
            echo(f"Rejected {await gate.reject(shown.bond_id, await _read_reason())}.")


async def _choose(question: str, choices: Sequence[str], default: str) -> str:
    offered = "/".join(each.upper() if each == default else each for each in choices)
    while True:
        typed = (await _read_line(f"{question} [{offered}]")).lower() or default
        if chosen := next((each for each in choices if each.startswith(typed)), None):
            return chosen


async def _read_reason() -> str:
    while not normalize(reason := await _read_line("Reason:")):
        echo("Give a reason. It is kept in the trail, so quote no item.")
    return reason


async def _read_line(question: str) -> str:
    """Read a line in a daemon thread, so that the bus connection stays alive and Ctrl-C exits at once."""
    typer.echo(f"{question} ", nl=False)
    answer: Future[str] = Future()
    answer.set_running_or_notify_cancel()
    Thread(target=lambda: answer.set_result(sys.stdin.readline()), daemon=True).start()
    if not (line := await asyncio.wrap_future(answer)):
        raise typer.Abort
    return line.strip()


def _write_review(candidate: Path, approve: list[str], out: Path) -> ReviewFile:
    items = {item.id: item for item in load_json(candidate, CandidateFile, Reason.INVALID_CANDIDATE).items}
    for unknown in set(approve) - items.keys():
        raise Refused(Reason.INVALID_INPUT, f"{candidate} has no item {unknown}; {did_you_mean(unknown, items)}")
    review = ReviewFile("axionorm-review/v0.1", {item_id: digest(items[item_id]) for item_id in approve})
    save_json(out, review)
    return review
