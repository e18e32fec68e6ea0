"""Model sessions that span an MCP host's entries, with the official client and real processes."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager
from unittest.mock import patch

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from bondgate import Gate
from bondgate_apps.mcp.sessions import session_of_entry, shared_session
from bondgate_apps.shared.launch import bondgate_command
from support.commands import cli, process
from support.deployment import eventually, processes_of
from support.programs import serving
from support.samples import refusal, word

TOOL_SERVER = """
from mcp.server import MCPServer

server = MCPServer("tools")


@server.tool()
def restart() -> str:
    return "restarted"


server.run("stdio")
"""
# Joins as an entry once a line arrives, prints its session, and stays until its input ends.
MEMBER = """
import sys
from bondgate.home import Home
from bondgate_apps.mcp.sessions import shared_session

print("ready", flush=True)
sys.stdin.readline()
with shared_session(Home(sys.argv[1]), "bot", sys.argv[2:]) as session:
    print(session, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
async def guard(action_policy, tmp_path):
    """The options of an entry that guards a server with one tool, `restart`."""
    (script := tmp_path / "tools.py").write_text(TOOL_SERVER)
    return "--guard", await action_policy(), "--", sys.executable, script


async def call(model, tool, **arguments):
    result = await model.call_tool(tool, arguments)
    return refusal(result) if result.is_error else result.structured_content


async def propose(model):
    return await call(model, "context_propose", items=[f"Moor at the pier {word()}."], policy_id="starter")


async def sources_of(people, proposal):
    return (await people.operator.show(proposal["bond_id"])).sources


@asynccontextmanager
async def over_http(url, token):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http)) as model,
    ):
        yield model


