"""Audit events: the signed facts that workers and services report to the auditor. None contains item text (G8)."""

import re
from typing import Annotated, Any, Final, Self, get_args

import msgspec
from msgspec import UNSET, UnsetType

from bondgate_contracts.actions.approvals import RequestPrefix
from bondgate_contracts.actions.blocks import Action, Binding
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.audit.administration import Administered
from bondgate_contracts.audit.fact import Fact
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Seconds, Slug, Token, decode, matching
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.limits import BONDS_PER_BATCH
from bondgate_contracts.bonds.items import ItemId
from bondgate_contracts.bonds.revocation import Target
from bondgate_contracts.bonds.turns import Turn
from bondgate_contracts.identity.signatures import Signed, StreamMessage
from bondgate_contracts.identity.trust import WORKERS, KeyId, Label, Name, Role, Trust
from bondgate_contracts.wire import subjects


class Submitted(Fact, frozen=True, tag="submitted"):
    """Reported by the service itself, so that the auditor knows of a bond even while the reviewer is down."""

    reporters = frozenset({Role.SERVICE})

    manifest: Signed
    turn: Turn | UnsetType = UNSET


class TaskCanceled(Fact, frozen=True, tag="task_canceled"):
    """The agent that proposed the bond has canceled its task."""

    reporters = frozenset({Role.AUDITOR})

    agent: Label
    task: BondId


class Queued(Fact, frozen=True, tag="queued"):
    reporters = frozenset({Role.REVIEWER})

    manifest: Signed
    item_ids: list[ItemId]
    review_by: Seconds
    needs_review: bool


class Approved(Fact, frozen=True, tag="approved"):
    reporters = frozenset({Role.REVIEWER})

    operator: Name
    item_count: Count
    approval: Signed
    not_after: Seconds | None


class Rejected(Fact, frozen=True, tag="rejected"):
    reporters = frozenset({Role.REVIEWER})

    operator: Name
    reason: str
    rejection: Signed


class Amended(Fact, frozen=True, tag="amended"):
    """An operator replaced the pending bond with the amendment that has this manifest."""

    reporters = frozenset({Role.REVIEWER})

    operator: Name
    amendment: Signed


class Decided(Fact, frozen=True, tag="decided"):
    """Review is complete, and the bond has gone to the policy filter."""

    reporters = frozenset({Role.REVIEWER})

    sign_by: Seconds
    rests_on: list[BondId]
    """The earlier bonds whose standing approvals count for it."""


class Lapsing(Fact, frozen=True, tag="lapsing"):
    """Some of an operator's standing approvals end soon, the first at `not_after`, and bonds are renewed under them."""

    reporters = frozenset({Role.REVIEWER})

    operator: Name
    collection: str | None
    approvals: Count
    not_after: Seconds


class Decision(Record, frozen=True):
    id: ItemId
    reasons: list[str]


class Receipt(Fact, frozen=True, tag="receipt"):
    reporters = frozenset({Role.POLICY_FILTER})

    policy_digest: Digest
    decisions: list[Decision]


class Sealed(Fact, frozen=True, tag="sealed"):
    reporters = frozenset({Role.SIGNER})

    audience: Slug
    expires_at: Seconds


class Admitted(Fact, frozen=True, tag="admitted"):
    reporters = frozenset({Role.RECEIVER})

    item_count: Count
    expires_at: Seconds
    keys: list[KeyId]
    """The ids of the keys whose signatures the bond depends on."""


class Imported(Fact, frozen=True, tag="imported"):
    """A receiver accepted a bare envelope from an external issuer. No operator has approved it."""

    reporters = frozenset({Role.RECEIVER})

    issuer: Name
    policy_id: Slug
    item_ids: list[ItemId]


class Served(Fact, frozen=True, tag="read"):
    reporters = frozenset({Role.RECEIVER})

    gateway: Name
    agent: Label
    session: Label
    items: list[ItemId] | UnsetType = UNSET
    """The items that a search or a page gave. Left out when the whole bond was read."""


class Revoked(Fact, frozen=True, tag="revoked"):
    reporters = frozenset({Role.REVOCATION})

    target: Target
    revoker: Name
    reason: str
    revocation: Signed
    """A `Revocation` of the target, or the `Order` of a recall that reached it."""


