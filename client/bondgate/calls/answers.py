"""Fetch a candidate for an operator, verify it, and draft the approval that the operator signs."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from bondgate.calls.caller import Caller, bond_prefix
from bondgate.calls.editions import past_signers
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.candidate import Manifest, commitment, verify_candidate
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.queries import GetCandidate, HeldCandidate
from bondgate_contracts.bonds.quorum import Vote, standing_vote
from bondgate_contracts.identity.signatures import Verified, unverified
from bondgate_contracts.identity.trust import Role

Chosen = Iterable[str] | Literal["all"]


@dataclass(frozen=True)
class Fetched:
    held: HeldCandidate
    manifest: Manifest
    earlier: Vote | None
    """For a document: this operator's last standing approval, verified, as it applies to this bond's items."""

    @property
    def settled(self) -> dict[int, Literal["approved", "declined"]]:
        """The positions that this operator need not look at again."""
        if not self.held.progress.pending:
            return self.held.settled
        settled: dict[int, Literal["approved", "declined"]] = {}
        if self.earlier:
            settled |= dict.fromkeys(self.earlier.approved, "approved")
        settled |= self.held.settled
        settled |= dict.fromkeys(self.declined_before, "declined")
        return settled

    @property
    def waiting(self) -> list[Item]:
        """The items that need this operator's answer."""
        settled, disclosures = self.settled, self.held.candidate.disclosures
        return [each.item for each in disclosures if self.held.progress.pending and each.position not in settled]

    @property
    def declined_before(self) -> set[int]:
        """The declines that this operator's answer repeats: their own, and others' whose approval has ended."""
        if not (edition := self.held.edition):
            return set()
        in_force = {position for position, answer in self.held.settled.items() if answer == "declined"}
        return (set(edition.declined) - in_force).union(edition.declined_by_asker)

    def version(self, policy: Policy) -> str:
        """Identify what an approval would cover beside the items that its operator chooses."""
        repeated = [sorted(self.earlier.approved), sorted(self.declined_before)] if self.earlier else []
        return digest([self.held.candidate.about, policy.digest, sorted(self.settled.items()), repeated])[:12]


async def fetch(caller: Caller, bond: str) -> Fetched:
    """Fetch a candidate, and recompute its commitments and bond id from the text rather than trust the reviewer."""
    prefix = bond_prefix(bond)
    held = await caller._ask(Role.REVIEWER, GetCandidate(prefix))
    candidate, earlier = held.candidate, None
    needs_its_key = held.progress.pending and not candidate.title
    manifest = verify_candidate(candidate, caller.home.trust() if needs_its_key else past_signers(caller.home))
    if not candidate.about.startswith(prefix):
        raise Refused(Reason.INVALID_CANDIDATE, "the reviewer answered with another bond")
    if candidate.title and held.edition and (answer := held.edition.earlier_answer):
        digests = {each.position: digest(each.item) for each in candidate.disclosures}
        with suppress(Refused):  # As after a change of the policy. Every item is then shown again.
            policy, signers = caller.home.policy(manifest.policy_id), past_signers(caller.home)
            earlier = standing_vote(answer.precedent, Verified(manifest, candidate.manifest), digests, policy, signers)
    return Fetched(held, manifest, earlier if earlier and earlier.operator == caller.name else None)


def chosen_positions(fetched: Fetched, item_ids: Chosen, operator: str) -> set[int]:
    held, settled = fetched.held, fetched.settled
    position_of = {each.item.id: each.position for each in held.candidate.disclosures}
    if item_ids == "all":
        unsettled = set(position_of.values()).difference(settled)
        if not unsettled and not (held.edition and operator not in held.progress.approved_by):
            raise Refused(
                Reason.ALREADY_DECIDED, "you have answered for every item; the bond waits for other operators"
            )
        return unsettled
    chosen = {item_ids} if isinstance(item_ids, str) else set(item_ids)
    if not chosen and "approved" not in settled.values():
        raise Refused(Reason.INVALID_INPUT, "name at least one item; to approve none, reject the bond")
    if unknown := sorted(chosen - position_of.keys()):
        raise Refused(
            Reason.INVALID_INPUT, f"the bond has no item {unknown[0]}; {did_you_mean(unknown[0], position_of)}"
        )
    if held.edition and (declined := sorted(i for i in chosen if held.settled.get(position_of[i]) == "declined")):
        raise Refused(
            Reason.ALREADY_DECIDED,
            f"an approval in force declines {declined[0]}; `bondgate approvals list` shows the document's approvals,"
            " and each that declines it must end or be withdrawn first",
        )
    return {position_of[item_id] for item_id in chosen}


def draft_approval(
    fetched: Fetched,
    chosen: set[int],
    abstains: Iterable[int],
    operator: str,
    policy: Policy,
    stand_for: float | None,
    *,
    now: int,
) -> Approval:
    """Approve `chosen`, and decline what is neither chosen nor in `abstains`.

    For a document it also repeats the operator's earlier answer for the unchanged items, so that one approval from each
    operator is enough after any number of edits. That approval stands for as long as the policy allows, by default.
    """
    repeated_no = fetched.declined_before
    approved = chosen | (fetched.earlier.approved - repeated_no if fetched.earlier else set())
    if fetched.manifest.edition:
        stand_for = (policy.review_rules.max_standing_seconds if stand_for is None else stand_for) or None
    return Approval(
        by=operator,
        manifest_digest=fetched.held.candidate.manifest.digest,
        at=now,
        policy_digest=policy.digest,
        approved=sorted(approved),
        abstains=sorted(set(abstains) - approved - repeated_no),
        not_after=None if stand_for is None else now + math.ceil(stand_for),
    )


def is_renewable(fetched: Fetched) -> bool:
    """Whether this operator has an answer to repeat, and the bond is no edit that waits for review."""
    vote, edition = fetched.earlier, fetched.held.edition
    return bool(vote and edition and edition.is_unchanged and (vote.approved or not vote.approval.message.approved))


def is_as_approved(fetched: Fetched) -> bool:
    """Whether this operator approved the bond's title and its order of items, and not only some of those items."""
    held, vote = fetched.held, fetched.earlier
    if not (
        vote and vote.precedent and held.edition and (answer := held.edition.earlier_answer) and held.candidate.title
    ):
        return False
    origin, places = unverified(vote.precedent.manifest, Manifest), [link.origin for link in vote.precedent.links]
    return (
        answer.is_unchanged
        and not vote.approval.message.items_only
        and origin.edition is not None
        and origin.edition.title == commitment(answer.title_salt, held.candidate.title.text)
        and places == sorted(places)
        and len(places) == len(held.candidate.items)
    )
