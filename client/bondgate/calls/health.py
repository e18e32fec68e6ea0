"""Ask the bus and every worker whether they are ready."""

import asyncio
from typing import Final

import msgspec

from bondgate.bus.login import BUS
from bondgate.calls.caller import Caller
from bondgate_contracts.base.errors import BondgateError, Reason, Unavailable
from bondgate_contracts.identity.trust import WORKERS, Role
from bondgate_contracts.wire.health import PROTOCOL_VERSION, GetHealth, GetVersion, PartHealth
from bondgate_contracts.wire.requests import upgrade_required

HEALTH_SECONDS: Final = 2.5


class HealthCalls(Caller):
    async def health(self) -> dict[str, PartHealth]:
        """The bus, each worker, and the policy engine of each worker that answers."""
        workers = [each.name for each in self.home.trust().having(*WORKERS)]
        try:
            await self._bus.ping()
        except Unavailable as error:
            return dict.fromkeys([BUS, *workers], PartHealth(False, None, BUS, str(error)))
        reports = await asyncio.gather(*map(self._health_of, workers))
        return {BUS: PartHealth(True, None)} | {name: part for each in reports for name, part in each.items()}

    async def _health_of(self, worker: str) -> dict[str, PartHealth]:
        try:
            parts = await self._ask(worker, GetHealth(), HEALTH_SECONDS)
        except BondgateError as error:
            waiting_on = error.waiting_on if isinstance(error, Unavailable) else worker
            return {worker: PartHealth(False, None, waiting_on, str(error).removesuffix("; see `bondgate health`"))}

        if worker in parts and parts[worker].waiting_on == Role.REVOCATION and await is_outdated(self, worker):
            reason = f"{parts[worker].reason}. It runs an older release, which stops at a retired bond; upgrade it"
            parts[worker] = msgspec.structs.replace(parts[worker], reason=reason)
        return parts


async def is_outdated(caller: Caller, worker: str) -> bool:
    """Return whether a worker is known to run an older release."""
    try:
        return await caller._ask(worker, GetVersion(), HEALTH_SECONDS) < PROTOCOL_VERSION
    except BondgateError as error:
        return error.reason is Reason.UPGRADE_REQUIRED


async def require_upgraded(caller: Caller, worker: str) -> None:
    if await is_outdated(caller, worker):
        raise upgrade_required(worker)
