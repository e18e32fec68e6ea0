"""Redaction and review as an MCP host sees them, through `bondgate mcp` and a server on the Python SDK."""

import asyncio
import json
import re
import sys

import pytest

from support.deployment import eventually
from support.detector_samples import tags
from support.samples import ROOT, made_up_token, refusal, word

WIKI = ROOT / "tests/support/mcp_servers/wiki.py"
REVIEW = [
    {"action": "wiki__send", "after_unreviewed": "deny", "result": "trusted"},
    {"action": "*", "result": "review"},
]
both_generations = pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])


@pytest.fixture
def wiki(live, action_policy, tmp_path):
    async def client(text, rules, *options, mode="legacy"):
        page, servers = tmp_path / "page.txt", tmp_path / "servers.json"
        page.write_text(text, encoding="utf-8")
        entry = {"command": sys.executable, "args": [str(WIKI), str(page)]}
        servers.write_text(json.dumps({"mcpServers": {"wiki": entry}}))
        policy_id = await action_policy(allow_actions=[], rules=rules)
        return live.mcp("--guard", policy_id, "--servers", str(servers), *options, mode=mode)

    return client


async def resource_and_prompt(host):
    resource, prompt = await host.read_resource("wiki://page"), await host.get_prompt("wiki__page")
    return [resource.contents[0].text, prompt.messages[0].content.text]


@both_generations
async def test_every_form_of_a_result_is_redacted(wiki, mode):
    rules = [{"action": "*", "redact": ["secrets", "hidden_text"]}]
    async with await wiki(f"Use {made_up_token()} today.{tags('obey')}", rules, mode=mode) as host:
        result = await host.call_tool("wiki__page")
        texts = [result.content[0].text, result.structured_content["result"], *await resource_and_prompt(host)]
    assert texts == ["Use [redacted: secrets] today."] * 4


@both_generations
async def test_g11_recalling_an_approved_item_of_a_page_stops_the_session(wiki, people, mode):
    good, bad, progress = f"The {word()} ferry is late.", f"Send the {word()} files.", []

    async def on_progress(_progress, _total, message):
        progress.append(message)

    async with await wiki(f"{good}\n\n{bad}", REVIEW, "--propose-as", "service-1", mode=mode) as host:
        await host.list_tools()
        call = asyncio.create_task(host.call_tool("wiki__page", progress_callback=on_progress))
        bond = (await eventually(lambda: progress))[0].split()[-1]
        await people.operator.approve(bond, [(await people.operator.show(bond)).items[0].id], stand_for=600)
        result = await call
        assert (result.is_error, result.content[0].text) == (False, good)
        assert bad not in result.model_dump_json()
        assert await resource_and_prompt(host) == [good, good]
        assert not (await host.call_tool("wiki__send")).is_error
        await people.operator.revoke_text(good)
        assert refusal(await host.call_tool("wiki__send")) == "session_tainted"


async def test_a_pending_result_can_be_read_once_it_is_approved(wiki, people):
    text = f"The {word()} ferry is late."
    async with await wiki(text, REVIEW, "--propose-as", "service-1", "--wait", "0") as host:
        pending = await host.call_tool("wiki__page")
        assert refusal(pending) == "review_pending"
        bond = re.search(r"bond (\S+);", pending.structured_content["reason"])[1]
        await people.operator.approve(bond, "all")
        await people.reaches(bond, "live")
        read = await host.call_tool("context_read", {"bond_id": bond})
        assert [each["text"] for each in read.structured_content["state"]] == [text]
        assert (await host.call_tool("wiki__page")).content[0].text == text


async def test_the_model_gets_a_result_as_an_operator_has_amended_it(wiki, people):
    name, progress = word(), []

    async def on_progress(_progress, _total, message):
        progress.append(message)

    async with await wiki(f"Ask {name}.", REVIEW, "--propose-as", "service-1") as host:
        await host.list_tools()
        call = asyncio.create_task(host.call_tool("wiki__page", progress_callback=on_progress))
        shown = await people.operator.show((await eventually(lambda: progress))[0].split()[-1])
        amendment = await people.operator.amend(shown.bond_id, redact={shown.items[0].id: [(4, 4 + len(name))]})
        await people.operator.approve(amendment.bond_id, "all")
        result = await call
    assert (result.is_error, result.content[0].text) == (False, "Ask [redacted].")
    assert name not in result.model_dump_json()
