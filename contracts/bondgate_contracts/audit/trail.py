"""The audit trail's checkpoints and stored records, and the integrity check that detects tampering with them.

Records count from 1. A record's Merkle leaf is its signed event, as compact JSON.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import astuple

from bondgate_contracts.audit import events
from bondgate_contracts.audit.archives import ArchiveHead
from bondgate_contracts.audit.batches import hashes_in
from bondgate_contracts.audit.events import Event, require_may_report
from bondgate_contracts.base.encoding import Count, Digest, Record, Seconds, canonical
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.merkle import Frontier, leaf_hash
from bondgate_contracts.bonds.revocation import keys_among
from bondgate_contracts.identity.signatures import Message, Verified, receive
from bondgate_contracts.identity.trust import Role, Trust


class Checkpoint(Message, frozen=True):
    """The auditor's signed Merkle root over the first `size` records."""

    kind = "checkpoint"
    signers = frozenset({Role.AUDITOR})

    size: Count
    root: Digest
    at: Seconds


class RecordIndex(Record, frozen=True, array_like=True):
    """The columns by which the auditor looks up a record. `mark` orders a session's reads and actions."""

    kind: str
    bond_id: str | None
    session: str | None
    mark: int | None
    at: int

    @classmethod
    def of(cls, event: Event) -> "RecordIndex":
        kind, session, mark = event.fact.kind, None, None
        match fact := event.fact:
            case events.Served():
                session, mark = f"{event.by} {fact.session}", event.number
            case events.Redeemed() if fact.binding.session:
                receiver = fact.receiver if isinstance(fact, events.RedeemedElsewhere) else fact.binding.receiver
                kind, session, mark = "redeemed", f"{receiver} {fact.binding.session}", fact.as_of
            case events.Unknown():  # Under its own name, so that the index is still right after an upgrade.
                kind = fact.name
        return cls(kind, event.bond_id, session, mark, event.at)


def filing_of(event: Event) -> bytes:
    """Return all that the auditor must file an event under: its `RecordIndex`, and then a batch's bonds."""
    return canonical([*astuple(RecordIndex.of(event)), *sorted(set(hashes_in(event.fact)))])


class StoredRecord(Record, frozen=True):
    """A record exactly as the auditor stores it, even if damaged.

    `leaf` is its hash from when it entered the tree, and `filing` is how it is indexed, as in `filing_of`.
    A record in an archive has neither.
    """

    index: Count
    data: bytes
    leaf: bytes | None
    filing: bytes


class Fault(Record, frozen=True):
    record: int | None
    problem: str


def require_keys_in_order(history: Trust, event: Event, key: str, key_before: str | None) -> None:
    """A worker never returns to an older key, so an ended key cannot take the number of an event that is to come."""
    order = history.participants[event.by].key_ids
    if key_before in order and order.index(key_before) > order.index(key):
        raise Refused(Reason.BAD_SIGNATURE, f"the event's key {key} had ended before {event.by} reached its number")


class _Place(NamedTuple):
    record: int
    at: int
    key: str


