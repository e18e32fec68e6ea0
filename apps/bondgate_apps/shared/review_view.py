"""Gather all that an operator should know of a bond. The console and the terminal both present this."""

import asyncio
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final, Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from bondgate.calls.operator import Review, ReviewItem
from bondgate.gate import Gate
from bondgate.text.leftovers import leftovers_of_amendment
from bondgate_apps.shared.amendment_history import AmendmentHistory, amendment_history
from bondgate_apps.shared.cautions import cautions
from bondgate_apps.shared.item_outcomes import Outcome, describe_ending, expected_outcome, final_outcome
from bondgate_apps.shared.optional import OptionalResult, optional_result
from bondgate_contracts.audit.events import Rejected
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.bonds.items import Finding, Item
from bondgate_contracts.bonds.review_queries import EarlierRefusal, ReviewRecord

T = TypeVar("T")
_STATUS_SECONDS: Final = 5
_REFUSALS_EXPLAINED_MAX: Final = 5


class ItemAnswer(NamedTuple):
    operator: str
    approves: bool
    is_standing: bool


class ItemChange(NamedTuple):
    """How an item stands to what was last approved."""

    kind: Literal["added", "changed", "unchanged"]
    earlier: Item | None
    """The item that a changed one replaces."""
    has_moved: bool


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
    change: ItemChange | None
    original_text: str | None
    """What it said before an operator amended it."""
    comment: str | None
    is_like_declined: bool
    """Whether it may be an edit of an item that operators declined."""

    @property
    def needs_a_look(self) -> bool:
        return bool(self.reasons) or self.is_like_declined or _is_flagged(self.marks, self.refusal, self.answers)

    @property
    def is_clean(self) -> bool:
        """Whether it may be ticked by default or in bulk: it was checked, and nothing and nobody has objected to it."""
        return self.outcome.tone == "good" and not self.item.standing

    @property
    def differs(self) -> bool:
        change = self.change
        return self.original_text is not None or bool(change and (change.kind != "unchanged" or change.has_moved))


