"""`make bench`: the pipeline beside the original's method. docs/speed.md has the method and the figures."""

import argparse
import asyncio
import random
import statistics
import subprocess
import sys

from mcp import Client, StdioServerParameters

from benchmarks import yardsticks
from benchmarks.rig import Times, clocked, cpu_seconds, prose, running_rig, sampled, timed
from benchmarks.table import Table
from bondgate_apps.shared.launch import bondgate_command
from support.commands import cli
from support.samples import fails

# From an approval's request to the receiver's commit: reviewer, filter, signer and receiver.
ON_THE_PATH = {"round trip": 0.5, "stream hop": 3, "policy run": 2, "commit": 2, "sign": 10, "verify": 12}
RECEIVERS = ["receiver-1", "receiver-2", "receiver-3"]
DESCENDANTS = 1000


async def mcp_read(rig):
    bond, _ = await rig.release()
    rig.stop()
    await asyncio.sleep(5)  # The rig's own wait at the receiver runs out.
    program, *arguments = bondgate_command("mcp", "--home", rig.home.path)
    async with Client(StdioServerParameters(command=program, args=arguments)) as model:
        assert not (await model.call_tool("context_read", {"bond_id": bond})).is_error
        times = await sampled(lambda: timed(model.call_tool("context_read", {"bond_id": bond})), 200)
    rig.start()
    return times


async def as_a_caller(rig):
    """An operator's `approve`, which fetches and verifies the candidate, and then the service's `wait`."""
    bond = await rig.people.submit(*prose(10))
    await asyncio.sleep(0.02)

    async def release():
        await rig.people.operator.approve(bond, "all")
        assert (await rig.people.service.wait(bond)).state == "live"

    return await timed(release())


async def list_by_state(table):
    """Nothing is rejected, so the list is empty."""
    times = {}
    async with running_rig() as rig:
        for bonds in (1000, 10_000):
            await rig.flood(bonds - rig.count)
            first = await timed(rig.people.operator.statuses("rejected"))
            print(f"The first list right after {bonds:,} bonds, which waits for their states: {first:.2f} s")
            await asyncio.sleep(10)
            times[bonds] = await sampled(lambda: timed(rig.people.operator.statuses("rejected")), 100)
    small, large = times.values()
    table.add("`list --state`, 10,000 over 1,000", large, small, large.p50 / small.p50, at_most=1.5)


async def confirmed_revocation(rig, bond, descendants=()):
    """Return the time until every receiver has confirmed."""

    async def revoke():
        done = await rig.people.operator.revoke(bond, force=True)
        assert (done.confirmed, sorted(done.bonds)) == (RECEIVERS, sorted([bond, *descendants]))

    return await timed(revoke())


async def revocation(rig):
    async def once():
        bond, _ = await rig.release()
        await rig.people.live_at(bond, *RECEIVERS)
        return await confirmed_revocation(rig, bond)

    return await sampled(once, 30)


async def family(rig):
    """Return a live bond and its live descendants, which all have ten items.

    A third derive from the bond itself, a third form one chain, and a third each derive from two of the others.
    """
    root, _ = await rig.release()
    bonds, chain, choices, room = [root], root, random.Random(1), asyncio.Semaphore(32)

    async def approve(bond):
        await rig.people.operator.approve(bond, "all")
        room.release()

    async with asyncio.TaskGroup() as approvals:
        for n in range(DESCENDANTS):
            await room.acquire()
            sources = [[root], [chain], choices.choices(bonds, k=2)][n % 3]
            bonds.append(await rig.people.submit(*prose(10), derived_from=sources))
            chain = bonds[-1] if n % 3 == 1 else chain
            approvals.create_task(approve(bonds[-1]))
    for bond in bonds:
        await rig.people.live_at(bond, *RECEIVERS)
    return root, bonds[1:]


async def cascade(rig):
    runs = []
    for _ in range(3):
        root, descendants = await family(rig)
        await asyncio.sleep(2)  # The workers clear their outboxes.
        runs.append([await confirmed_revocation(rig, root, descendants)])
        with fails("revoked"):
            await rig.people.gateway.read(descendants[-1])
    print("Each revocation with descendants, ms:", ", ".join(f"{took * 1000:.0f}" for (took,) in runs))
    return Times.of(runs)


async def idle_percent(rig):
    """Before the load, whose message ids the bus goes on expiring for two minutes."""
    await rig.release()
    rig.stop()
    await asyncio.sleep(6)
    before = cpu_seconds(rig.processes())
    await asyncio.sleep(18)
    used = cpu_seconds(rig.processes()) - before
    rig.start()
    return used / 18 * 100


