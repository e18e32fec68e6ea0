"""A server that misbehaves costs only its own tools, and a host's odd message never gets past the policy."""

import asyncio
import json
import os
import socket
import sys
from contextlib import aclosing, closing
from unittest.mock import Mock

import psutil
import pytest

from bondgate_apps.hosts.servers_file import ServerConfig
from bondgate_apps.mcp.gateway.stdio_link import StdioLink
from bondgate_apps.shared.launch import bondgate_command
from support.mcp_servers.hosts import ALLOW_ALL, AWKWARD, code_of, raw_host, received, servers_file, text_of, until


@pytest.fixture
def gateway(live, action_policy, tmp_path):
    async def options(policy=ALLOW_ALL, **servers):
        return "--guard", await action_policy(**policy), "--servers", servers_file(tmp_path, **servers)

    return options


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_server_that_exits_has_no_call_redeemed_and_is_restored(live, gateway, tmp_path):
    once = {"allow_actions": [], "rules": [{"action": "a__say", "limit": {"calls": 1, "per": "1h"}}, {"action": "*"}]}
    async with raw_host(live, *await gateway(once, a=[], b=[])) as host:
        await host.tools()
        await host.ask("logging/setLevel", level="error")
        await host.ask("resources/subscribe", uri="note://a")
        (tmp_path / "a.down").touch()
        assert code_of(await host.call("a__exit")) == "server_unavailable"
        await host.sent("notifications/tools/list_changed")
        assert code_of(await host.call("a__say")) == "server_unavailable"
        assert {"a__say", "b__say"} & set(await host.tools()) == {"b__say"}
        host.messages.clear()
        (tmp_path / "a.down").unlink()
        await host.sent("notifications/tools/list_changed")
        assert text_of(await host.call("a__say")) == "a"
    for method in ("initialize", "logging/setLevel", "resources/subscribe"):
        before, after = received(tmp_path, "a", method)
        assert before["params"] == after["params"]


async def test_bad_listings_and_slow_servers_cost_only_their_own_tools(live, gateway):
    servers = {"odd": ["odd-tools"], "same": ["same-cursor"], "new": ["new-cursors"], "slow": ["slow-list"]}
    async with raw_host(live, *await gateway(**servers, mute=["silent"], gone={"command": "true"})) as host:
        while "new__say" not in (tools := await host.tools()):
            pass
        assert {name.partition("__")[0] for name in tools if "__" in name} == {"odd", "same", "new"}
        assert tools["odd__empty"]["inputSchema"] == tools["odd__absent"]["inputSchema"] == {"type": "object"}
        assert "outputSchema" not in tools["odd__bad_output"]
        assert not {"odd__described", "odd__resources/read"} & set(tools)
        assert [code_of(await host.call(f"{name}__say")) for name in ("mute", "gone")] == ["server_unavailable"] * 2


async def test_a_malformed_answer_ends_only_its_own_call(live, gateway):
    async with raw_host(live, *await gateway(a=[], b=[])) as host:
        for member in ('"result":{"n":NaN}', '"result":{', '"neither":1'):
            assert code_of(await host.call("a__raw", member=member)) == "server_unavailable"
        for member in ('"result":7', '"error":"text"'):
            assert (await host.call("a__raw", member=member))["error"]["code"] == -32603
        for cut in ("\\ud83d", "\xff"):
            assert (await host.call("a__raw", member=f'"result":{{"t":"{cut}"}}'))["result"] == {"t": "\ufffd"}
        assert code_of(await host.call("a__huge")) == "server_unavailable"
        assert text_of(await host.call("b__say")) == "b"


async def test_a_result_that_misses_its_schema_arrives_after_the_schema_is_withdrawn(live, gateway):
    async with raw_host(live, *await gateway(a=[])) as host:
        assert (await host.call("a__count", count=1))["result"]["structuredContent"] == {"count": 1}
        assert "outputSchema" in (await host.tools())["a__count"]
        refused = await host.call("a__count", count=2**60)
        assert (code_of(refused), "structuredContent" in refused["result"]) == ("invalid_input", False)
        call = host.start("tools/call", name="a__count", arguments={"count": "many"})
        await host.sent("notifications/tools/list_changed")
        assert "outputSchema" not in (await host.tools())["a__count"]
        assert not (await host.answer(call))["result"].get("isError")


async def test_the_python_client_learns_that_an_action_which_missed_its_schema_is_done(live, gateway):
    async with live.mcp(*map(str, await gateway(a=[]))) as model:
        await model.list_tools()
        result = await model.call_tool("a__count", {"count": "many"})
        assert "Do not repeat it" in result.content[0].text
        assert result.content[1].text == "counted"


async def test_numbers_keep_their_spelling_or_are_refused(live, gateway, tmp_path):
    call = b'{"jsonrpc":"2.0","id":"%b","method":"tools/call","params":{"name":"a__say",%b}}'
    exact = b'"arguments":{"n": 1.50,"m":1E2},"_meta":{"n":2.000000000000000007}'
    async with raw_host(live, *await gateway(a=[])) as host:
        host.write(call % (b"exact", exact))
        host.write(call % (b"inexact", b'"arguments":{"n":2.000000000000000007}'))
        assert text_of(await host.answer("exact")) == "a"
        assert code_of(await host.answer("inexact")) == "invalid_input"
        await host.call("a__raw", member=(result := '"result":{"content":[], "n":2.000000000000000007}'))
        assert result.encode() in host.lines[-1]
    assert exact in (tmp_path / "a.log").read_bytes()


