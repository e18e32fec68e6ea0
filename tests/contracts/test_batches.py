"""A large cascade is recorded in batches, which read back as one event for each bond."""

import uuid

import msgspec
import pytest

from bondgate_contracts.audit import batches, events
from bondgate_contracts.base.limits import BONDS_PER_BATCH

ANCESTOR = str(uuid.uuid4())


def as_events(facts):
    return [events.Event("worker", ANCESTOR, 1, 0, bond_id, fact) for bond_id, fact in facts]


@pytest.mark.parametrize(("count", "recorded"), [(0, 0), (99, 99), (100, 1), (101, 2), (1_001, 11)])
def test_each_bond_reads_back_with_exactly_its_own_fact(count, recorded):
    bonds = sorted(str(uuid.uuid4()) for _ in range(count))
    for facts, own in (
        (batches.cascaded(bonds, ANCESTOR), lambda _: events.Cascaded(ANCESTOR)),
        (batches.ended(bonds), events.Ended),
    ):
        assert len(facts) == recorded
        unbatcher = batches.Unbatcher(bonds)
        found = [(each.bond_id, each.fact) for event in as_events(facts) for each in unbatcher.events_in(event)]
        assert sorted(found) == [(bond, own(bond)) for bond in bonds]


def test_a_batch_names_no_bond_and_says_nothing_of_one_that_it_does_not_list():
    bonds = [str(uuid.uuid4()) for _ in range(BONDS_PER_BATCH)]
    for event in as_events([*batches.cascaded(bonds, ANCESTOR), *batches.ended(bonds)]):
        assert not any(bond.encode() in msgspec.json.encode(event) for bond in bonds)
        assert [each.bond_id for each in batches.Unbatcher([bonds[7], ANCESTOR]).events_in(event)] == [bonds[7]]
