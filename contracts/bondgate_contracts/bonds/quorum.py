"""Count approvals, standing ones included, against the policy's quorum (G1).

`approvers_by_position` is the one quorum rule. The reviewer, filter, signer and receiver apply it through `tally`,
and evidence files apply it directly.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Final

from msgspec import Meta

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record, Token, digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.approvals import Approval, Positions, verify_approval
from bondgate_contracts.bonds.candidate import (
    BondMessage,
    Disclosure,
    Manifest,
    Position,
    bond_id_of,
    commitment_to,
    edition_id_of,
)
from bondgate_contracts.bonds.editions import includes
from bondgate_contracts.bonds.policy import Policy, ReviewRules
from bondgate_contracts.bonds.revocation import STANDING_PREFIX
from bondgate_contracts.identity.signatures import Signed, Verified, unverified, verify
from bondgate_contracts.identity.trust import Role, Trust
from bondgate_contracts.wire import subjects

# Stands among positions for what an edition has beside its items: its title, and which items it has in which order.
EDITION: Final = -1


class Link(Record, frozen=True):
    """Says that this bond's item at `position` is the earlier manifest's item at `origin`. `salt` proves it."""

    position: Position
    origin: Position
    salt: Token


class Precedent(Record, frozen=True):
    """A standing approval given for an earlier bond, and the items of this bond that it covers."""

    manifest: Signed
    approval: Signed
    links: Annotated[list[Link], Meta(min_length=1, max_length=limits.ITEMS_MAX)]

    @property
    def id(self) -> str:
        return standing_id(self.approval)

    @property
    def origin(self) -> str:
        return bond_id_of(self.manifest)

    def is_revoked(self, revoked: Container[str]) -> bool:
        """An old renewal does not enter the revocation log with its edition, so the edition is looked for too."""
        return any(each in revoked for each in (self.id, self.origin, edition_id_of(self.manifest)) if each)


class Grounds(Record, frozen=True):
    """The signed approvals that apply to one bond: its own, and standing approvals of earlier bonds."""

    approvals: Annotated[list[Signed], Meta(max_length=limits.APPROVALS_MAX)]
    precedents: Annotated[list[Precedent], Meta(max_length=limits.PRECEDENTS_MAX)] = []

    def for_items(self, kept: Sequence[Disclosure]) -> "Grounds":
        """Keep only the links to these items, so that the salts of dropped items are not passed on (G2)."""
        positions = {each.position for each in kept}
        pairs = [(each, [link for link in each.links if link.position in positions]) for each in self.precedents]
        return Grounds(
            self.approvals, [Precedent(each.manifest, each.approval, links) for each, links in pairs if links]
        )


class Reviewed(BondMessage, frozen=True):
    """The reviewer's message to the policy filter: every item, and the approvals that decided them."""

    kind = "reviewed"
    signers = frozenset({Role.REVIEWER})
    malformed = Reason.INVALID_REVIEW

    grounds: Grounds
    recalled: Positions = []

    @property
    def subject(self) -> str:
        return subjects.REVIEWED


def standing_id(approval: Signed) -> str:
    return STANDING_PREFIX + approval.digest[:32]


@dataclass(frozen=True)
class Vote:
    """The positions in this bond that one approval approves and declines. A standing approval has a `precedent`."""

    approval: Verified[Approval]
    approved: set[int]
    declined: set[int]
    precedent: Precedent | None = None
    covers_edition: bool = True
    """False for an approval of items only, and for a standing one that was given for another edition."""

    @classmethod
    def direct(cls, approval: Verified[Approval], size: int) -> "Vote":
        """The vote of an approval given for this bond itself, which has `size` items."""
        given = approval.message
        return cls(approval, set(given.approved), given.declined(size), covers_edition=not given.items_only)

    @property
    def operator(self) -> str:
        return self.approval.message.by


def approvers_by_position(votes: Sequence[Vote], quorum: int) -> dict[int, set[str]]:
    """Map each approved position to its approvers: at least `quorum` distinct operators, with no vote declining it."""
    approvers: dict[int, set[str]] = defaultdict(set)
    for vote in votes:
        operator = vote.operator
        for position in vote.approved:
            approvers[position].add(operator)
    declined = {position for vote in votes for position in vote.declined}
    return {
        position: operators
        for position, operators in approvers.items()
        if len(operators) >= quorum and position not in declined
    }