class Derived(Fact, frozen=True, tag="derived"):
    """The bond's service registered these sources. A long list is split over several events."""

    reporters = frozenset({Role.REVOCATION})

    sources: list[BondId]
    service: Name
    agent: Label | None
    session: Label | None


class Cascaded(Fact, frozen=True, tag="cascaded"):
    """The bond was revoked because it descends from `ancestor`, which is a revoked bond or key."""

    reporters = frozenset({Role.REVOCATION})

    ancestor: Target


class Retired(Fact, frozen=True, tag="retired"):
    reporters = frozenset({Role.REVOCATION})

    by: Name
    reason: str
    order: Signed


class Barred(Fact, frozen=True, tag="barred"):
    """An operator barred an item or a phrase. This is recorded even if no bond holds it."""

    reporters = frozenset({Role.REVOCATION})

    by: Name
    reason: str
    order: Signed


class Recalled(Fact, frozen=True, tag="recalled"):
    """An operator recalled these items of the bond, which bars their text from future candidates."""

    reporters = frozenset({Role.REVIEWER})

    operator: Name
    item_ids: list[ItemId]


class Purged(Fact, frozen=True, tag="purged"):
    reporters = frozenset({Role.REVIEWER})

    asker: Name


class Ended(Fact, frozen=True, tag="ended"):
    """A receiver stopped serving the bond because `cause` is revoked: the bond, or a key or bond that it needs."""

    reporters = frozenset({Role.RECEIVER})

    cause: Target


class Batch(Fact, frozen=True):
    """One fact about many bonds, which saves signing an event for each. See `batches.py`."""

    bond_hashes: Annotated[list[Token], msgspec.Meta(max_length=BONDS_PER_BATCH)]


class CascadedBatch(Batch, frozen=True, tag="cascaded_batch"):
    reporters = Cascaded.reporters

    ancestor: Target


class EndedBatch(Batch, frozen=True, tag="ended_batch"):
    """The cause is each bond's own revocation."""

    reporters = Ended.reporters


def name_or_placeholder(chosen: str) -> str:
    """Replace anything but a short identifier, since a model could quote item text in a field it chooses (G8)."""
    return chosen if re.fullmatch(r"[\w.:/@-]{1,64}", chosen, re.ASCII) else "(not a name)"


class ActionFact(Fact, frozen=True, kw_only=True):
    """A fact that the authorizer reports. An action's arguments appear only as a digest, unless a rule logs them."""

    reporters = frozenset({Role.AUTHORIZER})

    org: Slug | UnsetType = UNSET
    root: Slug | UnsetType = UNSET
    """The root of the organization's tree at that time."""
    goal: Label | UnsetType = UNSET


class OrgChanged(ActionFact, frozen=True, tag="org_changed"):
    """`target` is the member or the attachment that changed, or else the organization."""

    actor: Name
    action: str
    target: Label
    old: Any
    new: Any
    org_change: Signed


class ActionPolicyChanged(ActionFact, frozen=True, tag="action_policy"):
    operator: Name
    policy_id: Label
    policy: ActionPolicy | None
    """None when it was deleted."""


class ActionRequested(ActionFact, frozen=True, tag="action_requested"):
    request_id: RequestPrefix
    policy_id: Label
    action: Action


class ActionAnswered(ActionFact, frozen=True, tag="action_answered"):
    request_id: RequestPrefix
    operator: Name
    approves: bool
    answer: Signed


class Authorized(ActionFact, frozen=True, tag="authorized"):
    gateway: Name
    policy_id: Label
    approved_by: Label
    binding: Binding
    request_id: str | None


class Redeemed(ActionFact, frozen=True, tag="redeemed"):
    """A block was redeemed. `as_of` is the receiver's event number then, which orders it among reads without clocks."""

    executor: Name
    policy_id: Label
    binding: Binding
    as_of: Count


class RedeemedElsewhere(Redeemed, frozen=True, tag="redeemed_elsewhere"):
    """Repeats a `Redeemed` for another receiver that the session had read from, with that receiver's `as_of`."""

    receiver: Name


class ActionRefused(ActionFact, frozen=True, tag="action_refused"):
    asker: Name
    action: Action
    code: Reason