def start_members(home, *entries):
    """Start a process for each entry, and let them all join at once."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    members = [subprocess.Popen([sys.executable, "-c", MEMBER, home.path, entry], **pipes) for entry in entries]
    assert [each.stdout.readline() for each in members] == ["ready\n"] * len(members)
    for each in members:
        print(file=each.stdin, flush=True)
    return [(each, each.stdout.readline().strip()) for each in members]


def kill(members):
    for member, _ in members:
        member.kill()
        member.communicate()


# The rule


def test_an_entry_joins_the_newest_session_of_its_agent_that_lacks_it(home):
    def join(stack, entry, agent="bot", parent=1):
        with patch("os.getppid", return_value=parent):
            return stack.enter_context(shared_session(home, agent, [entry]))

    with ExitStack() as stack:
        older, newer = join(stack, "read"), join(stack, "read", parent=2)
        assert older != newer
        assert join(stack, "act", parent=3) == max(older, newer)
        assert join(stack, "mail", parent=1) == older
        assert join(stack, "mail", parent=1) == newer
        assert join(stack, "mail") not in (older, newer)
        assert join(stack, "other", agent="../someone else") not in (older, newer)
        assert not [path for path in home.run_folder.rglob("*") if "someone" in str(path) or "mail" in path.name]
    assert list((home.run_folder / "mcp").iterdir()) == []


@pytest.mark.parametrize("order", [1, -1], ids=["gateway first", "gateway last"])
def test_g9_a_wrapped_hosts_entries_share_a_session_whatever_their_agents(home, capsys, order):
    def join(stack, agent, parent=1):
        with patch("os.getppid", return_value=parent):
            return stack.enter_context(shared_session(home, agent, [agent], "planner", is_wrapped=agent == "cursor"))

    with ExitStack() as stack:
        [session] = {join(stack, agent) for agent in ["cursor", "planner"][::order]}
        assert join(stack, "writer") == session
        assert join(stack, "in-another-host", parent=2) != session
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("parent", [os.getppid(), 0], ids=["same parent", "through a launcher"])
def test_g9_a_wrapped_entry_prefers_its_own_agents_session(home, capsys, parent):
    with ExitStack() as stack:
        with patch("os.getppid", return_value=parent):
            own = stack.enter_context(shared_session(home, "cursor", ["read"]))
        time.sleep(0.002)  # Ids sort by the millisecond, and the newest would otherwise win.
        with (
            shared_session(home, "planner", ["plan"]),
            shared_session(home, "cursor", ["act"], is_wrapped=True) as joined,
        ):
            assert joined == own
    assert "give them the same --agent" in capsys.readouterr().err


def test_g9_an_entry_warns_if_its_hosts_wrapped_entry_has_joined_another_host(home, capsys):
    with ExitStack() as stack:
        with patch("os.getppid", return_value=0):
            stack.enter_context(shared_session(home, "bot", ["read"]))
        stack.enter_context(shared_session(home, "bot", ["act"], is_wrapped=True))
        stack.enter_context(shared_session(home, "bot", ["read"]))
    assert "share no model session" in capsys.readouterr().err


@pytest.mark.home
def test_simultaneous_starts_pair_up_and_killed_ones_leave_nothing(home):
    members = start_members(home, "read", "act", "read", "act")
    try:
        first, second, third, fourth = (session for _, session in members)
        assert {first, third} == {second, fourth}
        assert first != third
    finally:
        kill(members)
    with shared_session(home, "bot", ["mail"]) as session:
        assert session not in (first, third)
        assert len(list((home.run_folder / "mcp").iterdir())) == 1


def test_a_home_that_cannot_be_written_gives_a_warning_and_a_session_of_its_own(home, capsys):
    shutil.rmtree(home.run_folder)
    home.run_folder.write_text("A file in the folder's place stops even root from writing.")
    with shared_session(home, "bot", ["read"]) as first, shared_session(home, "bot", ["act"]) as second:
        assert first != second
    assert capsys.readouterr().err.count("give them the same --session") == 2


async def test_a_service_without_a_gateway_key_has_a_session_only_if_it_is_named(home):
    home.key_file("gateway-1").unlink()
    async with aclosing(Gate(home, "service-1")) as gate:
        with session_of_entry(gate, None, None, []) as (_, may_have_read):
            assert not may_have_read
        with session_of_entry(gate, None, "chat-7", []) as (session, may_have_read):
            assert (session.id, may_have_read) == ("chat-7", True)


# Entries of a host


async def test_g10_a_read_through_one_entry_stops_the_guarded_calls_of_another(people, live, guard):
    bond, agent = await people.live(), word()
    async with live.mcp("--agent", agent) as reader, live.mcp("--agent", agent, *guard) as tools:
        await call(reader, "context_read", bond_id=bond)
        assert await call(tools, "restart") == {"result": "restarted"}
        await people.operator.revoke(bond)
        assert await call(tools, "restart") == "session_tainted"
    found = live.json("exposure", bond).ok.json
    (read,), (action,) = found["reads"], found["actions"]
    assert (action["action"], action["agent"], action["session"]) == ("restart", agent, read["session"])


async def test_g10_a_second_copy_of_an_entry_is_a_second_conversation(people, live):
    bond, other, agent = await people.live(), await people.live(), word()
    async with live.mcp("--agent", agent) as first, live.mcp("--agent", agent) as second:
        await call(first, "context_read", bond_id=bond)
        await people.operator.revoke(bond)
        assert await call(first, "context_read", bond_id=other) == "session_tainted"
        assert (await call(second, "context_read", bond_id=other))["bond_id"] == other


async def test_g10_a_session_lasts_until_its_last_process_is_killed(people, live, guard):
    bond, other, agent = await people.live(), await people.live(), word()

    async def kill_entries(*marks):
        def running():
            return [each for each in processes_of(agent) if set(marks) <= set(each.info["cmdline"])]

        for each in running():
            each.send_signal(signal.SIGKILL)
        await eventually(lambda: not running())

    async with AsyncExitStack() as stack:
        start = stack.enter_async_context
        reader, tools = (
            await start(live.mcp("--agent", agent, "--as", "gateway-1")),
            await start(live.mcp("--agent", agent, *guard)),
        )
        await call(reader, "context_read", bond_id=bond)
        await people.operator.revoke(bond)
        await kill_entries("--as")
        assert await call(tools, "restart") == "session_tainted"
        restarted = await start(live.mcp("--agent", agent, "--as", "gateway-1"))
        assert await call(restarted, "context_read", bond_id=other) == "session_tainted"
        await kill_entries()
        fresh = await start(live.mcp("--agent", agent, "--as", "gateway-1"))
        assert (await call(fresh, "context_read", bond_id=other))["bond_id"] == other


@pytest.mark.parametrize("agent", [(), ("--agent", "joint-planner")], ids=["no agent", "one agent"])
async def test_g10_a_service_entry_proposes_from_what_a_gateway_entry_read(people, live, agent):
    bond = await people.live()
    async with live.mcp("--as", "service-1", *agent) as writer, live.mcp(*agent) as reader:
        await call(reader, "context_read", bond_id=bond)
        assert await sources_of(people, await propose(writer)) == [bond]
        await people.operator.revoke(bond)
        assert await propose(writer) == "session_tainted"


async def test_g10_a_named_session_spans_agents_and_restarts(people, live):
    bond, session = await people.live(), word()
    entry = live.cli("mcp", "--print-config", "--session", session).ok.json["mcpServers"]["bondgate"]
    async with Client(StdioServerParameters(**entry)) as reader:
        await call(reader, "context_read", bond_id=bond)
    program, *arguments = bondgate_command("mcp", "--home", live.home.path, "--as", "service-1", "--agent", "writer")
    async with Client(
        StdioServerParameters(command=program, args=arguments, env={"BONDGATE_SESSION": session})
    ) as writer:
        assert await sources_of(people, await propose(writer)) == [bond]


# Reading and proposing in one process


async def test_g10_a_tainted_planner_cannot_propose_and_its_plan_is_recalled(people, live, guard):
    fact = await people.live()
    options = ("--agent", "two-hop-planner", "--propose-as", "service-1")
    entry = live.cli("mcp", "--print-config", *options).ok.json["mcpServers"]["bondgate"]
    async with Client(StdioServerParameters(**entry)) as planner, live.mcp("--agent", word(), *guard) as doer:
        await call(planner, "context_read", bond_id=fact)
        plan = (await propose(planner))["bond_id"]
        await people.operator.approve(plan, "all")
        await people.service.wait(plan)
        assert (await call(planner, "context_status", bond_id=plan))["sources"] == [fact]
        await call(doer, "context_read", bond_id=plan)
        assert await call(doer, "restart") == {"result": "restarted"}
        assert (await people.operator.revoke(fact)).bonds == [fact, plan]
        assert (await propose(planner), await call(doer, "restart")) == ("session_tainted", "session_tainted")
    assert (await people.event(0, "derived", bond_id=plan)).fact.agent == "two-hop-planner"


async def test_g10_over_http_each_token_proposes_from_its_own_reads(people, live, guard):
    bond = await people.live()
    with patch.dict(os.environ, BONDGATE_SESSION="not-for-tokens"):
        tokens = [live.json("token", "issue", "bot").ok.json["token"] for _ in range(2)]
    with serving(
        "mcp", "--listen", "127.0.0.1:0", "--home", live.home.path, "--propose-as", "service-1", *guard
    ) as url:
        async with over_http(url, tokens[0]) as first, over_http(url, tokens[1]) as second:
            offered = {tool.name for tool in (await first.list_tools()).tools}
            assert offered == {
                "context_search",
                "context_list",
                "context_read",
                "context_propose",
                "context_status",
                "restart",
            }
            await call(first, "context_read", bond_id=bond)
            assert await sources_of(people, await propose(first)) == [bond]
            await people.operator.revoke(bond)
            assert await propose(first) == "session_tainted"
            assert await sources_of(people, await propose(second)) == []


@pytest.mark.parametrize(
    ("options", "failure"),
    [
        (("--session", "one", "--listen", "127.0.0.1:0"), (2, "invalid_input")),
        (("--session", ""), (2, "invalid_input")),
        (("--propose-as", "operator-1"), (2, "invalid_input")),
        (("--propose-as", "nobody"), (2, "invalid_input")),
        (("--propose-as", "service-1", "--as", "operator-1"), (2, "invalid_input")),
        (("--propose-as", "service-1", "--store", "s", "--policy", "p"), (2, "invalid_input")),
        (("--propose-as", "service-1"), (3, "unavailable")),
    ],
)
def test_a_wrong_entry_is_refused_at_its_start(home, options, failure):
    home.key_file("service-1").unlink()
    assert cli("mcp", *options, "--home", home.path, "--json").failure == failure


def test_the_printed_entry_for_a_store_keeps_its_session():
    printed = cli("mcp", "--store", "s", "--policy", "p", "--session", "chat-7", "--print-config").ok.json
    assert printed["mcpServers"]["bondgate"]["args"][-2:] == ["--session", "chat-7"]


def test_an_entry_warns_when_it_could_belong_to_either_of_two_conversations(home, capsys):
    with shared_session(home, "bot", ["read"]), shared_session(home, "bot", ["read"]):
        assert capsys.readouterr().err == ""
        with shared_session(home, "bot", ["guard"]):
            assert "several conversations" in capsys.readouterr().err


def test_an_entry_warns_when_only_some_of_a_hosts_entries_name_their_agent(home, capsys):
    with shared_session(home, "planner", ["a"], "default"), shared_session(home, "executor", ["b"], "default"):
        assert capsys.readouterr().err == ""
        with shared_session(home, "default", ["c"], "default"):
            assert "give them the same --agent" in capsys.readouterr().err


@pytest.mark.home
def test_a_guard_needs_an_executor_that_takes_its_policy(home):
    cli("remove", "executor-1", "--home", home.path).ok
    cli("add", "executor", "careful", "--action-policy", "prod", "--home", home.path).ok
    cli("add", "executor", "trial", "--action-policy", "dev", "--home", home.path).ok
    refused, accepted = (
        process("mcp", "--guard", each, "--home", home.path, "--json", "--", "true", input="")
        for each in ("other", "dev")
    )
    assert refused.failure == (2, "invalid_input")
    assert "did not start as an MCP server" in accepted.json["message"]
