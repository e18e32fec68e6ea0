"""Invite another machine, and join from it. An invitation holds no secret, and private keys never travel."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from difflib import unified_diff
from typing import Final, Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from bondgate.home import Home, publishing
from bondgate.home.edits import locked_for_change
from bondgate.home.journal import current_settings
from bondgate.home.keys import load_key, save_key
from bondgate.home.settings import HISTORY_DAYS, BusUrl
from bondgate.home.shared_files import raise_policy_changes, yaml_bytes
from bondgate_contracts.administration.bundles import Threshold
from bondgate_contracts.administration.changes import Change, Topic
from bondgate_contracts.base.encoding import Record, Slug, digest, validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import Label, Name, Participant, Right, Rights, Role, TrustFile, key_id
from bondgate_contracts.wire.sealing import SealedBus
from bondgate_deploy.config.cards import PublicKeyCard
from bondgate_deploy.config.certificates import ca_certificate_of
from bondgate_deploy.config.passphrases import NewPassphrase, choose_passphrase
from bondgate_deploy.homes import participants
from bondgate_deploy.homes.shared_config import (
    is_member_home,
    locked_or_new,
    merged_sealing,
    merged_trust,
    save_membership,
    write_shared_config,
)
from bondgate_deploy.homes.stores import make_store

_OPTIONAL = ("action_policies", "may")
# Release 0.1.0 refuses an invitation with a field that it does not know, and ignores an ended key that nobody has.
# So numbers travel as entries of `ended_keys`: the version under this id, and under the start of a policy's digest
# how often that policy was replaced before.
_VERSION_ENTRY: Final = key_id(b"bondgate/v1/trust-version")
_LATEST_SHOWN = 2**37  # A trust file may name a time past the last year that `datetime` has.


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
        return _version_in(self.trust)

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
    if publishing.is_main(home):
        version, threshold = publishing.version_to_hand_out(home), current_settings(home).trust_threshold
    elif held := home.membership():
        version, threshold = held.version_for(invitation.served_audience), held.administrators.threshold
    else:
        return invitation
    numbers = {each.digest[:16]: home.policy_changes().get(each.digest) for each in invitation.policies}
    ended = invitation.offered.ended_keys | {key: n for key, n in (numbers | {_VERSION_ENTRY: version}).items() if n}
    trust = TrustFile(invitation.trust.participants, ended)
    return replace(invitation, trust=trust, trust_threshold=threshold if threshold > 1 else UNSET)


def _version_in(trust: TrustFile) -> int:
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


def changes(home: Home, invitation: Invitation) -> list[str]:
    """List what joining would change in an existing home, as diff lines."""
    if not home.exists():
        return []
    _require_acceptable(home, invitation)
    before = _describe(
        home.settings.urls, ca_certificate_of(home), home.settings.revocation_max_age, home.listed(), home.policies()
    )
    after = _describe(
        invitation.bus,
        invitation.tls_ca,
        invitation.revocation_max_age,
        merged_trust(home, invitation.offered),
        _policies_after(home, invitation),
    )
    sealing = merged_sealing(home, invitation.sealed_bus or "off") or "off"
    lines = unified_diff(
        [f"sealed_bus {home.settings.sealed_bus}", *before],
        [f"sealed_bus {sealing}", *after],
        n=0,
    )
    return [line for line in lines if line[:3] not in ("---", "+++", "@@ ")]


def join(
    home: Home, invitation: Invitation, new_passphrase: NewPassphrase | None = None, *, follow: bool | None = None
) -> PublicKeyCard:
    """Create or update a home from an invitation, and generate the participant's key if it has none yet.

    With `follow`, the home takes signed updates from now on. None leaves that as it is.
    """
    if follow and not invitation.trust_version:
        raise Refused(Reason.INVALID_INPUT, "that invitation is from an older release, which cannot be followed")
    _require_acceptable(home, invitation)
    passphrase = choose_passphrase(invitation.name, invitation.role, new_passphrase)
    with locked_or_new(home):
        _require_acceptable(home, invitation)  # A follower may have moved on during a prompt.
        card = _write_home(home, invitation, passphrase)
        raise_policy_changes(home, invitation.policy_changes)
        threshold, audience = invitation.trust_threshold or 1, invitation.served_audience
        save_membership(home, invitation.offered, threshold, invitation.trust_version, audience, follow)
    return card


def _write_home(home: Home, invitation: Invitation, passphrase: str | None) -> PublicKeyCard:
    name, role = invitation.name, invitation.role
    trust, policies = merged_trust(home, invitation.offered), _policies_after(home, invitation)
    is_new = not home.key_file(name).exists()
    if is_new and name in trust.history.participants:
        raise Refused(Reason.ALREADY_EXISTS, f"{name} has its key in another home; to add this one, invite a new name")
    identity = (
        Identity(name, Ed25519PrivateKey.generate()) if is_new else load_key(home.key_file(name), name, home.passphrase)
    )
    card = PublicKeyCard.of(identity, role, invitation.may)
    if is_new:
        me = Participant(
            name,
            role,
            [card.key],
            [card.login],
            invitation.audience,
            invitation.receiver,
            invitation.agents,
            action_policies=invitation.action_policies or None,
            may=invitation.may or None,
        )
        trust = validated(TrustFile([*trust.participants, me], trust.ended_keys), TrustFile)
    for folder in (home.path, home.keys_folder, home.state_folder, home.policies_folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if is_new:
        make_store(home, name, role)
        save_key(home.key_file(name), identity, passphrase)
    write_shared_config(
        home,
        invitation.bus,
        invitation.tenant,
        invitation.tls_ca,
        trust,
        policies,
        revocation_max_age=invitation.revocation_max_age,
        sealed_bus=merged_sealing(home, invitation.sealed_bus or "off"),
        history_days=home.settings.history_days if home.exists() else HISTORY_DAYS,
    )
    return card


def _require_acceptable(home: Home, invitation: Invitation) -> None:
    """Refuse another pipeline's invitation, and one that is older than what the home has (G13)."""
    if not home.exists():
        return
    if not is_member_home(home, invitation.tenant):
        raise Refused(Reason.ALREADY_EXISTS, f"{home.path} is the home of another pipeline; choose another --home")
    membership, offered = home.membership(), invitation.trust_version
    held = max(membership.newest if membership else 0, _version_in(home.listed()))
    if offered < held:
        problem = f"that invitation has version {offered} of the trust, and this home has version {held}"
        raise Refused(Reason.REPLAYED, f"{problem}; ask for a new invitation")
    removed = {each.name for each in home.listed().participants if each.removed}
    listed = {each.name for each in invitation.trust.participants if not each.removed}
    if not offered and (back := sorted(removed & listed)):  # One from release 0.1.0 has no version to go by.
        raise Refused(Reason.REPLAYED, f"that invitation would bring back {', '.join(back)}; ask for a new invitation")


