"""An action that needs an operator's approval, and the operator's signed answer."""

from typing import Annotated, Final, Literal

from msgspec import UNSET, UnsetType

from bondgate_contracts.actions.rules import Rule
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Seconds, Token, digest, matching
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.bonds.candidate import Note
from bondgate_contracts.identity.signatures import Message
from bondgate_contracts.identity.trust import OPERATORS, Label, Name, Right

REQUEST_PREFIX: Final = "act-"


RequestPrefix = Annotated[str, matching(REQUEST_PREFIX + "[0-9a-f]{1,32}")]


class ActionRequest(Record, frozen=True):
    """Everything that an operator sees, and signs, about a waiting action. `arguments` is RFC 8785 JSON."""

    nonce: Token
    gateway: Name
    policy_id: Label
    agent: Label
    action: Label
    arguments: str
    session: Label | None
    bonds_read: list[BondId]
    bonds_read_count: Count
    expires_at: Seconds
    rule_number: Count | UnsetType = UNSET
    rule: Rule | UnsetType = UNSET
    reason: str | UnsetType = UNSET
    """Why the rule asks."""
    marked_by: list[Label] | UnsetType = UNSET
    """The actions whose unreviewed results the session has had."""
    goal: Label | UnsetType = UNSET

    @property
    def id(self) -> str:
        return REQUEST_PREFIX + digest(self)[:32]


class ActionAnswer(Message, frozen=True):
    kind = "action-answer"
    signers = OPERATORS
    right = Right.REVIEW
    malformed = Reason.INVALID_REVIEW

    request_digest: Digest
    approves: bool
    reason: Note
    at: Seconds
    not_after: Seconds | UnsetType = UNSET
    """Makes an approval a grant: the session may repeat the action under the same rule until then."""


class Grant(Record, frozen=True):
    """An approval that lets one model session repeat one action under the rule with this number."""

    kind: Literal["grant"]
    id: str
    policy_id: Label
    operator: Name
    agent: Label
    session: Label
    action: Label
    rule: Count
    not_after: Seconds
