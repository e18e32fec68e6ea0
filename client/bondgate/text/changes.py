"""Compare two editions of a document, item by item."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from bondgate.text.similarity import EarlierItem, match_earlier_items
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.bonds.items import Item


class ItemChanges(Record, frozen=True):
    """Ids are those of the new edition."""

    added: list[str]
    changed: dict[str, Item]
    """The earlier item that each one replaces."""
    moved: list[str]
    removed: list[Item]


def compare_items(earlier: Sequence[Item], later: Sequence[Item]) -> ItemChanges:
    """An item is changed, rather than added, if it has the id of one that is gone, or a similar text."""
    before, after = {item.id: item for item in earlier}, {item.id: item for item in later}
    gone = [item for item in earlier if after.get(item.id) != item]
    new = [item for item in later if before.get(item.id) != item]
    changed = _pair(new, gone)
    # What is in both editions has moved if it is outside their longest common subsequences.
    successor = {item.id: later_id for later_id, item in changed.items()}
    added = [item.id for item in new if item.id not in changed]
    removed = [item for item in gone if item.id not in successor]
    old_order = [successor.get(item.id, item.id) for item in earlier if item not in removed]
    new_order = [item.id for item in later if item.id not in added]
    blocks = SequenceMatcher(None, old_order, new_order, autojunk=False).get_matching_blocks()
    in_place = {item_id for block in blocks for item_id in new_order[block.b : block.b + block.size]}
    return ItemChanges(added, changed, [item_id for item_id in new_order if item_id not in in_place], removed)


def likeliest_predecessor(earlier: Sequence[Sequence[Item]], later: Sequence[Item]) -> tuple[int, ItemChanges] | None:
    """Return the index of the first list that shares half of the longer one's items, or else of the shorter one's."""
    fallback = None
    for index, items in enumerate(earlier):
        changes = compare_items(items, later)
        shared = len(later) - len(changes.added)
        if shared and 2 * shared >= max(len(items), len(later)):
            return index, changes
        if shared and 2 * shared >= min(len(items), len(later)):
            fallback = fallback or (index, changes)
    return fallback


def resembling(items: Sequence[Item], others: Sequence[Item]) -> list[str]:
    """Return the ids of the items that may be an edit of one of the others."""
    return list(_match_bodies(items, others)) if others else []


def _pair(new: Sequence[Item], gone: Sequence[Item]) -> dict[str, Item]:
    """Each item is matched once."""
    left = {item.id: item for item in gone}
    pairs = {item.id: left.pop(item.id) for item in new if item.id in left}
    for item_id, match in _match_bodies([item for item in new if item.id not in pairs], list(left.values())).items():
        if match.id in left:
            pairs[item_id] = left.pop(match.id)
    return pairs


def _match_bodies(items: Sequence[Item], earlier: Sequence[Item]) -> dict[str, EarlierItem]:
    """Match by the text under the headings, which all the items of a section share."""
    bodies = [replace(item, text=_body(item.text)) for item in items]
    return match_earlier_items(bodies, [EarlierItem("", item.id, _body(item.text)) for item in earlier])


def _body(text: str) -> str:
    return re.sub(r"\A(?:#{1,6} [^\n]*\n\n|[^\n]+\n(?:=+|-+)\n\n)+", "", text)
