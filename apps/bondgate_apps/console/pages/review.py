"""Pages to view, approve and reject a bond."""

import asyncio
from collections.abc import Mapping

from starlette.responses import Response

from bondgate import EarlierItem, Review
from bondgate_apps.console.differences import Change, differences
from bondgate_apps.console.double_clicks import once
from bondgate_apps.console.durations import chosen_seconds, durations_up_to
from bondgate_apps.console.page_context import PageContext, http_status
from bondgate_apps.shared.optional import optional_result
from bondgate_apps.shared.review_view import ReviewView
from bondgate_contracts.base.errors import BondgateError
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count


async def bond(context: PageContext) -> Response:
    return await bond_page(context, context.request.path_params["bond"])


@once
async def approve(context: PageContext) -> Response:
    bond_id = context.full_id("bond")
    try:
        progress = await context.gate.approve(
            bond_id,
            context.form.getlist("item"),
            stand_for=chosen_seconds(context.field("stand_for")),
            as_shown=context.form.get("version"),
        )
    except BondgateError as error:
        return await bond_page(context, bond_id, error)
    recorded = f"Your {'standing ' * bool(progress.standing_approval)}approval of {short(bond_id)} is recorded."
    if not progress.pending:
        return context.redirect_to_queue(f"{recorded} Its review is complete.")
    if context.gate.name not in progress.approved_by:  # A standing approval ended while this one was being signed.
        return context.redirect(f"/bonds/{bond_id}", f"{recorded} Meanwhile, more items have come to need your answer.")
    missing = count(progress.quorum - len(progress.approved_by), "more operator")
    return context.redirect_to_queue(f"{recorded} It waits for {missing}.")


@once
async def reject(context: PageContext) -> Response:
    bond_id = context.full_id("bond")
    try:
        await context.gate.reject(bond_id, context.reason())
    except BondgateError as error:
        return await bond_page(context, bond_id, error)
    return context.redirect_to_queue(f"You rejected {short(bond_id)}.")


async def bond_page(context: PageContext, typed: str, error: BondgateError | None = None) -> Response:
    """Render a bond for review. After a failed answer, keep what the operator has ticked and typed."""
    gate = context.gate
    review = await gate.show(typed)
    view, earlier = await asyncio.gather(
        ReviewView.of(gate, review), optional_result(gate.earlier_items(review.bond_id))
    )
    return await context.render(
        "bond.html",
        http_status(error) if error else 200,
        view=view,
        review=review,
        error=error,
        earlier=earlier,
        changes=await asyncio.to_thread(_changes, review, earlier.value or {}),
        is_listed=gate.home.policy(review.policy_id).review_rules.admits(gate.name),
        ticked=set(context.form.getlist("item")),
        reason=context.field("reason"),
        durations=durations_up_to(review.max_standing_seconds),
    )


def _changes(review: Review, earlier: Mapping[str, EarlierItem]) -> dict[str, list[Change]]:
    changed = [item for item in review.items if item.id in earlier and earlier[item.id].text != item.text]
    found = differences((earlier[item.id].text, item.text) for item in changed)
    return {item.id: changes for item, changes in zip(changed, found, strict=True)}