@dataclass(frozen=True)
class Tally:
    """The valid votes on one manifest of `size` items, under one policy."""

    votes: list[Vote]
    size: int
    rules: ReviewRules
    is_edition: bool = False

    @cached_property
    def declined(self) -> set[int]:
        return {position for vote in self.votes for position in vote.declined}

    @cached_property
    def approved(self) -> set[int]:
        """The positions that a quorum of distinct operators approved and none declined."""
        return set(approvers_by_position(self.votes, self.rules.quorum))

    @property
    def undecided(self) -> set[int]:
        """The positions that still need an answer, with `EDITION` until a quorum has answered for this edition."""
        positions = set(range(self.size)) - self.approved - self.declined
        return positions | {EDITION} if self.lacks_edition_quorum else positions

    @property
    def lacks_edition_quorum(self) -> bool:
        operators = {vote.operator for vote in self.votes if vote.covers_edition}
        return self.is_edition and len(operators) < self.rules.quorum

    @property
    def operators(self) -> list[str]:
        """The operators who have voted and have no undecided item left to review."""
        return sorted({vote.operator for vote in self.votes if not self.open_to(vote.operator)})

    @property
    def grounds(self) -> Grounds:
        direct = [vote.approval.signed for vote in self.votes if not vote.precedent]
        return Grounds(direct, [vote.precedent for vote in self.votes if vote.precedent])

    @property
    def standing_until(self) -> int | None:
        """When the first of the counted standing approvals expires, or None if there are none."""
        return min((vote.approval.message.not_after or 0 for vote in self.votes if vote.precedent), default=None)

    @property
    def sign_by(self) -> int:
        """The last second at which the lease may start.

        That is within every approval's review window, soon after the newest approval, and before any standing
        approval expires.
        """
        deadlines = [] if self.standing_until is None else [self.standing_until - 1]
        if times := [vote.approval.message.at for vote in self.votes if not vote.precedent]:
            deadlines += [min(times) + self.rules.window_seconds, max(times) + limits.SIGNING_DELAY_SECONDS_MAX]
        return min(deadlines, default=0)

    def adding(self, approval: Verified[Approval]) -> "Tally":
        return Tally([*self.votes, Vote.direct(approval, self.size)], self.size, self.rules, self.is_edition)

    def open_to(self, operator: str) -> set[int]:
        """The undecided positions that this operator has not yet approved."""
        own = [vote for vote in self.votes if vote.operator == operator]
        return self.undecided.difference(
            *(vote.approved for vote in own), [EDITION for vote in own if vote.covers_edition]
        )

    def settled_for(self, operator: str) -> tuple[set[int], set[int]]:
        """The positions already (approved, declined) by standing approvals or by this operator's own votes."""
        own = [vote for vote in self.votes if vote.operator == operator]
        settled = Tally(
            [vote for vote in self.votes if vote.precedent or vote.operator == operator], self.size, self.rules
        )
        return settled.approved.union(*(vote.approved for vote in own)) - settled.declined, settled.declined

    def require_timely(self, signing_at: int) -> None:
        if any(vote.approval.message.at > signing_at + limits.CLOCK_SKEW_SECONDS for vote in self.votes):
            raise Refused(Reason.INVALID_REVIEW, "an approval is dated in the future; compare the clocks")
        if signing_at > self.sign_by:
            raise Refused(Reason.REVIEW_EXPIRED, "the approvals are too old to release the bond; submit it again")


def digests_for(grounds: Grounds, disclosures: Iterable[Disclosure]) -> dict[int, str]:
    """Digest the items by position. Skipped when there is no standing approval, since nothing else needs them."""
    return {each.position: digest(each.item) for each in disclosures} if grounds.precedents else {}


def tally(
    manifest: Verified[Manifest],
    grounds: Grounds,
    digests: Mapping[int, str],
    policy: Policy,
    trust: Trust,
    revoked: Container[str] = (),
) -> Tally:
    """Verify and count the approvals. An invalid one is ignored, and does not invalidate the others.

    `digests` are the digests of this bond's items, from `digests_for`.
    """
    votes, size = [], len(manifest.message.items)
    for signed in grounds.approvals:
        with suppress(Refused):
            approval = verify_approval(signed, manifest.signed, policy, trust)
            votes.append(Vote.direct(Verified(approval, signed), size))
    for precedent in grounds.precedents:
        with suppress(Refused):
            if not precedent.is_revoked(revoked):
                votes.append(standing_vote(precedent, manifest, digests, policy, trust))
    return Tally(votes, size, policy.review_rules, manifest.message.edition is not None)


def ever_declined(grounds: Grounds, size: int) -> set[int]:
    """Return the positions that any of these approvals declines, even one that has been withdrawn since the review.

    A recall passes over the items that the reviewer has as declined, so none of those may be released.
    """
    declined = set[int]()
    for signed in grounds.approvals:
        with suppress(Refused):
            declined |= unverified(signed, Approval).declined(size)
    for precedent in grounds.precedents:
        with suppress(Refused):
            earlier = unverified(precedent.approval, Approval).declined(
                len(unverified(precedent.manifest, Manifest).items)
            )
            declined |= {link.position for link in precedent.links if link.origin in earlier}
    return declined


def standing_vote(
    precedent: Precedent, manifest: Verified[Manifest], digests: Mapping[int, str], policy: Policy, trust: Trust
) -> Vote:
    """Verify a standing approval. It covers only identical items from the same service, under the same policy."""
    origin, later = verify(precedent.manifest, Manifest, trust), manifest.message
    approval = verify_approval(precedent.approval, precedent.manifest, policy, trust)
    if approval.not_after is None or not may_stand_for(origin, later):
        raise Refused(Reason.BAD_EVIDENCE, "the approval does not stand for this bond")
    commitments = dict(enumerate(origin.items))
    for link in precedent.links:
        if commitments.get(link.origin) != commitment_to(link.salt, digests.get(link.position, "")):
            raise Refused(Reason.BAD_EVIDENCE, "an item is not the one that the standing approval saw")
    approved, declined = set(approval.approved), approval.declined(len(origin.items))
    return Vote(
        Verified(approval, precedent.approval),
        {link.position for link in precedent.links if link.origin in approved},
        {link.position for link in precedent.links if link.origin in declined},
        precedent,
        covers_edition=not approval.items_only
        and later.is_same_edition(origin)
        and edition_id_of(precedent.manifest) == edition_id_of(manifest.signed),
    )


def may_stand_for(origin: Manifest, later: Manifest) -> bool:
    """An approval does not reach further agents. One given for a document does not cover an excerpt with no title."""
    return (
        (origin.service, origin.policy_id) == (later.service, later.policy_id)
        and includes(origin.to, later.to)
        and (origin.edition is None or later.edition is not None)
    )
