"""The commands and console pages for rules: checking a policy, its warnings, and grants."""

import json
from functools import partial

import pytest
from playwright.async_api import expect

from bondgate import Gate
from support import browser
from support.commands import cli
from support.samples import fails, word

POLICY = """\
policy_id: ops
agents: [bot]
rules:
  - action: "files__read_*"
    when: {path: {under: /srv/docs}}
  - action: mail__send
    after_unreviewed: ask
"""


@pytest.fixture
def policy_file(tmp_path):
    (path := tmp_path / "ops.yaml").write_text(POLICY)
    return path


@pytest.mark.parametrize(
    ("call", "effect", "rule"),
    [
        (["files__read_text", "--args", '{"path": "/srv/docs/a"}'], "allow", 1),
        (["files__read_text", "--args", '{"path": "/srv/docs/../a"}'], "deny", None),
        (["mail__send"], "allow", 2),
        (["mail__send", "--unreviewed"], "ask", 2),
        (["mail__send", "--agent", "other"], "deny", None),
    ],
)
def test_check_decides_without_a_home(policy_file, call, effect, rule):
    decided = cli("action-policy", "check", policy_file, *call, "--json").ok.json
    assert (decided["effect"], decided["rule"], bool(decided["reason"])) == (effect, rule, True)


def test_a_gate_checks_a_call_without_a_running_home(home):
    gate, rule = (
        Gate(home, "service-1"),
        {"action": "send", "when": {"to": {"equals": "ann"}}, "after_unreviewed": "ask"},
    )
    check = partial(gate.check_action, {"policy_id": "ops", "rules": [rule]}, "send")
    found = [check({"to": "ann"}), check({"to": "ann"}, unreviewed=True), check({"to": "eve"})]
    assert [(each.effect, each.rule) for each in found] == [("allow", 1), ("ask", 1), ("deny", None)]


@pytest.mark.parametrize("arguments", ["{", '{"a": 1, "a": 2}', '{"a": 9007199254740993}'])
def test_check_refuses_arguments_that_no_call_could_have(policy_file, arguments):
    assert cli("action-policy", "check", policy_file, "x", "--args", arguments, "--json").failure == (
        2,
        "invalid_input",
    )


def test_put_takes_a_doubtful_policy_and_warns_and_list_shows_its_rules(live, policy_file):
    policy_file.write_text(POLICY.replace("ops", word()) + 'allow_actions: ["read_*"]\n')
    put = live.json("action-policy", "put", policy_file, "--as", "operator-1").ok
    [warning] = put.json["warnings"]
    assert "read_*" in warning
    assert warning in put.err
    assert "2. allow mail__send; after_unreviewed: ask" in live.cli("action-policy", "list").ok.out


@pytest.fixture
async def waiting(people, action_policy):
    """A marked session's call that waits, and a function that repeats it with other arguments."""
    rules = [{"action": "mail__send", "after_unreviewed": "ask", "max_grant_seconds": 1800}]
    policy_id, who = await action_policy(rules=rules), {"agent_id": "bot", "session": word()}
    await people.gateway.mark_unreviewed("web__fetch", **who)

    def send():
        arguments = {"to": word()}
        return people.gateway.authorize("mail__send", policy_id=policy_id, approved_by="x", arguments=arguments, **who)

    with fails("approval_pending"):
        await send()
    [request] = [each for each in await people.operator.pending_actions() if each.policy_id == policy_id]
    yield request, send
    for each in await people.operator.pending_actions():
        if each.policy_id == policy_id:
            await people.operator.reject_action(each.request_id, "")


def grants_in(live, request):
    return [each for each in live.json("approvals", "list").ok.json if each.get("session") == request.session]


async def test_an_operator_sees_why_a_call_waits_and_grants_and_withdraws_repeats(live, waiting):
    request, send = waiting
    assert live.json("show", request.request_id).ok.json["title"] is None
    for shown in (live.cli("show", request.request_id), live.cli("pending")):
        for phrase in (
            "Rule 1: allow mail__send",
            request.reason,
            "web__fetch",
            request.arguments["to"],
            "--for 1800s",
        ):
            assert phrase in shown.ok.out
    approve = ("approve", request.request_id, "--as", "operator-1", "--for")
    assert live.json(*approve, "2h").failure == (1, "standing_too_long")
    live.json(*approve, "10m").ok
    assert (await send()).approved_by == "operator-1"
    [grant] = grants_in(live, request)
    assert grant["id"] in live.cli("approvals", "list").ok.out
    live.cli("approvals", "withdraw", grant["id"], "--as", "operator-1").ok
    with fails("approval_pending"):
        await send()
    trail = live.cli("audit", "log").ok.out
    assert f"which marks the session {request.session}" in trail
    assert f"approved {request.request_id}, and its repeats until" in trail


async def test_review_grants_for_no_longer_than_the_rule_allows(live, people, waiting):
    request, send = waiting
    skips = [each.request_id for each in await people.operator.pending_actions()].index(request.request_id)
    reviewed = live.cli("review", "--for", "8h", "--as", "operator-1", stdin=b"s\n" * skips + b"a\n")
    assert "repeats for 1800 s" in reviewed.out
    assert (await send()).approved_by == "operator-1"


async def test_the_console_explains_a_call_and_grants_and_withdraws_repeats(live, waiting):
    request, send = waiting
    with browser.console(live, "operator-1") as console:
        async with browser.launched(browser.chromium()) as chromium:
            page = await chromium.new_page()
            await page.goto(console.link())
            base = page.url
            await page.goto(f"{base}actions/{request.request_id}")
            for phrase in ("after_unreviewed: ask", "web__fetch", json.dumps(request.arguments["to"])):
                await expect(page.locator("main")).to_contain_text(phrase)
            await page.click("#grant")
            await expect(page.locator("body")).to_contain_text("repeats for 15 minutes")
            assert (await send()).approved_by == "operator-1"
            [grant] = grants_in(live, request)
            await page.goto(f"{base}standing")
            await page.click(f"button[value='{grant['id']}']")
            await expect(page.locator("body")).to_contain_text("You withdrew the grant")
    with fails("approval_pending"):
        await send()
