"""Queries to the reviewer about documents: their editions, their renewals, and the approvals behind them."""

from typing import Annotated, Literal

from msgspec import Meta

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Seconds, Slug
from bondgate_contracts.bonds.editions import CollectionName, TitleText
from bondgate_contracts.bonds.queries import ReviewProgress
from bondgate_contracts.bonds.revocation import Target
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.identity.trust import OPERATORS, Name, Role
from bondgate_contracts.wire.requests import Page, Query

EditionState = Literal["waiting", "unanswered", "approved", "rejected", "amended", "revoked", "retired"]


class SubmittedEdition(Record, frozen=True):
    bond_id: BondId
    number: Count
    source: Digest
    state: EditionState
    review_by: Seconds
    amends: BondId | None = None
    """Set if operators wrote it. Its `source` is then that of the edition which they amended."""


class CurrentEdition(Record, frozen=True):
    """The newest edition that operators have approved, for as long as it can be renewed."""

    bond_id: BondId
    source: Digest
    latest: BondId
    """Its newest bond that has left review."""
    released_at: Seconds
    """When `latest` left review, or 0 if a change of policy or keys has ended it. Its lease starts no earlier."""
    waiting: BondId | None
    """A renewal that no standing approval covers."""


class Document(Record, frozen=True):
    key: Digest
    title: TitleText | None
    """None once its text is erased."""
    service: Name
    policy_id: Slug
    collection: CollectionName | None
    newest: SubmittedEdition
    current: CurrentEdition | None

    @property
    def waiting_edition(self) -> str | None:
        return self.newest.bond_id if self.newest.state == "waiting" else None

    @property
    def is_active(self) -> bool:
        return bool(self.active_editions)

    @property
    def active_editions(self) -> list[str]:
        """The first bond of the approved edition, and of the one that waits for review."""
        return [*filter(None, [self.current.bond_id if self.current else None, self.waiting_edition])]


class ListDocuments(Query[Page[Document]], frozen=True):
    """A service gets its own documents only."""

    after: Count
    key: Digest | None = None
    drained: bool = False
    """Answer only once every candidate that the bus has acknowledged so far is stored."""


class GetDocumentsVersion(Query[Count], frozen=True):
    """Get a number that changes whenever a document does, other than by a renewal that needed no review."""


class ListReplaced(Query[list[BondId]], frozen=True):
    """List a document's earlier editions whose lease may still run. A receiver that refused a newer one serves them."""

    key: Digest


class GetTitles(Query[dict[BondId, TitleText]], frozen=True):
    bonds: Annotated[list[BondId], Meta(max_length=limits.PAGE_SIZE)]


class Renew(Query[ReviewProgress], frozen=True):
    """Ask for a new lease on a document's current edition. The reviewer has the text, so only a manifest travels."""

    askers = frozenset({Role.SERVICE})

    manifest: Signed


class GetStandingApproval(Query[Signed], frozen=True):
    askers = OPERATORS

    id: Target


class RenewApproval(Query[ReviewProgress], frozen=True):
    """Replace the operator's standing approval on a bond that has left review. A document's must be its current one."""

    askers = OPERATORS

    bond_id: BondId
    approval: Signed


def renew_at(current: CurrentEdition, lease_seconds: int) -> float:
    """Renew with a third of the lease left. A short lease keeps up to half, so that a restart leaves no gap."""
    return current.released_at + lease_seconds - max(lease_seconds / 3, min(lease_seconds / 2, 300))
