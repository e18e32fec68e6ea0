"""Queries about bonds to the reviewer, policy filter, revocation worker and receivers, and their answers."""

from typing import Annotated, Final, Literal

from msgspec import UNSET, Meta, UnsetType

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Seconds, Slug, Token, matching
from bondgate_contracts.bonds.candidate import Candidate, Origin, Position
from bondgate_contracts.bonds.comments import Comments
from bondgate_contracts.bonds.editions import CollectionName, TitleText
from bondgate_contracts.bonds.items import ITEM_COUNT, Item, ItemId, Kind, StateItem, Text, Verdict
from bondgate_contracts.bonds.quorum import Precedent
from bondgate_contracts.bonds.revocation import LogStatus, Target
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.identity.trust import OPERATORS, WORKERS, Label, Name, Role
from bondgate_contracts.wire.requests import Page, Query, Wait

BondPrefix = Annotated[str, matching("[0-9a-f-]{1,36}")]
# A bond's id, and the index of the next item.
CURSOR: Final = "[0-9a-f-]{36}:[0-9]{1,3}"


# The reviewer and the auditor


class GetOrigin(Query[Origin], frozen=True):
    is_taken_unsealed = True

    bond: BondPrefix


# The reviewer


class PendingBond(Record, frozen=True):
    kind: Literal["bond"]
    bond_id: BondId
    service: Name
    policy_id: Slug
    item_count: Count
    review_by: Seconds
    title: TitleText | None = None
    collection: CollectionName | None = None
    is_renewal: bool = False
    """It renews a document whose standing approval has ended."""


class ListPending(Query[Page[PendingBond]], frozen=True):
    after: Count
    version: Count | UnsetType = UNSET
    """The asker's protocol version. Without it, the answer has only the fields of release 0.1.0."""


class ReviewProgress(Record, frozen=True):
    bond_id: BondId
    pending: bool
    approved_by: list[Name]
    quorum: Count
    standing_approval: str | None = None
    """The id of the standing approval that was just made."""


class EarlierAnswer(Record, frozen=True):
    """The asker's last standing approval of a document. Their next answer repeats it for the unchanged items."""

    precedent: Precedent
    title_salt: Token
    """Opens the title in the precedent's manifest."""
    is_unchanged: bool
    """Whether the bond differs from the edition that this answer was given for by recalled items at most."""


class EditionContext(Record, frozen=True):
    """What an edition is reviewed against."""

    base: BondId | None
    """The edition that was last approved, under this title or before a rename."""
    is_unchanged: bool
    """Whether it is the approved edition, or differs from that by recalled items at most."""
    earlier_answer: EarlierAnswer | None
    declined: list[Position]
    """What any operator declined before. That holds even once their approval has ended, unless they withdrew it."""
    declined_by_asker: list[Position] = []
    declined_in_base: list[ItemId] = []
    """The items that the base went without, even if their declines have ended since."""


class HeldCandidate(Record, frozen=True):
    candidate: Candidate
    progress: ReviewProgress
    recalled: list[Position]
    settled: dict[Position, Literal["approved", "declined"]]
    """Positions that the asker need not review, because a standing approval or their own earlier answer covers them."""
    edition: EditionContext | UnsetType = UNSET


class GetCandidate(Query[HeldCandidate], frozen=True):
    bond: BondPrefix


class Approve(Query[ReviewProgress], frozen=True):
    askers = OPERATORS
    is_urgent = True

    bond_id: BondId
    approval: Signed


class Reject(Query[None], frozen=True):
    askers = OPERATORS
    is_urgent = True

    bond_id: BondId
    rejection: Signed
    comments: Comments | UnsetType = UNSET


class StandingApproval(Record, frozen=True):
    id: str
    bond_id: BondId
    service: Name
    policy_id: Slug
    operator: Name
    item_count: Count
    not_after: Seconds
    title: TitleText | None = None
    collection: CollectionName | None = None
    ends_soon: bool = False
    """Bonds are being renewed under it, and it is in the last quarter of its time, and in its last week."""


class ListStanding(Query[Page[StandingApproval]], frozen=True):
    after: Count
    version: Count | UnsetType = UNSET


