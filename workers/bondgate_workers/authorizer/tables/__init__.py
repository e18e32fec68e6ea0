"""All of the authorizer's SQL."""

from typing import Final

from bondgate_workers.authorizer.tables import actions, orgs
from bondgate_workers.storage.schema import SHARED_V2, Schema

SCHEMA: Final = Schema(
    actions.SCHEMA,
    on_new_epoch=("DELETE FROM blocks", "DELETE FROM requests", "DELETE FROM grants"),
    migrations=[SHARED_V2 + actions.V2 + orgs.V2],
)
