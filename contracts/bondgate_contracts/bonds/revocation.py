"""Revocations, who may make them, and the hash-chained revocation log.

The log fails closed (G5): a worker whose copy is stale or incomplete must not serve anything that depends on it.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Final

from msgspec import UNSET, Meta, UnsetType

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Count, Digest, Record, digest, matching
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.candidate import Manifest, Note, bond_id_of
from bondgate_contracts.identity.signatures import Message, Signed, StreamMessage, unverified
from bondgate_contracts.identity.trust import Participant, Right, Role, Trust, key_id
from bondgate_contracts.wire import subjects

EMPTY_HEAD: Final = "0" * 64
KEY_PREFIX: Final = "key-"
STANDING_PREFIX: Final = "std-"
STANDING_ID: Final = STANDING_PREFIX + "[0-9a-f]{32}"
# What can be revoked: the id of a bond, a key or a standing approval.
Target = Annotated[str, matching(f"(?:[0-9a-f-]{{36}}|{KEY_PREFIX}[0-9a-f]{{16}}|{STANDING_ID})")]


def is_bond(target: str) -> bool:
    return not target.startswith((KEY_PREFIX, STANDING_PREFIX))


def keys_among(targets: Iterable[str]) -> set[str]:
    return {target.removeprefix(KEY_PREFIX) for target in targets if target.startswith(KEY_PREFIX)}


class Revocation(StreamMessage, frozen=True):
    """A signed request to revoke `target`. A service attaches the bond's manifest to prove that it owns the bond."""

    kind = "revocation"
    signers = frozenset({Role.OPERATOR, Role.SERVICE, Role.REVIEWER})

    target: Target
    reason: Note
    manifest: Signed | None = None

    @property
    def subject(self) -> str:
        return subjects.revoke(self.by)

    def require_right_of(self, signer: Participant) -> None:
        """Whoever may give a standing approval may also withdraw one, and anyone may revoke a key of their own."""
        if self.target.startswith(STANDING_PREFIX):
            signer.require_right(Right.REVIEW, Right.RECALL)
        elif is_bond(self.target):
            signer.require_right(Right.RECALL)
        elif self.target.removeprefix(KEY_PREFIX) not in map(key_id, signer.public_keys):
            signer.require_right(Right.ADMINISTER)


class RelayedRevocation(StreamMessage, frozen=True):
    """The hosted console passes on the revocation of an operator, who has no bus login."""

    kind = "relayed-revocation"
    signers = frozenset({Role.CONSOLE})

    revocation: Signed

    @property
    def subject(self) -> str:
        return subjects.revoke(self.by)


class Veto(StreamMessage, frozen=True):
    """The reviewer passes an operator's rejection on, so that no stolen key can release the rejected bond."""

    kind = "veto"
    signers = frozenset({Role.REVIEWER})

    rejection: Signed

    @property
    def subject(self) -> str:
        return subjects.revoke(self.by)


class Entry(Record, frozen=True, omit_defaults=True):
    """One entry of the revocation log. It omits who revoked and why, so receivers learn neither."""

    number: Count
    target: Target
    retired: bool = False
    """The bond is only out of date: it is no longer served, but it taints nobody and can still be revoked."""


class LogStatus(Message, frozen=True):
    """The log's length and head hash at `at_ms`, with a page of entries for copies that are behind."""

    kind = "revocation-status"
    signers = frozenset({Role.REVOCATION})

    epoch: Count
    length: Count
    head: Digest
    at_ms: Count
    entries: Annotated[list[Entry], Meta(max_length=limits.PAGE_SIZE)]
    trust_version: Count | UnsetType = UNSET
    """The version of trust and policies that following homes must have. Left out while no worker follows."""


def require_may_revoke(revocation: Revocation, trust: Trust) -> None:
    if trust.participants[revocation.by].role is Role.REVIEWER and revocation.target.startswith(STANDING_PREFIX):
        return
    require_operator_or_owner(revocation.by, revocation.target, revocation.manifest, trust)


def require_operator_or_owner(name: str, bond_id: str | None, manifest: Signed | None, trust: Trust) -> None:
    """Anyone but an operator must show, with the bond's manifest, that the bond is their own.

    The id is the manifest's digest, which shows whose bond it is. The key that signed it may have ended since.
    """
    if trust.participants[name].role is Role.OPERATOR:
        return
    if not manifest or bond_id_of(manifest) != bond_id or unverified(manifest, Manifest).service != name:
        raise Refused(Reason.NOT_PERMITTED, "a service may revoke only a bond that it submitted")


class RevocationLog:
    """An in-memory copy of the append-only log, and the newest signed status seen for it."""

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.entries: list[Entry] = []
        self.targets: set[str] = set()
        self.retired: set[str] = set()
        self.keys: frozenset[str] = frozenset()
        self.head = EMPTY_HEAD
        self.status: LogStatus | None = None

    def following(self, entries: Iterable[Entry]) -> list[Entry]:
        """Return the entries that extend this copy without a gap."""
        new: list[Entry] = []
        for entry in entries:
            if entry.number == len(self.entries) + len(new) + 1:
                new.append(entry)
        return new

    def mark_revoked(self, targets: Iterable[str]) -> None:
        """Treat these targets as revoked at once, even before their entries are stored."""
        new = set(targets)
        self.targets |= new
        self.keys |= keys_among(new)

    def mark_ended(self, entries: Sequence[Entry]) -> None:
        self.mark_revoked(entry.target for entry in entries if not entry.retired)
        self.retired.update(entry.target for entry in entries if entry.retired)

    def extend(self, entries: Sequence[Entry]) -> None:
        self.mark_ended(entries)
        for entry in entries:
            self.entries.append(entry)
            self.head = digest([self.head, entry])

    def describe(self, by: str, *, after: int, now: float) -> LogStatus:
        page = self.entries[after : after + limits.PAGE_SIZE]
        return LogStatus(by, self.epoch, len(self.entries), self.head, int(now * 1000), page)

    def observe(self, status: LogStatus, *, now: float) -> None:
        """Keep the newest status, ignoring replays. A future-dated one is replaced, so a corrected clock recovers."""
        last = self.status
        if not last or _is_in_future(last, now) or (status.at_ms, status.length) > (last.at_ms, last.length):
            self.status = status

    def require_current(self, *, now: float, max_age: float) -> None:
        if problem := self.problem(now=now, max_age=max_age):
            raise Unavailable(Role.REVOCATION, problem, Reason.REVOCATION_STALE)

    def problem(self, *, now: float, max_age: float) -> str | None:
        """Say why this copy is stale or incomplete, or return None.

        A status's age is measured from its signed time, so replaying an old one does not refresh the copy.
        """
        status = self.status
        if status is None:
            return "no status has come from the revocation worker; check that it runs"
        if (age := now - status.at_ms / 1000) >= max_age:
            return f"the newest revocation status is {age:.0f} s old, and the limit is {max_age:g} s"
        if _is_in_future(status, now):
            return f"the newest revocation status is dated {-age:.0f} s ahead; compare the clocks"
        if status.epoch != self.epoch:
            return f"the revocation log is in epoch {status.epoch}, and this copy in epoch {self.epoch}"
        if status.length > len(self.entries):
            return f"{status.length - len(self.entries):,} of the revocations have not arrived yet"
        if status.head != self.head:
            return "the revocation log has shrunk or changed; its store may have been replaced"
        return None


def _is_in_future(status: LogStatus, now: float) -> bool:
    return status.at_ms / 1000 > now + limits.CLOCK_SKEW_SECONDS
