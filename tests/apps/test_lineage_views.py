"""Drawing lineage as a tree, and narrating a trail."""

from collections import defaultdict
from itertools import combinations, pairwise

import pytest

from bondgate.calls.exposure import ExposedAction, ExposedRead, Exposure
from bondgate_apps.console.renderer import render
from bondgate_apps.shared.narration import narrate_trail
from bondgate_apps.shared.optional import OptionalResult
from bondgate_apps.shared.tree_lines import tree_lines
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
