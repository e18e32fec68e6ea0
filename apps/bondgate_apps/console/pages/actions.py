"""Pages to view, approve and reject an action that waits for an operator."""

import asyncio

from starlette.responses import Response

from bondgate_apps.console.double_clicks import once
from bondgate_apps.console.durations import chosen_seconds, durations_up_to
from bondgate_apps.console.page_context import PageContext, http_status
from bondgate_apps.console.pages.queue import policies_of_others
from bondgate_apps.shared.grants import longest_grant
from bondgate_apps.shared.optional import optional_result
from bondgate_apps.shared.times import spoken_duration
from bondgate_contracts.base.errors import BondgateError, Reason, Refused


async def action(context: PageContext) -> Response:
    return await _action_page(context, context.request.path_params["request"])


@once
async def approve(context: PageContext) -> Response:
    request_id, grant_for = context.full_id("request"), chosen_seconds(context.field("grant_for"))
    try:
        await _require_as_shown(context, request_id)
        await context.gate.approve_action(request_id, grant_for=grant_for)
    except BondgateError as error:
        return await _action_page(context, request_id, error)
    granted = f", and its repeats for {spoken_duration(grant_for)}" if grant_for else ""
    return context.redirect_to_queue(f"You approved {request_id}{granted}.")


@once
async def reject(context: PageContext) -> Response:
    request_id = context.full_id("request")
    try:
        await context.gate.reject_action(request_id, context.reason())
    except BondgateError as error:
        return await _action_page(context, request_id, error)
    return context.redirect_to_queue(f"You rejected {request_id}.")


async def _require_as_shown(context: PageContext, request_id: str) -> None:
    """Do not report an approval as a success if the session has moved on since its page was opened."""
    since = (await optional_result(context.gate.session_since(request_id))).value
    shown = {*context.form.getlist("later")}
    if since and (since.tainted or not shown.issuperset([*since.later_reads, *since.later_marks])):
        raise Refused(Reason.REVIEW_CHANGED, "nothing was signed, because its model session has changed; look again")


async def _action_page(context: PageContext, typed: str, error: BondgateError | None = None) -> Response:
    gate = context.gate
    waiting = await gate.show_action(typed)
    since, closed = await asyncio.gather(
        optional_result(gate.session_since(waiting.request_id)), policies_of_others(gate, [waiting])
    )
    return await context.render(
        "action.html",
        http_status(error) if error else 200,
        action=waiting,
        since=since,
        error=error,
        is_listed=not closed,
        reason=context.field("reason"),
        durations=durations_up_to(longest_grant(waiting)),
    )
