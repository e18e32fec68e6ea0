"""While one participant floods a worker, how long do another's read, release and revocation take?

Each flood runs in a process of its own, and sends its next request as soon as one is answered or refused.
"""

import argparse
import asyncio
import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.rig import Times, prose, running_rig, timed
from benchmarks.table import Table
from bondgate import BondgateError, Gate
from bondgate.home import Home
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.config.home_policies import add_policy
from bondgate_deploy.homes.participants import add_participant
from support.samples import write_policy

SLOWDOWN_MAX, MEGABYTES_MAX = 5, 300
# By name: the participant, the call, its items of 10 kB, the calls at once, and the number of connections.
FLOODS = {
    "reads": ("gateway-2", "read", 100, 200, 1),
    "previews": ("service-2", "preview", 500, 32, 1),
    "previews-apart": ("service-2", "preview", 500, 32, 32),
    "submits": ("service-2", "submit", 500, 32, 1),
    "medium-reads": ("gateway-2", "read", 20, 200, 1),
    "small-reads": ("gateway-2", "read", 1, 200, 1),
}


def large_items(count):
    text = " ".join(each.text for each in prose(40))[:9_900]
    return [Item(f"item-{n}", "fact", "general", ["technical"], f"{n} {text}") for n in range(count)]


async def flood(home, name, bond):
    """Run until standard input is closed, and then print how the calls ended."""
    participant, call, count, at_once, connections = FLOODS[name]
    gates, items, outcomes = [Gate(home, participant) for _ in range(connections)], large_items(count), Counter()

    async def keep_calling(gate):
        while True:
            try:
                await (gate.read(bond) if call == "read" else getattr(gate, call)(items, policy_id="large"))
                outcomes["answered"] += 1
            except BondgateError as error:
                outcomes[error.reason] += 1

    calling = asyncio.gather(*(keep_calling(gates[n % connections]) for n in range(at_once)))
    print(flush=True)
    await asyncio.to_thread(sys.stdin.read)
    print(json.dumps(outcomes), flush=True)
    os._exit(int(calling.done()))  # nats-py can swallow a cancellation, so the calls are not asked to stop.


async def others_times(rig, seconds):
    """Release, read and revoke one-item bonds for a while."""
    times, until = {"read": [], "release": [], "revocation": []}, time.monotonic() + seconds
    while time.monotonic() < until:
        await asyncio.sleep(0.05)
        started = time.perf_counter()
        bond, _ = await rig.release(1)
        times["release"].append(time.perf_counter() - started)
        await asyncio.sleep(0.05)
        times["read"].append(await timed(rig.people.gateway.read(bond, session=bond)))
        await asyncio.sleep(0.05)
        times["revocation"].append(await timed(rig.people.operator.revoke(bond)))
    return {measure: Times.of([each]) for measure, each in times.items()}


def peak_megabytes(rig):
    """The highest resident size that any worker has had."""
    workers = [each for each in rig.processes() if " ".join(each.cmdline()).startswith("bondgate worker")]
    lines = (line for each in workers for line in Path(f"/proc/{each.pid}/status").read_text().splitlines())
    return max(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


async def measure_flood(rig, name, seconds, table):
    idle = await others_times(rig, seconds / 2)
    bond = await rig.people.live(*large_items(min(100, FLOODS[name][2])), policy_id="large")
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "benchmarks.overload", "--flood", name, "--home", rig.home.path, "--bond", bond),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        await child.stdout.readline()
        await asyncio.sleep(0.5)
        flooded = await others_times(rig, seconds)
    finally:
        outcomes, _ = await child.communicate(b"")
        print(f"{name}: the flood's calls ended as {outcomes.decode().strip()}")
    for measure, times in flooded.items():
        table.add(f"{name}: {measure}", times, idle[measure], times.p50 / idle[measure].p50, at_most=SLOWDOWN_MAX)
    peak = peak_megabytes(rig)
    table.add(f"{name}: largest worker", f"{peak:.0f} MB", f"{MEGABYTES_MAX} MB", peak / MEGABYTES_MAX, at_most=1)


def prepare(home):
    add_participant(home, Role.GATEWAY, "gateway-2", receiver="receiver-1")
    add_participant(home, Role.SERVICE, "service-2")
    tools = [{"name": "context_read", "allow": True, "max_bytes": 2**20}]
    add_policy(home, write_policy(home.path, "large", purpose="large", tools=tools))


async def main(names, seconds):
    table = Table()
    for name in names:
        async with running_rig(prepare) as rig:
            await measure_flood(rig, name, seconds, table)
    table.save("overload.json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=FLOODS)
    parser.add_argument("--seconds", type=float, default=16)
    for hidden in ("--flood", "--home", "--bond"):
        parser.add_argument(hidden, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.flood:
        asyncio.run(flood(Home(options.home), options.flood, options.bond))
    else:
        asyncio.run(main(options.only or FLOODS, options.seconds))
