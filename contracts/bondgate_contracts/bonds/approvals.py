"""An operator's signed approval or rejection of a candidate, and the checks on each."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Digest, Seconds
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.candidate import Note, Position
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.signatures import Message, Signed, verify
from bondgate_contracts.identity.trust import OPERATORS, Right, Trust

Positions = Annotated[list[Position], Meta(max_length=limits.ITEMS_MAX)]


class Answer(Message, frozen=True):
    signers = OPERATORS
    right = Right.REVIEW
    malformed = Reason.INVALID_REVIEW

    manifest_digest: Digest
    at: Seconds


class Approval(Answer, frozen=True, omit_defaults=True):
    """Approves the manifest's items at the `approved` positions under one exact policy, and declines the others.

    Positions in `abstains` were settled earlier, and are neither approved nor declined. Setting `not_after` makes it
    a standing approval.
    """

    kind = "approval"

    policy_digest: Digest
    approved: Positions
    abstains: Positions = []
    not_after: Seconds | None = None
    items_only: bool = False
    """For an edition of a document: it says nothing of the title, or of which items there are in which order."""

    @property
    def warn_at(self) -> int:
        """When a standing approval is in the last quarter of its time, and in its last week."""
        not_after = self.not_after or self.at
        return not_after - min((not_after - self.at) // 4, limits.LAPSE_WARNING_SECONDS_MAX)

    def declined(self, size: int) -> set[int]:
        return set(range(size)).difference(self.approved, self.abstains)


class Rejection(Answer, frozen=True):
    kind = "rejection"

    reason: Note
    comments: Digest | UnsetType = UNSET
    """A commitment to the operator's comments on the items."""


def require_answer_matches(answer: Answer, manifest: Signed, policy: Policy) -> None:
    """Require that the answer is for this manifest, and that the policy lets its operator review."""
    if answer.manifest_digest != manifest.digest:
        raise Refused(Reason.INVALID_REVIEW, f"the {answer.kind} is for another bond")
    if not policy.review_rules.admits(answer.by):
        raise Refused(Reason.NOT_PERMITTED, f"the policy {policy.policy_id} does not list {answer.by}")


def verify_approval(signed: Signed, manifest: Signed, policy: Policy, trust: Trust) -> Approval:
    approval, longest = verify(signed, Approval, trust), policy.review_rules.max_standing_seconds
    require_answer_matches(approval, manifest, policy)
    if approval.policy_digest != policy.digest:
        raise Refused(Reason.POLICY_MISMATCH, f"the approval is for another version of {policy.policy_id}")
    if approval.not_after is not None and not 0 < approval.not_after - approval.at <= longest:
        raise Refused(
            Reason.STANDING_TOO_LONG,
            f"the policy {policy.policy_id} lets an approval stand for {longest} s at most (max_standing_seconds)",
        )
    return approval