def _policies_after(home: Home, invitation: Invitation) -> dict[str, Policy]:
    """Return the policies after joining. A receiver's or gateway's invitation replaces only its audience's."""
    offered = {each.policy_id: each for each in invitation.policies}
    if not home.exists() or not (served := invitation.served_audience):
        return offered
    return {name: each for name, each in home.policies().items() if each.audience != served} | offered


def _describe(
    bus: list[str], authority: str | None, max_age: float, trust: TrustFile, policies: dict[str, Policy]
) -> Iterator[str]:
    yield f"bus {', '.join(bus)}, with the CA {digest(authority)[:16] if authority else 'of the system'}"
    yield f"revocation_max_age {max_age:g}"
    for each in sorted(trust.participants, key=lambda each: each.name):
        scope = " ".join(filter(None, (each.audience, each.receiver, *(each.agents or ()), "removed" * each.removed)))
        if each.action_policies:
            yield f"{each.role} {each.name} redeems only under the action policies {', '.join(each.action_policies)}"
        if each.may:
            yield f"{each.role} {each.name} may only {', '.join(each.may)}"
        for passkey in each.passkeys:
            yield f"{each.role} {each.name} uses the key {passkey.key_id} as a passkey at {passkey.origin}"
        for key in map(key_id, each.public_keys):
            ends = _key_end_text(trust.ended_keys.get(key))
            yield f"{each.role} {each.name}{f' ({scope})' if scope else ''}, with the key {key}{ends}"
    for name, policy in sorted(policies.items()):
        yield from (f"policy {name}: {line.strip()}" for line in yaml_bytes(policy).decode().splitlines())


def _key_end_text(at: int | None) -> str:
    if at is None:
        return ""
    if at == 0:
        return ", revoked"
    return f", ending {datetime.fromtimestamp(min(at, _LATEST_SHOWN), UTC):%Y-%m-%d %H:%M:%S} UTC"
