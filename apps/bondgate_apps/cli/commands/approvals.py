"""`bondgate approvals`: list, renew and withdraw standing approvals and grants."""

from typing import Annotated, Final

import typer
from msgspec.structs import asdict

from bondgate.gate import Gate
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.failures import UNAVAILABLE
from bondgate_apps.cli.gates import OBSERVER_ROLES, open_gate
from bondgate_apps.cli.options import AsOption, CollectionOption, HomeOption, JsonOption, duration_option
from bondgate_apps.cli.output import present
from bondgate_apps.cli.views.documents import show_answers, show_lapses
from bondgate_apps.cli.views.revocations import show_receivers
from bondgate_apps.shared.optional import OptionalResult, optional_result
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step, echo_table
from bondgate_apps.shared.times import local_time
from bondgate_contracts.actions.approvals import Grant
from bondgate_contracts.audit.status import BondStatus
from bondgate_contracts.base.errors import BondgateError
from bondgate_contracts.base.ids import short
from bondgate_contracts.bonds.queries import StandingApproval
from bondgate_contracts.identity.trust import Role

_LOOKUP_SECONDS: Final = 3


@async_command
async def list_(home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False) -> None:
    """List the standing approvals, and the grants for actions, that are in force.

    Example: bondgate approvals list
    """
    async with open_gate(home_path, name, *OBSERVER_ROLES) as gate:
        standing, grants = await gate.standing_approvals(), await _grants_or_warn(gate)
    # A program that reads this list may expect a standing approval's fields in every row.
    empty = dict.fromkeys(StandingApproval.__struct_fields__)
    present([*standing, *(empty | asdict(grant) for grant in grants)], as_json, lambda _: _show(standing, grants))


@async_command
async def renew(
    approval: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="As `approvals list` shows it, or its start.")
    ] = None,
    collection: CollectionOption = None,
    stand_for: Annotated[
        float | None, duration_option("--for", "From now. Default: as long as the policy allows.", "DURATION")
    ] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sign again for what you approved and is unchanged. That also brings it back after a lapse or a text's recall.

    Example: bondgate approvals renew --collection runbooks --for 30d
    """
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        answers = await gate.renew_approvals(approval, collection=collection, stand_for=stand_for)
    present(answers, as_json, lambda _: show_answers(answers, "renewed"))


@async_command
async def withdraw(
    approval: Annotated[str, typer.Argument(metavar="ID", help="As `approvals list` shows it, or its start.")],
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a grant, or a standing approval for later bonds. Bonds that are live stay so, unless you revoke them.

    Example: bondgate approvals withdraw std-5be01c
    """
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        listed = await optional_result(gate.standing_approvals(), _LOOKUP_SECONDS)
        done = await gate.withdraw(approval)
        withdrawn = [each for each in listed.value or () if each.id.startswith(approval.strip().lower())]
        resting = [
            await optional_result(gate.resting_on(each.id, given_for=each.bond_id)) for each in withdrawn if not as_json
        ]
    if not as_json:
        echo("Withdrawn. From now on, what it covered waits for an operator.", bold=True)
    present(done, as_json, show_receivers)
    for each in resting:
        _show_resting(each)
    raise typer.Exit(UNAVAILABLE if done.unconfirmed else 0)


def _show_resting(resting: OptionalResult[list[BondStatus]]) -> None:
    if resting.error:
        echo_err(f"Which live bonds rest on it is not known: {resting.error}.")
    elif resting.value:
        echo(f"Still live: {', '.join(short(each.bond_id) for each in resting.value)}.", "yellow")
        echo_next_step("retire BOND    (if it is only out of date)", "revoke BOND    (if it is wrong)")


async def _grants_or_warn(gate: Gate) -> list[Grant]:
    """Only operators see actions. Without the authorizer, standing approvals can still be listed."""
    try:
        return await gate.grants() if gate.role is Role.OPERATOR else []
    except BondgateError as error:
        echo_err(f"Grants are left out: {error}.")
        return []


def _show(standing: list[StandingApproval], grants: list[Grant]) -> None:
    if not (standing or grants):
        echo("No standing approval is in force. `bondgate approve BOND --all --for 8h` makes one.")
    if standing:
        has_titles = any(each.title for each in standing)
        echo_table(
            ("id", "operator", "service", "policy", "bond", "items", "until", *["title"] * has_titles),
            (
                (
                    a.id,
                    a.operator,
                    a.service,
                    a.policy_id,
                    short(a.bond_id),
                    a.item_count,
                    local_time(a.not_after),
                    *[a.title] * has_titles,
                )
                for a in standing
            ),
        )
    show_lapses(standing)
    if grants:
        echo()
        echo_table(
            ("grant", "operator", "agent", "session", "action", "policy", "rule", "until"),
            (
                (g.id, g.operator, g.agent, g.session, g.action, g.policy_id, g.rule, local_time(g.not_after))
                for g in grants
            ),
        )
