"""Queries to the auditor, and their answers."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from bondgate_contracts.audit.archives import Position
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.audit.trail import StoredRecord
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Seconds
from bondgate_contracts.bonds.lineage import Edge
from bondgate_contracts.bonds.queries import BondPrefix
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.identity.trust import OPERATORS, KeyId, Name, Right
from bondgate_contracts.wire.health import Progress
from bondgate_contracts.wire.requests import Page, Query, Wait


class GetStatus(Query[BondStatus], frozen=True):
    bond: BondPrefix
    wait: Wait = 0
    version: Count | UnsetType = UNSET
    """The asker's protocol version. Without it, the answer has only the fields and states of release 0.1.0."""


class ListStatuses(Query[Page[BondStatus]], frozen=True):
    """A bond whose archive is away is listed as `archived`, under any `state` that it may have."""

    state: State | None
    after: Count
    version: Count | UnsetType = UNSET
    skip_renewed: bool | UnsetType = UNSET
    """Leave out a document's bonds that a renewal has followed."""


class EndingBond(Record, frozen=True):
    bond_id: BondId
    is_checked: bool
    """False if it only may be live and end, since an archive with its records is away."""


class ListEnding(Query[Page[EndingBond]], frozen=True):
    """List the live bonds that would end early if, at the time `at`, these keys ended and this participant left."""

    askers = OPERATORS

    key_ids: Annotated[list[KeyId], Meta(max_length=limits.PAGE_SIZE)]
    leaving: Name | None
    at: Seconds
    after: Count


class TrailRecord(Record, frozen=True):
    index: Count
    event: Event


class GetTrail(Query[Page[TrailRecord]], frozen=True):
    bond: BondPrefix | None
    after: Count
    version: Count | UnsetType = UNSET
    """Without it, the answer leaves out administration, which release 0.1.0 cannot read."""


class GetCheckpoint(Query[Signed], frozen=True):
    askers = OPERATORS


class GetRecords(Query[Page[StoredRecord]], frozen=True):
    askers = OPERATORS

    after: Count


class SignedRecord(Record, frozen=True):
    index: Count
    event: Signed


class GetStory(Query[Page[SignedRecord]], frozen=True):
    """Get these bonds' records, and the records of actions redeemed later by sessions that read them."""

    askers = OPERATORS

    bonds: list[BondId]
    after: Count


class GetDependents(Query[list[BondId]], frozen=True):
    """List the bonds that depend on this bond's standing approvals."""

    askers = OPERATORS

    bond_id: BondId


class ListEdges(Query[Page[Edge]], frozen=True):
    """List the lineage edges below these bonds, at any depth."""

    askers = OPERATORS

    bonds: list[BondId]
    after: Count


class GetProofs(Query[list[list[Digest]]], frozen=True):
    askers = OPERATORS

    indexes: Annotated[list[Position], Meta(max_length=limits.PAGE_SIZE)]
    size: Count


class GetConsistency(Query[list[Digest]], frozen=True):
    """Get the proof that the tree of `size` records starts with that of `earlier` records. See `merkle.is_prefix`."""

    askers = OPERATORS

    earlier: Position
    size: Count


class ArchiveTrail(Query[bool], frozen=True):
    """Archive some of the first `size` records that are at least that old. The answer says whether more may be due."""

    askers = OPERATORS
    right = Right.ADMINISTER

    age_seconds: Annotated[float, Meta(ge=0)]
    size: Count


class ListedArchive(Record, frozen=True):
    head: Signed
    is_copied: bool
    """An operator has taken a copy of it."""
    is_there: bool


class ListArchives(Query[Page[ListedArchive]], frozen=True):
    askers = OPERATORS

    after: Count


class NoteCopied(Query[None], frozen=True):
    askers = OPERATORS
    right = Right.ADMINISTER

    first: Position
    last: Position


class ListBehind(Query[list[str]], frozen=True):
    """List the workers whose events about these bonds may be missing from the trail."""

    askers = OPERATORS

    workers: list[Progress]
    bonds: list[BondId]
