"""Which bonds hold which text: how texts are compared, and what the reviewer can be asked about them."""

import unicodedata
from typing import Annotated, Final

from bondgate_contracts.candidate import Position
from bondgate_contracts.encoding import BondId, Digest, Record, Token, matching, sha256
from bondgate_contracts.items import ITEM_COUNT, ItemId, Text
from bondgate_contracts.requests import Query
from bondgate_contracts.trust import Role

DigestPrefix = Annotated[str, matching("[0-9a-f]{8,64}")]
_OPERATORS: Final = frozenset({Role.OPERATOR})


def folded(text: str) -> str:
    """The same for texts that differ in letter case, spacing, compatibility forms or format characters alone."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", "".join(each for each in text if unicodedata.category(each) != "Cf"))
    return " ".join(text.casefold().split())


def fingerprint(text: str) -> str:
    """It stays at the reviewer, since a short text can be guessed from it (G2)."""
    return sha256(folded(text).encode())


class Holding(Record, frozen=True):
    bond_id: BondId
    id: ItemId
    digest: Digest


class FindText(Query[list[Holding]], frozen=True):
    askers = _OPERATORS

    text: Text


class GetHolders(Query[list[BondId]], frozen=True):
    """The bonds that hold this item's text, under any id or label."""

    askers = _OPERATORS

    item: DigestPrefix


class RecallItem(Query[list[BondId]], frozen=True):
    """Bars the item's text from later candidates, and names the bonds that hold it, in one transaction.

    A bond submitted after the first recall has lost the item, so it is named only `for_purge`.
    """

    askers = _OPERATORS

    item: DigestPrefix
    for_purge: bool


class CheckRecalled(Query[list[Position]], frozen=True):
    fingerprints: Annotated[list[Digest], ITEM_COUNT]


class GetSiblings(Query[list[BondId]], frozen=True):
    """The other bonds that may still be live and share a text with this one."""

    bond_id: BondId


class Purge(Query[None], frozen=True):
    """Erases these bonds' text now. They are pending no longer."""

    bonds: list[BondId]


class GetSalts(Query[list[Token]], frozen=True):
    """By position. They outlast the text, so that an evidence file can be made later."""

    askers = _OPERATORS

    bond_id: BondId
