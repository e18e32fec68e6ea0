"""Work out, from trail records, who read a bond or its descendants and what they did afterwards."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from bondgate_contracts.audit import events
from bondgate_contracts.audit.events import Event
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.bonds.editions import TITLE_ID
from bondgate_contracts.bonds.lineage import Edge, with_descendants


class ExposedRead(Record, frozen=True):
    bond_id: str
    receiver: str
    agent: str
    session: str
    at: int


class ExposedAction(Record, frozen=True):
    action: str
    agent: str
    receiver: str | None
    session: str | None
    at: int
    policy_id: str
    executor: str
    block_id: str
    arguments_digest: str
    bonds: list[str] = []
    """Those of the report's bonds that the session had read by then."""
    reads_before: int = 0
    """Its place among the report's reads. Times are whole seconds, so this orders what happened within one."""


class Exposure(Record, frozen=True):
    """`unconfirmed` names each worker whose events may be missing from the report."""

    bonds: list[str]
    reads: list[ExposedRead]
    actions: list[ExposedAction]
    unconfirmed: list[str]
    edges: list[Edge] = []


class _ReadOrder(NamedTuple):
    at: int
    number: int
    place: int


def exposure_of(
    holders: Mapping[str, Sequence[str]], edges: list[Edge], trail: Sequence[Event], unconfirmed: list[str]
) -> Exposure:
    """`holders` has the ids of the items in question for each bond, or none if the whole bond is."""
    exposed = set(with_descendants(_that_served_the_items(holders, trail), edges))
    reads, first_reads = [], defaultdict[tuple[str | None, str | None], dict[str, Event]](dict)
    by_receiver = defaultdict[str | None, list[_ReadOrder]](list)
    for event in trail:
        if isinstance(fact := event.fact, events.Served) and (bond_id := str(event.bond_id)) in exposed:
            reads.append(ExposedRead(bond_id, event.by, fact.agent, fact.session, event.at))
            insort(by_receiver[event.by], _ReadOrder(event.at, event.number, place=len(reads)))
            first_reads[event.by, fact.session].setdefault(bond_id, event)
    actions: dict[str, ExposedAction] = {}
    for event in trail:
        if isinstance(fact := event.fact, events.Redeemed):
            receiver = fact.receiver if isinstance(fact, events.RedeemedElsewhere) else fact.binding.receiver
            read = first_reads[receiver, fact.binding.session]
            # A restore sets a receiver's numbers back, so an earlier time also counts as coming first.
            if before := [each for each in read if read[each].number <= fact.as_of or read[each].at < event.at]:
                place = _place_of_last_read(by_receiver[receiver], event.at, fact.as_of)
                if known := actions.get(fact.binding.block_id):
                    before, place = [*known.bonds, *before], max(known.reads_before, place)
                actions[fact.binding.block_id] = _exposed(fact, event.at, before, place)
    return Exposure(with_descendants(holders, edges), reads, list(actions.values()), unconfirmed, edges)


def _that_served_the_items(holders: Mapping[str, Sequence[str]], trail: Iterable[Event]) -> list[str]:
    """Leave out each bond from which the filter dropped every item in question."""
    kept: dict[str, set[str]] = {}
    for event in trail:
        if isinstance(event.fact, events.Receipt):
            ids = [each.id for each in event.fact.decisions if not each.reasons]
            kept.setdefault(str(event.bond_id), set()).update([*ids, TITLE_ID] if ids else [])
    return [bond for bond, ids in holders.items() if not ids or bond not in kept or not kept[bond].isdisjoint(ids)]


def _place_of_last_read(reads: Sequence[_ReadOrder], at: int, as_of: int) -> int:
    """Of one receiver's reads, find the last before a redemption. Within a second, its event numbers decide."""
    earlier = bisect_right(reads, (at, as_of), key=lambda read: (read.at, read.number))
    return reads[earlier - 1].place if earlier else 0


def _exposed(fact: events.Redeemed, at: int, bonds: list[str], reads_before: int) -> ExposedAction:
    binding = fact.binding
    return ExposedAction(
        action=binding.action_type,
        agent=binding.agent_id,
        receiver=binding.receiver,
        session=binding.session,
        at=at,
        policy_id=fact.policy_id,
        executor=fact.executor,
        block_id=binding.block_id,
        arguments_digest=binding.arguments_digest,
        bonds=list(dict.fromkeys(bonds)),
        reads_before=reads_before,
    )
