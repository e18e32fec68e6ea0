"""`bondgate reject`: reject a pending bond or a waiting action."""

from typing import Annotated

import typer

from bondgate.calls.actions import is_request
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, BondOrRequestArgument, HomeOption, JsonOption, values_by_item
from bondgate_apps.cli.views.reviews import present_answer
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.text_match import normalize
from bondgate_contracts.identity.trust import Role


@async_command
async def reject(
    bond: BondOrRequestArgument,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Shown to the service, and kept in the trail: quote no item.")
    ],
    comment: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ITEM_ID=TEXT", help="For the service. It may quote the item, and stays out of the trail."
        ),
    ] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a pending bond for good, or refuse a waiting action.

    Example: bondgate reject 3f2a9c1e --reason "Names a customer"
    """
    comments = values_by_item("--comment ITEM_ID=TEXT", comment or [])
    if comments and is_request(bond):
        raise Refused(Reason.INVALID_INPUT, "an action has no items to comment on; say it in --reason")
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        if is_request(bond):
            present_answer("request_id", await gate.reject_action(bond, reason), "rejected", as_json)
        else:
            present_answer("bond_id", await gate.reject(bond, reason, comments=comments), "rejected", as_json)
    if not normalize(reason):
        echo_err("Warning: the reason is blank, so the trail does not say why it was rejected.")