@dataclass(frozen=True)
class ReviewView:
    review: Review
    """Its `changes` are filled in for a pending bond with no title too."""
    record: OptionalResult[ReviewRecord]
    status: OptionalResult[BondStatus]
    """Only looked up once the review is over."""
    changes_error: str | None
    amended: AmendmentHistory
    rejection_reasons: dict[str, str] = field(default_factory=dict)
    """By the id of an earlier bond among `refusals`."""
    rejected_editions: dict[str, Rejected | None] = field(default_factory=dict)
    """The document's rejections since its approved edition, by bond id. None if the trail does not give one."""
    drafted: dict[str, ReviewItem] = field(default_factory=dict)
    """The stored items for which `review` has an operator's unsent change instead."""
    rejected_by: str | None = None

    @classmethod
    async def of(cls, gate: Gate, review: Review) -> "ReviewView":
        record, status, changes, amended = await asyncio.gather(
            optional_result(gate.review_record(review.bond_id)),
            _if_wanted(None if review.pending else gate.status(review.bond_id), _STATUS_SECONDS),
            _if_wanted(gate.changes(review.bond_id) if review.pending and not review.title else None),
            amendment_history(gate, review),
        )
        rejected_by = await _rejected_by(gate, status.value)
        view = cls(
            replace(review, changes=review.changes or changes.value),
            record,
            status,
            changes.error,
            amended,
            rejected_by=rejected_by,
        )
        editions = record.value.rejected_editions if record.value and review.pending else []
        rejections = await asyncio.gather(*(_rejection_of(gate, each) for each in editions))
        view.rejected_editions.update(zip(editions, rejections, strict=True))
        rejected = [e.bond_id for e in view.refusals if e.outcome == "rejected" and e.bond_id not in editions]
        earlier = await asyncio.gather(
            *(optional_result(gate.status(each), _STATUS_SECONDS) for each in rejected[:_REFUSALS_EXPLAINED_MAX])
        )
        view.rejection_reasons.update({each.value.bond_id: each.value.reason or "" for each in earlier if each.value})
        return view

    @cached_property
    def refusals(self) -> list[EarlierRefusal]:
        """The rejection of an edit says nothing against the items that were approved before and are unchanged."""
        if not (self.record.value and self.review.pending):
            return []
        unchanged = {item_id for item_id, change in self._changes.items() if change.kind == "unchanged"}
        refusals = (
            replace(each, item_ids=[i for i in each.item_ids if each.outcome != "rejected" or i not in unchanged])
            for each in self.record.value.refusals
        )
        return [each for each in refusals if each.item_ids]

    @property
    def ending(self) -> str:
        """Say how a finished review has ended."""
        return describe_ending(self.status.value, self.rejected_by) if self.status.value else "The review is over."

    @property
    def is_clean(self) -> bool:
        """Whether the whole bond may be ticked in bulk."""
        is_checked = not (self.review.preview_error or self.record.error or self.review.sources_error)
        is_title_clean = not (self.title_marks or self.review.title_reasons)
        are_items_clean = all(each.is_clean or each.item.standing for each in self.items)
        return is_checked and is_title_clean and are_items_clean and not (self.rejected_editions or self.leftovers)

    @cached_property
    def leftovers(self) -> dict[str, list[str]]:
        """What an amendment removed and can still be read, with where: an item's number and id, or the title."""
        if not (self.amended.originals or self.amended.earlier_changes):
            return {}
        places = {item.id: _place(number, item) for number, item in enumerate(self.review.items, 1)}
        texts = {places[item.id]: item.text for item in self.review.items} | {"the title": self.review.title or ""}
        originals = {places[item_id]: text for item_id, text in self.amended.originals.items()}
        return leftovers_of_amendment(originals, texts, self.amended.earlier_changes)

    @cached_property
    def title_marks(self) -> list[Finding]:
        return [*self.review.title_findings, *cautions(self.review.title or "", self.review.title_findings)]

    @cached_property
    def items(self) -> list[ItemView]:
        return list(self._items())

    def _items(self) -> Iterator[ItemView]:
        review, status, answers = self.review, self.status.value, self._answers()
        recorded = {each.id: each for each in status.items} if status else {}
        originals = self.amended.originals | {item_id: item.text for item_id, item in self.drafted.items()}
        # A text that has only lost invisible characters still counts as the same one, and so as turned down.
        refusals = {item_id: each for each in self.refusals for item_id in each.item_ids if item_id not in originals}
        with_leftovers = {place for places in self.leftovers.values() for place in places}
        for number, item in enumerate(review.items, 1):
            before_amending = [*filter(None, [self.drafted.get(item.id)]), *self.amended.versions.get(number - 1, ())]
            marks = [*item.findings, *cautions(item.text, item.findings, before_amending)]
            refusal, change, final = refusals.get(item.id), self._changes.get(item.id), recorded.get(item.id)
            is_like_declined = bool(review.changes and item.id in review.changes.like_declined)
            has_leftovers = _place(number, item) in with_leftovers
            is_flagged = is_like_declined or has_leftovers or _is_flagged(marks, refusal, answers[item.id])
            if review.pending:
                reasons, is_checked = item.reasons, not (review.preview_error or self.amended.error)
                outcome = expected_outcome(is_checked=is_checked, is_dropped=bool(reasons), is_flagged=is_flagged)
            else:
                reasons, outcome = final.reasons if final else [], final_outcome(final, status)
            yield ItemView(
                *(number, item, marks, reasons, outcome, answers[item.id], refusal, change),
                original_text=originals.get(item.id),
                comment=final.comment if final else None,
                is_like_declined=is_like_declined,
            )

    def _answers(self) -> dict[str, list[ItemAnswer]]:
        found: dict[str, list[ItemAnswer]] = {item.id: [] for item in self.review.items}
        for answer in self.record.value.answers if self.record.value else ():
            for approves, item_ids in ((True, answer.approved), (False, answer.declined)):
                for item_id in (found.keys() & item_ids) - self.drafted.keys():
                    found[item_id].append(ItemAnswer(answer.operator, approves, bool(answer.given_for)))
        return found

    @cached_property
    def _changes(self) -> dict[str, ItemChange]:
        if not (changes := self.review.changes and self.review.changes.items):
            return {}
        added, moved = set(changes.added), set(changes.moved)
        return {
            item.id: ItemChange(
                "added" if item.id in added else "changed" if item.id in changes.changed else "unchanged",
                changes.changed.get(item.id),
                item.id in moved,
            )
            for item in self.review.items
            if item.id not in self.drafted
        }


def _is_flagged(marks: list[Finding], refusal: EarlierRefusal | None, answers: list[ItemAnswer]) -> bool:
    return bool(marks or refusal or not all(each.approves for each in answers))


def _place(number: int, item: ReviewItem) -> str:
    return f"#{number} ({item.id})"


async def _if_wanted(call: Awaitable[T] | None, seconds: float | None = None) -> OptionalResult[T]:
    return await optional_result(call, seconds) if call else OptionalResult(None)


async def _rejected_by(gate: Gate, status: BondStatus | None) -> str | None:
    if status is None or status.state is not State.REJECTED:
        return None
    rejection = await _rejection_of(gate, status.bond_id)
    return rejection.operator if rejection else None


async def _rejection_of(gate: Gate, bond_id: str) -> Rejected | None:
    trail = (await optional_result(gate.audit_log(bond_id), _STATUS_SECONDS)).value or []
    return next((each.event.fact for each in trail if isinstance(each.event.fact, Rejected)), None)
