"""Compute a bond's status by replaying its audit events.

Each worker publishes its event before it passes the bond on, so the trail has a bond's steps in order.
"""

from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Final

import msgspec

from bondgate_contracts.audit import events
from bondgate_contracts.audit.events import Event
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.approvals import Rejection
from bondgate_contracts.bonds.candidate import Manifest, Origin, bond_id_of, edition_id_of
from bondgate_contracts.bonds.read_rules import POLICY_CHANGED
from bondgate_contracts.bonds.revocation import is_bond
from bondgate_contracts.identity.signatures import unverified
from bondgate_contracts.identity.trust import KEY_ENDED, Role, Trust


class State(StrEnum):
    PENDING = auto()
    REJECTED = auto()
    AMENDED = auto()
    RELEASING = auto()
    DENIED = auto()
    LIVE = auto()
    EXPIRED = auto()
    REVOKED = auto()
    RETIRED = auto()
    ARCHIVED = auto()
    """Only in a list: the bond's state is not known, since an archive with its records is away."""
    UNCONFIRMED = auto()
    """Only a receiver's state: the bond is revoked or retired, and that receiver has not reported stopping yet."""


class ItemStatus(Record, frozen=True):
    id: str
    kept: bool | None
    """None until the filter has run."""
    reasons: list[str]
    comment: str | None = None
    """What the operator who rejected the bond said of this item. The client gets it from the reviewer."""


class BondStatus(Record, frozen=True):
    bond_id: str
    state: State
    code: Reason | None
    reason: str | None
    waiting_on: str | None
    expires_at: int | None
    items: list[ItemStatus]
    receivers: dict[str, State]
    service: str
    policy_id: str
    operator_evidence: bool
    """False for a bond from an external issuer. `service` is then the issuer's name."""
    sources: list[str] = []
    revoked_with: str | None = None
    """The ancestor whose revocation ended it."""
    edition: str | None = None
    """For a document: the first bond of its edition. The others are renewals."""
    title: str | None = None
    """The trail holds no title, so the client gets this from the reviewer."""
    amends: str | None = None
    amended_by: str | None = None
    """The bond that an operator wrote in place of this one."""
    has_comments: bool = False
    """Whether its rejection came with comments. No item has one while the reviewer is away, or once they are erased."""
    submitted_at: int | None = None

    @property
    def is_settled(self) -> bool:
        return self.state not in (State.PENDING, State.RELEASING)


_FIRST_FIELDS: Final = BondStatus.__struct_fields__[: BondStatus.__struct_fields__.index("sources")]
_FIRST_STATES: Final = {State.RETIRED: State.EXPIRED, State.ARCHIVED: State.EXPIRED, State.AMENDED: State.REJECTED}
ONGOING: Final = (State.PENDING, State.RELEASING, State.LIVE)
STAGES: Final = (Role.REVIEWER, Role.OPERATOR, Role.POLICY_FILTER, Role.SIGNER, Role.RECEIVER)


@dataclass(frozen=True)
class SignedVersion:
    """What `followers` go by while a change waits for signatures. `policy_digest` is that of the bond's policy."""

    followers: Container[str]
    trust: Trust
    policy_digest: str | None


