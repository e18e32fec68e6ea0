"""Pages to list and withdraw standing approvals and grants, and to end the bonds that rest on one."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.responses import Response

from bondgate import Confirmation
from bondgate.bus.retry import gather_refusals_first
from bondgate_apps.console.approval_groups import approval_groups
from bondgate_apps.console.double_clicks import once
from bondgate_apps.console.durations import chosen_seconds
from bondgate_apps.console.page_context import OPTIONAL_CALL_SECONDS, PageContext
from bondgate_apps.console.pages.collections import describe_answers
from bondgate_apps.console.pages.confirmations import Ending, confirmed_by_now, redirect_to_confirmation
from bondgate_apps.shared.optional import optional_result
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.ids import BOND_ID_LENGTH


@dataclass(frozen=True)
class Withdrawal:
    approval_id: str
    given_for: str | None
    """The approval's own bond. It is not known if the reviewer was away."""
    done: Confirmation


async def approvals(context: PageContext) -> Response:
    standing, grants = await asyncio.gather(
        optional_result(context.gate.standing_approvals()), optional_result(context.gate.grants())
    )
    groups = approval_groups(context.gate, standing.value or ())
    return await context.render("standing.html", groups=groups, approvals_error=standing.error, grants=grants)


@once
async def renew(context: PageContext) -> Response:
    gate, stand_for = context.gate, chosen_seconds(context.field("stand_for"))
    if "collection" in context.form:
        answers = await gate.renew_approvals(collection=context.form["collection"], stand_for=stand_for)
    else:
        answers = await gate.renew_approvals(context.full_id("approval"), stand_for=stand_for)
    return context.redirect("/standing", describe_answers(answers, "renewed", "approval"))


@once
async def withdraw(context: PageContext) -> Response:
    approval_id = context.full_id("approval")
    listed = await optional_result(context.gate.standing_approvals(), OPTIONAL_CALL_SECONDS)
    given_for = next((each.bond_id for each in listed.value or () if each.id == approval_id), None)
    withdrawal = Withdrawal(approval_id, given_for, await context.gate.withdraw(approval_id))
    return context.redirect(f"/withdrawn?of={context.session.memory.keep(withdrawal)}")


async def withdrawn(context: PageContext) -> Response:
    withdrawal = context.session.memory.kept(context.query("of"), Withdrawal)
    done, live = await asyncio.gather(
        confirmed_by_now(context.gate, withdrawal.done),
        optional_result(context.gate.resting_on(withdrawal.approval_id, given_for=withdrawal.given_for)),
    )
    return await context.render("withdrawn.html", done=done, live=live, given_for=withdrawal.given_for)


@once
async def withdraw_grant(context: PageContext) -> Response:
    done = await context.gate.withdraw(context.full_id("grant"))
    unconfirmed = f" Not yet confirmed by {', '.join(done.unconfirmed)}." if done.unconfirmed else ""
    return context.redirect_to_queue(
        f"You withdrew the grant. The session's next such call waits for an operator.{unconfirmed}"
    )


@once
async def end_bonds(context: PageContext) -> Response:
    bond_ids, reason, revokes = context.form.getlist("bond"), context.reason(), "revoke" in context.form
    if not bond_ids or any(len(each) != BOND_ID_LENGTH for each in bond_ids):
        raise Refused(Reason.INVALID_INPUT, "tick the bonds to end")
    end = context.gate.revoke if revokes else context.gate.retire
    done = _combined(await gather_refusals_first(end(each, reason=reason) for each in bond_ids))
    return redirect_to_confirmation(context, Ending("revoked" if revokes else "retired", done))


def _combined(results: Sequence[Confirmation]) -> Confirmation:
    unconfirmed = sorted({name for each in results for name in each.unconfirmed})
    return Confirmation(
        bonds=list(dict.fromkeys(bond_id for each in results for bond_id in each.bonds)),
        confirmed=[name for name in results[0].confirmed if name not in unconfirmed],
        unconfirmed=unconfirmed,
        stopped_by=max(each.stopped_by for each in results),
        outdated=sorted({name for each in results for name in each.outdated}),
    )
