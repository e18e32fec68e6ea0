"""Items of context, the policy's verdict on each, and the originals' candidate and review files."""

import re
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import astuple

from bondgate_contracts.base.encoding import Digest, Record, Slug, matching
from bondgate_contracts.base.limits import ITEM_CHARS_MAX, ITEMS_MAX, LABELS_MAX

Kind = Literal["fact", "decision", "task", "constraint"]
ItemId = Annotated[str, matching("[A-Za-z0-9-]{1,64}")]
Labels = Annotated[list[str], Meta(min_length=1, max_length=LABELS_MAX)]
Text = Annotated[str, Meta(min_length=1, max_length=ITEM_CHARS_MAX)]
ITEM_COUNT = Meta(min_length=1, max_length=ITEMS_MAX)


class ShortItem(Record, frozen=True, omit_defaults=True, eq=False):
    """One piece of context as a program writes it, which the library exports as `Item`. Only `text` is needed.

    By default the id is derived from the text, the kind is `fact`, and the policy gives the topic and the labels.
    """

    id: ItemId | None = None
    kind: Kind | None = None
    topic: Slug | None = None
    labels: Labels | None = None
    text: Text = ""

    def __eq__(self, other: object) -> bool:
        """One that has all five fields equals the same `Item`."""
        return isinstance(other, ShortItem) and astuple(self) == astuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Item(ShortItem, frozen=True, omit_defaults=False, eq=True):
    """One piece of context that a service proposes. Its digest covers all five fields."""

    id: ItemId
    kind: Kind
    topic: Slug
    labels: Labels
    text: Text


class StateItem(Record, frozen=True):
    """What a model reads: an item without its labels."""

    id: ItemId
    kind: Kind
    topic: Slug
    text: Text

    @classmethod
    def of(cls, item: Item) -> "StateItem":
        return cls(item.id, item.kind, item.topic, item.text)

    def labelled(self, labels: list[str]) -> Item:
        return Item(self.id, self.kind, self.topic, labels, self.text)


class Finding(Record, frozen=True):
    """Where a detector matched, as code point offsets into the text. It never includes the matched text."""

    detector: str
    kind: str
    start: int
    end: int


class Verdict(Record, frozen=True):
    """The policy's decision on one item. The item is kept if `reasons` is empty."""

    id: ItemId
    reasons: list[str]
    findings: list[Finding]


class CandidateFile(Record, frozen=True):
    version: Literal["parabiont-candidate/v0.1"]
    items: Annotated[list[Item], ITEM_COUNT]


class ReviewFile(Record, frozen=True):
    """Axionorm's unsigned review: the digest that was approved for each item id."""

    version: Literal["axionorm-review/v0.1"]
    approved: dict[str, Digest]


def is_derived_id(item_id: str) -> bool:
    """Whether an id has the form that `submit` gives to an item that has none."""
    return bool(re.fullmatch("i[0-9a-f]{10}(?:-[0-9]+)?", item_id))