@dataclass
class _Progress:
    """How far a bond has come. `blockers` has each worker's latest wait or denial at the current stage."""

    stage: Role = Role.REVIEWER
    deadline: int | None = None
    items: list[ItemStatus] = field(default_factory=list)
    policy_digest: str | None = None
    accepted_at: int | None = None
    sealed: events.Sealed | None = None
    leases: dict[str, int] = field(default_factory=dict)
    keys: set[str] = field(default_factory=set)
    blockers: dict[str, events.Waiting | events.Denied] = field(default_factory=dict)
    rejected: events.Rejected | None = None
    amended: events.Amended | None = None
    submitted_at: int | None = None
    revoked: str | None = None
    revoked_at: int = 0
    revoked_with: str | None = None
    retired: str | None = None
    sources: list[str] = field(default_factory=list)
    stopped: dict[str, Reason] = field(default_factory=dict)
    """The receivers that have reported that they stopped serving it, and why."""
    why_stopped: str | None = None

    def apply(self, event: Event) -> None:
        if isinstance(event.fact, events.Queued | events.Imported):
            self.accepted_at = self.accepted_at or event.at
        self.submitted_at = self.submitted_at or event.at
        self.sources += events.sources_in(event.fact)
        match fact := event.fact:
            case events.Submitted() if self.stage is Role.REVIEWER:
                self.deadline = event.at + limits.CANDIDATE_WAIT_SECONDS_MAX
            case events.Queued() if self._advance_to(Role.OPERATOR, fact.review_by):
                self.items = [ItemStatus(item_id, None, []) for item_id in fact.item_ids]
            case events.Decided():
                self._advance_to(Role.POLICY_FILTER, fact.sign_by)
            case events.Receipt() if self.stage is Role.POLICY_FILTER or not self.policy_digest:
                self.policy_digest = fact.policy_digest
                self.items = [ItemStatus(each.id, not each.reasons, each.reasons) for each in fact.decisions]
                if any(item.kept for item in self.items):
                    self._advance_to(Role.SIGNER, self.deadline)
            case events.Sealed() if self._advance_to(Role.RECEIVER, None):
                self.sealed = fact
            case events.Imported() if self._advance_to(Role.RECEIVER, None):
                self.items = [ItemStatus(item_id, True, []) for item_id in fact.item_ids]
            case events.Admitted():
                self.leases.setdefault(event.by, fact.expires_at)
                self.keys.update(fact.keys)
            case events.Denied(Reason.POLICY_MISMATCH, reason) if reason == POLICY_CHANGED:
                self.stopped[event.by] = fact.code
            case events.Denied(Reason.RETIRED, reason) if event.by == Role.REVIEWER:
                self.retired = reason
            case events.Denied(Reason.RETIRED, reason):
                self.stopped[event.by], self.why_stopped = fact.code, reason
            case events.Denied(Reason.REPLAYED):
                pass  # Only the duplicate was refused. The first delivery may still be waiting.
            case events.Waiting() | events.Denied() if self._holds_bond(event.by):
                self.blockers[event.by] = fact
            case events.Rejected():
                self.rejected = fact
            case events.Amended():
                self.amended = fact
            case events.Revoked():
                self.revoked, self.revoked_at = fact.reason or f"revoked by {fact.revoker}", event.at
            case events.Cascaded():
                self._revoke_with(fact.ancestor, f"it descends from {fact.ancestor}, which is revoked", event.at)
            case events.Ended():
                self.stopped[event.by] = Reason.REVOKED
                if fact.cause == event.bond_id:  # The revocation worker's own event may still be on its way.
                    self.revoked, self.revoked_at = self.revoked or "revoked", self.revoked_at or event.at
                elif not self.revoked:
                    self._revoke_with(fact.cause, f"it rests on {fact.cause}, which is revoked", event.at)
            case events.Retired():
                self.retired = fact.reason or f"retired by {fact.by}"

    def end_with_edition(self, edition: str, now: int) -> None:
        """An old renewal has been merged into its edition, so no event tells of its revocation."""
        if not self.revoked and self.stage not in (Role.REVIEWER, Role.OPERATOR):
            self._revoke_with(edition, f"it descends from {edition}, which is revoked", now)

    def _revoke_with(self, cause: str, reason: str, at: int) -> None:
        self.revoked, self.revoked_at, self.revoked_with = reason, at, cause if is_bond(cause) else None

    def _advance_to(self, stage: Role, deadline: int | None) -> bool:
        if STAGES.index(stage) <= STAGES.index(self.stage):
            return False
        self.stage, self.deadline, self.blockers = stage, deadline, {}
        return True

    def _holds_bond(self, worker: str) -> bool:
        """Whether the bond is at this worker. Another worker's refusal of a stray or forged message is ignored."""
        if isinstance(self.blockers.get(worker), events.Denied):
            return False
        return worker not in STAGES if self.stage is Role.RECEIVER else worker == self.stage


@dataclass(frozen=True)
class _Outcome:
    state: State
    code: Reason | None = None
    reason: str | None = None
    waiting_on: str | None = None


_POLICY_ENDED: Final = _Outcome(
    State.EXPIRED, Reason.POLICY_MISMATCH, "a change of its policy ended it; submit it again"
)
_AT_FOLLOWERS: Final = _Outcome(
    State.LIVE, reason="followers serve it until the change that ends it is signed; `bondgate revoke` stops it now"
)


