"""All of the auditor's SQL."""

from typing import Final

from bondgate_workers.auditor.tables import archives, bonds, change_sets, records, states, tasks, tree
from bondgate_workers.storage.schema import SHARED_V2, Schema

SCHEMA: Final = Schema(
    records.SCHEMA + tree.SCHEMA + bonds.SCHEMA,
    progress="SELECT COALESCE(MAX(position), 0) FROM events",
    migrations=[SHARED_V2 + records.V2 + tree.V2 + archives.V2 + bonds.V2 + change_sets.V2 + tasks.V2 + states.V2],
    ordered_tables=["rests"],
)
