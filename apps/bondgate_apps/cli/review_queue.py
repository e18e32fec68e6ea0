"""Go through the review queue in a terminal: actions, then single bonds, then each collection as one piece of work."""

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from concurrent.futures import Future
from threading import Thread

import typer

from bondgate.calls.actions import PendingAction
from bondgate.calls.operator import Review
from bondgate.gate import Gate
from bondgate_apps.cli.views.documents import show_answers, warn_of_lapses
from bondgate_apps.cli.views.reviews import pending_actions_or_warn, show_action, show_heading, show_item
from bondgate_apps.shared.editions import describe_changes, reviews_of
from bondgate_apps.shared.grants import longest_grant
from bondgate_apps.shared.optional import optional_result
from bondgate_apps.shared.review_view import ItemView, ReviewView
from bondgate_apps.shared.terminal import echo, echo_err, echo_table
from bondgate_apps.shared.times import local_time
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.queries import PendingBond
from bondgate_contracts.bonds.text_match import normalize


async def review_queue(gate: Gate, stand_for: float | None) -> None:
    await warn_of_lapses(gate)
    actions, by_collection = await pending_actions_or_warn(gate), defaultdict[str | None, list[PendingBond]](list)
    for bond in (each.bond for each in await gate.queue() if each.needs_answer):
        by_collection[bond.collection].append(bond)
    for action in actions:
        await _or_say_why(_answer_action(gate, action, stand_for))
    for bond in by_collection.pop(None, []):
        await _or_say_why(_answer_one_by_one(gate, [bond], stand_for))
    for name, waiting in by_collection.items():
        await _or_say_why(_answer_collection(gate, str(name), waiting, stand_for))
    echo("That was all that waits for you.")


async def _or_say_why(answering: Awaitable[None]) -> None:
    try:
        await answering
    except Refused as refusal:
        echo_err(f"Not done: {refusal}.")


async def _answer_one_by_one(gate: Gate, waiting: Sequence[PendingBond], stand_for: float | None) -> None:
    for bond in waiting:
        await _or_say_why(_review_bond(gate, bond.bond_id, stand_for))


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


async def _answer_collection(gate: Gate, name: str, waiting: Sequence[PendingBond], stand_for: float | None) -> None:
    """Show every change, and ask once. Only what needs a look gets a question of its own."""
    reviews, ticked = await reviews_of(gate, waiting), dict[str, list[str]]()
    if not reviews:
        return
    for shown in reviews:
        echo()
        show_heading(view := await ReviewView.of(gate, shown))
        ids = [each.item.id for each in view.items if each.item.standing is None and await _show_and_tick(view, each)]
        is_title_fit = not shown.title_reasons and (
            not view.title_marks or await _is_yes("  Keep the title?", default=False)
        )
        has_items = ids or any(item.standing == "approved" for item in shown.items)
        if is_title_fit and has_items and await _is_wanted_despite_rejection(view):
            ticked[shown.bond_id] = ids
    echo()
    declined = {
        each.bond_id: sum(item.standing is None for item in each.items) - len(ticked[each.bond_id])
        for each in reviews
        if each.bond_id in ticked
    }
    echo_table(
        ("title", "changes", "ticked", "declined"),
        (
            (
                r.title,
                describe_changes(r),
                len(ticked[r.bond_id]) if r.bond_id in ticked else "left waiting",
                declined.get(r.bond_id),
            )
            for r in reviews
        ),
    )
    if total := sum(declined.values()):
        echo(
            f"Approving declines {count(total, 'item')}. Where one replaces an item, the edition has neither.",
            "yellow",
        )
    _say_how_long(reviews[0], stand_for)
    question = f"The collection {name}: approve {count(len(ticked), 'document')} as shown, go through each, or skip?"
    match await _choose(question, ("approve", "each", "skip"), "skip"):
        case "approve":
            versions = {each.bond_id: each.version for each in reviews}
            show_answers(await gate.approve_each(ticked, stand_for=stand_for, as_shown=versions), "approved")
        case "each":
            await _answer_one_by_one(gate, waiting, stand_for)


async def _is_wanted_despite_rejection(view: ReviewView) -> bool:
    if not (view.rejected_editions or view.record.error):
        return True
    was = "was" if view.rejected_editions else "may have been"
    return await _is_yes(f"  An earlier edition {was} rejected. Tick this one?", default=False)


async def _show_and_tick(view: ReviewView, shown: ItemView) -> bool:
    show_item(shown, view)
    return shown.is_clean or (not shown.reasons and await _is_yes("  Tick it?", default=False))


def _say_how_long(shown: Review, stand_for: float | None) -> None:
    if shown.title and (seconds := shown.max_standing_seconds if stand_for is None else stand_for):
        echo(f"An approval lets the unchanged text be renewed until {local_time(int(time.time() + seconds))}.")


async def _is_yes(question: str, *, default: bool) -> bool:
    return await _choose(question, ("yes", "no"), "yes" if default else "no") == "yes"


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


async def _answer_bond(gate: Gate, shown: Review, stand_for: float | None) -> None:
    echo()
    show_heading(view := await ReviewView.of(gate, shown))
    ticked = []
    for each in (each for each in view.items if each.item.standing is None):
        show_item(each, view)
        if await _is_yes("  Tick it?", default=each.is_clean):
            ticked.append(each.item.id)
    _say_how_long(shown, stand_for)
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
        echo(f"Type one of: {', '.join(choices)}.")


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
