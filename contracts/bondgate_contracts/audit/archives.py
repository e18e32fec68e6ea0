"""Archives of the audit trail: a run of its records, and the auditor's signed head for them.

An archive is gzipped JSON lines: the signed head, and then each record's signed event, exactly as the tree hashed it.
A file may hold several archives, one after another.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta

from bondgate_contracts.audit import events
from bondgate_contracts.audit.events import Event
from bondgate_contracts.base import merkle
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Seconds
from bondgate_contracts.base.limits import LARGE_MESSAGE_BYTES_MAX
from bondgate_contracts.bonds.revocation import keys_among
from bondgate_contracts.identity.signatures import Message, Verified
from bondgate_contracts.identity.trust import KeyId, Name, Role

Position = Annotated[int, Meta(ge=1, lt=2**53)]


class NumberRun(Record, frozen=True, array_like=True):
    """Consecutive event numbers of one worker's series."""

    worker: Name
    series: BondId
    first: Count
    last: Count
    key: KeyId
    """The key that signed the last of them."""


class ArchiveHead(Message, frozen=True):
    """Covers the records `first` to `last`. It has all that is needed to verify later records without them."""

    kind = "archive"
    signers = frozenset({Role.AUDITOR})
    bytes_max = LARGE_MESSAGE_BYTES_MAX

    first: Position
    last: Position
    frontier: list[Digest]
    """The roots of the tree's full subtrees after the record `last`, largest first."""
    content: Digest
    """The result of `content_digest`, by which the records can be checked without the earlier ones."""
    numbers: list[NumberRun]
    restores: list[events.Restored]
    revoked_keys: list[KeyId]
    at: Seconds

    def __post_init__(self) -> None:
        if self.first > self.last or len(self.frontier) != self.last.bit_count():
            raise ValueError("the range and the frontier do not fit")

    @classmethod
    def of(cls, auditor: str, signed: Sequence[Verified[Event]], tree: merkle.Frontier, *, now: int) -> "ArchiveHead":
        """`tree` ends with the last of these events."""
        trail = [each.message for each in signed]
        return cls(
            by=auditor,
            first=tree.size - len(trail) + 1,
            last=tree.size,
            frontier=[each.hex() for each in tree.subtrees],
            content=content_digest(each.signed.encode() for each in signed),
            numbers=_runs_in(signed),
            restores=[each.fact for each in trail if isinstance(each.fact, events.Restored) and each.by == auditor],
            revoked_keys=sorted(
                keys_among(each.fact.target for each in trail if isinstance(each.fact, events.Revoked))
            ),
            at=now,
        )

    def covers_same(self, other: "ArchiveHead") -> bool:
        """Two copies of the auditor may each have signed a head for the same records."""
        return (self.first, self.last, self.frontier) == (other.first, other.last, other.frontier)

    @property
    def tree(self) -> merkle.Frontier:
        return merkle.Frontier(self.last, [bytes.fromhex(each) for each in self.frontier])


def content_digest(records: Iterable[bytes]) -> str:
    """Return the SHA-256 of the records' lines."""
    hasher = hashlib.sha256()
    for each in records:
        hasher.update(each + b"\n")
    return hasher.hexdigest()


def _runs_in(trail: Iterable[Verified[Event]]) -> list[NumberRun]:
    """Leave out services' events, each of which is a series of its own."""
    numbers, runs = defaultdict[tuple[str, str], dict[int, str]](dict), []
    for record in trail:
        if not isinstance((event := record.message).fact, events.Submitted):
            numbers[event.by, event.series][event.number] = record.signed.key_id
    for series, held in numbers.items():
        firsts, lasts = (sorted(each for each in held if each + step not in held) for step in (-1, 1))
        runs += [NumberRun(*series, first, last, held[last]) for first, last in zip(firsts, lasts, strict=True)]
    return runs
