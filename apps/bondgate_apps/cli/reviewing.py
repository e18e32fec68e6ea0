"""The operator's commands: see what waits, and answer it."""

from typing import Annotated

import typer

from bondgate.operator import Review, ReviewItem
from bondgate_apps.cli.options import OBSERVERS, AsOption, BondArgument, HomeOption, JsonOption, acting, blocking
from bondgate_apps.cli.output import count, next_step, present, quote, say, short, table, when
from bondgate_apps.cli.verdicts import explain, show_findings
from bondgate_contracts.errors import Reason, Refused
from bondgate_contracts.queries import PendingBond, ReviewProgress
from bondgate_contracts.trust import Role


@blocking
async def pending(home: HomeOption = None, name: AsOption = None, as_json: JsonOption = False) -> None:
    """List what waits for an operator.

    Example: bondgate pending
    """
    async with acting(home, name, *OBSERVERS) as gate:
        present(await gate.pending(), as_json, _show_pending)


@blocking
async def show(bond: BondArgument, home: HomeOption = None, name: AsOption = None, as_json: JsonOption = False) -> None:
    """Show a bond's items exactly as a model would get them, and what the policy says of each.

    Example: bondgate show 3f2a9c1e
    """
    async with acting(home, name, *OBSERVERS) as gate:
        present(await gate.show(bond), as_json, _show_review)


@blocking
async def approve(
    bond: BondArgument,
    item_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ITEM_ID]...", help="The others are declined.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Approve every item.")] = False,
    home: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sign an approval of a bond's items.

    Example: bondgate approve 3f2a9c1e --all
    """
    if every == bool(item_ids):
        raise Refused(Reason.INVALID_INPUT, "either name the items to approve, or give --all")
    async with acting(home, name, Role.OPERATOR, deciding=True) as gate:
        present(await gate.approve(bond, item_ids or "all"), as_json, show_progress)


@blocking
async def reject(
    bond: BondArgument,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Shown to the service, and kept in the trail: quote no item.")
    ],
    home: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a pending bond for good.

    Example: bondgate reject 3f2a9c1e --reason "Names a customer"
    """
    async with acting(home, name, Role.OPERATOR, deciding=True) as gate:
        bond_id = await gate.reject(bond, reason)
    present({"bond_id": bond_id, "state": "rejected"}, as_json, lambda _: say(f"Rejected the bond {bond_id}."))


def _show_pending(waiting: list[PendingBond]) -> None:
    if not waiting:
        say("Nothing waits for review.")
        return
    table(
        ("bond", "service", "policy", "items", "review by"),
        ((each.bond_id, each.service, each.policy_id, each.item_count, when(each.review_by)) for each in waiting),
    )
    next_step(f"show {short(waiting[0].bond_id)}")


def show_heading(review: Review) -> None:
    say(f"Bond {review.bond_id}", bold=True)
    say(f"{count(len(review.items), 'item')} from {review.service}, under the policy {review.policy_id}.")
    say(f"Approved by: {', '.join(review.approved_by) or 'no one'} (the quorum is {review.quorum}).")
    if review.preview_error:
        say(f"There is no preview of what the policy will drop: {review.preview_error}.", "yellow")
    if review.note:
        say("The service's note, which no model gets:")
        quote(review.note)


def show_item(item: ReviewItem) -> None:
    say()
    say(f"{item.id}  {item.kind}, topic {item.topic}, labels {', '.join(item.labels)}", bold=True)
    quote(item.text)
    if item.reasons:
        say(f"  The policy drops it: {explain(item.reasons)}", "red")
    show_findings(item.text, item.findings)


def _show_review(review: Review) -> None:
    show_heading(review)
    for item in review.items:
        show_item(item)
    # The whole id, so that what is signed is what was shown, whatever has been submitted since.
    bond = review.bond_id
    if review.pending:
        next_step(f"approve {bond} --all", f"approve {bond} ITEM_ID...", f"reject {bond} --reason TEXT")
    else:
        next_step(f"status {short(bond)}")


def show_progress(progress: ReviewProgress) -> None:
    say(f"The approval of {progress.bond_id} is recorded.")
    if progress.pending:
        say(f"It waits for {count(progress.quorum - len(progress.approved_by), 'more operator')}.")
    next_step(f"status {short(progress.bond_id)} --wait 10")