class Marked(ActionFact, frozen=True, tag="marked"):
    """The session got its first unreviewed result of this action."""

    gateway: Name
    agent: Label
    session: Label
    action: Label


class ArgumentsLogged(ActionFact, frozen=True, tag="arguments_logged"):
    """The arguments that a rule's `log` names, as JSON text. This is the only fact that holds arguments."""

    block_id: Token
    values: dict[str, str]


class Restored(Fact, frozen=True, tag="restored", omit_defaults=True):
    """The worker's home was restored from a backup, and accepts nothing issued before `epoch`."""

    epoch: Seconds
    backup_at: Seconds
    records: Count
    """How many events its store had recorded. For the auditor, that is the length of the trail."""
    elsewhere: list[str] = []
    """If the trail came from the backup: the workers in other homes. They number on past the events it has lost."""


class Waiting(Fact, frozen=True, tag="waiting"):
    """A worker cannot process the bond until the dependency named by `on` is available."""

    on: str
    reason: str


class Denied(Fact, frozen=True, tag="denied"):
    """A worker refused to pass the bond on."""

    code: Reason
    reason: str


class Dropped(Fact, frozen=True, tag="dropped"):
    """A message or a request was refused, with no effect on any bond."""

    subject: str
    code: Reason
    reason: str


KindName = Annotated[str, matching("[a-z_]{1,40}")]


class Unknown(Fact, frozen=True, tag="unknown"):
    """Stands for a kind of fact from a newer release. The trail keeps the signed event as it came."""

    name: KindName


AnyFact = (
    Submitted
    | TaskCanceled
    | Queued
    | Approved
    | Rejected
    | Amended
    | Decided
    | Lapsing
    | Receipt
    | Sealed
    | Admitted
    | Imported
    | Served
    | Revoked
    | Derived
    | Cascaded
    | Retired
    | Barred
    | Recalled
    | Purged
    | Ended
    | CascadedBatch
    | EndedBatch
    | OrgChanged
    | ActionPolicyChanged
    | ActionRequested
    | ActionAnswered
    | Authorized
    | Redeemed
    | RedeemedElsewhere
    | ActionRefused
    | Marked
    | ArgumentsLogged
    | Restored
    | Administered
    | Waiting
    | Denied
    | Dropped
    | Unknown
)
_KNOWN_KINDS: Final = {fact.__struct_config__.tag for fact in get_args(AnyFact)}


class _AnyKind(msgspec.Struct):
    kind: KindName


class Event(StreamMessage, frozen=True):
    """One audit event. `number` counts from 1 within a `series`: a worker's store, or one run of a stateless worker."""

    kind = "event"
    signers = WORKERS | {Role.SERVICE}

    series: BondId
    number: Count
    at: Seconds
    bond_id: BondId | None
    fact: AnyFact

    @property
    def subject(self) -> str:
        return subjects.submitted(self.by) if isinstance(self.fact, Submitted) else subjects.event(self.by)

    @classmethod
    def parse(cls, payload: bytes) -> Self:
        """Accept a kind of fact that this release does not know, so that a newer worker leaves no gap in the trail."""
        try:
            return decode(payload, cls, cls.malformed)
        except Refused:
            fields = decode(payload, dict[str, msgspec.Raw], cls.malformed)
            kind = decode(fields.get("fact", b""), _AnyKind, cls.malformed).kind
            if kind in _KNOWN_KINDS:
                raise
            return decode(msgspec.json.encode({**fields, "fact": Unknown(kind)}), cls, cls.malformed)


def require_may_report(event: Event, trust: Trust) -> None:
    if trust.participants[event.by].role not in event.fact.reporters:
        raise Refused(Reason.NOT_PERMITTED, f"{event.by} has no role that may report `{event.fact.kind}`")


def sources_in(fact: AnyFact) -> list[str]:
    """Return the bonds that a fact makes its own bond descend from."""
    if isinstance(fact, Derived):
        return fact.sources
    return fact.rests_on if isinstance(fact, Decided) else []


def deadline_in(fact: AnyFact) -> int | None:
    """Return when the bond ends, unless a later event takes it further."""
    match fact:
        case Queued():
            return fact.review_by
        case Decided():
            return fact.sign_by
        case Sealed() | Admitted():
            return fact.expires_at
    return None
