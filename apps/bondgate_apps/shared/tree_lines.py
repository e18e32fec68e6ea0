"""Draw an exposure report's trees as lines of text."""

from collections.abc import Iterator, Mapping

from bondgate.calls.exposure import Exposure
from bondgate_apps.shared.id_lists import some_of
from bondgate_apps.shared.lineage_tree import BondNode, lineage_trees
from bondgate_apps.shared.times import local_time
from bondgate_contracts.audit.status import BondStatus


def tree_lines(exposure: Exposure, statuses: Mapping[str, BondStatus] | None = None) -> Iterator[str]:
    for tree in lineage_trees(exposure):
        yield from _lines(tree, statuses or {}, "", "")


def _lines(node: BondNode, statuses: Mapping[str, BondStatus], branch: str, indent: str) -> Iterator[str]:
    label = "derived from" if node.is_root else "also derived from"
    sources = f", {label} {some_of(node.other_sources)}" if node.other_sources else ""
    yield f"{branch}Bond {node.bond_id}{_about(statuses.get(node.bond_id))}{sources}"
    inside = indent + ("│  " if node.children else "   ")
    for each in node.activities:
        yield f"{inside}{local_time(each.at)}  {each.agent} {each.what}  (session {each.session})"
    if node.continues:
        yield f"{indent}└─ continued below"
    for child in node.children:
        is_last = child is node.children[-1]
        yield from _lines(
            child, statuses, indent + ("└─ " if is_last else "├─ "), indent + ("   " if is_last else "│  ")
        )


def _about(status: BondStatus | None) -> str:
    if status is None:
        return ""
    renewal = "a renewal of " if status.edition not in (None, status.bond_id) else ""
    title = f', {renewal}"{status.title}"' if status.title else ""
    return f" ({status.state}{title}, from {status.service})"
