"""The signer's checks before it releases a bond, and the receiver's checks before it admits one (G1, G3).

Neither trusts the previous stage: each verifies the approvals again.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from msgspec import UNSET, UnsetType

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Digest, Record, Slug, Token, digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.candidate import (
    BondMessage,
    Disclosure,
    Manifest,
    Position,
    bond_id_of,
    require_disclosed,
    require_title,
)
from bondgate_contracts.bonds.capsule import Capsule, Envelope, issuer_of, seal, verify_envelope
from bondgate_contracts.bonds.editions import Renewal, Title, document_key, includes
from bondgate_contracts.bonds.items import ITEM_COUNT, Item, Labels, StateItem, Verdict
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.quorum import Grounds, Precedent, Tally, digests_for, tally
from bondgate_contracts.identity.signatures import Identity, Signed, StreamMessage, Verified, unverified, verify
from bondgate_contracts.identity.trust import Role, Trust, key_id
from bondgate_contracts.wire import subjects


class Clearance(BondMessage, frozen=True):
    """The policy filter's message to the signer: only the items that passed, in order."""

    kind = "clearance"
    signers = frozenset({Role.POLICY_FILTER})

    grounds: Grounds
    policy_digest: Digest

    @property
    def subject(self) -> str:
        return subjects.CLEARED


class Opening(Record, frozen=True):
    """The salt and labels that, together with an item in the capsule, open its commitment in the manifest."""

    position: Position
    salt: Token
    labels: Labels


class Evidence(Record, frozen=True):
    """The proof, sent with a capsule, that operators approved its items."""

    manifest: Signed
    grounds: Grounds
    openings: Annotated[list[Opening], ITEM_COUNT]
    title: Title | UnsetType = UNSET


class Delivery(StreamMessage, frozen=True):
    kind = "delivery"
    signers = frozenset({Role.SIGNER})
    bytes_max = limits.LARGE_MESSAGE_BYTES_MAX
    malformed = Reason.INVALID_ENVELOPE

    audience: Slug
    envelope: Envelope
    evidence: Evidence

    @property
    def subject(self) -> str:
        return subjects.delivery(self.audience)

    @property
    def about(self) -> str:
        return self.envelope.capsule.bond_id


@dataclass(frozen=True)
class Placement:
    """Which document a bond belongs to, and how new it is."""

    key: str
    title: str
    edition_id: str
    edition_number: int
    renewal_number: int
    """0 for the edition's first bond."""

    def replaces(self, edition_id: str, edition_number: int, renewal_number: int) -> bool:
        if self.edition_id == edition_id:
            return self.renewal_number > renewal_number
        return self.edition_number > edition_number


@dataclass(frozen=True)
class Admissible:
    """A capsule that passed verification. `items` have their original labels, and are in the manifest's order."""

    capsule: Capsule
    policy: Policy
    items: list[Item]
    keys: set[str]
    """The ids of the keys whose signatures the bond depends on."""
    precedents: list[Precedent]
    standing_until: int | None
    approved_at: int
    """When the oldest approval was given. For a bare envelope, when it was issued."""
    to: list[str] | None = None
    document: Placement | None = None

    @property
    def title(self) -> str | None:
        return self.document.title if self.document else None

    @cached_property
    def content(self) -> str:
        """A digest that is equal for bonds that give the same agents the same thing."""
        extra = [self.to, self.document and self.document.key] if self.to or self.document else []
        return digest([self.capsule.policy_digest, self.capsule.state, *extra])

    def is_for(self, agent: str) -> bool:
        return includes(self.to, [agent])


def release(
    clearance: Clearance, policy: Policy, trust: Trust, signer: Identity, *, now: int, revoked: Container[str] = ()
) -> Delivery:
    """The signer's decision: verify the approvals without trusting the filter, and seal the kept items."""
    if clearance.policy_digest != policy.digest:
        raise Refused(Reason.POLICY_MISMATCH, f"the filter used another version of {policy.policy_id}")
    manifest, kept = clearance.manifest, clearance.disclosures
    counted = require_approved(manifest, clearance.grounds, kept, policy, trust, revoked, clearance.title)
    counted.require_timely(now)
    envelope = seal(clearance.about, clearance.items, policy, signer, now=now)
    openings = [Opening(each.position, each.salt, each.item.labels) for each in kept]
    evidence = Evidence(manifest, counted.grounds, openings, clearance.title)
    return Delivery(signer.name, policy.audience, envelope, evidence)


