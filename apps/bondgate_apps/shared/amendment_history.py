"""Fetch what an amendment changed, and what the amendments before it did."""

from dataclasses import dataclass, field

from bondgate.calls.operator import Review, ReviewItem
from bondgate.gate import Gate
from bondgate_apps.shared.optional import optional_result


@dataclass(frozen=True)
class AmendmentHistory:
    originals: dict[str, str] = field(default_factory=dict)
    """The earlier texts of the items that this amendment changed, by their ids in it."""
    earlier_changes: list[tuple[str, str]] = field(default_factory=list)
    """Each text before and after an earlier amendment."""
    error: str | None = None
    """Why an earlier version cannot be had, as after an erasure."""
    versions: dict[int, list[ReviewItem]] = field(default_factory=dict)
    """By position: each version of the item that this amendment or an earlier one changed."""


async def amendment_history(gate: Gate, review: Review) -> AmendmentHistory:
    originals, earlier_changes, newer = dict[str, str](), list[tuple[str, str]](), review
    versions = dict[int, list[ReviewItem]]()
    while newer.amends:
        older = await optional_result(gate.show(newer.amends))
        if older.value is None:
            return AmendmentHistory(originals, earlier_changes, older.error, versions)
        changed = []
        for position, (old, new) in enumerate(zip(older.value.items, newer.items, strict=False)):
            if old.text != new.text:
                changed.append((old, new))
                versions.setdefault(position, []).append(old)
        if newer is review:
            originals = {new.id: old.text for old, new in changed}
        else:
            earlier_changes += [(old.text, new.text) for old, new in changed]
        newer = older.value
    return AmendmentHistory(originals, earlier_changes, versions=versions)
