"""Queries to the reviewer that find, recall and erase a text."""

from typing import Annotated

from bondgate_contracts.base.encoding import BondId, Digest, Record, Token, matching
from bondgate_contracts.bonds.candidate import Position
from bondgate_contracts.bonds.items import ITEM_COUNT, ItemId, Text
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.identity.trust import OPERATORS, Right
from bondgate_contracts.wire.requests import Query

DigestPrefix = Annotated[str, matching("[0-9a-f]{8,64}")]


class TextMatch(Record, frozen=True):
    bond_id: BondId
    id: ItemId
    digest: Digest


class FindText(Query[list[TextMatch]], frozen=True):
    askers = OPERATORS

    text: Text


class GetHolders(Query[list[BondId]], frozen=True):
    """List the bonds that contain this item's text, under any id or label."""

    askers = OPERATORS
    is_urgent = True

    item: DigestPrefix


class FindHolders(Query[dict[BondId, list[ItemId]]], frozen=True):
    """List the bonds that a recall of this item or phrase would revoke, with the ids of the items that match."""

    askers = OPERATORS

    target: DigestPrefix | Phrase
    purge: bool = False


class RecallItem(Query[list[BondId]], frozen=True):
    """Bar the item's text from future candidates and list the bonds that contain it, in one transaction.

    A bond submitted after the first recall has already had the item dropped, so it is listed only if `for_purge` is
    set.
    """

    askers = OPERATORS
    right = Right.RECALL
    is_urgent = True

    item: DigestPrefix
    for_purge: bool


class CheckRecalled(Query[list[Position]], frozen=True):
    fingerprints: Annotated[list[Digest], ITEM_COUNT]


class CheckRecalledTexts(Query[list[Position]], frozen=True):
    """Like `CheckRecalled`, but it also finds barred phrases."""

    texts: Annotated[list[Text], ITEM_COUNT]


class GetSiblings(Query[list[BondId]], frozen=True):
    """List the other bonds that may still be live and share an item's text with this one."""

    bond_id: BondId


class Purge(Query[None], frozen=True):
    """Erase these bonds' text now. Any that were pending can no longer be reviewed."""

    right = Right.RECALL
    is_urgent = True

    bonds: list[BondId]


class GetSalts(Query[list[Token]], frozen=True):
    """Get a bond's salts, by position. They are kept after its text is erased, for later evidence files."""

    askers = OPERATORS

    bond_id: BondId