class GetStandingIds(Query[dict[Digest, list[ItemId]]], frozen=True):
    """By fingerprint: the ids that these texts have in the asker's newest bond with a standing approval for them."""

    askers = frozenset({Role.SERVICE})

    policy_id: Slug
    fingerprints: Annotated[list[Digest], ITEM_COUNT]
    title: TitleText | None = None
    """Look in this document's approved edition instead."""


class GetEarlier(Query[list[BondId]], frozen=True):
    """List a few earlier bonds of the same service whose text is still stored, the most similar first."""

    bond_id: BondId


# The policy filter


class Preview(Query[list[Verdict]], frozen=True):
    """Dry-run the policy: return the verdicts as if every item were approved."""

    policy_id: Slug
    items: Annotated[list[Item], ITEM_COUNT]


# The revocation worker


class GetRevocations(Query[LogStatus], frozen=True):
    askers = WORKERS
    is_urgent = True

    after: Count


class AwaitRevocation(Query[Count], frozen=True):
    """Wait until the revocations of all `targets` are committed, and return the log's length."""

    is_taken_unsealed = True
    allows_revoked_key = True
    is_urgent = True

    targets: list[Target]
    retired: list[BondId] | UnsetType = UNSET
    """Bonds that must be in the log too, whether retired or revoked."""


# A receiver


class ConfirmRevocations(Query[None], frozen=True):
    """Wait until the receiver has applied the first `length` entries of the revocation log."""

    is_taken_unsealed = True
    allows_revoked_key = True
    is_urgent = True

    length: Count


class ModelSession(Record, frozen=True):
    """The agent name and session id that a gateway vouches for."""

    agent: Label
    id: Label


class LiveBond(Record, frozen=True, omit_defaults=True):
    bond_id: BondId
    purpose: Slug
    expires_at: Seconds
    item_count: Count
    operator_evidence: bool = True
    title: TitleText | None = None


class ListLive(Query[Page[LiveBond]], frozen=True):
    askers = frozenset({Role.GATEWAY})

    session: ModelSession
    after: Count
    wait: Wait = 0


class ListTitled(Query[Page[LiveBond]], frozen=True):
    """Like `ListLive`, with titles. A document keeps its place in this list through renewals and editions."""

    askers = frozenset({Role.GATEWAY})

    session: ModelSession
    after: Count
    limit: Annotated[int, Meta(ge=1, le=limits.PAGE_SIZE)] = limits.PAGE_SIZE
    max_chars: Count | None = None


class Context(Record, frozen=True, omit_defaults=True):
    """The part of a bond that a model may read."""

    bond_id: BondId
    purpose: Slug
    expires_at: Seconds
    items: list[StateItem]
    operator_evidence: bool = True
    title: TitleText | None = None
    next_cursor: str | None = None
    """Set when `items` is one page, and more follow."""
    next_title: TitleText | None = None
    """Set on the last page of a long file's part: the title of the next part."""


class Read(Query[Context], frozen=True):
    askers = frozenset({Role.GATEWAY})

    session: ModelSession
    bond: BondPrefix


class ReadPage(Query[Context], frozen=True):
    """Like `Read`, but it also takes a title, and can give part of the items."""

    askers = frozenset({Role.GATEWAY})

    session: ModelSession
    bond: BondPrefix | None = None
    title: TitleText | None = None
    cursor: Annotated[str, matching(CURSOR)] | None = None
    max_chars: Annotated[int, Meta(ge=1, lt=2**53)] | None = None


class Hit(Record, frozen=True):
    bond_id: BondId
    title: TitleText | None
    id: ItemId
    kind: Kind
    topic: Slug
    text: Text
    operator_evidence: bool | UnsetType = UNSET
    """False for a bond from an external issuer, and otherwise left out."""


class Search(Query[list[Hit]], frozen=True):
    """Find the items that best match a text. Each hit is checked and recorded as a read."""

    askers = frozenset({Role.GATEWAY})

    session: ModelSession
    text: Annotated[str, Meta(max_length=limits.QUERY_CHARS_MAX)]
    limit: Annotated[int, Meta(ge=1, le=limits.HITS_MAX)]
