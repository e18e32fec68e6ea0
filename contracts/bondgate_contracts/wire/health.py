"""Health and progress queries, which every worker answers."""

from typing import Final

from bondgate_contracts.base.encoding import BondId, Count, Record
from bondgate_contracts.identity.trust import Name, Role
from bondgate_contracts.wire.requests import Query


class PartHealth(Record, frozen=True):
    ready: bool
    pid: int | None
    waiting_on: str | None = None
    reason: str | None = None


class GetHealth(Query[dict[str, PartHealth]], frozen=True):
    askers = frozenset(Role)
    allows_revoked_key = True
    is_urgent = True
    is_sealed = False


class Progress(Record, frozen=True):
    """How many events a worker has committed."""

    worker: Name
    series: BondId
    events: Count


class GetProgress(Query[Progress], frozen=True):
    pass


class CatchUp(Query[None], frozen=True):
    """Wait, for a few seconds at most, until the worker has handled what is in its stream now."""


PROTOCOL_VERSION: Final = 2


class GetVersion(Query[int], frozen=True):
    """Get the worker's `PROTOCOL_VERSION`. Release 0.1.0, which is version 1, does not know this query."""

    askers = frozenset(Role)
    is_sealed = False
