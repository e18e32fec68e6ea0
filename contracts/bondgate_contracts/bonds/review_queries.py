"""Queries that tell an operator what waits for them, and what other operators have said."""

from typing import Annotated, Literal

from bondgate_contracts.base.encoding import BondId, Count, Record, Seconds, matching
from bondgate_contracts.bonds.items import ItemId
from bondgate_contracts.bonds.queries import PendingBond
from bondgate_contracts.bonds.revocation import STANDING_ID
from bondgate_contracts.identity.trust import OPERATORS, Name
from bondgate_contracts.wire.requests import Page, Query

RefusalKind = Literal["rejected", "declined", "amended", "revoked"]


class QueueEntry(Record, frozen=True):
    bond: PendingBond
    note: str
    needs_answer: bool
    open_items: Count
    """How many items need the asker's answer. An edition can need one with none, as after a removal."""
    approved_by: list[Name]
    quorum: Count
    """0 if it is not known."""
    author: Name | None = None
    """The operator who wrote it, if it is an amendment."""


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
    """The last time that this service proposed the texts of these items, operators turned them down or revoked them."""

    bond_id: BondId
    outcome: RefusalKind
    item_ids: list[ItemId]


class ReviewRecord(Record, frozen=True):
    review_by: Seconds
    answers: list[OperatorAnswer]
    refusals: list[EarlierRefusal]
    rejected_editions: list[BondId] = []
    """The last few bonds of this document that were rejected since its approved edition, the newest first."""


class GetReviewRecord(Query[ReviewRecord], frozen=True):
    bond_id: BondId


class ApprovedBond(Record, frozen=True):
    bond_id: BondId
    declined: list[ItemId]


class ListApprovedBefore(Query[list[ApprovedBond]], frozen=True):
    """List a few of the service's earlier, approved bonds that this one may be an edit of, the likeliest first."""

    bond_id: BondId


class ListResting(Query[Page[BondId]], frozen=True):
    """List the bonds that a standing approval has released, or was given for, and whose lease may not have ended."""

    askers = OPERATORS

    approval_id: Annotated[str, matching(STANDING_ID)]
    given_for: BondId | None
    after: Count
