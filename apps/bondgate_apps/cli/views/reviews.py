"""Print bonds and actions that wait for review, and an operator's answer to them."""

import json
from typing import Final

from bondgate.calls.actions import PendingAction
from bondgate.gate import Gate
from bondgate_apps.cli.output import present
from bondgate_apps.cli.views.documents import show_document
from bondgate_apps.cli.views.lineage import show_sources
from bondgate_apps.cli.views.verdicts import explain_drop_reasons, show_findings
from bondgate_apps.shared.grants import longest_grant
from bondgate_apps.shared.optional import OptionalResult
from bondgate_apps.shared.review_view import ItemView, ReviewView
from bondgate_apps.shared.rule_text import describe_rule
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step, echo_quoted
from bondgate_apps.shared.times import local_time
from bondgate_contracts.actions.queries import SessionSince
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count

_COLOURS: Final = {"good": "green", "warn": "yellow", "bad": "red"}


def present_answer(field: str, answered: str, state: str, as_json: bool) -> None:
    present({field: answered, "state": state}, as_json, lambda _: echo(f"{state.capitalize()} {answered}."))


def show_action(waiting: PendingAction, since: OptionalResult[SessionSince]) -> None:
    echo(f"Request {waiting.request_id}", bold=True)
    echo(f"The agent {waiting.agent} asks to do {waiting.action}, under {waiting.policy_id}, with exactly:")
    echo_quoted(json.dumps(waiting.arguments, indent=2, ensure_ascii=False))
    if waiting.goal:
        echo(f"It is for the goal {waiting.goal}.")
    if waiting.reason:
        echo(f"Why it waits: {waiting.reason}")
    if waiting.rule:
        echo(f"Rule {waiting.rule_number}: {describe_rule(waiting.rule)}")
    read = ", ".join(waiting.bonds_read)
    echo(f"Its model session has read {count(waiting.bonds_read_count, 'bond')}{': ' if read else '.'}{read}")
    if waiting.marked_by:
        echo(f"It has had unreviewed results, which may have asked for this: {', '.join(waiting.marked_by)}", "yellow")
    _show_session_since(since)
    echo(f"The request ends at {local_time(waiting.expires_at)}.")


def _show_session_since(since: OptionalResult[SessionSince]) -> None:
    if since.value is None:
        echo(f"What its model session has read since it asked is not known: {since.error}.", "yellow")
        return
    if since.value.tainted:
        echo(f"The action cannot run, because its session is tainted: {since.value.tainted}.", "red", bold=True)
    if later := [*since.value.later_reads, *since.value.later_marks]:
        again = "" if since.value.tainted else " It will have to ask again."
        echo(f"Since it asked, it has also taken in {', '.join(later)}.{again}", "yellow")


def show_action_with_next_step(waiting: PendingAction, since: OptionalResult[SessionSince]) -> None:
    show_action(waiting, since)
    if since.value and since.value.tainted:
        echo_next_step(f"reject {waiting.request_id} --reason TEXT")
        return
    approve, longest = f"approve {waiting.request_id}", longest_grant(waiting)
    grant = (
        [f"{approve} --for {longest}s    (and any repeat that the rule matches, whatever it fetches next)"]
        if longest
        else []
    )
    echo_next_step(approve, *grant, f"reject {waiting.request_id} --reason TEXT")


def show_heading(view: ReviewView) -> None:
    review = view.review
    echo(f"Bond {review.bond_id}", bold=True)
    echo(f"{count(len(review.items), 'item')} from {review.service}, under the policy {review.policy_id}.")
    if review.pending:
        echo(f"Approved by: {', '.join(review.approved_by) or 'no one'} (the quorum is {review.quorum}).")
    else:
        echo(view.ending, bold=True)
    if review.amends:
        echo(f"{review.author} wrote it as an amendment of {review.amends}.")
    if view.status.value and view.status.value.amended_by:
        echo(f"Its amendment is {view.status.value.amended_by}.")
    show_document(review)
    show_sources(review.sources)
    if review.sources_error:
        echo(f"Its sources are NOT known, and it may have some: {review.sources_error}.", "red", bold=True)
    for outcome in ("approved", "declined"):
        if settled := [item.id for item in review.items if item.standing == outcome]:
            which = count(len(settled), "item") if review.title and outcome == "approved" else ", ".join(settled)
            echo(f"Already {outcome}, unchanged and not shown: {which}.")
    _show_warnings(view)
    if review.note:
        echo("The service's note, which no model gets:")
        echo_quoted(review.note)


