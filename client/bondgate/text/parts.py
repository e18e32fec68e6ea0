"""Divide a document that is too large for one bond into parts."""

import json
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Final

import msgspec

from bondgate.text.partition import partition, priorities
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import canonical
from bondgate_contracts.bonds.items import Item, StateItem
from bondgate_contracts.bonds.policy import Policy

# For the separator between items, and for a longer id that an item may take over from a standing approval.
_SPARE_BYTES: Final = 8


def divide(items: Sequence[Item], headings: Sequence[str], policy: Policy) -> list[list[Item]]:
    """Return parts that each fit a bond and a read. `headings` has each item's heading path.

    A section is cut only if it does not fit a part by itself.
    """
    read_max = next((tool.max_bytes for tool in policy.tools if tool.name == "context_read"), 0)
    sent = [0, *accumulate(len(canonical(item)) + _SPARE_BYTES for item in items)]
    read = [0, *accumulate(len(json.dumps(msgspec.to_builtins(StateItem.of(item)))) + _SPARE_BYTES for item in items)]

    def fits(start: int, end: int) -> bool:
        return (
            end - start <= policy.context.max_items
            and sent[end] - sent[start] <= limits.CANDIDATE_BYTES_MAX
            and read[end] - read[start] <= read_max
        )

    inside = [False, *(one == other for one, other in pairwise(headings))]
    keys = (item.id if within else path for item, path, within in zip(items, headings, inside, strict=True))
    ranked = [bytes([within]) + priority for within, priority in zip(inside, priorities(keys), strict=True)]
    return [list(items[start:end]) for start, end in partition(ranked, fits)]
