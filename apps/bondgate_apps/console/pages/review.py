"""Pages to view, approve and reject a bond."""

import asyncio
import dataclasses
from typing import cast

from msgspec.structs import replace
from starlette.responses import Response

from bondgate import Gate, Verdict
from bondgate_apps.console.comparisons import compare
from bondgate_apps.console.double_clicks import once
from bondgate_apps.console.drafts import Draft
from bondgate_apps.console.durations import chosen_seconds, durations_up_to
from bondgate_apps.console.page_context import PageContext, http_status
from bondgate_apps.shared.optional import optional_result
from bondgate_apps.shared.review_view import ReviewView
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.items import Item, Kind


async def bond(context: PageContext) -> Response:
    return await bond_page(context, context.request.path_params["bond"])


@once
async def approve(context: PageContext) -> Response:
    bond_id = context.full_id("bond")
    try:
        if context.session.memory.draft(bond_id).texts:
            raise Refused(Reason.REVIEW_CHANGED, "you have unsent changes; submit or discard them before you approve")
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
    draft = context.session.memory.draft(bond_id)
    try:
        draft.require_version(context.field("draft"))
        await context.gate.reject(bond_id, context.reason(), comments=draft.comments)
    except BondgateError as error:
        return await bond_page(context, bond_id, error)
    context.session.memory.discard_draft(bond_id)
    with_comments = f", and returned it with {count(len(draft.comments), 'comment')}" if draft.comments else ""
    return context.redirect_to_queue(f"You rejected {short(bond_id)}{with_comments}.")


async def bond_page(context: PageContext, typed: str, error: BondgateError | None = None) -> Response:
    """Render a bond for review. After a failed answer, keep what the operator has ticked and typed."""
    gate, memory = context.gate, context.session.memory
    review = await gate.show(typed)
    if not review.pending:
        memory.discard_draft(review.bond_id)
    draft, view = memory.draft(review.bond_id), await ReviewView.of(gate, review)
    policy = gate.home.policy(review.policy_id)
    if draft.texts:
        view = await _as_drafted(gate, view, draft)
    return await context.render(
        "bond.html",
        http_status(error) if error else 200,
        view=view,
        review=view.review,
        error=error,
        draft=draft,
        leftovers=await asyncio.to_thread(draft.leftovers, review),
        differences=await asyncio.to_thread(lambda: compare(view.items)),
        is_listed=policy.review_rules.admits(gate.name),
        audience=policy.audience,
        ticked=set(context.form.getlist("item")) if context.form else draft.ticked,
        reason=context.field("reason"),
        durations=durations_up_to(review.max_standing_seconds),
    )


async def _as_drafted(gate: Gate, view: ReviewView, draft: Draft) -> ReviewView:
    """Show the changed texts with the policy's verdict on them, and with nothing that was said of the old ones."""
    review, old = view.review, {item.id: item for item in view.review.items if item.id in draft.texts}
    changed = [Item(i.id, cast(Kind, i.kind), i.topic, i.labels, draft.texts[i.id]) for i in old.values()]
    preview = await optional_result(gate.preview(changed, policy_id=review.policy_id))
    verdicts = preview.value or [Verdict(item.id, [], []) for item in changed]
    new = {
        each.id: replace(
            old[each.id], text=draft.texts[each.id], reasons=each.reasons, findings=each.findings, standing=None
        )
        for each in verdicts
    }
    items = [new.get(item.id, item) for item in review.items]
    drafted = replace(review, items=items, preview_error=review.preview_error or preview.error)
    return dataclasses.replace(view, review=drafted, drafted=old)