def admit(delivery: Delivery, audience: str, policies: Iterable[Policy], trust: Trust, *, now: int) -> Admissible:
    """The receiver's decision: check signature, lease, audience, purpose, policy digest, and then the evidence."""
    capsule, evidence = delivery.envelope.capsule, delivery.evidence
    policy = verify_envelope(delivery.envelope, trust.keys_of(Role.SIGNER), audience, policies, now=now)
    if capsule.bond_id != bond_id_of(evidence.manifest) or len(evidence.openings) != len(capsule.state):
        raise Refused(Reason.BAD_EVIDENCE, "the evidence belongs to another capsule")
    kept = [
        Disclosure(opening.position, opening.salt, item.labelled(opening.labels))
        for opening, item in zip(evidence.openings, capsule.state, strict=True)
    ]
    try:
        counted = require_approved(evidence.manifest, evidence.grounds, kept, policy, trust, title=evidence.title)
        counted.require_timely(capsule.issued_at)
    except Refused as refusal:
        raise Refused(Reason.BAD_EVIDENCE, str(refusal)) from None
    items = [each.item for each in sorted(kept, key=lambda each: each.position)]
    precedents = counted.grounds.precedents
    signed = [evidence.manifest, *(each.manifest for each in precedents), *(v.approval.signed for v in counted.votes)]
    keys, oldest = {each.key_id for each in signed}, min(vote.approval.message.at for vote in counted.votes)
    manifest = unverified(evidence.manifest, Manifest)
    if manifest.amends:
        keys.add(_key_of_service(manifest.service, trust))
    document = _placement(manifest, capsule.bond_id, evidence.title)
    return Admissible(capsule, policy, items, keys, precedents, counted.standing_until, oldest, manifest.to, document)


def _key_of_service(service: str, trust: Trust) -> str:
    """An operator signs an amendment, but it ends with its service's newest key, as when that service is removed.

    Revoking the key that signed the original ends it too: the revocation worker sees to that.
    """
    if key := next((key for key, (owner, _) in reversed(trust.keys.items()) if owner.name == service), None):
        return key
    raise Refused(Reason.BAD_EVIDENCE, f"it amends a bond of {service}, which has no key in force")


def _placement(manifest: Manifest, bond_id: str, title: Title | UnsetType) -> Placement | None:
    if not (manifest.edition and title):
        return None
    key, renewal = (
        document_key(manifest.service, manifest.policy_id, title.text),
        manifest.renews or Renewal(bond_id, 0),
    )
    return Placement(key, title.text, renewal.of, manifest.edition.number, renewal.number)


def admit_bare(
    envelope: Envelope, issuers: Sequence[bytes], audience: str, policies: Iterable[Policy], *, now: int
) -> Admissible:
    """Admit a bare envelope: an external issuer's signature replaces the evidence of approval.

    A capsule carries no labels, so its items are given the policy's required labels.
    """
    policy = verify_envelope(envelope, issuers, audience, policies, now=now)
    items = [item.labelled(policy.required_labels) for item in envelope.capsule.state]
    return Admissible(
        envelope.capsule, policy, items, {key_id(issuer_of(envelope, issuers))}, [], None, envelope.capsule.issued_at
    )


def require_still_standing(admissible: Admissible, revoked: Container[str], *, now: int) -> None:
    """Require that the standing approvals behind a bond are neither revoked nor expired. Checked at admission only.

    This uses the receiver's clock rather than `issued_at`, which a stolen signer key could backdate.
    """
    if any(each.is_revoked(revoked) for each in admissible.precedents):
        raise Refused(Reason.REVOKED, "it rests on a standing approval that is withdrawn, or whose bond is revoked")
    if admissible.standing_until is not None and now >= admissible.standing_until:
        raise Refused(Reason.BAD_EVIDENCE, "it rests on a standing approval that has ended")


def require_approved(
    signed_manifest: Signed,
    grounds: Grounds,
    kept: Sequence[Disclosure],
    policy: Policy,
    trust: Trust,
    revoked: Container[str] = (),
    title: Title | UnsetType = UNSET,
) -> Tally:
    """G1: require that a quorum of operators approved each of these exact items, under this exact policy."""
    manifest = verify(signed_manifest, Manifest, trust)
    if manifest.policy_id != policy.policy_id:
        raise Refused(Reason.BAD_EVIDENCE, f"the bond was submitted under the policy {manifest.policy_id}")
    require_disclosed(manifest, kept, Reason.BAD_EVIDENCE)
    require_title(manifest, title, Reason.BAD_EVIDENCE)
    counted = tally(Verified(manifest, signed_manifest), grounds, digests_for(grounds, kept), policy, trust, revoked)
    if not {each.position for each in kept} <= counted.approved:
        raise Refused(Reason.BAD_EVIDENCE, f"an item lacks the approval of {count(counted.rules.quorum, 'operator')}")
    if counted.lacks_edition_quorum:
        raise Refused(
            Reason.BAD_EVIDENCE, f"the edition lacks the approval of {count(counted.rules.quorum, 'operator')}"
        )
    return counted


def require_all_kept(capsule: Capsule, items: Sequence[Item], verdicts: Sequence[Verdict]) -> None:
    """G3: require that the receiver's own policy run keeps every item, and rebuilds exactly the signed state."""
    if reasons := sorted({reason for verdict in verdicts for reason in verdict.reasons}):
        raise Refused(Reason.POLICY_REJECTED, f"the receiver's policy run drops an item: {', '.join(reasons)}")
    if [StateItem.of(item) for item in items] != capsule.state:
        raise Refused(Reason.STATE_MISMATCH, "the state that the evidence rebuilds is not the signed one")
