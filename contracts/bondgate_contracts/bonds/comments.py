"""An operator's comments on the items of a rejected bond.

A comment may quote its item, so only the reviewer keeps it, and erases it with the bond's text. The signed rejection,
which enters the trail, holds a salted commitment to the comments.
"""

from typing import Annotated

from msgspec import Meta

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import BondId, Record, Token, digest
from bondgate_contracts.bonds.candidate import Note, commitment_to
from bondgate_contracts.bonds.items import ItemId
from bondgate_contracts.wire.requests import Query


class Comments(Record, frozen=True):
    by_item: Annotated[dict[ItemId, Note], Meta(min_length=1, max_length=limits.ITEMS_MAX)]
    salt: Token

    @property
    def commitment(self) -> str:
        return commitment_to(self.salt, digest(self.by_item))


class GetComments(Query[dict[ItemId, Note]], frozen=True):
    bond_id: BondId
