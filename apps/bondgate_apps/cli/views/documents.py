"""Print how an edition differs from the one before, the answers for a collection, and approvals that end soon."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from bondgate.calls.collections import Answers
from bondgate.calls.operator import Review
from bondgate.gate import Gate
from bondgate.text.changes import ItemChanges
from bondgate_apps.cli.views.verdicts import show_findings
from bondgate_apps.shared.editions import describe_changes
from bondgate_apps.shared.terminal import echo, echo_err, echo_quoted
from bondgate_apps.shared.times import local_time
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.queries import StandingApproval


def show_document(review: Review) -> None:
    """Print what an approval covers beside the items: the title, the recipients, and what is gone or has moved."""
    if review.title:
        echo(
            "Its title, which models see" + (f", in the collection {review.collection}:" if review.collection else ":")
        )
        echo_quoted(review.title)
        if review.title_reasons:
            echo(f"  The policy refuses the title, and so the whole bond: {', '.join(review.title_reasons)}", "red")
        show_findings(review.title, review.title_findings)
    if review.to:
        echo(f"Only for the agents: {', '.join(review.to)}.")
    if not (changes := review.changes):
        return
    noun = "edition" if review.title else "bond"
    echo(f"Against the approved {noun} {changes.earlier_bond_id}: {describe_changes(review)}.", bold=True)
    if changes.items:
        _show_unlisted_changes(review, changes.items)


def _show_unlisted_changes(review: Review, changes: ItemChanges) -> None:
    """Print the changes that no waiting item shows."""
    for earlier in changes.removed:
        echo(f"Removed: {earlier.id}", "red")
        echo_quoted(earlier.text)
    for index, item in enumerate(review.items):
        if item.standing and item.id in (*changes.moved, *changes.added, *changes.changed):
            what = "Moved" if item.id in changes.moved else "Put back"
            place = f"item {index + 1} of {len(review.items)}"
            echo(f"{what}: {item.id}, which was {item.standing} before, is now {place}", "yellow")
            echo_quoted(item.text)


def show_answers(answers: Answers, verb: str) -> None:
    for each in answers.skipped:
        echo_err(f"Not {verb}: {each.title or each.bond_id}: {each.reason}.")
    ends = [each.not_after for each in answers.documents if each.not_after]
    until = f", standing until {local_time(min(ends))}" if ends else ""
    echo(f"{verb.capitalize()} {count(len(answers.documents), 'bond')}{until}.", "green" if answers.documents else None)
    if waiting := sum(each.pending for each in answers.documents):
        echo(f"{waiting:,} of them still need another answer; see `bondgate pending`.")


async def warn_of_lapses(gate: Gate) -> None:
    with suppress(Unavailable):
        show_lapses(await gate.standing_approvals())


def show_lapses(approvals: Iterable[StandingApproval]) -> None:
    groups = defaultdict[tuple[str, str], list[StandingApproval]](list)
    for each in approvals:
        if each.ends_soon:
            groups[
                each.operator, f"--collection {shlex.quote(each.collection)}" if each.collection else each.id
            ].append(each)
    for (operator, target), group in groups.items():
        first = local_time(min(each.not_after for each in group))
        echo_err(f"Warning: {count(len(group), 'standing approval')} of {operator} will end, from {first} on.")
        echo_err(f"  Renewals then stop. To go on, {operator} runs: bondgate approvals renew {target}")
