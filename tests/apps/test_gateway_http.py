"""The gateway with HTTP on either side."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import aclosing, asynccontextmanager, contextmanager
from unittest.mock import AsyncMock, Mock

import httpx
import httpx2
import psutil
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from bondgate_apps.hosts.servers_file import ServerConfig
from bondgate_apps.mcp.gateway import bounds
from bondgate_apps.mcp.gateway.guard import Guard
from bondgate_apps.mcp.gateway.http_link import HttpLink
from bondgate_apps.mcp.gateway.http_sessions import Sessions
from bondgate_apps.mcp.http import TokenVerifier
from bondgate_apps.shared.tokens import Token
from bondgate_contracts.base.limits import CANDIDATE_BYTES_MAX
from support.deployment import eventually
from support.mcp_servers.hosts import ALLOW_ALL, STATELESS, code_of, raw_host, servers_file, text_of, until
from support.programs import free_port, serving

MODES = pytest.mark.parametrize("mode", ["auto", "legacy", "2026-07-28"])
SESSION = "mcp-session-id"
FORM = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}}


@pytest.fixture
async def address(live, action_policy, tmp_path):
    guard = "--guard", await action_policy(**ALLOW_ALL), "--servers", servers_file(tmp_path, a=[])
    with serving("mcp", "--listen", "127.0.0.1:0", "--home", live.home.path, *guard) as url:
        yield url


@asynccontextmanager
async def over_http(url, token, **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), **options) as model,
    ):
        yield model


def post(url, token, method="ping", params=None, **headers):
    headers = {"Accept": "application/json, text/event-stream", "Authorization": f"Bearer {token}"} | headers
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    return httpx.post(url, json=message, headers=headers, trust_env=False, timeout=60)


@MODES
async def test_each_token_has_its_own_servers_until_it_is_revoked(live, address, mode):
    async def fill_in(_context, _params):
        return types.ElicitResult(action="decline")

    async def pid(model):
        return json.loads((await model.call_tool("a__environment", {})).content[0].text)["pid"]

    async def note(*step):
        steps.append(step)

    first, second = (live.json("token", "issue", "bot").ok.json for _ in range(2))
    steps = []
    async with (
        over_http(address, first["token"], mode=mode, elicitation_callback=fill_in) as one,
        over_http(address, second["token"], mode=mode) as other,
    ):
        asked = await one.call_tool("a__ask", {"method": "elicitation/create", "params": FORM})
        assert json.loads(asked.content[0].text)["result"] == {"action": "decline"}
        await one.call_tool("a__progress", {}, progress_callback=note)
        await until(lambda: steps)
        ones, others = await pid(one), await pid(other)
        assert ones != others
        live.cli("token", "revoke", first["id"]).ok
        await until(lambda: not psutil.pid_exists(ones))
        assert await pid(other) == others


async def test_a_request_whose_body_comes_after_its_token_is_revoked_is_refused(live, address):
    issued = live.json("token", "issue", "bot").ok.json

    async def body():
        yield b'{"jsonrpc": "2.0", "id": 1,'
        await asyncio.sleep(0.5)  # The gateway has checked the headers.
        live.cli("token", "revoke", issued["id"]).ok
        yield b'"method": "ping"}'

    headers = {"Authorization": f"Bearer {issued['token']}", "Content-Type": "application/json"}
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        refused = await http.post(address, content=body(), headers=headers)
    assert (refused.status_code, refused.json()["error"]) == (401, "invalid_token")


@pytest.mark.parametrize("can_resume", [True, False])
async def test_a_servers_event_stream_is_opened_again_after_a_refusal(can_resume):
    statuses, peer = ["200 OK", "503 Service Unavailable"], Mock()

    async def serve(reader, writer):
        resumes = b"last-event-id" in await reader.readuntil(b"\r\n\r\n")
        last = ("200 OK", '{"again": true}') if resumes == can_resume else ("400 Bad Request", "{}")
        status, data = (statuses.pop(0), "{}") if statuses else last
        head = f"HTTP/1.1 {status}\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"
        writer.write(f"{head}id: 1\ndata: {data}\n\n".encode())
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", port := free_port()):
        link = HttpLink(ServerConfig("web", "web", url=f"http://127.0.0.1:{port}/"), peer)
        async with aclosing(link):
            await link.open()
            await link.established()
            await eventually(lambda: "again" in str(peer.received.mock_calls), 15)
    peer.lost.assert_not_called()


async def test_the_endpoint_is_protected_and_its_sessions_are_bounded(live, address):
    token, other = (live.json("token", "issue", "bot").ok.json["token"] for _ in range(2))
    opened = [post(address, token, "initialize") for _ in range(bounds.HTTP_SESSIONS_PER_TOKEN_MAX + 1)]
    oldest, *_, newest = ({"Mcp-Session-Id": each.headers["mcp-session-id"]} for each in opened)
    for secret, headers, status in (
        (token, newest, 200),
        (token, oldest, 404),
        (other, newest, 404),
        (token, {}, 200),
        ("wrong", newest, 401),
        (token, {"Host": "other.example"}, 421),
        (token, {"Origin": "http://other.example"}, 403),
    ):
        assert post(address, secret, **headers).status_code == status
    assert httpx.get(address.replace("/mcp", "/health"), trust_env=False, timeout=30).json()["status"] == "ok"


async def test_a_flood_of_health_requests_asks_the_authorizer_once(monkeypatch):
    monkeypatch.setattr("bondgate_apps.mcp.http._HEALTH_SECONDS", 600)
    verifier = TokenVerifier(gate := Mock(list_policies=AsyncMock(return_value=[])))
    answers = await asyncio.gather(*(verifier.health(Mock()) for _ in range(50)))
    assert ({each.status_code for each in answers}, gate.list_policies.await_count) == ({200}, 1)


async def test_an_idle_session_is_closed(people, live, monkeypatch):
    monkeypatch.setattr(bounds, "HTTP_IDLE_SECONDS", 0)
    token = Token("id", "gateway-1", "bot", "session", 0)
    async with aclosing(Sessions(Guard(people["gateway-1"], people.executor, None, "p", [], 0))) as sessions:
        (busy_name, busy), (idle_name, _) = (sessions.new(token, lambda: True) for _ in range(2))
        busy.streams.append(lambda: None)
        await until(lambda: sessions.find(token, idle_name) is None)
        assert sessions.find(token, busy_name) is busy


async def test_a_host_without_a_stream_is_asked_for_its_roots_before_a_call(live, action_policy, tmp_path):
    guard = "--guard", await action_policy(**ALLOW_ALL), "--servers", servers_file(tmp_path, a=["roots"])
    token = live.json("token", "issue", "bot").ok.json["token"]
    with serving("mcp", "--listen", "127.0.0.1:0", "--home", live.home.path, *guard) as url:
        opened = post(url, token, "initialize", {"capabilities": {"roots": {}}})
        called = post(url, token, "tools/call", {"name": "a__say"}, **{SESSION: opened.headers[SESSION]})
        assert called.text.index("roots/list") < called.text.index("result")


async def test_a_body_may_hold_the_largest_candidate(live, address):
    token, params = live.json("token", "issue", "bot").ok.json["token"], {"x": "x" * CANDIDATE_BYTES_MAX}
    with serving("mcp", "--listen", "127.0.0.1:0", "--home", live.home.path) as unguarded:
        assert [post(url, token, params=params).status_code for url in (address, unguarded)] == [200, 200]


async def test_a_server_on_http_gets_its_headers_and_reaches_the_host(live, action_policy, address, tmp_path):
    """Another gateway is the server here: it needs a bearer token, and has sessions and streams."""
    headers = {"Authorization": f"Bearer {live.json('token', 'issue', 'bot').ok.json['token']}"}
    (folder := tmp_path / "outer").mkdir()
    file = servers_file(folder, web={"url": address, "headers": headers}, refused={"url": address})
    async with raw_host(live, "--guard", await action_policy(**ALLOW_ALL), "--servers", file) as host:
        while "web__a__ask" not in await host.tools():
            await asyncio.sleep(0.2)
        call = host.start("tools/call", name="web__a__ask", arguments={"method": "roots/list"})
        host.write({"jsonrpc": "2.0", "id": (await host.sent("roots/list"))["id"], "result": {"roots": []}})
        assert json.loads(text_of(await host.answer(call)))["result"] == {"roots": []}
        await host.call("web__a__notify", method="notifications/resources/updated", params={"uri": "note://a"})
        await host.sent("notifications/resources/updated")
        assert code_of(await host.call("refused__a__say")) == "server_unavailable"


@contextmanager
def http_server(port):
    with subprocess.Popen([sys.executable, STATELESS, str(port)]) as server:
        try:
            yield
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(("mode", "version"), [("2026-07-28", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_a_server_on_http_is_reconnected(live, action_policy, tmp_path, mode, version):
    port = free_port()
    file = servers_file(tmp_path, web={"url": f"http://127.0.0.1:{port}/mcp"})
    async with live.mcp("--guard", await action_policy(**ALLOW_ALL), "--servers", file, mode=mode) as model:
        for _ in range(2):
            with http_server(port):
                await until(lambda: is_listening(port))
                while (result := await model.call_tool("web__version", {})).is_error:
                    await asyncio.sleep(0.2)
                assert result.content[0].text == version
            assert (await model.call_tool("web__version", {})).structured_content["error"] == "server_unavailable"
