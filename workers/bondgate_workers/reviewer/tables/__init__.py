"""All of the reviewer's SQL."""

from typing import Final

from bondgate_workers.reviewer.tables import (
    answers,
    bonds,
    comments,
    declines,
    editions,
    held,
    items,
    phrases,
    removals,
    retention,
    standing,
)
from bondgate_workers.storage.schema import SHARED_V2, Schema

SCHEMA: Final = Schema(
    bonds.SCHEMA + items.SCHEMA + standing.SCHEMA,
    on_new_epoch=(
        "UPDATE bonds SET outcome = 'ended by a restore' WHERE outcome IS NULL",
        "DELETE FROM standing",
        "DELETE FROM held",
        *editions.ON_NEW_EPOCH,
    ),
    migrations=[
        SHARED_V2
        + bonds.V2
        + held.V2
        + removals.V2
        + editions.V2
        + answers.V2
        + declines.V2
        + items.V2
        + comments.V2
        + phrases.V2
        + standing.V2
        + retention.V2
    ],
    ordered_tables=["approvals", "answers", "held"],
)