class TrailCheck:
    """Detect removed, edited, reordered and missing records, without trusting the auditor's store.

    Call `feed` with every record in order, and then `faults`. `trust` should have every key that was ever listed.
    A revoked key counts until the record of its revocation. Dates decide nothing: a clock errs, and a thief backdates.
    """

    def __init__(self, trust: Trust, checkpoints: Iterable[tuple[str, Checkpoint]]) -> None:
        self.size = 0
        self._trust, self._checkpoints = trust, list(checkpoints)
        self._revoked_keys: set[str] = set()
        self._tree = Frontier()
        self._roots = {0: self._tree.root}
        self._faults: list[Fault] = []
        self._misplaced: dict[int, tuple[bytes, bytes]] = {}
        self._numbers: dict[tuple[str, str], dict[int, _Place]] = defaultdict(dict)
        self._restores: list[events.Restored] = []
        self.skipped = self._skipped_to = 0
        self._skipped_runs: set[tuple[str, str, int]] = set()
        """The last number of each run of events in a skipped archive."""
        self._before_skips: list[tuple[str, int, bytes]] = []

    def feed(self, record: StoredRecord) -> None:
        if record.index > self.size + 1:
            self._faults.append(_removed(self.size + 1, record.index - 1))
        self.size, leaf = record.index, leaf_hash(record.data)
        self._tree.append(leaf)
        if any(checkpoint.size == self._tree.size for _, checkpoint in self._checkpoints):
            self._roots[self._tree.size] = self._tree.root
        try:
            received = receive(record.data, Event, self._trust)
            require_may_report(event := received.message, self._trust)
        except Refused as refusal:
            self._faults.append(Fault(record.index, f"record {record.index} was edited: {refusal}"))
            return
        self._numbers[event.by, event.series][event.number] = _Place(record.index, event.at, received.signed.key_id)
        self._check_key(record.index, received)
        if isinstance(event.fact, events.Restored) and event.by == Role.AUDITOR:
            self._restores.append(event.fact)
        if record.leaf not in (None, leaf):
            self._misplaced[record.index] = leaf, record.leaf or b""
        elif record.filing and record.filing != filing_of(event):
            self._faults.append(Fault(record.index, f"record {record.index} was edited: it is filed as another"))

    def feed_archive(self, head: ArchiveHead, records: Iterable[bytes]) -> None:
        for index, data in enumerate(records, head.first):
            self.feed(StoredRecord(index, data, None, b""))
        if self._tree.root != head.tree.root:
            self._faults.append(edited_archive(head))
        self.size, self._tree = head.last, head.tree

    def skip(self, head: ArchiveHead) -> None:
        """Take the auditor's signed word for an archive's records. Then check what `before_skips` returns, too."""
        if head.first > self.size + 1:
            self._faults.append(_removed(self.size + 1, head.first - 1))
        if self.size > self._skipped_to:
            self._before_skips.append(("the archives given", self.size, self._tree.root))
        self._skipped_runs |= {(each.worker, each.series, each.last) for each in head.numbers}
        for run in head.numbers:
            self._numbers[run.worker, run.series][run.last] = _Place(head.first, head.at, run.key)
        self._restores += head.restores
        self._revoked_keys.update(head.revoked_keys)
        self.skipped += head.last - head.first + 1
        self.size = self._skipped_to = head.last
        self._tree = head.tree

    def before_skips(self) -> list[tuple[str, int, bytes]]:
        """Return the name, size and root of each earlier tree that only a proof can link to the present one."""
        return self._before_skips + [
            (name, each.size, bytes.fromhex(each.root))
            for name, each in self._checkpoints
            if each.size <= self._skipped_to and each.size not in self._roots
        ]

    def faults(self) -> list[Fault]:
        """Return the faults in specific records. Only if there are none, return gaps and checkpoint mismatches."""
        specific = sorted([*self._faults, *self._reordered_or_replaced()], key=lambda fault: fault.record or 0)
        return specific or [*self._gaps(), *self._broken_checkpoints()]

    def _check_key(self, index: int, received: Verified[Event]) -> None:
        event, key = received.message, received.signed.key_id
        if key in self._revoked_keys:
            self._faults.append(Fault(index, f"record {index} entered the trail after its key {key} was revoked"))
        if isinstance(event.fact, events.Revoked):
            self._revoked_keys |= keys_among([event.fact.target])

    def _reordered_or_replaced(self) -> Iterable[Fault]:
        entered_at = {expected: index for index, (_, expected) in self._misplaced.items()}
        for index, (leaf, _) in self._misplaced.items():
            if leaf in entered_at:
                yield Fault(index, f"record {index} was reordered: it entered the trail as record {entered_at[leaf]}")
            else:
                yield Fault(index, f"record {index} was replaced: it is not the one that entered the trail there")

    def _gaps(self) -> Iterable[Fault]:
        """Find gaps in each worker's event numbers, except those that a recorded restore or revocation explains.

        An event from before a restore may arrive after it, when the events preceding it have been lost. So may
        the next event of a worker in another home, which starts no new series. And the auditor refuses what a worker
        signs between the revocation of its key and the change to a new one.
        """
        for (worker, series), places in self._numbers.items():
            for before, number in pairwise([0, *sorted(places)]):
                index, at, key = places[number]
                last_index = places[before].record if before else 0
                lost = any(
                    index > each.records
                    and (at < each.epoch or (worker in each.elsewhere and last_index <= each.records))
                    for each in self._restores
                )
                refused = before > 0 and key != places[before].key and places[before].key in self._revoked_keys
                archived = (worker, series, number) in self._skipped_runs
                if number > before + 1 and not (lost or refused or archived):
                    yield Fault(index, f"event {number - 1} of {worker} is missing, before record {index}")

    def _broken_checkpoints(self) -> Iterable[Fault]:
        for name, checkpoint in self._checkpoints:
            if checkpoint.size > self.size:
                removal = _removed(self.size + 1, checkpoint.size)
                yield Fault(removal.record, f"the trail was truncated: {removal.problem}, going by {name}")
            elif checkpoint.size in self._roots and self._roots[checkpoint.size].hex() != checkpoint.root:
                yield Fault(None, f"the trail was rewritten: its first {checkpoint.size} records do not match {name}")


def edited_archive(head: ArchiveHead) -> Fault:
    problem = f"the archive of records {head.first} to {head.last} was edited: it does not match its signed head"
    return Fault(head.first, problem)


def _removed(first: int, last: int) -> Fault:
    return Fault(first, f"record {first} was removed" if first == last else f"records {first} to {last} were removed")
