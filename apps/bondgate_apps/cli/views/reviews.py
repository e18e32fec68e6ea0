"""Print bonds and actions that wait for review, and an operator's answer to them."""

import json

from bondgate.calls.actions import PendingAction
from bondgate.calls.operator import Review, ReviewItem
from bondgate.gate import Gate
from bondgate_apps.cli.output import present
from bondgate_apps.cli.views.documents import show_document
from bondgate_apps.cli.views.lineage import show_sources
from bondgate_apps.cli.views.verdicts import explain_drop_reasons, show_findings
from bondgate_apps.shared.grants import longest_grant
from bondgate_apps.shared.rule_text import describe_rule
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step, echo_quoted
from bondgate_apps.shared.times import local_time
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.base.plurals import count


def present_answer(field: str, answered: str, state: str, as_json: bool) -> None:
    present({field: answered, "state": state}, as_json, lambda _: echo(f"{state.capitalize()} {answered}."))


def show_action(waiting: PendingAction) -> None:
    echo(f"Request {waiting.request_id}", bold=True)
    echo(f"The agent {waiting.agent} asks to do {waiting.action}, under {waiting.policy_id}, with exactly:")
    echo_quoted(json.dumps(waiting.arguments, indent=2, ensure_ascii=False))
    if waiting.reason:
        echo(f"Why it waits: {waiting.reason}")
    if waiting.rule:
        echo(f"Rule {waiting.rule_number}: {describe_rule(waiting.rule)}")
    read = ", ".join(waiting.bonds_read)
    echo(f"Its model session has read {count(waiting.bonds_read_count, 'bond')}{': ' if read else '.'}{read}")
    if waiting.marked_by:
        echo(f"It has had unreviewed results, which may have asked for this: {', '.join(waiting.marked_by)}", "yellow")
    echo(f"The request ends at {local_time(waiting.expires_at)}.")


def show_action_with_next_step(waiting: PendingAction) -> None:
    show_action(waiting)
    approve, longest = f"approve {waiting.request_id}", longest_grant(waiting)
    grant = (
        [f"{approve} --for {longest}s    (and repeats, with any arguments that the rule matches)"] if longest else []
    )
    echo_next_step(approve, *grant, f"reject {waiting.request_id} --reason TEXT")


def show_heading(review: Review) -> None:
    echo(f"Bond {review.bond_id}", bold=True)
    echo(f"{count(len(review.items), 'item')} from {review.service}, under the policy {review.policy_id}.")
    echo(f"Approved by: {', '.join(review.approved_by) or 'no one'} (the quorum is {review.quorum}).")
    show_document(review)
    show_sources(review.sources)
    if review.sources_error:
        echo(f"Its sources are NOT known, and it may have some: {review.sources_error}.", "red", bold=True)
    for outcome in ("approved", "declined"):
        if settled := [item.id for item in review.items if item.standing == outcome]:
            which = count(len(settled), "item") if review.title else ", ".join(settled)
            echo(f"Already {outcome}, unchanged and not shown: {which}.")
    if review.preview_error:
        echo(f"There is no preview of what the policy will drop: {review.preview_error}.", "yellow")
    if review.note:
        echo("The service's note, which no model gets:")
        echo_quoted(review.note)


def show_item(item: ReviewItem) -> None:
    echo()
    echo(f"{item.id}  {item.kind}, topic {item.topic}, labels {', '.join(item.labels)}", bold=True)
    echo_quoted(item.text)
    if item.reasons:
        echo(f"  The policy drops it: {explain_drop_reasons(item.reasons)}", "red")
    show_findings(item.text, item.findings)


async def pending_actions_or_warn(gate: Gate) -> list[PendingAction]:
    """If the authorizer is unavailable, warn and return no actions, so that bonds can still be reviewed."""
    try:
        return await gate.pending_actions()
    except Unavailable as error:
        echo_err(f"Waiting actions are left out: {error}.")
        return []
