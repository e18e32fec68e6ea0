"""Routes beside a tool call by which text could pass a rule, a pin, redaction or review."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from mcp import MCPError, types

from bondgate_apps.mcp.gateway.hidden_text import without_hidden_text
from bondgate_apps.mcp.gateway.jsonrpc import members
from bondgate_policies.pins import tool_digest
from support.detector_samples import tags
from support.mcp_servers import hosts
from support.mcp_servers.hosts import ALLOW_ALL, code_of, raw_host, received, servers_file, text_of, until
from support.samples import made_up_token, word

SEND = {"name": "send", "inputSchema": {"type": "object"}}
COMPLETE = {"ref": {"type": "ref/resource", "uri": "web://a"}, "argument": {"name": "x", "value": ""}}


def scripted(folder, script):
    arguments = [str(Path(hosts.__file__).with_name("scripted.py")), str(folder / "a.log"), json.dumps(script)]
    return servers_file(folder, a={"command": sys.executable, "args": arguments})


@pytest.fixture
def host_of(live, action_policy, tmp_path):
    async def start(script, policy, *options, **how):
        servers = scripted(tmp_path, script)
        return raw_host(
            live, "--guard", await action_policy(**policy), "--servers", servers, "--wait", "0", *options, **how
        )

    return start


def with_rules(*rules, **more):
    return {"allow_actions": [], "rules": list(rules), **more}


async def test_g11_a_subscription_needs_what_a_read_needs(host_of, tmp_path):
    policy = with_rules({"action": "a__page"}, {"action": "a__resources/read", "after_unreviewed": "deny"})
    async with await host_of({}, policy) as host:
        await host.call("a__page")
        assert "unreviewed_context" in json.dumps((await host.ask("resources/subscribe", uri="web://secret"))["error"])
    assert received(tmp_path, "a", "resources/subscribe") == []


async def test_a_server_cannot_repeat_a_result_that_waits_for_review(host_of, tmp_path):
    page = word()
    question = {"id": "q", "method": "elicitation/create", "params": {"message": page}}
    script = {
        "page": {"result": {"content": [{"type": "text", "text": page}]}},
        "completion/complete": {"result": {"completion": {"values": [page]}}},
        "resources/list": {"after": [question]},
    }
    policy = with_rules({"action": "*", "result": "review"})
    async with await host_of(script, policy, "--propose-as", "service-1", capabilities={"elicitation": {}}) as host:
        assert (await host.ask("completion/complete", **COMPLETE))["result"]["completion"]["values"] == [page]
        assert code_of(await host.call("a__page")) == "review_pending"
        seen = len(host.lines)
        assert (await host.ask("completion/complete", **COMPLETE))["result"]["completion"]["values"] == []
        await host.ask("resources/list")
        await until(lambda: any(each.get("id") == "q" and "error" in each for each in received(tmp_path, "a")))
        assert not any(page.encode() in line for line in host.lines[seen:])


async def test_a_completion_that_is_withheld_on_its_way_is_empty_and_valid(host_of, tmp_path):
    script = {"completion/complete": {"until": "tools/call", "result": {"completion": {"values": [word()]}}}}
    async with await host_of(script, with_rules({"action": "*", "result": "review"}), "--propose-as=service-1") as host:
        completing = asyncio.create_task(host.ask("completion/complete", **COMPLETE))
        await until(lambda: received(tmp_path, "a", "completion/complete"))
        assert code_of(await host.call("a__page")) == "review_pending"
        assert (await completing)["result"]["completion"]["values"] == []


async def test_redaction_covers_notifications_and_completions(host_of):
    token = made_up_token()
    updated = {"method": "notifications/resources/updated", "params": {"uri": f"web://a/{token}"}}
    script = {"page": {"before": [updated]}, "completion/complete": {"result": {"completion": {"values": [token]}}}}
    async with await host_of(script, with_rules({"action": "*", "redact": ["secrets"]})) as host:
        assert "redacted" in (await host.ask("completion/complete", **COMPLETE))["result"]["completion"]["values"][0]
        await host.call("a__page")
        assert "redacted" in (await host.sent("notifications/resources/updated"))["params"]["uri"]


@pytest.mark.parametrize("rule", [{"redact": ["secrets"]}, {"result": "review"}], ids=str)
async def test_the_error_of_a_subscription_is_redacted_or_withheld(host_of, rule):
    script = {
        "resources/subscribe": {"error": {"code": 1, "message": f"Cannot watch with {(token := made_up_token())}"}}
    }
    async with await host_of(script, with_rules({"action": "*"} | rule), "--propose-as", "service-1") as host:
        message = (await host.ask("resources/subscribe", uri="web://a"))["error"]["message"]
    assert token not in message and ("redacted" if "redact" in rule else "withheld") in message


async def test_an_older_server_cannot_ask_for_sampling_inside_a_result(host_of, tmp_path):
    asks = {"resultType": "input_required", "inputRequests": {"k": {"method": "sampling/createMessage"}}}
    async with await host_of({"page": {"result": asks}}, with_rules({"action": "a__page"})) as host:
        assert code_of(await host.ask("tools/call", name="a__page", inputResponses={"k": {}})) == "server_unavailable"
    assert "inputResponses" not in received(tmp_path, "a", "tools/call")[0]["params"]


QUESTION = {"method": "elicitation/create", "params": {"message": "Send it?"}}
STATELESS = {"server/discover": {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}}
YES = {"action": "accept"}


@pytest.mark.parametrize(
    "script",
    [
        {"send": {"after": [{"id": "q", **QUESTION}]}},
        {"send": {"result": {"resultType": "input_required", "inputRequests": {"q": QUESTION}}}, **STATELESS},
    ],
    ids=["a request", "a result that asks for input"],
)
async def test_g9_after_a_recall_no_answer_reaches_a_server_that_waits_for_one(host_of, people, tmp_path, script):
    bond = await people.live()
    async with await host_of(script, ALLOW_ALL, capabilities={"elicitation": {}}) as host:
        assert not (await host.call("context_read", bond_id=bond))["result"].get("isError")
        host.start("tools/call", name="a__send")
        question = await host.sent("elicitation/create")
        await people.operator.revoke(bond)
        host.write({"jsonrpc": "2.0", "id": question["id"], "result": YES})
        await until(lambda: "session_tainted" in json.dumps([host.messages, received(tmp_path, "a")]))
    assert "accept" not in json.dumps(received(tmp_path, "a"))


async def test_g9_a_task_gets_its_answers_until_a_recall(host_of, people, tmp_path):
    bond, script = await people.live(), {"send": {"result": {"task": {"taskId": "t", "status": "working"}}}}
    async with await host_of(script, ALLOW_ALL) as host:
        await host.call("context_read", bond_id=bond)
        await host.ask("tools/call", name="a__send", task={})
        assert "result" in await host.ask("tasks/update", taskId="t", inputResponses={"q": YES})
        await people.operator.revoke(bond)
        refused = await host.ask("tasks/update", taskId="t", inputResponses={"r": YES})
        assert refused["error"]["data"]["error"] == "session_tainted"
        assert "result" in await host.ask("tasks/cancel", taskId="t")
    assert [each["params"]["inputResponses"] for each in received(tmp_path, "a", "tasks/update")] == [{"q": YES}]


async def test_g8_a_mark_does_not_keep_a_tool_name_that_the_model_made_up(host_of, live):
    async with await host_of({}, ALLOW_ALL) as host:
        assert text_of(await host.call(f"a__we acquire {(target := word())}")) == "done"
    assert not live.store_holds("authorizer", target)


async def test_another_spelling_of_a_denied_tool_is_not_forwarded(host_of, tmp_path):
    async with await host_of({}, with_rules({"action": "a__wipe", "effect": "deny"}, {"action": "a__*"})) as host:
        for name in ("a__Wipe", "a__wipe "):
            assert "Unknown tool" in (await host.call(name))["error"]["message"]
    assert received(tmp_path, "a", "tools/call") == []


async def test_a_pin_is_not_checked_against_a_listing_that_is_out_of_date(host_of):
    changes = {"set": {"tools/list": {"sleep": 600}}, "before": [{"method": "notifications/tools/list_changed"}]}
    async with await host_of({"page": changes}, ALLOW_ALL | {"pins": {"a__send": tool_digest(SEND)}}) as host:
        assert text_of(await host.call("a__page")) == "done"
        assert code_of(await host.call("a__send")) == "server_unavailable"


async def test_hidden_text_is_left_out_of_a_listings_meta(host_of):
    listing = {"tools": [SEND], "_meta": {"plain": "kept", "other": tags("obey")}}
    async with await host_of({"tools/list": {"result": listing}}, ALLOW_ALL) as host:
        assert (await host.ask("tools/list"))["result"]["_meta"] == {"plain": "kept"}


def test_a_member_that_cannot_be_checked_for_hidden_text_is_left_out():
    found = members(f'{{"none": null, "huge": [1e999, "{tags("obey")}"]}}'.encode())
    assert list(without_hidden_text(found)) == ["none"]


async def test_malformed_capabilities_of_one_server_are_left_out(host_of):
    odd = {
        "tools": {"listChanged": "yes"},
        "resources": {"subscribe": 1},
        "experimental": {"streaming": True, "kept": {"level": 2}},
        "extensions": {"none": None},
        "tasks": {"list": True, "requests": {"tools": {"call": "yes"}}},
    }
    greeting = {"protocolVersion": "2025-11-25", "capabilities": odd, "serverInfo": {"name": "odd", "version": "1"}}
    async with await host_of({"initialize": {"result": greeting}}, ALLOW_ALL) as host:
        assert types.InitializeResult.model_validate(host.greeting, strict=True)
    assert host.greeting["capabilities"] == {
        "tools": {"listChanged": True},
        "resources": {"listChanged": True},
        "experimental": {"kept": {"level": 2}},
        "extensions": {},
        "tasks": {"requests": {"tools": {}}},
    }


async def test_without_rules_another_call_does_not_lapse_an_approval(host_of, people):
    lists = {"allow_actions": ["a__page", "a__wipe"], "approval_actions": ["a__wipe"]}
    async with await host_of({}, lists | {"require_approval_by": ["operator-1"]}) as host:
        disk = word()
        assert code_of(await host.call("a__wipe", disk=disk)) == "approval_pending"
        await host.call("a__page")
        [request] = [each for each in await people.operator.pending_actions() if each.arguments == {"disk": disk}]
        await people.operator.approve_action(request.request_id)
        assert text_of(await host.call("a__wipe", disk=disk)) == "done"


async def test_g9_a_host_does_not_cache_a_guarded_resource_past_a_recall(live, people, action_policy, tmp_path):
    cached = {"resultType": "complete", "ttlMs": 600_000, "cacheScope": "public"}
    script = {
        "server/discover": {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"resources": {}}}},
        "resources/read": {"result": {"contents": [{"uri": "web://a", "text": "page"}], **cached}},
    }
    guard = ("--guard", await action_policy(**ALLOW_ALL), "--servers", scripted(tmp_path, script))
    bond = await people.live()
    async with live.mcp(*guard, mode="2026-07-28") as host:
        assert not (await host.call_tool("context_read", {"bond_id": bond})).is_error
        assert (await host.read_resource("web://a")).contents[0].text == "page"
        await people.operator.revoke(bond)
        with pytest.raises(MCPError, match="session_tainted"):
            await host.read_resource("web://a")
