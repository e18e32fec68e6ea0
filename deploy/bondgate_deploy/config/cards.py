"""A card is the file that carries a participant's public key and bus login from the machine that made the key."""

from pathlib import Path
from typing import Literal

from msgspec import UNSET, UnsetType

from bondgate.home.keys import login_of
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import Name, PublicKey, Right, Rights, Role
from bondgate_policies.system.files import load_yaml


class PublicKeyCard(Record, frozen=True):
    version: Literal["bondgate-public-key/v1"]
    name: Name
    role: Role
    key: PublicKey
    login: str
    may: Rights | UnsetType = UNSET
    """The rights with which an operator was invited, unless they are all."""

    @classmethod
    def of(cls, identity: Identity, role: Role, may: list[Right] | UnsetType = UNSET) -> "PublicKeyCard":
        return cls("bondgate-public-key/v1", identity.name, role, identity.public_key, login_of(identity), may)


def load_card(path: Path, name: str, role: Role) -> PublicKeyCard:
    card = load_yaml(path, PublicKeyCard, Reason.INVALID_INPUT)
    if (card.name, card.role) != (name, role):
        raise Refused(Reason.INVALID_INPUT, f"{path} is the key of the {card.role} {card.name}")
    return card
