"""Operators' answers, and the quorum rule that the reviewer, filter, signer and receiver all apply (G1)."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from bondgate_contracts import limits, subjects
from bondgate_contracts.candidate import BondMessage, Note, Position
from bondgate_contracts.encoding import Digest, Seconds
from bondgate_contracts.errors import Reason, Refused
from bondgate_contracts.policy import Policy, ReviewRules
from bondgate_contracts.signing import Message, Signed, Verified, verify
from bondgate_contracts.trust import Role, Trust

Approvals = Annotated[list[Signed], Meta(max_length=limits.QUORUM_MAX)]


class Answer(Message, frozen=True):
    signers = frozenset({Role.OPERATOR})
    malformed = Reason.INVALID_REVIEW

    manifest_digest: Digest
    at: Seconds


class Approval(Answer, frozen=True):
    """Approves the manifest's items at these positions under one exact policy, and declines the others."""

    kind = "approval"

    policy_digest: Digest
    approved: Annotated[list[Position], Meta(min_length=1, max_length=limits.ITEMS_MAX)]

    def declines(self, position: int) -> bool:
        return position not in self.approved


class Rejection(Answer, frozen=True):
    kind = "rejection"

    reason: Note


class Reviewed(BondMessage, frozen=True):
    """From the reviewer to the filter: every item, and the approvals that decided them."""

    kind = "reviewed"
    signers = frozenset({Role.REVIEWER})
    malformed = Reason.INVALID_REVIEW

    approvals: Approvals
    recalled: list[Position] = []

    @property
    def subject(self) -> str:
        return subjects.REVIEWED


def require_answers(answer: Answer, manifest: Signed, policy: Policy) -> None:
    """The answer is about this manifest, from an operator whom this policy lets review."""
    if answer.manifest_digest != manifest.digest:
        raise Refused(Reason.INVALID_REVIEW, f"the {answer.kind} is for another bond")
    if not policy.review_rules.admits(answer.by):
        raise Refused(Reason.NOT_PERMITTED, f"the policy {policy.policy_id} does not list {answer.by}")


def verify_approval(signed: Signed, manifest: Signed, policy: Policy, trust: Trust) -> Approval:
    approval = verify(signed, Approval, trust)
    require_answers(approval, manifest, policy)
    if approval.policy_digest != policy.digest:
        raise Refused(Reason.POLICY_MISMATCH, f"the approval is for another version of {policy.policy_id}")
    return approval


@dataclass(frozen=True)
class Tally:
    """The approvals that count for one manifest under one policy."""

    approvals: list[Verified[Approval]]
    rules: ReviewRules

    @property
    def operators(self) -> list[str]:
        return sorted({each.message.by for each in self.approvals})

    @property
    def signed(self) -> list[Signed]:
        return [each.signed for each in self.approvals]

    @property
    def undeclined(self) -> set[int]:
        chosen = [set(each.message.approved) for each in self.approvals]
        return set.intersection(*chosen) if chosen else set(range(limits.ITEMS_MAX))

    @property
    def approved(self) -> set[int]:
        """The positions that a quorum of distinct operators approved and none declined."""
        return self.undeclined if len(self.operators) >= self.rules.quorum else set()

    @property
    def is_decided(self) -> bool:
        return bool(self.approved) or not self.undeclined

    @property
    def sign_by(self) -> int:
        """The last second at which the lease may start: within each approval's window, and soon after the newest."""
        times = [each.message.at for each in self.approvals]
        return min(min(times) + self.rules.window_seconds, max(times) + limits.SIGNING_DELAY_SECONDS_MAX)

    def require_timely(self, signing_at: int) -> None:
        if any(each.message.at > signing_at + limits.CLOCK_SKEW_SECONDS for each in self.approvals):
            raise Refused(Reason.INVALID_REVIEW, "an approval is dated in the future; compare the clocks")
        if self.approvals and signing_at > self.sign_by:
            raise Refused(Reason.REVIEW_EXPIRED, "the approvals are too old to release the bond; submit it again")


def tally(approvals: Iterable[Signed], manifest: Signed, policy: Policy, trust: Trust) -> Tally:
    """An approval that does not verify counts for nothing, and spoils no other."""
    counted = []
    for signed in approvals:
        with suppress(Refused):
            counted.append(Verified(verify_approval(signed, manifest, policy, trust), signed))
    return Tally(counted, policy.review_rules)
