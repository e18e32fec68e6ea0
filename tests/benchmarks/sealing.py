"""What does sealing add to a release and a read? Two homes run side by side, and take turns."""

import asyncio
from collections import defaultdict
from functools import partial

from benchmarks.rig import Times, running_rig, timed
from benchmarks.table import Table
from bondgate.home.edits import change_settings

SLOWDOWN_MAX = 1.1
ROUNDS = {1: 150, 10: 150, 500: 20}
"""By the number of items in the bond."""


async def sample(rig, size, times):
    await asyncio.sleep(0.03)  # The auditor finishes with the last bond.
    bond, took = await rig.release(size)
    times["Approval to live"].append(took)
    if size < 500:  # The starter policy allows no read of so much text.
        await asyncio.sleep(0.03)
        times["Read"].append(await timed(rig.people.gateway.read(bond)))


async def main():
    table = Table()
    async with (
        running_rig(partial(change_settings, sealed_bus="required")) as sealed,
        running_rig(partial(change_settings, sealed_bus="off")) as plain,
    ):
        for size, rounds in ROUNDS.items():
            times = {sealed: defaultdict(list), plain: defaultdict(list)}
            for n in range(rounds):
                for rig in (sealed, plain) if n % 2 else (plain, sealed):
                    await sample(rig, size, times[rig])
            for measure in times[sealed]:
                ours, beside = (Times.of([times[rig][measure]]) for rig in (sealed, plain))
                table.add(f"{measure}, {size} items", ours, beside, ours.p50 / beside.p50, at_most=SLOWDOWN_MAX)
    table.save("sealing.json")


if __name__ == "__main__":
    asyncio.run(main())
