"""The action policy: which agents may take which actions, and which of those need an operator's approval."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from bondgate_contracts.actions.rules import Rule
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Digest, Record, Slug
from bondgate_contracts.bonds.candidate import Note
from bondgate_contracts.identity.trust import Label

Names = Annotated[list[Label], Meta(max_length=limits.ACTIONS_PER_POLICY_MAX)]
Lifetime = Annotated[int, Meta(ge=1, le=limits.BLOCK_SECONDS_MAX)]


class ActionPolicy(Record, frozen=True):
    """Delegatic's seven fields, followed by Bondgate's additions, which are serialized only when set."""

    policy_id: Label
    description: Note | None = None
    allow_actions: Names = []
    deny_actions: Names = []
    agents: Names | None = None
    max_ttl_seconds: Lifetime = 600
    require_approval_by: Names = []
    approval_actions: Names | UnsetType = UNSET
    approval_seconds: Annotated[int, Meta(ge=1, le=86_400)] | UnsetType = UNSET
    require_context: bool | UnsetType = UNSET
    rules: Annotated[list[Rule], Meta(max_length=limits.RULES_PER_POLICY_MAX)] | UnsetType = UNSET
    pins: Annotated[dict[Label, Digest], Meta(max_length=limits.RULES_PER_POLICY_MAX)] | UnsetType = UNSET
    org: Slug | UnsetType = UNSET
    """The organization whose effective policy narrows this one."""

    def __post_init__(self) -> None:
        if "|" in self.policy_id:
            raise ValueError("a policy id cannot hold `|`, which separates the fields under a block's token")
        if self.approval_actions and not self.require_approval_by:
            raise ValueError("`approval_actions` needs operators under `require_approval_by`")

    def accepts_approver(self, operator: str) -> bool:
        """With no operators listed, any may answer a rule that asks."""
        return not self.require_approval_by or operator in self.require_approval_by
