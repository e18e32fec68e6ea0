"""Make a home from an invitation, or bring one up to date. Its private keys are made here, and never travel."""

from collections.abc import Iterator
from datetime import UTC, datetime
from difflib import unified_diff

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bondgate.home import Home
from bondgate.home.keys import load_key, save_key
from bondgate.home.settings import HISTORY_DAYS
from bondgate.home.shared_files import raise_policy_changes, yaml_bytes
from bondgate_contracts.base.encoding import digest, validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import Participant, TrustFile, key_id
from bondgate_deploy.config.cards import PublicKeyCard
from bondgate_deploy.config.certificates import ca_certificate_of
from bondgate_deploy.config.passphrases import NewPassphrase, choose_passphrase
from bondgate_deploy.homes.invitations import Invitation, version_in
from bondgate_deploy.homes.shared_config import (
    is_member_home,
    locked_or_new,
    merged_sealing,
    merged_trust,
    save_membership,
    write_shared_config,
)
from bondgate_deploy.homes.stores import make_store

_LATEST_SHOWN = 2**37  # A trust file may name a time past the last year that `datetime` has.


def changes_by(home: Home, invitation: Invitation) -> list[str]:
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


def join_home(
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
    is_new, is_listed = not home.key_file(name).exists(), name in trust.history.participants
    if is_new and is_listed:
        raise Refused(Reason.ALREADY_EXISTS, f"{name} has its key in another home; to add this one, invite a new name")
    identity = (
        Identity(name, Ed25519PrivateKey.generate()) if is_new else load_key(home.key_file(name), name, home.passphrase)
    )
    card = PublicKeyCard.of(identity, role, invitation.may)
    if not is_listed:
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
        if not home.store_file(name).exists():  # An earlier run may have stopped here.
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
    held = max(membership.oldest_acceptable if membership else 0, version_in(home.listed()))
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
