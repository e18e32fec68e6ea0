"""Queries to the authorizer, and the authorizer's own query to a receiver (`CheckSession`)."""

from typing import Annotated, Final

from msgspec import UNSET, Meta, UnsetType

from bondgate_contracts.actions.approvals import ActionRequest, Grant, RequestPrefix
from bondgate_contracts.actions.blocks import Action, AuthorizationBlock, Field
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.rules import Detector, ResultMode
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Token
from bondgate_contracts.identity.signatures import Message, Signed
from bondgate_contracts.identity.trust import OPERATORS, Label, Name, Right, Role
from bondgate_contracts.wire.requests import Page, Query, Wait


class Ask(Record, frozen=True):
    """A request for a block, with Delegatic's field names."""

    action_type: Field
    policy_id: Field
    agent_id: Field
    approved_by: Field
    ttl_seconds: Annotated[int, Meta(ge=1)] | None = None


Receivers = Annotated[list[Name], Meta(max_length=limits.SESSION_RECEIVERS_MAX)]
_READERS: Final = frozenset({Role.OPERATOR, Role.GATEWAY, Role.EXECUTOR})


class PutActionPolicy(Query[None], frozen=True):
    askers = OPERATORS
    right = Right.ADMINISTER

    policy: ActionPolicy


class DeleteActionPolicy(Query[bool], frozen=True):
    """Returns whether the policy existed."""

    askers = OPERATORS
    right = Right.ADMINISTER

    policy_id: Label


class ListWaiting(Query[Page[ActionRequest]], frozen=True):
    askers = OPERATORS

    after: Count


class GetWaiting(Query[ActionRequest], frozen=True):
    askers = OPERATORS

    request: RequestPrefix


class SessionSince(Record, frozen=True):
    """What has happened to a waiting request's model session since it asked."""

    tainted: str | None
    """Why the session can no longer act."""
    later_reads: list[BondId]
    later_marks: list[Label]
    """The actions from which it has had its first unreviewed results."""


class GetSessionSince(Query[SessionSince], frozen=True):
    askers = OPERATORS

    request: RequestPrefix


class AnswerAction(Query[None], frozen=True):
    askers = OPERATORS
    is_urgent = True

    request: RequestPrefix
    answer: Signed


class GetActionPolicy(Query[ActionPolicy], frozen=True):
    askers = _READERS

    policy_id: Label


class ListActionPolicies(Query[Page[ActionPolicy]], frozen=True):
    askers = _READERS

    after: Count


class VerifyBlock(Query[None], frozen=True):
    askers = _READERS

    block: AuthorizationBlock


class Authorize(Query[AuthorizationBlock], frozen=True):
    askers = frozenset({Role.GATEWAY})

    ask: Ask
    arguments: Annotated[str, Meta(max_length=limits.ARGUMENTS_BYTES_MAX)]
    session: Label | None
    wait: Wait = 0
    receivers: Receivers | UnsetType = UNSET
    """The other receivers that the session has read from, besides the gateway's own."""
    goal: Label | UnsetType = UNSET
    """A goal that is attached to the action policy's organization."""


class JoinSession(Query[None], frozen=True):
    """Sent before a session that has used other `receivers` reads at this gateway's. Refused if it is tainted there.

    From then on, the blocks that the session already holds depend on this gateway's receiver too.
    """

    askers = frozenset({Role.GATEWAY})

    session: Label
    receivers: Receivers


class ExecutorConsent(Message, frozen=True):
    """An executor's agreement to perform the one call that a gateway is about to ask for."""

    kind = "executor-consent"
    signers = frozenset({Role.EXECUTOR})

    gateway: Name
    call_digest: Digest


class Call(Record, frozen=True):
    nonce: Token
    request: Authorize
    tool_digest: Digest | None
    """Of the tool's definition as the server gives it now, to compare with the policy's pin."""
    can_review: bool
    """Whether the gateway can propose a result for review."""


class Permit(Record, frozen=True):
    """Either the call may be made now, once, or `waiting_request` must be answered by an operator first."""

    waiting_request: str | None
    result: ResultMode = "unreviewed"
    redact: list[Detector] = []


class PermitCall(Query[Permit], frozen=True):
    """Authorize, redeem and mark the session in one commit, for a process that is both gateway and executor."""

    askers = frozenset({Role.GATEWAY})

    call: Call
    consent: Signed


class AwaitAnswer(Query[bool], frozen=True):
    """Wait until a request no longer waits, and say whether that has happened."""

    askers = frozenset({Role.GATEWAY})

    request: RequestPrefix
    wait: Wait


class MarkSession(Query[None], frozen=True):
    """Record that a model session is about to get an unreviewed result of this action (G11)."""

    askers = frozenset({Role.GATEWAY})

    agent: Label
    session: Label
    action_type: Label


class ListGrants(Query[Page[Grant]], frozen=True):
    askers = OPERATORS

    after: Count


class Redeem(Query[None], frozen=True):
    askers = frozenset({Role.EXECUTOR})

    block: AuthorizationBlock
    action: Action
    policy_id: Label | UnsetType = UNSET
    """The policy that the block must have been issued under."""


class SessionState(Record, frozen=True):
    """What a model session has read. `bonds` lists the newest; `as_of` is the receiver's latest event number."""

    bonds: list[BondId]
    bond_count: Count
    as_of: Count
    agent_has_read: bool | UnsetType = UNSET
    """Whether the agent that was asked about made any of those reads."""


class CheckSession(Query[SessionState], frozen=True):
    """Ask a receiver what a model session has read. Refused if the session is tainted."""

    askers = frozenset({Role.AUTHORIZER})

    session: Label
    agent: Label | UnsetType = UNSET
    even_if_tainted: bool | UnsetType = UNSET
    """Only to tell an operator what it has read. No action is allowed on such an answer."""
