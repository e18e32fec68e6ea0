"""Delegatic's tools, MCP over HTTP, and the guard."""

import json
import ssl
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from bondgate_deploy.config import certificates
from support.commands import process
from support.programs import environment_with, run, serving
from support.samples import refusal, word

MODES = pytest.mark.parametrize("mode", ["auto", "legacy"])


async def call(model, tool, **arguments):
    result = await model.call_tool(tool, arguments)
    return refusal(result) if result.is_error else result.structured_content


async def names(model):
    return {tool.name for tool in (await model.list_tools()).tools}


@MODES
async def test_the_six_tools(people, live, mode):
    policy_id = f"delegatic://ws/{word()}"
    async with live.mcp("--as", "operator-1", mode=mode) as admin, live.mcp("--agent", "bot", mode=mode) as model:
        looking = {"delegatic_verify", "delegatic_get_policy", "delegatic_list_policies"}
        assert await names(admin) == looking | {"delegatic_put_policy", "delegatic_delete_policy"}
        assert await names(model) == looking | {"delegatic_authorize", "context_search", "context_list", "context_read"}
        fields = {"policy_id": policy_id, "allow_actions": ["edit"], "max_ttl_seconds": 60}
        forms = [fields, fields | {"allow_actions": '["edit"]'}, {"policy": fields}, {"policy": json.dumps(fields)}]
        for form in forms:
            put = await call(admin, "delegatic_put_policy", **form)
            assert put == await call(model, "delegatic_get_policy", policy_id=policy_id)
            assert (put["status"], len(put["policy"]), put["policy"]["allow_actions"]) == ("ok", 7, ["edit"])
        assert put["policy"] in (await call(model, "delegatic_list_policies"))["policies"]
        assert await call(admin, "delegatic_put_policy") == "missing_policy_id"
        assert await call(admin, "delegatic_put_policy", policy="{") == "invalid_policy"
        assert await call(admin, "delegatic_put_policy", policy_id="x", agents="bot") == "invalid_policy"
        with pytest.raises(MCPError, match="Unknown tool"):
            await model.call_tool("delegatic_put_policy", fields)

        ask = {"action_type": "edit", "policy_id": policy_id, "agent_id": "bot", "approved_by": "me", "ttl_seconds": 30}
        for arguments in ({"f": 1}, '{"f": 1}'):
            block = (await call(model, "delegatic_authorize", **ask, arguments=arguments))["authorization_block"]
            await people.executor.redeem(block, "edit", agent_id="bot", arguments={"f": 1})
        for changes, code in (
            ({"agent_id": "other"}, "not_permitted"),
            ({"agent_id": ""}, "missing_required_field"),
            ({"action_type": "wipe"}, "not_in_allowlist"),
            ({"arguments": {"n": 2**53 + 1}}, "invalid_input"),
        ):
            assert await call(model, "delegatic_authorize", **ask | changes) == code
        for form in (block, json.dumps(block)):
            assert await call(model, "delegatic_verify", authorization_block=form) == {"status": "ok", "verified": True}
        forged = await call(model, "delegatic_verify", authorization_block=block | {"approved_by": "boss"})
        assert forged == {"status": "ok", "verified": False, "reason": "token_mismatch"}
        assert await call(model, "delegatic_verify", authorization_block="[") == "invalid_block"
        assert await call(admin, "delegatic_delete_policy", policy_id=policy_id) == {
            "status": "ok",
            "deleted": policy_id,
        }
        assert await call(model, "delegatic_get_policy", policy_id=policy_id) == "not_found"


@pytest.fixture(scope="module")
def address(_deployment):
    with serving("mcp", "--listen", "127.0.0.1:0", "--home", _deployment.home.path) as url:
        yield url


@asynccontextmanager
async def over_http(url, token, mode="auto", verify=True):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30, verify=verify
        ) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as model,
    ):
        yield model


@MODES
async def test_each_token_is_one_agent_and_one_session(people, live, address, mode):
    first, second = (live.json("token", "issue", agent).ok.json for agent in ("planner", "writer"))
    bond, other = await people.live(), await people.live()
    async with over_http(address, first["token"], mode) as planner, over_http(address, second["token"], mode) as writer:
        assert (await call(planner, "context_read", bond_id=bond))["bond_id"] == bond
        read = (await people.event(0, "read", bond_id=bond)).fact
        assert (read.agent, read.session) == ("planner", first["session"])
        await people.operator.revoke(bond)
        assert (await call(writer, "context_read", bond_id=other))["bond_id"] == other
    async with over_http(address, first["token"], mode) as planner:
        assert await call(planner, "context_read", bond_id=other) == "session_tainted"


