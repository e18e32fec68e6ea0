"""What each process of a default home spends: CPU time when idle, for a bond and for a read, and memory."""

import asyncio
from collections import defaultdict

import psutil
from mcp import Client, StdioServerParameters

from benchmarks.rig import cpu_seconds, running_rig
from bondgate_apps.shared.launch import bondgate_command

CLIENTS, GATEWAY = "The benchmark's clients", "`bondgate mcp`"


def parts_of(rig):
    parts = defaultdict(list)
    for each in rig.processes():
        words = " ".join(each.cmdline()).split()
        is_python = "bondgate_apps" in words
        parts[words[2] if words[1] == "worker" else "`up` and its fork server" if is_python else each.name()] += [each]
    return parts


def megabytes(parts):
    return {name: sum(each.memory_full_info().pss for each in members) / 1e6 for name, members in parts.items()}


async def spent(parts, work, scale):
    before = {name: cpu_seconds(members) for name, members in parts.items()}
    await work
    return {name: (cpu_seconds(members) - before[name]) * scale for name, members in parts.items()}


async def repeat(call, count):
    for _ in range(count):
        await call()
        await asyncio.sleep(0.02)


async def main():
    async with running_rig() as rig:
        bond, _ = await rig.release()
        home, columns = parts_of(rig), {}
        everyone = home | {CLIENTS: [psutil.Process()]}
        rig.stop()
        await asyncio.sleep(6)
        columns["MB at the start"] = megabytes(home)
        columns["Idle, % of a core"] = await spent(home, asyncio.sleep(20), 100 / 20)
        program, *arguments = bondgate_command("mcp", "--home", rig.home.path)
        async with Client(StdioServerParameters(command=program, args=arguments)) as model:
            reads = repeat(lambda: model.call_tool("context_read", {"bond_id": bond}), 300)
            columns["An MCP read, ms"] = await spent(
                everyone | {GATEWAY: psutil.Process().children()}, reads, 1000 / 300
            )
        rig.start()
        columns["A bond alone, ms"] = await spent(everyone, repeat(rig.release, 300), 1000 / 300)
        columns["A bond in a flood, ms"] = await spent(everyone, rig.flood(3000), 1000 / 3000)
        await asyncio.sleep(6)
        columns["MB after it"] = megabytes(home)
    print("| Process |", " | ".join(columns), "|")
    for name in [*everyone, GATEWAY]:
        print(f"| {name} |", " | ".join(f"{each[name]:.2f}" if name in each else "" for each in columns.values()), "|")
    print("| In all |", " | ".join(f"{sum(each.values()):.2f}" for each in columns.values()), "|")


if __name__ == "__main__":
    asyncio.run(main())
