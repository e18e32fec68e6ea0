"""Versioned bundles of trust and policies, and the rules by which a following home takes one (G13).

The rules are those of The Update Framework (TUF). A release does the jobs of TUF's root and targets files, and the
revocation status that of its timestamp. python-tuf is not used: its client fetches four kinds of file that expire by
the calendar, and what would remain of it here is counting signatures.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Final, Literal

from msgspec import UNSET, Meta
from msgspec.structs import replace

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Count, Digest, Record, Slug, canonical, decode, digest, sha256
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.revocation import LogStatus
from bondgate_contracts.identity.signatures import Identity, Signature, is_signed_by, signing_input
from bondgate_contracts.identity.trust import Name, Participant, PublicKey, Right, TrustFile, key_id

RELEASE_TYPE: Final = "application/vnd.bondgate.trust-release.v1+json"
Threshold = Annotated[int, Meta(ge=1, le=limits.QUORUM_MAX)]
Signatures = Annotated[list[Signature], Meta(max_length=limits.RELEASE_SIGNATURES_MAX)]


class Administrators(Record, frozen=True):
    """Whose signatures count. However many keys an administrator has, they are one signer."""

    threshold: Threshold
    keys: dict[Name, list[PublicKey]]

    @classmethod
    def of(cls, trust: TrustFile, threshold: int) -> "Administrators":
        """A key is left out as soon as it has an end, so that the result does not depend on a clock."""
        current = [each for each in trust.participants if each.has_right(Right.ADMINISTER) and not each.removed]
        keys = {each.name: [key for key in each.keys if key_id(key) not in trust.ended_keys] for each in current}
        return cls(threshold, {name: own for name, own in keys.items() if own})

    def signers_of(self, signed: "SignedRelease") -> list[str]:
        return sorted(name for name, own in self.keys.items() if any(map(signed.is_signed_by, own)))

    def have_signed(self, signed: "SignedRelease") -> bool:
        return len(self.signers_of(signed)) >= self.threshold


class Release(Record, frozen=True):
    """What administrators sign. One signature serves every audience, and shows none another's policies."""

    tenant: Slug
    version: Count
    administrators: Administrators
    trust: Digest
    policies: dict[Slug, Digest]
    """By audience."""


class SignedRelease(Record, frozen=True, rename="camel", dict=True):
    """A DSSE envelope with several signatures."""

    payload_type: Literal["application/vnd.bondgate.trust-release.v1+json"]
    payload: bytes
    signatures: Signatures

    @cached_property
    def release(self) -> Release:
        return decode(self.payload, Release, Reason.INVALID_MESSAGE)

    @property
    def digest(self) -> str:
        return sha256(self.payload)

    def signature_of(self, signer: Identity) -> Signature:
        return Signature(signer.key_id, signer.signature(signing_input(RELEASE_TYPE, self.payload)))

    def is_signed_by(self, public_key: bytes) -> bool:
        data, name = signing_input(RELEASE_TYPE, self.payload), key_id(public_key)
        return any(each.keyid == name and is_signed_by(public_key, each.sig, data) for each in self.signatures)


class Bundle(Record, frozen=True):
    release: SignedRelease
    trust: TrustFile
    policy_changes: dict[Digest, Count]
    """How often each policy was replaced, so that a home that missed a change and its reversal still ends its bonds."""
    policies: list[Policy]

    @classmethod
    def unsigned(
        cls,
        tenant: str,
        version: int,
        threshold: int,
        trust: TrustFile,
        policy_changes: dict[str, int],
        policies: Sequence[Policy],
    ) -> "Bundle":
        administrators = Administrators.of(trust, threshold)
        release = Release(tenant, version, administrators, digest([trust, policy_changes]), _digests_of(policies))
        return cls(SignedRelease(RELEASE_TYPE, canonical(release), []), trust, policy_changes, list(policies))

    @property
    def version(self) -> int:
        return self.release.release.version

    def for_audience(self, audience: str | None) -> "Bundle":
        return replace(self, policies=[each for each in self.policies if audience in (None, each.audience)])

    def require_contents(self, audience: str | None) -> None:
        """Require exactly the trust that the release names, and its policies for this audience. None means all."""
        release = self.release.release
        if digest([self.trust, self.policy_changes]) != release.trust:
            raise Refused(Reason.BAD_SIGNATURE, f"the trust in version {release.version} is not what was signed")
        if _digests_of(self.policies) != {
            name: each for name, each in release.policies.items() if audience in (None, name)
        }:
            whose = f"the audience {audience}" if audience else "all audiences"
            raise Refused(
                Reason.AUDIENCE_MISMATCH, f"the policies in version {release.version} are not those signed for {whose}"
            )


class Update(Record, frozen=True):
    """The newest bundle, after each earlier release that changed the administrators, oldest first."""

    handovers: list[SignedRelease]
    bundle: Bundle


def verify_update(
    update: Update, trusted: Administrators, *, tenant: str, audience: str | None, held: int
) -> Administrators:
    """Check an update for a home whose newest version is `held`. Return the administrators to trust from now on."""
    newest = update.bundle.version
    if newest < held:
        raise Refused(Reason.REPLAYED, f"version {newest} is older than the version {held} that this home has")
    for signed in update.handovers:
        if held < signed.release.version < newest:
            trusted, held = _successors(trusted, signed, tenant), signed.release.version
    trusted = _successors(trusted, update.bundle.release, tenant)
    update.bundle.require_contents(audience)
    return trusted


def _successors(trusted: Administrators, signed: SignedRelease, tenant: str) -> Administrators:
    """A release needs the threshold of the administrators who are trusted so far, and of those whom it names."""
    release = signed.release
    for administrators, which in ((trusted, "this home trusts"), (release.administrators, "it names")):
        if not administrators.have_signed(signed):
            raise Refused(
                Reason.BAD_SIGNATURE,
                f"version {release.version} is signed by {len(administrators.signers_of(signed))} of the"
                f" administrators that {which}, and needs {administrators.threshold}",
            )
    if release.tenant != tenant:
        raise Refused(Reason.AUDIENCE_MISMATCH, f"version {release.version} belongs to another pipeline")
    return release.administrators


def trust_problem(status: LogStatus | None, held: int, *, now: float, max_age: float) -> str | None:
    """Say why a follower with the version `held` may be behind, or return None. An old status vouches for nothing."""
    if status is None or now - status.at_ms / 1000 >= max_age:
        return "no recent revocation status says whether this home's trust and policies are current"
    if status.trust_version is UNSET:
        return "the revocation status names no version of the trust yet; run `bondgate trust show` in the main home"
    if status.trust_version > held:
        return f"this home has version {held} of the trust and policies, and the current one is {status.trust_version}"
    return None


def audience_of(participant: Participant, trust: TrustFile) -> str | None:
    """Return the only audience whose policies a participant gets, or None if it gets all."""
    return trust.history.participants[participant.receiver].audience if participant.receiver else participant.audience


def _digests_of(policies: Iterable[Policy]) -> dict[str, str]:
    by_audience: dict[str, list[str]] = {}
    for policy in policies:
        by_audience.setdefault(policy.audience, []).append(policy.digest)
    return {audience: digest(sorted(digests)) for audience, digests in by_audience.items()}
