"""Queries that tell an operator what waits for them, and what other operators have said."""

from typing import Annotated, Literal

from bondgate_contracts.base.encoding import BondId, Count, Record, Seconds, matching
from bondgate_contracts.bonds.items import ItemId
from bondgate_contracts.bonds.queries import PendingBond
from bondgate_contracts.bonds.revocation import STANDING_ID
from bondgate_contracts.identity.trust import OPERATORS, Name
from bondgate_contracts.wire.requests import Page, Query


class QueueEntry(Record, frozen=True):
    bond: PendingBond
    note: str
    open_items: Count
    """How many items need the asker's answer. None do if the asker may not answer this bond."""
    approved_by: list[Name]
    quorum: Count
    """0 if it is not known."""


class ListQueue(Query[Page[QueueEntry]], frozen=True):
    askers = OPERATORS

    after: Count


class OperatorAnswer(Record, frozen=True):
    operator: Name
    approved: list[ItemId]
    declined: list[ItemId]
    given_for: BondId | None
    """The earlier bond, if this is a standing approval that was given for one."""


class EarlierRefusal(Record, frozen=True):
    """The last time that this service proposed the texts of these items, operators turned them down."""

    bond_id: BondId
    outcome: Literal["rejected", "declined"]
    item_ids: list[ItemId]


class ReviewRecord(Record, frozen=True):
    review_by: Seconds
    answers: list[OperatorAnswer]
    refusals: list[EarlierRefusal]


class GetReviewRecord(Query[ReviewRecord], frozen=True):
    bond_id: BondId


class ListResting(Query[Page[BondId]], frozen=True):
    """List the bonds that a standing approval has released, and whose lease may not have ended."""

    askers = OPERATORS

    approval_id: Annotated[str, matching(STANDING_ID)]
    after: Count
