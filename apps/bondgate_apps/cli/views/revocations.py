"""Print the result of a revocation or a retirement."""

import msgspec

from bondgate.calls.recall import Confirmation
from bondgate.gate import Gate
from bondgate_apps.cli.output import print_json
from bondgate_apps.shared.id_lists import IDS_SHOWN, some_of
from bondgate_apps.shared.siblings import Siblings, live_siblings
from bondgate_apps.shared.terminal import echo
from bondgate_apps.shared.times import local_time
from bondgate_contracts.base.errors import BondgateError


async def also_live(gate: Gate, done: Confirmation) -> Siblings:
    """Return the other live bonds that share a text with the named one. It is only a hint, so a failure gives none."""
    try:
        return await live_siblings(gate, done)
    except BondgateError:
        return Siblings()


def print_confirmation(done: Confirmation, siblings: Siblings) -> None:
    print_json(msgspec.to_builtins(done) | {"also_live": [*siblings.live, *siblings.unknown]})


def show_unknown_siblings(siblings: Siblings) -> None:
    if siblings.unknown:
        bonds = some_of(siblings.unknown, IDS_SHOWN)
        echo(f"The same items may be live in bonds whose state cannot be looked up: {bonds}.", "yellow")


def show_receivers(done: Confirmation) -> None:
    echo(f"Confirmed by: {', '.join(done.confirmed) or 'no receiver'}.")
    if done.unconfirmed:
        echo(f"Not confirmed by: {', '.join(done.unconfirmed)}.", "red")
        echo(f"A receiver that does not hear of it stops serving anyway, by {local_time(done.stopped_by)}.")
    if done.outdated:
        echo(
            f"These run an older release, and serve nothing until you upgrade them: {', '.join(done.outdated)}.",
            "red",
            bold=True,
        )