def status_of(
    origin: Origin,
    trail: Iterable[Event],
    trust: Trust,
    *,
    now: int,
    epoch: int = 0,
    policy_digest: str | None = None,
    upgraded_at: int = -1,
    revoked: Container[str] = (),
    signed: SignedVersion | None = None,
) -> BondStatus:
    """Compute a bond's status. `policy_digest` is the current digest of the bond's policy, if known.

    Release 0.1.0 recorded no receiver's confirmation, so revocations up to `upgraded_at` count as confirmed.
    `revoked` has the targets of the revocation log.
    """
    progress = _Progress()
    for event in trail:
        progress.apply(event)
    edition = edition_id_of(origin.manifest) if origin.manifest else None
    if edition and edition in revoked and origin.bond_id not in revoked:
        progress.end_with_edition(edition, now)
    names = trust.receivers_of(progress.sealed.audience) if progress.sealed else []
    receivers = {
        name: _at_receiver(progress, name, now, upgraded_at) for name in dict.fromkeys([*names, *progress.leases])
    }
    outcome = _rejected_or_revoked(progress) or _best_outcome(receivers.values()) or _before_receivers(progress, now)
    if outcome.state in ONGOING and (expired := _expired_early(progress, trust, epoch, policy_digest)):
        holds = signed and not _expired_early(progress, signed.trust, epoch, signed.policy_digest)
        followers = signed.followers if signed and holds else ()
        serving = {name: each for name, each in receivers.items() if name in followers and each.state is State.LIVE}
        outcome, receivers = _AT_FOLLOWERS if serving else expired, dict.fromkeys(receivers, expired) | serving
    return BondStatus(
        bond_id=origin.bond_id,
        state=outcome.state,
        code=outcome.code,
        reason=outcome.reason,
        waiting_on=outcome.waiting_on,
        expires_at=max(progress.leases.values(), default=progress.sealed.expires_at if progress.sealed else None),
        items=progress.items,
        receivers={name: each.state for name, each in receivers.items()},
        service=origin.service,
        policy_id=origin.policy_id,
        operator_evidence=origin.manifest is not None,
        sources=list(dict.fromkeys(progress.sources)),
        revoked_with=progress.revoked_with,
        edition=edition,
        amends=amends.bond_id if (amends := origin.manifest and unverified(origin.manifest, Manifest).amends) else None,
        amended_by=bond_id_of(progress.amended.amendment) if progress.amended else None,
        has_comments=_has_comments(progress.rejected),
        submitted_at=progress.submitted_at,
    )


def archived_status(origin: Origin, reason: str) -> BondStatus:
    """Return what a list can say of a bond whose records cannot be read."""
    return BondStatus(
        bond_id=origin.bond_id,
        state=State.ARCHIVED,
        code=Reason.ARCHIVED,
        reason=reason,
        waiting_on=None,
        expires_at=None,
        items=[],
        receivers={},
        service=origin.service,
        policy_id=origin.policy_id,
        operator_evidence=origin.manifest is not None,
        edition=edition_id_of(origin.manifest) if origin.manifest else None,
    )


def in_first_version(status: BondStatus) -> dict[str, object]:
    """Return a status as release 0.1.0 can read it: it refuses fields, states and codes that it does not know."""
    state = _FIRST_STATES.get(status.state, status.state)
    ended = State.EXPIRED if state is State.EXPIRED else State.REVOKED
    new_states = (State.RETIRED, State.UNCONFIRMED)
    fields = msgspec.structs.asdict(status) | {
        "state": state,
        "items": [{"id": each.id, "kept": each.kept, "reasons": each.reasons} for each in status.items],
        "code": Reason.EXPIRED if status.code in (Reason.RETIRED, Reason.ARCHIVED) else status.code,
        "receivers": {name: ended if each in new_states else each for name, each in status.receivers.items()},
    }
    return {name: fields[name] for name in _FIRST_FIELDS}


def _has_comments(rejected: events.Rejected | None) -> bool:
    """The auditor has not checked the rejection inside the event, and a status must not fail on a bad one."""
    with suppress(Refused):
        return bool(rejected and unverified(rejected.rejection, Rejection).comments)
    return False


def _rejected_or_revoked(progress: _Progress) -> _Outcome | None:
    """A rejection also revokes the bond, so it is checked first: the state stays `rejected`."""
    if rejected := progress.rejected:
        return _Outcome(State.REJECTED, reason=rejected.reason)
    if progress.revoked:
        return _Outcome(State.REVOKED, Reason.REVOKED, progress.revoked)
    if amended := progress.amended:
        return _Outcome(State.AMENDED, reason=f"{amended.operator} amended it, as {bond_id_of(amended.amendment)}")
    if progress.retired:
        return _Outcome(State.RETIRED, Reason.RETIRED, progress.retired)
    return None


