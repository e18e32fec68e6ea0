"""`bondgate show`: print a bond's items, or a waiting action, for review."""

from bondgate.calls.actions import is_request
from bondgate.calls.operator import Review
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import OBSERVER_ROLES, open_gate
from bondgate_apps.cli.options import AsOption, BondOrRequestArgument, HomeOption, JsonOption
from bondgate_apps.cli.output import print_json
from bondgate_apps.cli.views.reviews import show_action_with_next_step, show_heading, show_item
from bondgate_apps.shared.optional import optional_result
from bondgate_apps.shared.review_view import ReviewView
from bondgate_apps.shared.terminal import echo_next_step
from bondgate_contracts.base.ids import short


@async_command
async def show(
    bond: BondOrRequestArgument, home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False
) -> None:
    """Show a bond's items exactly as a model would get them, and what the policy says of each.

    Example: bondgate show 3f2a9c1e
    """
    async with open_gate(home_path, name, *OBSERVER_ROLES) as gate:
        if as_json:
            print_json(await (gate.show_action(bond) if is_request(bond) else gate.show(bond)))
        elif is_request(bond):
            waiting = await gate.show_action(bond)
            show_action_with_next_step(waiting, await optional_result(gate.session_since(waiting.request_id)))
        else:
            _show_review(await ReviewView.of(gate, await gate.show(bond)))


def _show_review(view: ReviewView) -> None:
    show_heading(view)
    for each in view.items:
        if each.item.standing is None:
            show_item(each, view)
    _suggest_next_step(view.review)


def _suggest_next_step(review: Review) -> None:
    # Suggest the full id: a prefix could match a bond submitted since, and sign something that was not shown.
    bond = review.bond_id
    if review.pending and review.title_reasons:
        echo_next_step(f"reject {bond} --reason TEXT    (the policy refuses the title)")
    elif review.pending and all(item.reasons for item in review.items):
        echo_next_step(f"reject {bond} --reason TEXT    (the policy drops every item)")
    elif review.pending and any(item.standing for item in review.items):
        # If a standing approval ends meanwhile, this would otherwise decline an item that was not shown here.
        shown = " ".join(item.id for item in review.items if item.standing is None) or "--none"
        echo_next_step(f"approve {bond} {shown} --as-shown {review.version}", f"reject {bond} --reason TEXT")
    elif review.pending:
        echo_next_step(f"approve {bond} --all", f"approve {bond} ITEM_ID...", f"reject {bond} --reason TEXT")
    else:
        echo_next_step(f"status {short(bond)}")