async def test_what_is_checked_is_what_is_forwarded(live, gateway, tmp_path):
    policy = {"allow_actions": [], "rules": [{"action": "a__say", "when": {"text": {"equals": "yes"}}}]}
    call = b'{"jsonrpc":"2.0",%b"method":"tools/call","params":{%b}}'
    yes, no = (b'"name":"a__say","arguments":{"text":"%b"}' % word for word in (b"yes", b"never"))
    async with raw_host(live, *await gateway(policy, a=[])) as host:
        host.write(call % (b"", no))
        host.write(call % (b'"id":"twice",', no + b"," + yes))
        host.write(call % (b'"id":"inside",', b'"name":"a__say","arguments":{"text":"never","text":"yes"}'))
        host.write(call % (b'"id":"case",', yes + b',"Arguments":{"text":"never"}'))
        host.write((call % (b'"id":"method",', no)).replace(b"tools/call", b"Tools/Call"))
        host.write(call % (b'"id":null,', no))
        host.write(b"[%b,%b]" % (call % (b'"id":"yes",', yes), call % (b'"id":"no",', no)))
        host.write(b'{"id":7000,"method":"ping","params":{"x":"' + b"x" * 33 * 2**20 + b'"}}')
        assert text_of(await host.answer("twice")) == "yes"
        assert code_of(await host.answer("inside")) == "invalid_input"
        codes = [(await host.answer(each))["error"]["code"] for each in ("case", "method", None, 7000)]
        assert codes == [-32602, -32601, -32600, -32600]
        batch = {each["id"]: each for each in await host.first(lambda each: isinstance(each, list))}
        assert (text_of(batch["yes"]), code_of(batch["no"])) == ("yes", "argument_not_allowed")
    assert b"never" not in (tmp_path / "a.log").read_bytes()
    assert len(received(tmp_path, "a", "tools/call")) == 2


@pytest.mark.parametrize("end", ["kill", "terminate", "close"])
async def test_children_get_no_bondgate_variables_and_end_with_the_gateway(live, gateway, end):
    async with raw_host(live, *await gateway(a=["lingers"]), env=os.environ | {"BONDGATE_X": "1", "X": "1"}) as host:
        environment = json.loads(text_of(await host.call("a__environment")))
        assert "X" in environment and not any(name.startswith("BONDGATE_") for name in environment)
        grandchild = int(text_of(await host.call("a__spawn")))
        getattr(host.process.stdin if end == "close" else host.process, end)()
        await until(lambda: is_gone(environment["pid"]) and is_gone(grandchild) and host.process.returncode is not None)
        assert end == "kill" or host.process.returncode == 0


async def test_a_child_gets_the_bondgate_variables_that_its_own_entry_sets(live, gateway, tmp_path):
    entry = {"command": sys.executable, "args": [AWKWARD, str(tmp_path / "a.log")], "env": {"BONDGATE_AUTH": "1"}}
    async with raw_host(live, *await gateway(a=entry)) as host:
        assert "BONDGATE_AUTH" in json.loads(text_of(await host.call("a__environment")))


async def test_tools_appear_when_the_home_returns(live, gateway):
    options = await gateway(a=[])
    stopped = live.stopped("authorizer")
    await stopped.__aenter__()
    async with raw_host(live, *options) as host:
        try:
            assert set(await host.tools()) == {"context_search", "context_list", "context_read"}
            assert code_of(await host.call("a__say")) == "unavailable"
        finally:
            await stopped.__aexit__(None, None, None)
        await host.sent("notifications/tools/list_changed")
        assert "a__say" in await host.tools()


@pytest.mark.home
async def test_closing_a_server_can_be_cancelled_at_the_moment_that_it_exits():
    """A swallowed cancellation would have the gateway start the server again for ever, and so never end."""
    link = StdioLink(ServerConfig("a", "a", "cat"), Mock())
    await link.open()
    closing, note_exit = asyncio.create_task(link.aclose()), link.process_exited

    def exited():
        note_exit()
        asyncio.get_running_loop().call_soon(closing.cancel)

    link.process_exited = exited
    await asyncio.wait([closing])
    assert closing.cancelled()


@pytest.mark.home
async def test_a_server_whose_watchdog_cannot_start_counts_as_not_started(monkeypatch):
    monkeypatch.setattr(asyncio, "create_subprocess_exec", Mock(side_effect=BlockingIOError(11, "No more processes")))
    async with aclosing(StdioLink(ServerConfig("a", "a", "cat"), peer := Mock())) as link:
        await link.open()
        peer.lost.assert_called_once_with("could not be started (No more processes)")


async def test_one_socket_can_be_both_input_and_output(live, gateway):
    ours, theirs = socket.socketpair()
    command = bondgate_command("mcp", "--home", live.home.path, *await gateway(a=[]))
    with theirs:
        process = await asyncio.create_subprocess_exec(*command, stdin=theirs, stdout=theirs)
    reader, writer = await asyncio.open_connection(sock=ours)
    with closing(writer):
        for number in (1, 2):
            writer.write(b'{"jsonrpc":"2.0","id":%d,"method":"ping"}\n' % number)
            if number == 2:
                writer.write_eof()
            assert json.loads(await reader.readline()) == {"jsonrpc": "2.0", "id": number, "result": {}}
        assert await process.wait() == 0
