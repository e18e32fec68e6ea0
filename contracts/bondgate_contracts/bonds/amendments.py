"""Amendments: an operator's redaction or edit of a pending bond, which is a new bond and gets a review of its own.

An amendment descends from its original, so a recall of that or of its sources reaches it. The original therefore
cannot be revoked as a rejected bond is. It is retired instead, which keeps every receiver from ever serving it.
"""

from collections.abc import Callable, Sequence
from typing import Final

from msgspec import UNSET
from msgspec.structs import replace

from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.candidate import Amends, Candidate, Disclosure, Manifest, commitment
from bondgate_contracts.bonds.editions import Edition, Title
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.revocation import Target
from bondgate_contracts.identity.signatures import Signed, StreamMessage, unverified
from bondgate_contracts.identity.trust import OPERATORS, Role
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.requests import Query

REDACTED_LABEL: Final = "redacted"


class Amend(Query[None], frozen=True):
    """Ask the reviewer to end a pending bond, and to queue this amendment of it."""

    askers = OPERATORS

    candidate: Candidate


class RegisterAmendment(Query[Target | None], frozen=True):
    """Make an amendment descend from its original and that one's sources. The answer is one that is revoked, if any."""

    askers = frozenset({Role.REVIEWER})

    manifest: Signed
    original: Signed


class AmendmentVeto(StreamMessage, frozen=True):
    """The reviewer passes an amendment's manifest on, so that no stolen key can release the original."""

    kind = "amendment-veto"
    signers = frozenset({Role.REVIEWER})

    manifest: Signed

    @property
    def subject(self) -> str:
        return subjects.revoke(self.by)


def draft_amendment(
    original: Candidate, items: Sequence[Item], operator: str, new_salt: Callable[[], str]
) -> tuple[Manifest, Candidate]:
    """Return the manifest to sign, and the candidate that is complete once it has that manifest.

    Every salt is new, so that nothing in an amendment opens a commitment of its original.
    """
    before, note_salt = unverified(original.manifest, Manifest), new_salt()
    disclosures = [Disclosure(position, new_salt(), item) for position, item in enumerate(items)]
    title = Title(original.title.text, new_salt()) if original.title else None
    manifest = Manifest(
        by=operator,
        policy_id=before.policy_id,
        items=[commitment(each.salt, each.item) for each in disclosures],
        note=commitment(note_salt, original.note),
        to=before.to,
        edition=Edition(commitment(title.salt, title.text), _next_number(before)) if title else None,
        amends=Amends(original.about, before.service),
    )
    return manifest, replace(original, disclosures=disclosures, note_salt=note_salt, title=title or UNSET)


def amended_bond(manifest: Manifest) -> str:
    """Return the id of the bond that a verified manifest amends."""
    if manifest.amends is None or manifest.renews:
        raise Refused(Reason.INVALID_CANDIDATE, "the manifest is no amendment")
    return manifest.amends.bond_id


def require_amends(amendment: Candidate, original: Candidate, policy: Policy) -> list[int]:
    """Require that an amendment changes texts, and nothing else that a policy or a receiver goes by.

    Both have been verified. Return the positions whose text has changed.
    """
    if _fixed_parts(amendment) != _fixed_parts(original):
        raise Refused(Reason.INVALID_CANDIDATE, "an amendment keeps its bond's policy, note, title, agents and items")
    edition = unverified(amendment.manifest, Manifest).edition
    if edition and edition.number != _next_number(unverified(original.manifest, Manifest)):
        raise Refused(Reason.INVALID_CANDIDATE, "an amendment is the edition right after its original")
    pairs = list(zip(amendment.items, original.items, strict=True))
    for new, old in pairs:
        for label, before in zip(new.labels, old.labels, strict=True):
            if label != before and not (label == REDACTED_LABEL and may_redact_label(before, policy)):
                raise Refused(Reason.INVALID_CANDIDATE, "an amendment keeps the labels that the policy goes by")
    if not (changed := [position for position, (new, old) in enumerate(pairs) if new.text != old.text]):
        raise Refused(Reason.INVALID_INPUT, "the amendment changes no text")
    return changed


def may_redact_label(label: str, policy: Policy) -> bool:
    """Custom rules may go by any label."""
    return not policy.rego and {label, REDACTED_LABEL}.isdisjoint(
        [*policy.required_labels, *policy.context.denied_labels]
    )


def _next_number(original: Manifest) -> int:
    return original.edition.number + 1 if original.edition else 0


def _fixed_parts(candidate: Candidate) -> list[object]:
    manifest, title = unverified(candidate.manifest, Manifest), candidate.title and candidate.title.text
    shapes = [(item.kind, item.topic, len(item.labels)) for item in candidate.items]
    return [manifest.service, manifest.policy_id, manifest.to, candidate.note, candidate.filing, title, shapes]