def _show_warnings(view: ReviewView) -> None:
    for missing, error in (
        ("There is no preview of what the policy will drop", view.review.preview_error),
        ("Other operators' answers and earlier rejections are not known", view.record.error),
        ("It cannot be compared with what was last approved", view.changes_error),
        ("What was amended is not fully known, so removed words may remain", view.amended.error),
        ("What became of its items is not known", view.status.error),
    ):
        if error:
            echo(f"{missing}: {error}.", "yellow")
    for words, places in view.leftovers.items():
        echo(f"The amendment removed this, but it can still be read in {', '.join(places)}:", "yellow")
        echo_quoted(words)
    for bond_id, rejection in view.rejected_editions.items():
        how = (
            f" by {rejection.operator}: {rejection.reason}"
            if rejection
            else ". Who did, and why, cannot be looked up now."
        )
        echo(f"The edition {short(bond_id)} of this document was rejected{how}", "yellow")
    for bond_id, reason in view.rejection_reasons.items():
        echo(f"Some of its text came in {short(bond_id)}, which was rejected: {reason}", "yellow")


def show_item(shown: ItemView, view: ReviewView) -> None:
    item, place = shown.item, f"{shown.number} of {len(view.items)}"
    echo()
    echo(f"{item.id}  {item.kind}, topic {item.topic}, labels {', '.join(item.labels)}  ({place})", bold=True)
    echo_quoted(item.text)
    if not view.review.pending:
        why = f": {explain_drop_reasons(shown.reasons)}" if shown.reasons else ""
        echo(f"  Outcome: {shown.outcome.label}{why}", _COLOURS.get(shown.outcome.tone))
    elif shown.reasons:
        echo(f"  The policy drops it: {explain_drop_reasons(shown.reasons)}", "red")
    show_findings(item.text, shown.marks)
    if view.review.pending and shown.marks:
        echo("    To black out: " + " ".join(f"--redact {item.id}:{each.start}-{each.end}" for each in shown.marks))
    _show_history(shown)


def _show_history(shown: ItemView) -> None:
    if shown.original_text is not None:
        echo("  Before the amendment, it said:")
        echo_quoted(shown.original_text)
    if shown.change and (earlier := shown.change.earlier):
        echo(f"  It replaces this {earlier.kind}, topic {earlier.topic}, labels {', '.join(earlier.labels)}:")
        echo_quoted(earlier.text)
    elif shown.change and shown.change.kind == "added":
        echo("  It is new.")
    if shown.comment:
        echo("  It was returned with this comment:")
        echo_quoted(shown.comment)
    if shown.refusal:
        echo(f"  This text was {shown.refusal.outcome} in {short(shown.refusal.bond_id)}.", "yellow")
    elif shown.is_like_declined:
        echo("  It may be an edit of an item that was declined.", "yellow")
    for answer in shown.answers:
        said = f"{'approved' if answer.approves else 'declined'} it{', in a standing approval' * answer.is_standing}"
        echo(f"  {answer.operator} {said}.", None if answer.approves else "red")


async def pending_actions_or_warn(gate: Gate) -> list[PendingAction]:
    """If the authorizer is unavailable, warn and return no actions, so that bonds can still be reviewed."""
    try:
        return await gate.pending_actions()
    except Unavailable as error:
        echo_err(f"Waiting actions are left out: {error}.")
        return []
