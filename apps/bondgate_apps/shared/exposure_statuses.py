"""Look up the states and titles that label the bonds of an exposure report."""

import asyncio
from typing import Final

from bondgate.calls.exposure import Exposure
from bondgate.gate import Gate
from bondgate_apps.shared.optional import optional_result
from bondgate_contracts.audit.status import BondStatus

_STATUSES_MAX: Final = 100


async def statuses_in(gate: Gate, report: Exposure | None) -> dict[str, BondStatus]:
    bond_ids = report.bonds[:_STATUSES_MAX] if report else []
    found = await asyncio.gather(*(optional_result(gate.status(each)) for each in bond_ids))
    return {each.value.bond_id: each.value for each in found if each.value}
