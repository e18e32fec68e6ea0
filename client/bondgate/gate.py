"""The library's entry point."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from bondgate.gateway import GatewayCalls
from bondgate.health import HealthCalls
from bondgate.home import Home
from bondgate.operator import OperatorCalls
from bondgate.recall import RecallCalls
from bondgate.service import ServiceCalls


class Gate(ServiceCalls, OperatorCalls, RecallCalls, GatewayCalls, HealthCalls):
    """One participant's calls. A call outside its role is refused as `not_permitted`."""


@asynccontextmanager
async def connect(home: str | os.PathLike[str] | None = None, name: str = "service-1") -> AsyncIterator[Gate]:
    """Act as `name`. The home is `home`, else `BONDGATE_HOME`, else the user's data directory.

    The bus is reached at the first call, and again at the next call after a loss.
    """
    async with aclosing(Gate(Home(home), name)) as gate:
        yield gate
