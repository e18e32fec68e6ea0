"""Drawing lineage as a tree, and narrating a trail."""

from collections import defaultdict
from itertools import combinations, pairwise, permutations

import pytest

from bondgate.calls.exposure import ExposedAction, ExposedRead, Exposure, exposure_of
from bondgate_apps.console.renderer import render
from bondgate_apps.shared.narration import narrate_trail
from bondgate_apps.shared.optional import OptionalResult
from bondgate_apps.shared.tree_lines import tree_lines
from bondgate_contracts.actions.blocks import Binding
from bondgate_contracts.audit import events
from bondgate_contracts.audit.queries import TrailRecord
from bondgate_contracts.bonds.lineage import Edge


def exposure(edges, reads=(), actions=()):
    bonds = list(dict.fromkeys(bond for edge in edges for bond in edge))
    return Exposure(bonds, list(reads), list(actions), [], [Edge(*edge) for edge in edges])


def test_a_diamond_and_a_second_root_show_each_bond_and_action_once(monkeypatch):
    monkeypatch.setattr("bondgate_apps.shared.tree_lines.local_time", str)
    reads = [ExposedRead(bond, "receiver-1", "bot", "s", at) for at, bond in enumerate("BD")]
    action = ExposedAction("rm", "bot", "receiver-1", "s", 2, "ops", "executor-1", "block", "digest", ["B", "D"])
    assert list(tree_lines(exposure(["AB", "AC", "BD", "CD", "ED"], reads, [action]))) == [
        "Bond A",
        "├─ Bond B",
        "│  │  0  bot read it at receiver-1  (session s)",
        "│  └─ Bond D, also derived from C, E",
        "│        1  bot read it at receiver-1  (session s)",
        "│        2  bot did rm, under ops, through executor-1, after reading this and 1 other bond here  (session s)",
        "└─ Bond C",
        "Bond E",
    ]


def read_event(agent, number, at=5):
    return events.Event("receiver-1", "", number, at, "A", events.Served("gateway-1", agent, agent))


def redeemed_event(action, number, as_of):
    binding = Binding(action, "first", action, "digest", "receiver-1", "first")
    return events.Event("authorizer", "", number, 5, None, events.Redeemed("executor-1", "ops", binding, as_of))


def drawn(trail):
    lines = list(tree_lines(exposure_of({"A": []}, [], trail, [])))[1:]
    return [" ".join(line.split("  ")[-2].split()[:3]).rstrip(",") for line in lines]


@pytest.mark.parametrize("writers", sorted(set(permutations("rrraa"))), ids="".join)
def test_reads_and_actions_of_one_second_are_drawn_as_they_happened_however_they_reached_the_trail(writers):
    written = {
        "r": iter([read_event("first", 1), read_event("second", 2), read_event("third", 4)]),
        "a": iter([redeemed_event("stop", 1, as_of=1), redeemed_event("start", 2, as_of=3)]),
    }
    assert drawn([next(written[each]) for each in writers]) == [
        *("first read it", "first did stop", "second read it", "first did start", "third read it")
    ]


def test_an_action_is_drawn_before_a_read_of_its_second_although_a_restore_set_the_numbers_back():
    trail = [read_event("first", 7, at=4), redeemed_event("stop", 1, as_of=7), read_event("second", 8)]
    assert drawn([*trail, read_event("third", 1, at=9)]) == [
        *("first read it", "first did stop", "second read it", "third read it")
    ]


IDS = [f"{number:08}" for number in range(1000)]


@pytest.mark.parametrize(
    "edges",
    [list(pairwise(IDS)), list(pairwise([*IDS, IDS[0]])), list(combinations(IDS[:300], 2)), [(IDS[0], IDS[0])]],
    ids=["chain", "cycle", "every earlier bond is a source", "own source"],
)
def test_any_graph_is_drawn_in_bounded_space(edges):
    report = exposure(edges)
    lines = list(tree_lines(report))
    assert sorted(line.partition("Bond ")[2][:8] for line in lines if "Bond " in line) == report.bonds
    assert len(lines) <= 1.2 * len(report.bonds)
    assert max(map(len, lines)) <= 100
    shared = {"base": "", "csrf": "", "operator": "", "notice": None, "is_posted": False, "may": defaultdict(bool)}
    values = {"target": {"field": "bond", "value": IDS[0]}, "texts": [], "statuses": {}, "error": None}
    page = render("exposure.html", report=OptionalResult(report), **values, **shared)
    assert page.count("<strong>Bond ") == len(report.bonds)


def sentences(*facts):
    records = [TrailRecord(1, events.Event("worker", "", 1, 0, "bond", fact)) for fact in facts]
    return [sentence for _, sentence in narrate_trail(records)]


def test_the_revocation_that_followed_a_rejection_in_an_old_trail_is_its_veto():
    revoked = events.Revoked(target="bond", revoker="ann", reason="No", revocation=None)
    assert sentences(revoked) == ["ann revoked it: No"]
    rejected, veto = sentences(events.Rejected(operator="ann", reason="No", rejection=None), revoked)
    assert (rejected, "veto" in veto, "revoked" in veto) == ("ann rejected the bond: No", True, False)


def test_new_kinds_of_event_are_narrated():
    assert sentences(events.Ended("bond"), events.Unknown("amended")) == [
        "worker stopped serving it",
        "worker reported `amended`, an event of a newer release; upgrade to read it",
    ]
