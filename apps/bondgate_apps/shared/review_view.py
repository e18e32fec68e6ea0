"""Gather all that an operator should know of a bond. The console and the terminal both present this."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

from bondgate.calls.operator import Review, ReviewItem
from bondgate.gate import Gate
from bondgate_apps.shared.cautions import cautions
from bondgate_apps.shared.item_outcomes import Outcome, describe_ending, expected_outcome, final_outcome
from bondgate_apps.shared.optional import OptionalResult, optional_result
from bondgate_contracts.audit.status import BondStatus
from bondgate_contracts.bonds.items import Finding
from bondgate_contracts.bonds.review_queries import EarlierRefusal, ReviewRecord

_STATUS_SECONDS: Final = 5
_REFUSALS_EXPLAINED_MAX: Final = 5


class ItemAnswer(NamedTuple):
    operator: str
    approves: bool
    is_standing: bool


@dataclass(frozen=True)
class ItemView:
    number: int
    item: ReviewItem
    marks: list[Finding]
    """The policy's findings, and the cautions."""
    reasons: list[str]
    """Why it would be dropped, or once the review is over, why it was."""
    outcome: Outcome
    answers: list[ItemAnswer]
    refusal: EarlierRefusal | None
    is_clean: bool
    """Whether it may be ticked by default or in bulk: it was checked, and nothing and nobody has objected to it."""

    @property
    def needs_a_look(self) -> bool:
        return bool(self.marks or self.reasons or self.refusal or not all(each.approves for each in self.answers))


@dataclass(frozen=True)
class ReviewView:
    review: Review
    record: OptionalResult[ReviewRecord]
    status: OptionalResult[BondStatus]
    """Only looked up once the review is over."""
    rejection_reasons: dict[str, str]
    """By the id of an earlier bond among `refusals`."""

    @classmethod
    async def of(cls, gate: Gate, review: Review) -> "ReviewView":
        record, status = await optional_result(gate.review_record(review.bond_id)), OptionalResult[BondStatus](None)
        if not review.pending:
            status = await optional_result(gate.status(review.bond_id), _STATUS_SECONDS)
        refusals = record.value.refusals if record.value and review.pending else []
        rejected = [each.bond_id for each in refusals if each.outcome == "rejected"][:_REFUSALS_EXPLAINED_MAX]
        earlier = await asyncio.gather(*(optional_result(gate.status(each), _STATUS_SECONDS) for each in rejected))
        return cls(review, record, status, {e.value.bond_id: e.value.reason or "" for e in earlier if e.value})

    @property
    def refusals(self) -> list[EarlierRefusal]:
        return self.record.value.refusals if self.record.value and self.review.pending else []

    @property
    def ending(self) -> str:
        """Say how a finished review has ended."""
        return describe_ending(self.status.value) if self.status.value else "The review is over."

    @cached_property
    def items(self) -> list[ItemView]:
        return list(self._items())

    def _items(self) -> Iterator[ItemView]:
        review, status, answers = self.review, self.status.value, self._answers()
        recorded = {each.id: each for each in status.items} if status else {}
        refusals = {item_id: each for each in self.refusals for item_id in each.item_ids}
        for number, item in enumerate(review.items, 1):
            marks, refusal = [*item.findings, *cautions(item.text, item.findings)], refusals.get(item.id)
            is_flagged = bool(marks or refusal or not all(each.approves for each in answers[item.id]))
            if review.pending:
                reasons, is_checked = item.reasons, not review.preview_error
                outcome = expected_outcome(is_checked=is_checked, is_dropped=bool(reasons), is_flagged=is_flagged)
            else:
                reasons = recorded[item.id].reasons if item.id in recorded else []
                outcome = final_outcome(recorded.get(item.id), status)
            is_clean = review.pending and outcome.tone == "good" and not item.standing
            yield ItemView(number, item, marks, reasons, outcome, answers[item.id], refusal, is_clean)

    def _answers(self) -> dict[str, list[ItemAnswer]]:
        found: dict[str, list[ItemAnswer]] = {item.id: [] for item in self.review.items}
        for answer in self.record.value.answers if self.record.value else ():
            for approves, item_ids in ((True, answer.approved), (False, answer.declined)):
                for item_id in found.keys() & item_ids:
                    found[item_id].append(ItemAnswer(answer.operator, approves, bool(answer.given_for)))
        return found
