"""The queue: what needs this operator's answer, and what waits for others."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from starlette.responses import Response

from bondgate import Gate, PendingAction, QueueEntry
from bondgate_apps.console.approval_groups import approval_groups
from bondgate_apps.console.page_context import OPTIONAL_CALL_SECONDS, PageContext
from bondgate_apps.shared.optional import optional_result
from bondgate_contracts.identity.trust import Right


async def queue(context: PageContext) -> Response:
    gate = context.gate
    bonds, actions, standing = await asyncio.gather(
        optional_result(gate.queue()),
        optional_result(gate.pending_actions(), OPTIONAL_CALL_SECONDS),
        optional_result(gate.standing_approvals()),
    )
    by_deadline = sorted(bonds.value or (), key=lambda each: each.bond.review_by)
    requests = sorted(actions.value or (), key=lambda each: each.expires_at)
    closed = await policies_of_others(gate, requests)
    return await context.render(
        "queue.html",
        bonds_error=bonds.error,
        actions_error=actions.error,
        my_bonds=_pieces_of_work(each for each in by_deadline if each.needs_answer),
        other_bonds=_pieces_of_work(each for each in by_deadline if not each.needs_answer),
        my_actions=[each for each in requests if each.policy_id not in closed],
        other_actions=[each for each in requests if each.policy_id in closed],
        lapsing=[each for each in approval_groups(gate, standing.value or ()) if each.ends_soon and each.durations],
    )


def _pieces_of_work(entries: Iterable[QueueEntry]) -> list[list[QueueEntry]]:
    """A collection's bonds are one piece, and any other bond is one by itself."""
    pieces = defaultdict[str, list[QueueEntry]](list)
    for each in entries:
        pieces[each.bond.collection or each.bond.bond_id].append(each)
    return list(pieces.values())


async def policies_of_others(gate: Gate, requests: Sequence[PendingAction]) -> set[str]:
    """Return the ids of these requests' action policies under which this operator is known to have no say."""
    policy_ids = {each.policy_id for each in requests}
    if not gate.may(Right.REVIEW):
        return policy_ids
    found = await asyncio.gather(
        *(optional_result(gate.get_policy(each), OPTIONAL_CALL_SECONDS) for each in policy_ids)
    )
    return {each.value.policy_id for each in found if each.value and not each.value.accepts_approver(gate.name)}
