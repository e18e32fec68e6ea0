"""The library's entry point."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from bondgate.bus.courier import kept_in_step
from bondgate.calls.actions import ActionCalls, PendingAction
from bondgate.calls.amendments import AmendmentCalls
from bondgate.calls.audit import AuditCalls
from bondgate.calls.collections import CollectionCalls
from bondgate.calls.gateway import GatewayCalls
from bondgate.calls.health import HealthCalls
from bondgate.calls.impact import ImpactCalls
from bondgate.calls.operator import OperatorCalls
from bondgate.calls.orgs import OrgCalls
from bondgate.calls.overview import OverviewCalls
from bondgate.calls.recall import RecallCalls
from bondgate.calls.service import ServiceCalls
from bondgate.calls.status import StatusCalls
from bondgate.calls.sync import SyncCalls
from bondgate.calls.trail_integrity import TrailCalls
from bondgate.calls.trust import TrustCalls
from bondgate.home import Home
from bondgate_contracts.bonds.queries import PendingBond
from bondgate_contracts.identity.trust import Role


class Gate(
    ServiceCalls,
    SyncCalls,
    OperatorCalls,
    AmendmentCalls,
    CollectionCalls,
    GatewayCalls,
    StatusCalls,
    RecallCalls,
    AuditCalls,
    TrailCalls,
    ActionCalls,
    OrgCalls,
    HealthCalls,
    OverviewCalls,
    TrustCalls,
    ImpactCalls,
):
    """One participant's calls. A call outside its role is refused as `not_permitted`."""

    async def pending(self) -> list[PendingBond | PendingAction]:
        """All that waits for an operator. A service gets its own bonds only."""
        return [*await self.pending_bonds(), *(await self.pending_actions() if self.role is Role.OPERATOR else ())]


@asynccontextmanager
async def connect(
    home: str | os.PathLike[str] | None = None,
    name: str = "service-1",
    *,
    passphrase: str | None = None,
    session: str | None = None,
) -> AsyncIterator[Gate]:
    """Act as `name`. The home is `home`, else `BONDGATE_HOME`, else the user's data directory.

    Gates that are given the same `session`, by default `BONDGATE_SESSION`, are one model session: what it reads through
    one gate limits what it does, and becomes the sources of what it submits, through any other.

    The bus is reached at the first call, and again at the next call after a loss.
    """
    place = Home(home, lambda _: passphrase) if passphrase else Home(home)
    async with opened(Gate(place, name, session)) as gate:
        yield gate


@asynccontextmanager
async def opened(gate: Gate) -> AsyncIterator[Gate]:
    """Use a gate, and close it. Meanwhile a following home takes its updates."""
    async with aclosing(gate), kept_in_step(gate.home, gate.name, gate._bus):
        yield gate
