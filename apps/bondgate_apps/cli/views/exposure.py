"""Print an exposure report."""

from bondgate.calls.exposure import Exposure
from bondgate.gate import Gate
from bondgate_apps.cli.output import present
from bondgate_apps.shared.exposure_statuses import statuses_in
from bondgate_apps.shared.terminal import echo
from bondgate_apps.shared.tree_lines import tree_lines
from bondgate_contracts.audit.status import BondStatus
from bondgate_contracts.base.plurals import count


async def present_exposure(gate: Gate, found: Exposure, as_json: bool) -> None:
    statuses = {} if as_json else await statuses_in(gate, found)
    present(found, as_json, lambda _: _show_exposure(found, statuses))


def _show_exposure(found: Exposure, statuses: dict[str, BondStatus]) -> None:
    if found.bonds:
        sessions = {each.session for each in found.reads}
        reads = f"{count(len(found.reads), 'read')} by {count(len(sessions), 'model session')}"
        echo(
            f"{count(len(found.bonds), 'bond')}; {reads}; {count(len(found.actions), 'action')} afterwards.", bold=True
        )
        echo()
    else:
        echo("No bond holds that text, unless operators declined it or blacked it out.")
        echo("A phrase matches whole words only, and never erased text.")
    for line in tree_lines(found, statuses):
        echo(line)
    if found.unconfirmed:
        echo(f"This may be incomplete: not all has been heard from {', '.join(found.unconfirmed)}.", "red", bold=True)