async def test_http_needs_a_token_and_its_own_host_and_origin(live, address):
    issued, foreign = (
        live.json("token", "issue", "bot").json,
        live.json("token", "issue", "x", "--as", "service-1").json,
    )
    assert not any(issued["token"] in path.read_text() + path.name for path in live.home.tokens_folder.iterdir())
    assert issued["id"] in live.cli("token", "list").ok.out

    def status(token=issued["token"], **headers):
        headers = {"Accept": "application/json, text/event-stream", "Authorization": f"Bearer {token}"} | headers
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        return httpx.post(address, json=ping, headers=headers, trust_env=False, timeout=30).status_code

    assert status() == 200
    assert (status("wrong"), status(foreign["token"]), status(Authorization="")) == (401, 401, 401)
    assert (status(Host="other.example"), status(Origin="http://other.example")) == (421, 403)
    live.cli("token", "revoke", issued["id"]).ok
    assert status() == 401
    health = httpx.get(address.replace("/mcp", "/health"), trust_env=False, timeout=30).json()
    assert (health["status"], set(health)) == ("ok", {"status", "service", "version", "policies_registered"})


async def test_off_loopback_http_needs_tls(live):
    ran = live.json("mcp", "--listen", "0.0.0.0:0")
    assert ran.failure == (2, "invalid_input")
    assert "--behind-tls-proxy" in ran.json["message"]


async def test_http_under_tls(live, tmp_path):
    certificates.make_authority(tmp_path)
    certificates.make_server(tmp_path, ["127.0.0.1"])
    tls = ("--tls-cert", tmp_path / certificates.SERVER_CERT, "--tls-key", tmp_path / certificates.SERVER_KEY)
    token, trusting = (
        live.json("token", "issue", "bot").json["token"],
        ssl.create_default_context(cafile=tmp_path / certificates.CA_CERT),
    )
    with serving("mcp", "--listen", "127.0.0.1:0", *tls, "--home", live.home.path) as url:
        assert url.startswith("https://")
        async with over_http(url, token, verify=trusting) as model:
            assert "context_read" in await names(model)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("git") / "venv", "mcp-server-git") / "mcp-server-git"


@asynccontextmanager
async def guarded_over_stdio(live, *guard):
    async with live.mcp("--agent", "bot", *guard) as model:
        yield model


@asynccontextmanager
async def guarded_over_http(live, *guard):
    with serving("mcp", "--listen", "127.0.0.1:0", "--home", live.home.path, *guard) as url:
        async with over_http(url, live.json("token", "issue", "bot").ok.json["token"]) as model:
            yield model


@pytest.mark.sqlite
@pytest.mark.parametrize("guarded", [guarded_over_stdio, guarded_over_http])
async def test_the_guard_in_front_of_mcp_server_git(people, live, action_policy, tmp_path, server, guarded):
    repository, store = tmp_path / "repository", live.home.store_file("authorizer")
    run("git", "init", repository)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "--allow-empty", "-m", "Start", cwd=repository)
    policy_id = await action_policy(
        allow_actions=["git_status", "git_create_branch", "git_reset"],
        deny_actions=["git_reset"],
        require_approval_by=["operator-1"],
        approval_actions=["git_create_branch"],
    )
    here, branch = {"repo_path": str(repository)}, {"repo_path": str(repository), "branch_name": "fix"}

    def has_branch():
        return "fix" in run("git", "branch", cwd=repository)

    async with guarded(live, "--guard", policy_id, "--", server) as model:
        assert await names(model) == {
            "context_search",
            "context_list",
            "context_read",
            "git_status",
            "git_create_branch",
        }
        assert "nothing to commit" in (await model.call_tool("git_status", here)).content[0].text
        assert await call(model, "git_reset", **here) == "denied_by_policy"
        assert await call(model, "git_log", **here) == "not_in_allowlist"
        assert await call(model, "git_create_branch", **branch) == "approval_pending"
        (request,) = [each for each in await people.operator.pending_actions() if each.policy_id == policy_id]
        assert request.arguments == branch
        await people.operator.approve_action(request.request_id)
        async with live.stopped("authorizer"):
            assert await call(model, "git_create_branch", **branch) == "unavailable"
        store.rename(tmp_path / "away")
        try:
            assert await call(model, "git_create_branch", **branch) == "store_invalid"
        finally:
            (tmp_path / "away").rename(store)
        assert not has_branch()
        assert not (await model.call_tool("git_create_branch", branch)).is_error
        assert has_branch()

        bond = await people.live()
        await call(model, "context_read", bond_id=bond)
        await people.operator.revoke(bond)
        assert await call(model, "git_status", **here) == "session_tainted"


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 2), ("true", 3)])
async def test_a_server_that_does_not_start_is_named(live, program, status):
    ran = process("mcp", "--home", live.home.path, "--guard", "p", "--", program, input="")
    assert (ran.code, ran.err.count("\n")) == (status, 1), ran
    assert program in ran.err
