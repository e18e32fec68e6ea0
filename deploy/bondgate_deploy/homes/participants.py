"""Add participants to a home, and remove them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Final

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bondgate.home import Home
from bondgate.home.edits import editing_trust, entry_of, locked_for_change
from bondgate.home.key_ring import earlier_key_files
from bondgate.home.keys import load_public_key, login_of, save_key
from bondgate.home.private_files import removed_on_failure
from bondgate.home.trust_versions import BUS_ADMIN
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import SINGLE_WORKERS, Name, Participant, Right, Role, TrustFile
from bondgate_deploy.config.cards import load_card
from bondgate_deploy.config.passphrases import NewPassphrase, choose_passphrase
from bondgate_deploy.homes.stores import make_store

# Names that `health`, `waiting_on` or the home's own files use for something else.
_RESERVED: Final = {BUS_ADMIN, "nats", "up", "home", "key", "store", "policy", "trust", *Role} - {Role.CONSOLE}


def add_participant(
    home: Home,
    role: Role,
    name: str,
    *,
    audience: str | None = None,
    receiver: str | None = None,
    agents: Sequence[str] = (),
    action_policies: Sequence[str] = (),
    may: Sequence[Right] = (),
    new_passphrase: NewPassphrase | None = None,
    public_key: Path | None = None,
) -> Participant:
    """Add a participant. A receiver's `audience` and a gateway's `receiver` default to the only one there is."""
    passphrase = choose_passphrase(name, role, new_passphrase)
    if role is Role.ISSUER and public_key is None:
        raise Refused(Reason.INVALID_INPUT, "an issuer makes its own key: give its issuer.pub.pem with --public-key")
    with locked_for_change(home):
        fields = role_fields(home, role, audience, receiver, agents, action_policies, may)
        if public_key is None:
            return enrol(home, role, name, passphrase, **fields)
        with editing_trust(home) as document:
            participant = _new_participant(home, role, name, _with_card(fields, public_key, role, name))
            document["participants"].append(msgspec.to_builtins(participant))
        return participant


def role_fields(
    home: Home,
    role: Role,
    audience: str | None,
    receiver: str | None,
    agents: Sequence[str],
    action_policies: Sequence[str],
    may: Sequence[Right] = (),
) -> dict[str, Any]:
    """Validate a new participant's fields, and fill in the defaults for its role."""
    if role in SINGLE_WORKERS:
        raise Refused(Reason.INVALID_INPUT, f"a home has one {role}; it cannot be added")
    if action_policies and role is not Role.EXECUTOR:
        raise Refused(Reason.INVALID_INPUT, "only an executor takes --action-policy")
    if may and role is not Role.OPERATOR:
        raise Refused(Reason.INVALID_INPUT, "only an operator takes --may")
    if role is Role.RECEIVER:
        audience = audience or _only_choice("--audience", {policy.audience for policy in home.policies().values()})
    if role in (Role.GATEWAY, Role.ISSUER):
        receivers = {each.name for each in home.trust().having(Role.RECEIVER)}
        receiver = receiver or _only_choice("--receiver", receivers)
        if receiver not in receivers:
            raise Refused(Reason.INVALID_INPUT, f"no receiver {receiver}; {did_you_mean(receiver, receivers)}")
    return {
        "audience": audience,
        "receiver": receiver,
        "agents": list(agents) or None,
        "action_policies": list(dict.fromkeys(action_policies)) or None,
        "may": rights_field(may),
    }


def rights_field(may: Sequence[Right]) -> list[Right] | None:
    """Spell rights as `trust.yaml` does: in a fixed order, and left out if they are all."""
    rights: list[Right] = [each for each in Right if each in may and each is not Right.READ]
    return None if not may or len(rights) == len(Right) - 1 else rights or [Right.READ]


def require_same_rights(known: Participant, may: Sequence[Right]) -> None:
    if may and rights_field(may) != rights_field(known.may or ()):
        raise Refused(Reason.INVALID_INPUT, f"{known.name} was added with other rights; leave --may out")


def remove_participant(home: Home, name: str) -> Participant:
    """Mark a participant as removed and delete its key. Its store stays, and so does its entry, to verify the trail."""
    with locked_for_change(home):
        leaving = removable(home, name)
        with editing_trust(home) as document:
            entry_of(document, name)["removed"] = True
        for path in (home.key_file(name), *earlier_key_files(home, name)):
            path.unlink(missing_ok=True)
    return leaving


def removable(home: Home, name: str) -> Participant:
    """Return the participant, or refuse if the home cannot do without it."""
    leaving = home.participant(name)
    if leaving.role in SINGLE_WORKERS:
        raise Refused(Reason.INVALID_INPUT, f"a home needs its {name}; to change its key, see `bondgate key rotate`")
    if attached := [each.name for each in home.trust().participants.values() if each.receiver == name]:
        raise Refused(Reason.INVALID_INPUT, f"first remove those that use it: {', '.join(attached)}")
    return leaving


def enrol(home: Home, role: Role, name: str, passphrase: str | None = None, **fields: object) -> Participant:
    identity = Identity(name, Ed25519PrivateKey.generate())
    participant = _new_participant(
        home, role, name, {"keys": [identity.public_key], "logins": [login_of(identity)]} | fields
    )
    with removed_on_failure(*(each for each in (home.store_file(name), home.key_file(name)) if not each.exists())):
        make_store(home, name, role)
        save_key(home.key_file(name), identity, passphrase)
        with editing_trust(home) as document:
            document["participants"].append(msgspec.to_builtins(participant))
    return participant


def _new_participant(home: Home, role: Role, name: str, fields: Mapping[str, object]) -> Participant:
    known = home.listed().history.participants
    if name in known:
        raise Refused(Reason.ALREADY_EXISTS, f"{name} is, or was, a participant with the role {known[name].role}")
    require_valid_name(name)
    entry = {"name": name, "role": role, **fields}
    return validated({"participants": [*known.values(), entry]}, TrustFile).participants[-1]


def require_valid_name(name: str) -> None:
    if name in _RESERVED - set(SINGLE_WORKERS) or name.startswith("opa-"):
        raise Refused(Reason.INVALID_INPUT, f"the name {name} is reserved; choose one of your own")
    try:
        validated(name, Name)
    except Refused:
        raise Refused(Reason.INVALID_INPUT, "a name has up to 64 lowercase letters, digits and hyphens") from None


def _with_card(fields: dict[str, Any], path: Path, role: Role, name: str) -> dict[str, object]:
    """Add a public key made elsewhere: a Parabiont PEM file for an issuer, otherwise the card from `join`.

    A card repeats the rights of its invitation, so that forgetting --may does not give all of them.
    """
    if role is Role.ISSUER:
        return fields | {"keys": [load_public_key(path)]}
    card = load_card(path, name, role)
    if card.may and fields["may"] not in (None, card.may):
        raise Refused(Reason.INVALID_INPUT, f"{name} was invited with the rights {', '.join(card.may)}; give those")
    return fields | {"keys": [card.key], "logins": [card.login], "may": fields["may"] or card.may or None}


def _only_choice(option: str, choices: set[str]) -> str:
    if len(choices) != 1:
        raise Refused(Reason.INVALID_INPUT, f"choose one with {option}: {', '.join(sorted(choices)) or 'none yet'}")
    return min(choices)
