"""`bondgate pending`: list the bonds and actions that wait for an operator."""

import asyncio
import shlex
from typing import cast

from bondgate.calls.actions import PendingAction
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import OBSERVER_ROLES, open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption
from bondgate_apps.cli.output import present
from bondgate_apps.cli.views.documents import warn_of_lapses
from bondgate_apps.cli.views.reviews import pending_actions_or_warn, show_action_with_next_step
from bondgate_apps.shared.optional import OptionalResult, optional_result
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step, echo_table
from bondgate_apps.shared.times import local_time
from bondgate_contracts.actions.queries import SessionSince
from bondgate_contracts.base.ids import short
from bondgate_contracts.bonds.queries import PendingBond
from bondgate_contracts.identity.trust import Role


@async_command
async def pending(home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False) -> None:
    """List what waits for an operator.

    Example: bondgate pending
    """
    async with open_gate(home_path, name, *OBSERVER_ROLES) as gate:
        waiting: list[PendingBond | PendingAction] = [*await gate.pending_bonds()]
        if gate.role is Role.OPERATOR:
            waiting += await pending_actions_or_warn(gate)
            await warn_of_lapses(gate)
        requests = [each.request_id for each in waiting if isinstance(each, PendingAction) and not as_json]
        sessions = await asyncio.gather(*(optional_result(gate.session_since(each)) for each in requests))
    present(waiting, as_json, lambda _: _show_pending(waiting, sessions))


def _show_pending(waiting: list[PendingBond | PendingAction], sessions: list[OptionalResult[SessionSince]]) -> None:
    if not waiting:
        echo("Nothing waits for review.")
    if bonds := [each for each in waiting if isinstance(each, PendingBond)]:
        has_titles = any(each.title for each in bonds)
        echo_table(
            ("bond", "service", "policy", "items", "review by", *["title"] * has_titles),
            (
                (
                    each.bond_id,
                    each.service,
                    each.policy_id,
                    each.item_count,
                    local_time(each.review_by),
                    *[each.title] * has_titles,
                )
                for each in bonds
            ),
        )
        lapsed = sorted({each.collection for each in bonds if each.is_renewal and each.collection})
        for name in lapsed:
            echo_err(f"Warning: approvals in the collection {name} have ended, so its documents are not being renewed.")
        renewals = (f"approvals renew --collection {shlex.quote(name)}" for name in lapsed)
        after_a_change = ["review    (after a change of the policy, every item needs one)"] if lapsed else []
        echo_next_step(*renewals, *after_a_change, f"show {short(bonds[0].bond_id)}")
    for each, since in zip(waiting[len(bonds) :], sessions, strict=True):
        echo()
        show_action_with_next_step(cast(PendingAction, each), since)
