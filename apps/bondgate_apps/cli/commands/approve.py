"""`bondgate approve`: sign an approval of a bond's items, or of a waiting action."""

from typing import Annotated

import typer

from bondgate.bus.retry import map_concurrently
from bondgate.calls.actions import is_request
from bondgate.calls.operator import Review
from bondgate.gate import Gate
from bondgate_apps.cli import prompts
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.failures import REFUSED
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import (
    AsOption,
    CollectionOption,
    HomeOption,
    JsonOption,
    YesOption,
    duration_option,
)
from bondgate_apps.cli.output import beside_json, present
from bondgate_apps.cli.views.documents import show_answers
from bondgate_apps.cli.views.reviews import present_answer
from bondgate_apps.shared.editions import describe_changes, reviews_of
from bondgate_apps.shared.optional import optional_result
from bondgate_apps.shared.review_view import ReviewView
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step, echo_table
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.queries import ReviewProgress
from bondgate_contracts.identity.trust import Role


@async_command
async def approve(
    bond: Annotated[
        str | None,
        typer.Argument(metavar="[BOND]", help="The id of a bond or of a waiting action, or the start of one."),
    ] = None,
    item_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ITEM_ID]...", help="The others are declined.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Approve every item that waits.")] = False,
    none: Annotated[
        bool, typer.Option("--none", help="Decline all that waits; standing approvals still count.")
    ] = False,
    stand_for: Annotated[
        float | None,
        duration_option("--for", "Let it stand for later, identical items, or for repeats of the action.", "DURATION"),
    ] = None,
    as_shown: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Sign nothing unless the bond is still as `show` gave it.")
    ] = None,
    collection: CollectionOption = None,
    yes: YesOption = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sign an approval of a bond's items, of all that waits in a collection, or of a waiting action.

    Example: bondgate approve 3f2a9c1e --all
    """
    if collection is not None:
        if bond or none or not every:
            raise Refused(Reason.INVALID_INPUT, "--collection goes with --all, and no bond")
        async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
            await _approve_collection(gate, collection, stand_for, yes=yes, as_json=as_json)
        return
    if bond is None:
        raise Refused(Reason.INVALID_INPUT, "name a bond or a waiting action, or give --collection")
    if is_request(bond):
        if item_ids or none:
            raise Refused(Reason.INVALID_INPUT, "an action has no items: it is approved whole, or rejected")
        async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
            since = (await optional_result(gate.session_since(bond))).value
            present_answer("request_id", await gate.approve_action(bond, grant_for=stand_for), "approved", as_json)
        if since and since.tainted:
            echo_err(f"Warning: the action will not run all the same: {since.tainted}.")
        if stand_for and not as_json:
            echo("Its session may repeat the action for that long. `bondgate approvals list` shows the grant.")
        return
    if every + none + bool(item_ids) != 1:
        raise Refused(Reason.INVALID_INPUT, "either name the items to approve, or give --all")
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        progress = await gate.approve(bond, "all" if every else item_ids or [], stand_for=stand_for, as_shown=as_shown)
        present(progress, as_json, _show_progress)


async def _approve_collection(
    gate: Gate, collection: str, stand_for: float | None, *, yes: bool, as_json: bool
) -> None:
    """Sign for the bonds and items that were listed, and for none that has come since."""
    reviews = await reviews_of(gate, await gate.waiting_in(collection))
    if reviews:
        cautions = await map_concurrently(lambda each: _cautions(gate, each), reviews)
        rows = [(r.bond_id, r.title, describe_changes(r), noted) for r, noted in zip(reviews, cautions, strict=True)]
        with beside_json(as_json):
            echo_table(("bond", "title", "changes", "needs a look"), rows)
        prompts.confirm(f"This approves all that waits in {count(len(reviews), 'document')}.", yes, as_json)
    chosen = {each.bond_id: [item.id for item in each.items if item.standing is None] for each in reviews}
    answers = await gate.approve_each(chosen, stand_for=stand_for, as_shown={r.bond_id: r.version for r in reviews})
    present(answers, as_json, lambda _: show_answers(answers, "approved"))
    raise typer.Exit(REFUSED if answers.skipped else 0)


async def _cautions(gate: Gate, review: Review) -> str:
    view = await ReviewView.of(gate, review)
    waiting = [each for each in view.items if each.item.standing is None and each.needs_a_look]
    dropped = sum(bool(each.reasons) for each in waiting)
    notes = {
        "there is no preview": review.preview_error,
        "its sources are not known": review.sources_error,
        "earlier rejections are not known": view.record.error,
        "an earlier edition was rejected": view.rejected_editions,
        "what was amended is not fully known": view.amended.error,
        "words that were removed can still be read": view.leftovers,
        f"{len(waiting) - dropped} flagged": len(waiting) - dropped,
        f"{dropped} dropped by the policy": dropped,
        "the title": view.title_marks or review.title_reasons,
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def _show_progress(progress: ReviewProgress) -> None:
    echo(f"The approval of {progress.bond_id} is recorded.")
    if progress.standing_approval:
        echo(f"It stands for later bonds too, as {progress.standing_approval}.")
    if progress.pending:
        echo(f"It waits for {count(progress.quorum - len(progress.approved_by), 'more operator')}.")
    echo_next_step(f"status {short(progress.bond_id)} --wait 10")