async def whole_process(*command):
    """In a thread, so that the rig's watcher goes on getting its answers however long this takes."""
    return await asyncio.to_thread(clocked, lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), 5)


async def main(measures):
    table, revoked, more = Table(), None, {}
    if "kernel" in measures:
        ours, theirs = yardsticks.kernel_and_tenuo()
        table.add("Kernel against Tenuo", ours, theirs, ours.p50 / theirs.p50, at_most=1)
    if "cascade" in measures or "pipeline" in measures:
        async with running_rig() as rig:  # A home of its own: three receivers would each take in the pipeline's flood.
            for name in RECEIVERS[1:]:
                (await asyncio.to_thread(cli, "add", "receiver", name, "--home", rig.home.path)).ok
            revoked = await revocation(rig)
            if "cascade" in measures:
                ours = await cascade(rig)
                table.add(
                    f"Revocation with {DESCENDANTS:,} descendants", ours, revoked, ours.p50 / revoked.p50, at_most=20
                )
    if "list" in measures:
        await list_by_state(table)
    if "pipeline" in measures:
        more = await pipeline(table, revoked)
    table.save("bench.json", **more)


async def pipeline(table, revoked):
    async with running_rig() as rig:
        idle = await idle_percent(rig)
        table.add("Idle, % of a core", f"{idle:.2f}", "", idle, at_most=1)
        baseline, steps = yardsticks.Baseline(rig.home), await yardsticks.steps(rig.home)
        floor = sum(steps[name] * count for name, count in ON_THE_PATH.items())
        ten = await rig.latency(10, 100)
        for size, ours, count, target in ((10, ten, 3, 15), (100, await rig.latency(100, 20), 1, 80)):
            theirs = await asyncio.to_thread(clocked, lambda size=size: baseline.hand_over(size), count)
            table.add(f"Approval to live, {size} items", ours, theirs, theirs.p50 / ours.p50, at_least=target)
            if size == 10:
                seen = await sampled(lambda: as_a_caller(rig), 100)
                table.add("`approve` and then `wait`", seen, theirs, theirs.p50 / seen.p50, at_least=18)
                table.add("10 items over the floor", ten, f"{floor * 1000:.3g} ms", ten.p50 / floor, at_most=1.5)
        small, large = await rig.latency(50, 20), await rig.latency(500, 5)
        table.add("500 items against 50", large, small, large.p50 / small.p50, at_most=8)
        table.add("Revocation at three receivers", revoked, ten, revoked.p50 / ten.p50, at_most=1)
        read, parts = await mcp_read(rig), steps["empty MCP call"] + steps["round trip"] + steps["commit"]
        table.add("MCP read of 10 items", read, f"{parts * 1000:.3g} ms", read.p50 / parts, at_most=2)
        bond, _ = await rig.release()
        ours = await whole_process(*bondgate_command("status", bond, "--home", rig.home.path))
        theirs = await whole_process(sys.executable, "-c", "import nats, msgspec")
        table.add("`bondgate status` as a process", ours, theirs, ours.p50 / theirs.p50, at_most=3)
        theirs = await asyncio.to_thread(baseline.per_second)
        rate = statistics.median([await rig.flood(1000) for _ in range(3)])
        table.add("Ten-item bonds a second", f"{rate:.0f}", f"{theirs:.2f}", rate / theirs, at_least=50)
        loaded = Times.of([await rig.paced(rate / 2, 8) for _ in range(3)])
        table.add("At half that load, over unloaded", loaded, ten, loaded.p50 / ten.p50, at_most=3)
        table.add("Its p99 against its p50", loaded, "", loaded.p99 / loaded.p50, at_most=3)
        resident, proportional = rig.megabytes()
        table.add(
            "Memory of all processes, MB", f"{proportional:.0f} (RSS {resident:.0f})", "", proportional, at_most=350
        )
    print("Steps alone, ms:", ", ".join(f"{name} {seconds * 1000:.3g}" for name, seconds in steps.items()))
    print(
        f"Floor for 10 items: {floor * 1000:.3g} ms =", " + ".join(f"{n} x {name}" for name, n in ON_THE_PATH.items())
    )
    return {"steps": steps, "floor": floor}


if __name__ == "__main__":
    parser, everything = argparse.ArgumentParser(description=__doc__), ["kernel", "cascade", "list", "pipeline"]
    parser.add_argument("--only", action="append", choices=everything, help="take only these measures; repeatable")
    asyncio.run(main(parser.parse_args().only or everything))
