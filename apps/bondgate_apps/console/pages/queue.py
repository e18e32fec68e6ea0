"""The queue: what needs this operator's answer, and what waits for others."""

import asyncio
from collections.abc import Sequence

from starlette.responses import Response

from bondgate import Gate, PendingAction
from bondgate_apps.console.page_context import OPTIONAL_CALL_SECONDS, PageContext
from bondgate_apps.shared.optional import optional_result
from bondgate_contracts.identity.trust import Right


async def queue(context: PageContext) -> Response:
    gate = context.gate
    bonds, actions = await asyncio.gather(
        optional_result(gate.queue()), optional_result(gate.pending_actions(), OPTIONAL_CALL_SECONDS)
    )
    by_deadline = sorted(bonds.value or (), key=lambda each: each.bond.review_by)
    requests = sorted(actions.value or (), key=lambda each: each.expires_at)
    closed = await policies_of_others(gate, requests)
    return await context.render(
        "queue.html",
        bonds_error=bonds.error,
        actions_error=actions.error,
        my_bonds=[each for each in by_deadline if each.open_items],
        other_bonds=[each for each in by_deadline if not each.open_items],
        my_actions=[each for each in requests if each.policy_id not in closed],
        other_actions=[each for each in requests if each.policy_id in closed],
    )


async def policies_of_others(gate: Gate, requests: Sequence[PendingAction]) -> set[str]:
    """Return the ids of these requests' action policies under which this operator is known to have no say."""
    policy_ids = {each.policy_id for each in requests}
    if not gate.may(Right.REVIEW):
        return policy_ids
    found = await asyncio.gather(
        *(optional_result(gate.get_policy(each), OPTIONAL_CALL_SECONDS) for each in policy_ids)
    )
    return {each.value.policy_id for each in found if each.value and not each.value.accepts_approver(gate.name)}
