"""`make bench-gateway`: an allowed call through the gateway, beside the same call through FastMCP's plain proxy."""

import asyncio
import json
import sys
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
from mcp import Client, StdioServerParameters

from benchmarks.rig import Times, running_rig, timed
from benchmarks.table import Table
from bondgate_apps.shared.launch import bondgate_command
from support.deployment import eventually

ECHO_SERVER = """
from mcp.server import MCPServer
server = MCPServer("echo")
@server.tool()
async def echo(text: str) -> str:
    return text
server.run("stdio")
"""
PROXY = """
import json, sys
from fastmcp.server import create_proxy
create_proxy(json.loads(sys.argv[1])).run("stdio", show_banner=False, log_level="ERROR")
"""
SERVERS = {"mcpServers": {"notes": {"command": sys.executable, "args": ["-c", ECHO_SERVER]}}}
RULE = {"action": "notes__echo", "when": {"text": {"matches": "[A-Za-z .]+"}}}
ARGUMENTS = {"text": "The ferry leaves from the north pier."}
MODES = {"legacy": "handshake", "auto": "stateless"}
RUNS, TURNS, CALLS = 3, 4, 20


async def connect(stack, mode, command, tool):
    """Return a function that makes the call once, and gives its time."""
    program, *arguments = command
    server = StdioServerParameters(command=program, args=arguments, env={"FASTMCP_CHECK_FOR_UPDATES": "off"})
    client = await stack.enter_async_context(Client(server, mode=mode))

    async def listed():
        return tool in [each.name for each in (await client.list_tools()).tools]

    async def call():
        assert (await client.call_tool(tool, ARGUMENTS)).content[0].text == ARGUMENTS["text"]

    await eventually(listed)
    assert (client.protocol_version == "2026-07-28") == (mode == "auto"), "it was slow to start; try an idle machine"
    for _ in range(10):
        await call()
    return lambda: timed(call())


def cpu_seconds(parts):
    """By the scheduler's count, since the usual figures come in ticks of 10 ms."""
    used = Counter()
    for pid, part in parts.items():
        used[part] += sum(int(stat.read_text().split()[0]) for stat in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return Counter({part: nanoseconds / 1e9 for part, nanoseconds in used.items()})


def part_of(process):
    if process == psutil.Process():
        return "client"
    command = process.cmdline()
    if (title := " ".join(command).split())[:2] == ["bondgate", "worker"]:
        return title[2]
    parts = {ECHO_SERVER: "server", PROXY: "proxy", "--guard": "gateway"}
    return next((part for word, part in parts.items() if word in command), process.name())


async def compare(rig, mode, servers_file):
    """The routes take turns, so that a change in the machine's speed meets them all."""
    guard = ("--home", rig.home.path, "--agent", "bot", "--guard", "bench", "--servers", servers_file)
    routes = {
        "direct": ([sys.executable, "-c", ECHO_SERVER], "echo"),
        "proxy": ([sys.executable, "-c", PROXY, json.dumps(SERVERS)], "echo"),
        "gateway": (bondgate_command("mcp", *guard), "notes__echo"),
    }
    async with AsyncExitStack() as stack:
        calls = {name: await connect(stack, mode, *route) for name, route in routes.items()}
        runs, cpu = {name: [[] for _ in range(RUNS)] for name in calls}, {name: Counter() for name in calls}
        processes = {psutil.Process(), *psutil.Process().children(recursive=True), *rig.processes()}
        parts = {process.pid: part_of(process) for process in processes}
        for turn in range(RUNS * TURNS):
            for name, call in calls.items():
                before = cpu_seconds(parts)
                runs[name][turn // TURNS] += [await call() for _ in range(CALLS)]
                await asyncio.sleep(0.05)  # The auditor finishes with these calls.
                cpu[name] += cpu_seconds(parts) - before
    each_call = {
        name: {part: seconds / (RUNS * TURNS * CALLS) for part, seconds in used.most_common()}
        for name, used in cpu.items()
    }
    return {name: Times.of(each) for name, each in runs.items()}, each_call


async def main():
    table, details, notes = Table(), {}, []
    async with running_rig() as rig:
        rig.stop()
        await rig.people.operator.put_policy({"policy_id": "bench", "rules": [RULE]})
        (servers_file := rig.home.path / "bench-servers.json").write_text(json.dumps(SERVERS))
        for mode, protocol in MODES.items():
            times, cpu = await compare(rig, mode, servers_file)
            ours, theirs = times["gateway"], times["proxy"]
            table.add(f"Guarded call against FastMCP, {protocol}", ours, theirs, ours.p50 / theirs.p50, at_most=2)
            details[protocol] = {"direct": times["direct"].p50, "cpu": cpu}
            notes.append(f"With no proxy, {protocol}: {times['direct']}")
            for name in ("gateway", "proxy"):
                parts = [f"{part} {seconds * 1000:.2f}" for part, seconds in cpu[name].items() if seconds > 1e-4]
                notes.append(f"  CPU for a call through the {name}, ms: {', '.join(parts)}")
    print(*notes, sep="\n")
    table.save("bench-gateway.json", **details)


if __name__ == "__main__":
    asyncio.run(main())
