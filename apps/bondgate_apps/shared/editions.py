"""Fetch a collection's waiting editions, and describe their changes, for the terminal and the console."""

from collections.abc import Sequence

from bondgate.bus.retry import map_concurrently
from bondgate.calls.operator import Review
from bondgate.gate import Gate
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.queries import PendingBond


def describe_changes(review: Review) -> str:
    changes = review.changes
    if changes is None:
        return f"new, with {count(len(review.items), 'item')}"
    if changes.items is None:
        return "the earlier edition's text is erased, so items may have been removed or moved"
    amounts = {
        "changed": changes.items.changed,
        "added": changes.items.added,
        "removed": changes.items.removed,
        "moved": changes.items.moved,
    }
    phrases = [f"{count(len(each), 'item')} {verb}" for verb, each in amounts.items() if each]
    if changes.earlier_title != review.title:
        phrases.append(f"renamed or copied from {changes.earlier_title}")
    if changes.earlier_to != review.to:
        phrases.append(f"now for {_agents(review.to)}, not {_agents(changes.earlier_to)}")
    return ", ".join(phrases) or "no change"


def _agents(to: list[str] | None) -> str:
    return " and ".join(to) if to else "all agents"


async def reviews_of(gate: Gate, waiting: Sequence[PendingBond]) -> list[Review]:
    """Fetch those of the bonds that still need this operator's answer, by title."""
    reviews = await map_concurrently(lambda each: gate.show(each.bond_id), waiting, 4)
    return sorted(
        (each for each in reviews if each.pending and gate.name not in each.approved_by),
        key=lambda each: each.title or "",
    )