def _expired_early(progress: _Progress, trust: Trust, epoch: int, policy_digest: str | None) -> _Outcome | None:
    """A restore, a policy change or the end of a key expires a bond ahead of time."""
    if progress.accepted_at is not None and progress.accepted_at < epoch:
        return _Outcome(State.EXPIRED, Reason.EXPIRED, "a restore ended it; submit it again")
    if progress.leases and progress.policy_digest and policy_digest not in (None, progress.policy_digest):
        return _POLICY_ENDED
    if not trust.has_keys(progress.keys):
        return _Outcome(State.EXPIRED, Reason.EXPIRED, KEY_ENDED)
    return None


def _at_receiver(progress: _Progress, name: str, now: int, upgraded_at: int) -> _Outcome:
    if progress.revoked and progress.revoked_at <= upgraded_at:
        return _Outcome(State.REVOKED)
    if progress.revoked or progress.retired:
        ended = State.REVOKED if progress.revoked else State.RETIRED
        return _Outcome(ended if _has_stopped(progress, name, now) else State.UNCONFIRMED)
    if progress.stopped.get(name) is Reason.POLICY_MISMATCH:
        return _POLICY_ENDED
    if name in progress.stopped:  # It is superseded, or the revocation worker's own event is still on its way.
        return _Outcome(State.RETIRED, Reason.RETIRED, progress.why_stopped)
    if name in progress.leases:
        return _Outcome(State.LIVE) if now < progress.leases[name] else _Outcome(State.EXPIRED, Reason.EXPIRED)
    outcome = _at_worker(progress, name, State.RELEASING)
    if progress.sealed and now >= progress.sealed.expires_at and outcome.code in (None, Reason.EXPIRED):
        return _Outcome(State.EXPIRED, Reason.EXPIRED, f"the lease ended before {name} took the bond")
    return outcome


def _has_stopped(progress: _Progress, receiver: str, now: int) -> bool:
    """Whether the receiver has reported that it stopped or refused the bond, or the lease is over anyway.

    A receiver that stopped serving it for another reason has yet to taint its readers, so a revocation needs a report.
    """
    if progress.revoked and receiver in progress.leases:
        return progress.stopped.get(receiver) is Reason.REVOKED or now >= progress.leases[receiver]
    lease_end = progress.leases.get(receiver, progress.sealed.expires_at if progress.sealed else 0)
    has_refused = receiver not in progress.leases and isinstance(progress.blockers.get(receiver), events.Denied)
    return receiver in progress.stopped or has_refused or now >= lease_end


def _best_outcome(outcomes: Iterable[_Outcome]) -> _Outcome | None:
    """A bond is live once any receiver has stored it, and denied only when all have refused it."""
    order = (State.LIVE, State.RELEASING, State.RETIRED, State.EXPIRED, State.DENIED)
    return min(outcomes, key=lambda each: order.index(each.state), default=None)


def _before_receivers(progress: _Progress, now: int) -> _Outcome:
    if sealed := progress.sealed:
        if now >= sealed.expires_at:
            return _Outcome(State.EXPIRED, Reason.EXPIRED, f"no receiver serves {sealed.audience}")
        advice = f"no receiver serves {sealed.audience}; add one with `bondgate add receiver`"
        return _Outcome(State.RELEASING, reason=advice, waiting_on=Role.RECEIVER)
    state = State.PENDING if progress.stage in (Role.REVIEWER, Role.OPERATOR) else State.RELEASING
    outcome = _at_worker(progress, progress.stage, state)
    if outcome.state is state and progress.deadline is not None and now > progress.deadline:
        return _Outcome(State.DENIED, Reason.REVIEW_EXPIRED, f"time ran out waiting on the {progress.stage}")
    return outcome


def _at_worker(progress: _Progress, worker: str, state: State) -> _Outcome:
    match progress.blockers.get(worker):
        case events.Denied(code, reason):
            return _Outcome(State.DENIED, code, reason)
        case events.Waiting(on, reason):
            return _Outcome(state, reason=reason, waiting_on=on)
    return _Outcome(state, waiting_on=worker)
