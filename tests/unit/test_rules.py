"""The Rego rules, on a real OPA, and the way that OPA is locked down."""

import subprocess

import psutil
import pytest

from bondgate_policies.opa import Opa
from bondgate_policies.screening import screen
from support.deployment import eventually
from support.samples import ROOT, fails, item, made_up_token, policy


def test_the_rego_tests_pass(opa_program):
    done = subprocess.run([opa_program, "test", ROOT / "policies/bondgate_policies/rego"], capture_output=True)
    assert done.returncode == 0, done.stdout
    assert b"PASS" in done.stdout


async def test_each_item_gets_every_reason(opa):
    rules = policy(context={"max_item_chars": 60})
    bad = item("bad", "x" * 30 + " " + made_up_token(), kind="task", topic="other", labels=["private"])
    good, dropped = await screen(opa, rules, [item("good"), bad], reviewed={0})
    assert good.reasons == []
    assert dropped.reasons == [
        "kind_not_allowed",
        "label_denied",
        "label_missing",
        "not_reviewed",
        "secret",
        "too_long",
        "topic_not_allowed",
    ]


async def test_labels_are_compared_without_case_or_space(opa):
    items = [item("a", labels=[" Technical "]), item("b", labels=["technical", "PRIVATE "])]
    assert [each.reasons for each in await screen(opa, policy(), items)] == [[], ["label_denied"]]


@pytest.mark.parametrize(("mode", "reasons", "found"), [("deny", ["secret"], 1), ("flag", [], 1), ("off", [], 0)])
async def test_the_policy_sets_what_a_finding_does(opa, mode, reasons, found):
    (verdict,) = await screen(opa, policy(detect={"secrets": mode}), [item(text=f"Use {made_up_token()} there.")])
    assert (verdict.reasons, len(verdict.findings)) == (reasons, found)


async def test_opa_takes_no_other_request(opa):
    http = await opa.running()
    refused = [
        await http.put("/v1/policies/x", content="package x"),
        await http.put("/v1/data/bondgate", json={}),
        await http.get("/v1/policies"),
        await http.post("/v1/query", json={"query": "1"}),
        await http.post("/v1/data/bondgate/decision?explain=full", json={"input": {}}),
    ]
    assert {response.status_code for response in refused} == {401}
    assert psutil.Process(opa.pid).net_connections("inet") == []


async def test_opa_starts_again_after_it_died(opa):
    await opa.running()
    first = psutil.Process(opa.pid)
    first.kill()
    await eventually(lambda: opa.pid is None)
    assert (await screen(opa, policy(), [item()]))[0].reasons == []
    assert opa.pid != first.pid


async def test_a_missing_opa_gives_no_verdict(tmp_path):
    async with Opa(tmp_path / "opa") as opa:
        with fails("unavailable", "did not start"):
            await screen(opa, policy(), [item()])
