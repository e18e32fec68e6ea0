"""Ask the bus and every worker whether they are ready."""

import asyncio
from contextlib import suppress
from itertools import chain
from typing import Final

import msgspec

from bondgate.bus.login import BUS
from bondgate.calls.caller import Caller
from bondgate.calls.trust import following_warnings
from bondgate.home.disk import file_system, used_bytes
from bondgate.home.trust_updates import edit_warnings
from bondgate_contracts.administration.warnings import trust_warnings
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import WORKERS, Role
from bondgate_contracts.wire.health import PROTOCOL_VERSION, GetHealth, GetVersion, PartHealth
from bondgate_contracts.wire.requests import upgrade_required
from bondgate_contracts.wire.usage import GetUsage, disk_warnings, stream_warnings

HEALTH_SECONDS: Final = 2.5


class Disk(Record, frozen=True):
    """The size of this home's files, and the free space beside its stores."""

    used_bytes: int
    free_bytes: int


class HealthReport(Record, frozen=True):
    """`warnings` says what needs attention soon. They do not affect `ready`."""

    ready: bool
    parts: dict[str, PartHealth]
    disk: Disk
    warnings: list[str]


class HealthCalls(Caller):
    async def health_report(self) -> HealthReport:
        """What `health()` gives, with this home's disk use and any warnings."""
        return await report_on(self, await self.health())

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
            cause = "which stops at a retired bond or a following home"
            reason = f"{parts[worker].reason}. It runs an older release, {cause}; upgrade it"
            parts[worker] = msgspec.structs.replace(parts[worker], reason=reason)
        elif worker in parts and self._bus.sealer.is_on and await is_outdated(self, worker):
            reason = (
                f"{worker} runs an older release, which drops sealed messages; upgrade it, or set `sealed_bus: off`"
            )
            parts[worker] = PartHealth(False, parts[worker].pid, worker, reason)
        return parts


async def report_on(caller: Caller, parts: dict[str, PartHealth]) -> HealthReport:
    disk, used = file_system(caller.home), await asyncio.to_thread(used_bytes, caller.home.path)
    answering = [each.name for each in caller.home.trust().having(*WORKERS) if _answers(parts.get(each.name))]
    of_workers = await asyncio.gather(*(_warnings_of(caller, each) for each in answering))
    warnings = [*disk_warnings("this home", disk), *edit_warnings(caller.home), *chain.from_iterable(of_workers)]
    with suppress(Refused):  # A part that needs a broken file reports it.
        home = caller.home
        warnings += trust_warnings(home.trust(), home.policies().values(), home.settings.trust_threshold)
    with suppress(Refused):
        warnings += await following_warnings(caller) if Role.REVOCATION in answering else []
    is_ready = all(part.ready for part in parts.values())
    return HealthReport(is_ready, parts, Disk(used, disk.free_bytes), list(dict.fromkeys(warnings)))


def _answers(part: PartHealth | None) -> bool:
    return part is not None and part.pid is not None and part.waiting_on != BUS


async def _warnings_of(caller: Caller, worker: str) -> list[str]:
    try:
        usage = await caller._ask(worker, GetUsage(), HEALTH_SECONDS)
    except BondgateError:
        return []
    own_disk = disk_warnings(worker, usage.disk) if worker in caller.home.remote() else []
    return [*own_disk, *stream_warnings(usage.streams), *usage.warnings]


async def is_outdated(caller: Caller, worker: str) -> bool:
    """Return whether a worker is known to run an older release."""
    try:
        return await caller._ask(worker, GetVersion(), HEALTH_SECONDS) < PROTOCOL_VERSION
    except BondgateError as error:
        return error.reason is Reason.UPGRADE_REQUIRED


async def require_upgraded(caller: Caller, worker: str) -> None:
    if await is_outdated(caller, worker):
        raise upgrade_required(worker)
