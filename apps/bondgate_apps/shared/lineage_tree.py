"""Arrange an exposure report as trees of bonds, with each read and action under its bond.

Every bond, read and action appears once, so the size is linear whatever the shape of the graph. No tree is deeper than
`DEPTH_MAX`: a longer chain continues as a new tree.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from bondgate.calls.exposure import Exposure
from bondgate_contracts.base.plurals import count

DEPTH_MAX: Final = 8


class Activity(NamedTuple):
    at: int
    reads_so_far: int
    agent: str
    session: str
    what: str


@dataclass
class BondNode:
    bond_id: str
    activities: list[Activity]
    other_sources: list[str]
    """Its sources in the report, apart from the bond that it is drawn under."""
    is_root: bool
    children: list["BondNode"] = field(default_factory=list)
    continues: bool = False
    """Whether bonds derived from it start trees of their own further down."""


def lineage_trees(exposure: Exposure) -> list[BondNode]:
    sources: dict[str, list[str]] = {bond_id: [] for bond_id in exposure.bonds}
    derived: dict[str, list[str]] = defaultdict(list)
    for edge in dict.fromkeys(exposure.edges):
        if edge.source in sources and edge.derived in sources:
            sources[edge.derived].append(edge.source)
            derived[edge.source].append(edge.derived)
    activities, trees, placed = _activities(exposure), list[BondNode](), set[str]()
    queue = deque[tuple[BondNode, int]]()

    def place(bond_id: str, parent: BondNode | None, depth: int) -> None:
        others = [each for each in sources[bond_id] if parent is None or each != parent.bond_id]
        node = BondNode(bond_id, activities[bond_id], others, is_root=parent is None)
        (parent.children if parent else trees).append(node)
        placed.add(bond_id)
        queue.append((node, depth))

    # Bonds without sources come first. A bond that is left after them is in a cycle, which only a forged trail has.
    for root in sorted(sources, key=lambda bond_id: bool(sources[bond_id])):
        if root not in placed:
            place(root, None, 1)
        while queue:
            node, depth = queue.popleft()
            for child in (each for each in derived[node.bond_id] if each not in placed):
                node.continues = depth == DEPTH_MAX
                place(child, None if node.continues else node, depth % DEPTH_MAX + 1)
    return trees


def _activities(exposure: Exposure) -> dict[str, list[Activity]]:
    """Group by bond, in time order. An action goes under the last of the bonds that its session had read."""
    found: dict[str, list[Activity]] = defaultdict(list)
    for place, read in enumerate(exposure.reads, start=1):
        found[read.bond_id].append(Activity(read.at, place, read.agent, read.session, f"read it at {read.receiver}"))
    for action in exposure.actions:
        what = f"did {action.action}, under {action.policy_id}, through {action.executor}"
        if len(action.bonds) > 1:
            what += f", after reading this and {count(len(action.bonds) - 1, 'other bond')} here"
        activity = Activity(action.at, action.reads_before, action.agent, str(action.session), what)
        found[(action.bonds or exposure.bonds)[-1]].append(activity)
    for activities in found.values():
        activities.sort(key=lambda each: (each.at, each.reads_so_far))
    return found
