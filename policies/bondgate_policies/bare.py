"""Parabiont's own way, with no operator evidence: an unsigned review in, and a bare envelope out.

These put together the checks that the filter, the signer and a receiver make.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bondgate_contracts.capsule import Envelope, seal, verify_envelope
from bondgate_contracts.delivery import require_all_kept
from bondgate_contracts.encoding import Record, digest
from bondgate_contracts.errors import Reason, Refused
from bondgate_contracts.items import Item, ReviewFile, Verdict
from bondgate_contracts.policy import Policy
from bondgate_contracts.signing import Identity
from bondgate_policies.opa import Opa
from bondgate_policies.screening import rescreen, screen


class Allowance(Record, frozen=True):
    id: str
    allowed: bool


class Audit(Record, frozen=True):
    """Axionorm's receipt."""

    policy_digest: str
    decisions: list[Allowance]


@dataclass(frozen=True)
class Filtered:
    policy: Policy
    items: Sequence[Item]
    verdicts: list[Verdict]

    @property
    def kept(self) -> list[Item]:
        return [item for item, verdict in zip(self.items, self.verdicts, strict=True) if not verdict.reasons]

    @property
    def audit(self) -> Audit:
        return Audit(self.policy.digest, [Allowance(each.id, not each.reasons) for each in self.verdicts])


async def filter_items(opa: Opa, policy: Policy, items: Sequence[Item], review: ReviewFile) -> Filtered:
    reviewed = {position for position, item in enumerate(items) if review.approved.get(item.id) == digest(item)}
    return Filtered(policy, items, await screen(opa, policy, items, reviewed, bare=True))


def pack(filtered: Filtered, bond_id: str, policy: Policy, issuer: Identity, *, now: int) -> Envelope:
    if not filtered.kept:
        raise Refused(Reason.NOTHING_KEPT, "every item was dropped")
    return seal(bond_id, filtered.kept, policy, issuer, now=now)


async def accept(opa: Opa, policy: Policy, envelope: Envelope, issuers: Iterable[bytes], *, now: int) -> None:
    """A capsule carries no labels, so each item is taken to have the required ones."""
    verify_envelope(envelope, issuers, policy.audience, [policy], now=now)
    items = [item.labelled(policy.required_labels) for item in envelope.capsule.state]
    require_all_kept(envelope.capsule, items, await rescreen(opa, policy, items, bare=True))
