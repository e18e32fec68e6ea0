"""Print audit trail records as a table."""

from bondgate_apps.shared.narration import narrate, narrate_trail
from bondgate_apps.shared.terminal import echo, echo_table
from bondgate_apps.shared.times import local_time
from bondgate_contracts.audit.queries import TrailRecord
from bondgate_contracts.base.ids import short


def show_trail(records: list[TrailRecord]) -> None:
    if not records:
        echo("There are no such records.")
        return
    echo_table(
        ("record", "time", "bond", "what happened"),
        ((r.index, local_time(r.event.at), short(r.event.bond_id or ""), line) for r, line in narrate_trail(records)),
    )


def show_record(record: TrailRecord) -> None:
    event = record.event
    echo(f"{record.index}  {local_time(event.at)}  {short(event.bond_id or ''):8}  {narrate(event)}")
