"""Key rotation. The old and new keys are both valid during an overlap, so that no bond in flight is lost."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bondgate.home import Home, trust_versions
from bondgate.home.edits import editing_trust, entry_of, locked_for_change
from bondgate.home.key_ring import keep_outgoing_key, staged_key_file
from bondgate.home.keys import load_key, load_public_key, login_of, save_key
from bondgate.home.private_files import removed_on_failure
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import WORKERS, Role, key_id
from bondgate_deploy.config.cards import PublicKeyCard, load_card
from bondgate_deploy.config.passphrases import NewPassphrase, choose_passphrase
from bondgate_deploy.processes.control import wait_until_applied


class Rotation(NamedTuple):
    """`old_keys_end_at` is None while the new key is only staged."""

    key_id: str
    old_keys_end_at: float | None


async def rotate_key(
    home: Home,
    name: str,
    *,
    new_passphrase: NewPassphrase,
    on_staged: Callable[[PublicKeyCard], None],
    overlap: float | None = None,
    immediately: bool = False,
    public_key: Path | None = None,
) -> Rotation:
    """Stage a new key and start using it, or trust a `public_key` that was made elsewhere.

    If other homes or an external bus must learn the key first, the first call only stages it, unless `immediately`,
    and a second call activates it. `new_passphrase` is asked only if the old key has a passphrase.
    """
    role = home.participant(name).role
    overlap = _default_overlap(home) if overlap is None else overlap
    only_stages = will_only_stage(home, name) and not immediately
    remote_key_id = _add_remote_key(home, name, public_key, overlap) if public_key else None
    if not remote_key_id and not staged_key_file(home, name).exists():
        is_locked = home.key_file(name).exists() and trust_versions.has_passphrase(home, name)
        passphrase = choose_passphrase(name, role, new_passphrase if is_locked else None)
        card = _stage(home, name, passphrase)
        home.passphrase = lambda _: str(passphrase)  # Activation reads the staged key, and must not prompt again.
        on_staged(card)
        if only_stages:
            return Rotation(key_id(card.key), None)
    # Followers must have the key first. And an administrator's old key must sign for the new one before it is gone.
    if not remote_key_id and (not immediately or trust_versions.needs_signature_of(home, name)):
        trust_versions.require_nothing_waits(home)
    await wait_until_applied(home, name, is_new=False)
    new_key = remote_key_id or _activate(home, name, overlap)
    ends = [home.listed().ended_keys.get(each, 0) for each in home.participant(name).key_ids if each != new_key]
    return Rotation(new_key, max([*ends, time.time()]))


def will_only_stage(home: Home, name: str) -> bool:
    """Return whether others must learn a new key before it is used, and none is staged yet."""
    return bool(home.remote() or not home.settings.run_bus) and not staged_key_file(home, name).exists()


def _default_overlap(home: Home) -> int:
    """Return the longest that a signature can be needed: review, standing approval, signing delay and lease."""
    rules = [policy.review_rules for policy in home.policies().values()]
    review = max((each.window_seconds + each.max_standing_seconds for each in rules), default=0)
    return review + limits.SIGNING_DELAY_SECONDS_MAX + limits.LEASE_SECONDS_MAX


def _stage(home: Home, name: str, passphrase: str | None) -> PublicKeyCard:
    """Generate the new key and add it to trust.yaml, without using it yet."""
    with locked_for_change(home):
        role = home.participant(name).role
        if not home.participant(name).keys:
            advice = f"for a new one, run `bondgate invite operator {name} --link`"
            raise Refused(Reason.INVALID_INPUT, f"{name} has only passkeys; {advice}")
        if name in home.remote() or role is Role.ISSUER:
            raise Refused(Reason.INVALID_INPUT, f"{name} makes its keys elsewhere; add the new one with --public-key")
        identity = Identity(name, Ed25519PrivateKey.generate(), _id_key(home, name) if role is Role.SERVICE else None)
        save_key(staged_key_file(home, name), identity, passphrase)
        with removed_on_failure(staged_key_file(home, name)), editing_trust(home) as document:
            _add_key(document, name, identity.public_key, login_of(identity))
    return PublicKeyCard.of(identity, role)


def _id_key(home: Home, service: str) -> Identity | None:
    """Return the secret behind a service's ids, so that an idempotency key still gives the same bond."""
    try:
        old = home.identity(service)
    except Unavailable:  # A lost or damaged key file is one reason to rotate.
        return None
    return None if old.key_id in home.listed().revoked_keys else old.id_key or old


def _activate(home: Home, name: str, overlap: float) -> str:
    """Start using the staged key, and return its id."""
    with locked_for_change(home):
        new = load_key(staged := staged_key_file(home, name), name, home.passphrase)
        if new.public_key not in home.participant(name).keys:  # A later `join` replaced trust.yaml without it.
            advice = f"have it added, and join again, or remove {staged} to start over"
            raise Refused(Reason.INVALID_HOME, f"trust.yaml does not list the staged key of {name}; {advice}")
        if new.key_id in home.listed().ended_keys:
            raise Refused(
                Reason.INVALID_HOME, f"the staged key of {name} has been ended; remove {staged} to start over"
            )
        if home.participant(name).role in WORKERS | {Role.CONSOLE}:  # Others are sent nothing but replies.
            keep_outgoing_key(home, name, now=time.time())
        staged.replace(home.key_file(name))
        with editing_trust(home) as document:
            _end_other_keys(document, home, name, new.key_id, overlap)
    return new.key_id


def _add_remote_key(home: Home, name: str, path: Path, overlap: float) -> str:
    with locked_for_change(home):
        role = home.participant(name).role
        card = None if role is Role.ISSUER else load_card(path, name, role)
        key = card.key if card else load_public_key(path)
        if key_id(key) in home.listed().history.keys:
            raise Refused(Reason.ALREADY_EXISTS, f"the key in {path} is listed already")
        with editing_trust(home) as document:
            _add_key(document, name, key, card.login if card else None)
            _end_other_keys(document, home, name, key_id(key), overlap)
    return key_id(key)


def _add_key(document: Any, name: str, key: bytes, login: str | None) -> None:
    entry = entry_of(document, name)
    entry["keys"].append(msgspec.to_builtins(key))
    if login:
        entry.setdefault("logins", []).append(login)


def _end_other_keys(document: Any, home: Home, name: str, kept: str, overlap: float) -> None:
    old = set(home.participant(name).key_ids) - {kept, *home.listed().ended_keys}
    document.setdefault("ended_keys", {}).update(dict.fromkeys(sorted(old), int(time.time() + overlap)))
