"""Invite another machine. An invitation holds no secret."""

from collections.abc import Sequence
from typing import Final, Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from bondgate.home import Home, trust_versions
from bondgate.home.edits import locked_for_change
from bondgate.home.journal import current_settings
from bondgate.home.settings import BusUrl
from bondgate_contracts.administration.bundles import Threshold
from bondgate_contracts.administration.changes import Change, Topic
from bondgate_contracts.base.encoding import Record, Slug, digest, validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.trust import Label, Name, Right, Rights, Role, TrustFile, key_id
from bondgate_contracts.wire.sealing import SealedBus
from bondgate_deploy.config.certificates import ca_certificate_of
from bondgate_deploy.homes import participants

_OPTIONAL = ("action_policies", "may")
# Release 0.1.0 refuses an invitation with a field that it does not know, and ignores an ended key that nobody has.
# So numbers travel as entries of `ended_keys`: the version under this id, and under the start of a policy's digest
# how often that policy was replaced before.
_VERSION_ENTRY: Final = key_id(b"bondgate/v1/trust-version")


class Invitation(Record, frozen=True):
    version: Literal["bondgate-invitation/v1"]
    name: Name
    role: Role
    audience: Slug | None
    receiver: Name | None
    agents: list[Label] | None
    bus: list[BusUrl]
    tenant: Slug
    tls_ca: str | None
    revocation_max_age: float
    trust: TrustFile
    policies: list[Policy]
    action_policies: list[Label] | UnsetType = UNSET
    """Left out when unused, so that such an invitation keeps the bytes and the fingerprint of release 0.1.0."""
    may: Rights | UnsetType = UNSET
    sealed_bus: SealedBus | UnsetType = UNSET
    trust_threshold: Threshold | UnsetType = UNSET

    @property
    def trust_version(self) -> int:
        return version_in(self.trust)

    @property
    def offered(self) -> TrustFile:
        """The trust, without the entries that carry numbers."""
        numbers = {_VERSION_ENTRY, *(each.digest[:16] for each in self.policies)}
        ended = {key: at for key, at in self.trust.ended_keys.items() if key not in numbers}
        return TrustFile(self.trust.participants, ended)

    @property
    def policy_changes(self) -> dict[str, int]:
        return {each.digest: self.trust.ended_keys.get(each.digest[:16], 0) for each in self.policies}

    @property
    def served_audience(self) -> str | None:
        """The only audience whose policies it holds, or None if it holds all."""
        receiver = self.trust.history.participants.get(self.receiver or "")
        return receiver.audience if receiver else self.audience

    @property
    def fingerprint(self) -> str:
        """A digest for both sides to compare out of band, since a tampered invitation would control the trust."""
        return digest(self)[:32]


def invite(
    home: Home,
    role: Role,
    name: str,
    audience: str | None,
    receiver: str | None,
    agents: list[str],
    action_policies: Sequence[str] = (),
    may: Sequence[Right] = (),
) -> Invitation:
    """Build an invitation. Inviting an existing participant again sends it the current trust and policies."""
    with locked_for_change(home) as deeds:
        invitation = _versioned(home, _build(home, role, name, audience, receiver, agents, action_policies, may))
        deeds.append(Change.deed(Topic.INVITATION, name, f"{role}, fingerprint {invitation.fingerprint}"))
    return invitation


def _versioned(home: Home, invitation: Invitation) -> Invitation:
    """Only the main home numbers versions. Another passes on the one that it has."""
    if trust_versions.is_main(home):
        version, threshold = trust_versions.version_to_hand_out(home), current_settings(home).trust_threshold
    elif held := home.membership():
        version, threshold = held.version_for(invitation.served_audience), held.administrators.threshold
    else:
        return invitation
    numbers = {each.digest[:16]: home.policy_changes().get(each.digest) for each in invitation.policies}
    ended = invitation.offered.ended_keys | {key: n for key, n in (numbers | {_VERSION_ENTRY: version}).items() if n}
    trust = TrustFile(invitation.trust.participants, ended)
    return replace(invitation, trust=trust, trust_threshold=threshold if threshold > 1 else UNSET)


def version_in(trust: TrustFile) -> int:
    return trust.ended_keys.get(_VERSION_ENTRY, 0)


def _build(
    home: Home,
    role: Role,
    name: str,
    audience: str | None,
    receiver: str | None,
    agents: list[str],
    action_policies: Sequence[str],
    may: Sequence[Right],
) -> Invitation:
    trust, settings = home.trust(), home.settings
    participants.require_valid_name(name)
    if role is Role.ISSUER:
        raise Refused(Reason.INVALID_INPUT, "an issuer needs no home; see `bondgate add issuer --help`")
    if known := trust.participants.get(name):
        if known.role is not role:
            raise Refused(Reason.INVALID_INPUT, f"{name} has the role {known.role}")
        if action_policies and set(action_policies) != set(known.action_policies or ()):
            raise Refused(Reason.INVALID_INPUT, f"{name} was added with other action policies; invite a new name")
        participants.require_same_rights(known, may)
        scope = {field: getattr(known, field) for field in ("audience", "receiver", "agents", *_OPTIONAL)}
    else:
        scope = participants.role_fields(home, role, audience, receiver, agents, action_policies, may)
    served = trust.participants[str(scope["receiver"])].audience if scope["receiver"] else scope["audience"]
    fields = {
        "version": "bondgate-invitation/v1",
        "name": name,
        "role": role,
        "bus": settings.urls,
        "tenant": settings.tenant,
        "tls_ca": ca_certificate_of(home) if settings.uses_tls else None,
        "revocation_max_age": settings.revocation_max_age,
        "trust": home.listed(),
        "policies": [each for each in home.policies().values() if served in (None, each.audience)],
    }
    used = {field: value for field, value in scope.items() if value or field not in _OPTIONAL}
    sealing = {} if settings.sealed_bus == "off" else {"sealed_bus": settings.sealed_bus}
    return validated(fields | used | sealing, Invitation)
