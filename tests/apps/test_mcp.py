"""The MCP server on stdio, through the official client."""

import asyncio
import json
import signal
from subprocess import PIPE

import pytest
from mcp import Client, MCPError, StdioServerParameters

from support.samples import item, made_up_token, refusal, word


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_model_reads_until_the_bond_is_revoked(people, live, mode):
    sent = item()
    bond, other = await people.live(sent), await people.live()
    async with live.mcp("--agent", "planner", mode=mode) as model:
        assert {"context_list", "context_read"} <= {tool.name for tool in (await model.list_tools()).tools}
        listed, page = [], {"next_cursor": "0"}
        while cursor := page["next_cursor"]:
            page = (await model.call_tool("context_list", {"cursor": cursor})).structured_content
            listed += page["bonds"]
        (entry,) = [each for each in listed if each["bond_id"] == bond]
        assert (entry["purpose"], entry["item_count"]) == ("shared-context", 1)
        read = await model.call_tool("context_read", {"bond_id": bond})
        state = [{"id": "a", "kind": "fact", "topic": "general", "text": sent.text}]
        expected = {"bond_id": bond, "purpose": "shared-context", "expires_at": entry["expires_at"], "state": state}
        assert read.structured_content == json.loads(read.content[0].text) == expected
        assert f"bond://{bond}" in [str(each.uri) for each in (await model.list_resources()).resources]
        resource = await model.read_resource(f"bond://{bond}")
        assert (json.loads(resource.contents[0].text), resource.ttl_ms or 0) == (expected, 0)
        assert refusal(await model.call_tool("context_read", {})) == "ambiguous_id"
        assert refusal(await model.call_tool("context_read", {"bond_id": bond, "agent": "x"})) == "invalid_input"
        assert refusal(await model.call_tool("context_read", {"bond_id": "nothing"})) == "unknown_bond"

        await people.operator.revoke(bond)
        assert refusal(await model.call_tool("context_read", {"bond_id": bond})) == "revoked"
        assert refusal(await model.call_tool("context_read", {"bond_id": other})) == "session_tainted"
        with pytest.raises(MCPError, match="revoked"):
            await model.read_resource(f"bond://{bond}")
    assert (await people.event(0, "read", bond_id=bond)).fact.agent == "planner"


async def test_the_printed_configuration_starts_the_server(people, live):
    for each in await people["gateway-2"].bonds():
        await people.operator.revoke(each.bond_id)
    entry = live.cli("mcp", "--print-config", "--as", "gateway-2").ok.json["mcpServers"]["bondgate"]
    async with Client(StdioServerParameters(**entry)) as model:
        assert refusal(await model.call_tool("context_read", {})) == "unknown_bond"
        bond = await people.approved(policy_id="vendor")
        await people["operator-2"].approve(bond, "all")
        await people.service.wait(bond)
        assert (await model.call_tool("context_read", {})).structured_content["bond_id"] == bond


async def test_g1_a_proposals_title_reaches_a_model_only_once_it_is_approved(people, live):
    proposal = {"items": [text := f"Restart {word()}."], "policy_id": "starter", "title": (title := word())}
    async with live.mcp("--as", "service-1") as model:
        bond = (await model.call_tool("context_propose", proposal)).structured_content["bond_id"]
        assert (await people.service.status(bond)).title == title
        assert (await model.call_tool("context_status", {"bond_id": bond})).structured_content["title"] is None
    await people.operator.approve(bond, "all")
    await people.reaches(bond, "live")
    assert [each.text for each in (await people.gateway.read(title=title)).items] == [text]


async def test_an_agent_proposes_and_cannot_approve_or_read(people, live):
    async with live.mcp("--as", "service-1") as model:
        assert [tool.name for tool in (await model.list_tools()).tools] == ["context_propose", "context_status"]
        items = ["A plain sentence.", {"id": "key", "text": made_up_token()}]
        proposed = await model.call_tool("context_propose", {"items": items, "note": "Why", "policy_id": "starter"})
        assert [each["reasons"] for each in proposed.structured_content["items"]] == [[], ["secret"]]
        bond = proposed.structured_content["bond_id"]
        assert (await model.call_tool("context_status", {"bond_id": bond})).structured_content["state"] == "pending"
        bad = {"items": [{"id": "no good", "text": "x"}], "policy_id": "starter"}
        assert refusal(await model.call_tool("context_propose", bad)) == "invalid_candidate"
        with pytest.raises(MCPError, match="Unknown tool"):
            await model.call_tool("context_read", {"bond_id": bond})
    assert (await people.operator.show(bond)).note == "Why"


async def test_ctrl_c_stops_the_server_while_its_input_is_open(live):
    entry = live.cli("mcp", "--print-config").ok.json["mcpServers"]["bondgate"]
    server = await asyncio.create_subprocess_exec(entry["command"], *entry["args"], stdin=PIPE, stdout=PIPE)
    try:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert json.loads(await server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        async with asyncio.timeout(60):
            assert await server.wait() == -signal.SIGINT
    finally:
        server.stdin.close()


async def test_a_refusal_can_quote_a_key_that_is_no_text(live):
    asked = {"action_type": "a", "policy_id": "p", "approved_by": "x", "arguments": r'{"\ud800": 1, "\ud800": 2}'}
    async with live.mcp("--agent", "planner") as model:
        assert refusal(await model.call_tool("delegatic_authorize", asked)) == "invalid_input"
