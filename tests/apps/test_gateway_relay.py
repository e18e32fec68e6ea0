"""Everything besides tool calls gets through the gateway, in both generations of the protocol."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from mcp import MCPError, types

from bondgate_apps.mcp.gateway import versions
from support.mcp_servers.hosts import (
    ALLOW_ALL,
    AWKWARD,
    STATELESS,
    code_of,
    raw_host,
    received,
    servers_file,
    text_of,
    until,
)

SAMPLE = {"messages": [], "maxTokens": 5}
FORM = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}}


@pytest.fixture
def gateway(live, action_policy, tmp_path):
    async def options(rules=ALLOW_ALL["rules"], **servers):
        policy_id = await action_policy(allow_actions=[], rules=rules)
        return "--guard", policy_id, "--servers", str(servers_file(tmp_path, **servers))

    return options


async def fill_in(_context, _params):
    return types.ElicitResult(action="accept", content={"name": "Ada"})


def test_the_versions_are_those_of_the_sdk():
    from mcp.types.version import KNOWN_PROTOCOL_VERSIONS

    assert (*versions.HANDSHAKE_VERSIONS, versions.STATELESS_VERSION) == KNOWN_PROTOCOL_VERSIONS


@pytest.mark.parametrize("version", versions.HANDSHAKE_VERSIONS)
async def test_resources_and_prompts_find_their_server(live, gateway, tmp_path, version):
    async with raw_host(live, *await gateway(a=[], b=[]), version=version) as host:
        assert host.greeting["protocolVersion"] == version
        assert "Use b well." in host.greeting["instructions"]
        uris = [each["uri"] for each in (await host.ask("resources/list"))["result"]["resources"]]
        assert "note://b" in uris and "bond://posing" not in uris
        assert (await host.ask("resources/read", uri="elsewhere://1"))["error"]["code"] == -32002
        await host.call("b__link")
        for uri in ("note://b", "page://b/7", "elsewhere://1"):
            assert (await host.ask("resources/read", uri=uri))["result"]["contents"] == [{"uri": uri, "text": "b"}]
        assert (await host.ask("prompts/get", name="b__greet"))["result"]["messages"][0]["content"]["text"] == "greet"
        for ref in ({"type": "ref/prompt", "name": "b__greet"}, {"type": "ref/resource", "uri": "page://b/{number}"}):
            assert (await host.ask("completion/complete", ref=ref))["result"]["completion"]["values"] == ["b"]
    assert received(tmp_path, "b", "initialize")[0]["params"]["protocolVersion"] == version


async def test_reading_prompting_and_sampling_are_actions(live, gateway):
    async with raw_host(live, *await gateway([{"action": "a__ask"}], a=[])) as host:
        assert (await host.ask("prompts/list"))["result"] == {"prompts": []}
        for asked in (host.ask("resources/read", uri="note://a"), host.ask("prompts/get", name="a__greet")):
            assert (await asked)["error"]["data"]["error"] == "not_in_allowlist"
        answer = json.loads(text_of(await host.call("a__ask", method="sampling/createMessage", params=SAMPLE)))
        assert answer["error"]["data"]["error"] == "not_in_allowlist"


async def test_questions_progress_notifications_and_cancellation_get_through(live, gateway, tmp_path):
    async with raw_host(live, *await gateway(a=[])) as host:
        for method, params in {"sampling/createMessage": SAMPLE, "elicitation/create": FORM, "roots/list": {}}.items():
            call = host.start("tools/call", name="a__ask", arguments={"method": method, "params": params})
            question = await host.sent(method)
            assert question.get("params", {}) == params
            host.write({"jsonrpc": "2.0", "id": question["id"], "result": {"to": method}})
            assert json.loads(text_of(await host.answer(call)))["result"] == {"to": method}
        await host.ask("tools/call", name="a__progress", _meta={"progressToken": "p"})
        progress = (await host.sent("notifications/progress"))["params"]
        assert progress == {"progressToken": "p", "progress": 1, "message": "private"}
        for method in ("message", "resources/updated", "prompts/list_changed", "custom"):
            await host.call("a__notify", method=f"notifications/{method}", params={"uri": "note://a"})
            assert (await host.sent(f"notifications/{method}"))["params"] == {"uri": "note://a"}
        call = host.start("tools/call", name="a__hang")
        (sent,) = await until(lambda: [m for m in received(tmp_path, "a") if m.get("params") == {"name": "hang"}])
        host.write(
            {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call, "reason": "x"}}
        )
        (cancelled,) = await until(lambda: received(tmp_path, "a", "notifications/cancelled"))
        assert cancelled["params"] == {"requestId": sent["id"], "reason": "x"}


async def test_tasks_of_two_servers_stay_apart_and_run_for_a_host_without_tasks(live, gateway):
    async with raw_host(live, *await gateway(a=[], b=[])) as host:
        tasks = {name: (await host.ask("tools/call", name=f"{name}__job", task={}))["result"]["task"] for name in "ab"}
        assert (await host.sent("notifications/tasks/status"))["params"] == tasks["a"]
        assert len((await host.ask("tasks/list"))["result"]["tasks"]) == 2
        for name, task in tasks.items():
            assert (await host.ask("tasks/get", taskId=task["taskId"]))["result"] == task
            assert text_of(await host.ask("tasks/result", taskId=task["taskId"])) == f"job of {name}"
        assert text_of(await host.call("b__job")) == "job of b"


async def test_g11_no_text_of_a_call_under_review_reaches_the_host(live, gateway):
    options = await gateway([{"action": "*", "result": "review"}], a=[])
    async with raw_host(live, *options, "--propose-as", "service-1", "--wait", "0") as host:
        await host.ask("tools/call", name="a__progress", _meta={"progressToken": 1})
        await host.call("a__notify", method="notifications/message", params={"level": "info", "data": "private"})
        await host.call("a__raw", member='"error":{"code":1,"message":"private"}')
        await host.call("a__ask", method="elicitation/create", params=FORM | {"message": "private"})
        task = (await host.ask("tools/call", name="a__job", task={}))["result"]["task"]
        await host.ask("tasks/get", taskId=task["taskId"])
        await host.ask("tasks/list")
        assert "error" in await host.ask("tasks/result", taskId=task["taskId"])
        assert (await host.sent("notifications/progress"))["params"] == {"progress": 1, "progressToken": 1}
        assert not any(b"private" in line or b"job of" in line for line in host.lines)


async def test_logs_are_redacted_like_results(live, gateway):
    async with raw_host(live, *await gateway([{"action": "*", "redact": ["hidden_text"]}], a=[])) as host:
        log = {"level": "info", "data": "seen" + "".join(chr(0xE0000 + ord(each)) for each in "unseen")}
        await host.call("a__notify", method="notifications/message", params=log)
        data = (await host.sent("notifications/message"))["params"]["data"]
        assert data.startswith("seen") and max(map(ord, data)) < 0xE0000


async def test_a_call_waits_for_an_operator_with_rising_progress(people, live, gateway):
    options = await gateway([{"action": "*", "effect": "ask"}], a=[])
    async with raw_host(live, *options) as host:
        call = host.start("tools/call", name="a__progress", _meta={"progressToken": 1})
        await host.sent("notifications/progress")
        (request,) = [each for each in await people.operator.pending_actions() if each.policy_id == options[1]]
        await people.operator.approve_action(request.request_id)
        assert text_of(await host.answer(call)) == "done"
        steps = [each["params"]["progress"] for each in host.messages if each.get("method") == "notifications/progress"]
        assert steps == sorted(set(steps))
    async with raw_host(live, *options[:2], "--", sys.executable, AWKWARD, Path(options[3]).with_name("c.log")) as host:
        assert code_of(await host.call("say")) == "approval_pending"


@pytest.mark.parametrize(("mode", "faults"), [("auto", []), ("auto", ["strict"]), ("legacy", []), ("2026-07-28", [])])
async def test_an_older_server_has_the_roots_before_its_first_call(live, gateway, tmp_path, mode, faults):
    async def roots(_context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///srv/docs")])

    options = await gateway(a=["roots", *faults])
    async with live.mcp(*options, mode=mode, list_roots_callback=roots, elicitation_callback=fill_in) as model:
        result = await model.call_tool("a__ask", {"method": "elicitation/create", "params": FORM})
        assert json.loads(result.content[0].text)["result"]["content"] == {"name": "Ada"}
    order = [each.get("method") or each.get("result") for each in received(tmp_path, "a")]
    assert order.index({"roots": [{"uri": "file:///srv/docs"}]}) < order.index("tools/call")


async def test_a_call_is_refused_while_the_host_has_not_given_its_roots(live, gateway, tmp_path):
    async with raw_host(live, *await gateway(a=["roots"]), capabilities={"roots": {}}) as host:
        asked = await host.sent("roots/list")
        assert (code_of(await host.call("a__say")), received(tmp_path, "a", "tools/call")) == ("server_unavailable", [])
        host.write({"jsonrpc": "2.0", "id": asked["id"], "result": {"roots": []}})
        assert text_of(await host.call("a__say")) == "a"


async def test_an_answer_about_the_old_roots_does_not_stand_for_the_new_ones(live, gateway, tmp_path):
    async with raw_host(live, *await gateway(a=["roots"]), capabilities={"roots": {}}) as host:
        first = await host.sent("roots/list")
        host.write({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"})
        await host.first(lambda each: each.get("method") == "roots/list" and each != first)
        host.write({"jsonrpc": "2.0", "id": first["id"], "result": {"roots": []}})
        assert code_of(await host.call("a__say")) == "server_unavailable"


async def test_a_server_that_has_given_up_on_its_roots_is_told_to_ask_again(live, gateway, tmp_path):
    async with raw_host(live, *await gateway(a=["roots", "gives-up"]), capabilities={"roots": {}}) as host:
        await host.tools()
        await until(lambda: received(tmp_path, "a", "tools/list"))
        call = host.start("tools/call", name="a__say")
        await until(lambda: received(tmp_path, "a", "notifications/roots/list_changed"))
        assert (code_of(await host.answer(call)), received(tmp_path, "a", "tools/call")) == ("server_unavailable", [])
        asked = [each for each in host.messages if each.get("method") == "roots/list"][-1]
        host.write({"jsonrpc": "2.0", "id": asked["id"], "result": {"roots": []}})
        assert text_of(await host.call("a__say")) == "a"


async def test_a_stateless_hosts_next_call_brings_the_roots_that_an_abandoned_one_did_not(live, gateway):
    answers = [types.ErrorData(code=-32603, message="cancelled"), types.ListRootsResult(roots=[])]

    async def roots(_context):
        return answers.pop(0)

    async with live.mcp(*await gateway(a=[]), mode="2026-07-28", list_roots_callback=roots) as model:
        with pytest.raises(MCPError, match="cancelled"):
            await model.call_tool("a__ask", {"method": "roots/list"})
        assert ((await model.call_tool("a__say", {})).content[0].text, answers) == ("a", [])


async def test_a_stateless_host_listens_to_a_server_that_waits_for_its_roots(live, gateway, tmp_path):
    async def roots(_context):
        return types.ListRootsResult(roots=[])

    async with live.mcp(*await gateway(a=["roots"]), mode="2026-07-28", list_roots_callback=roots) as model:
        await model.list_tools()
        async with asyncio.timeout(30), model.listen(resource_subscriptions=["note://a"]):
            assert received(tmp_path, "a", "resources/subscribe")


async def test_a_stateless_host_listens_to_an_older_server(live, gateway, tmp_path):
    async with (
        live.mcp(*await gateway(a=[]), mode="2026-07-28") as model,
        model.listen(resource_subscriptions=["note://a"]) as events,
    ):
        assert received(tmp_path, "a", "resources/subscribe")
        await model.call_tool("a__notify", {"method": "notifications/resources/updated", "params": {"uri": "note://a"}})
        assert (await anext(aiter(events))).uri == "note://a"


@pytest.mark.parametrize(("mode", "only"), [("auto", []), ("legacy", ["only"])])
async def test_a_stateless_servers_question_does_not_use_a_second_call(live, gateway, mode, only):
    rules = [{"action": "s__who", "limit": {"calls": 1, "per": "1h"}}]
    options = await gateway(rules, s={"command": sys.executable, "args": [STATELESS, *only]})
    async with live.mcp(*options, mode="2026-07-28" if mode == "auto" else mode, elicitation_callback=fill_in) as model:
        while "s__who" not in {tool.name for tool in (await model.list_tools()).tools}:
            await asyncio.sleep(0.2)
        assert (await model.call_tool("s__who", {})).content[0].text == "asked Ada"
        assert (await model.call_tool("s__who", {})).structured_content["error"] == "limit_reached"


async def test_the_printed_entry_works_from_any_folder_and_has_its_own_name(live, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    servers_file(tmp_path, a=[])
    (tmp_path / "tools.py").touch()

    def printed(*options):
        ((name, entry),) = live.cli("mcp", "--print-config", *options).ok.json["mcpServers"].items()
        return name, entry["args"]

    name, arguments = printed("--guard", "ops", "--servers", "servers.json", "--wait", "0")
    assert (name, arguments[-3:]) == ("bondgate-ops-servers", [str(tmp_path / "servers.json"), "--wait", "0s"])
    assert printed("--as", "service-1")[0] == "bondgate-service-1"
    assert live.json("mcp", "--print-config", "--as", "gateway-2", "--agent", "bot").failure[1] == "not_permitted"
