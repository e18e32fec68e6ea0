"""The revocation worker's SQL. The log itself is in `storage/revocation_log.py`."""

from typing import Final

from bondgate_workers.revocation.tables import bundles, edges, orders
from bondgate_workers.storage.schema import SHARED_V2, Schema

SCHEMA: Final = Schema("", migrations=[SHARED_V2 + edges.V2 + orders.V2 + bundles.V2], ordered_tables=["edges"])
