"""The in-process kernel: Delegatic's vectors, the binding, and replay."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import cache

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

import bondgate
from bondgate import Kernel, MemoryStore, SqliteStore
from bondgate_contracts.actions.arguments import canonical_arguments, parse_arguments
from support.postgres import Postgres
from support.samples import ROOT, fails, vectors, word
from support.stores import shared_postgres

VECTORS = vectors("delegatic")
OURS_FOR_DEFECT = {
    "required-approver-not-enforced": "approval_pending",
    "before-approved-at": "not_yet_valid",
    "separator-moved-between-fields": "token_mismatch",
}
ASK = {"policy_id": "p", "agent_id": "bot", "approved_by": "on-call"}


def kernel_at(now):
    kernel = Kernel(hmac_key=VECTORS["hmac_key"]["utf8"], clock=datetime.fromisoformat(now).timestamp)
    for policy in VECTORS["policies"].values():
        kernel.put_policy(policy)
    return kernel


def refusal_of(case):
    return OURS_FOR_DEFECT[case["name"]] if case["expect"].get("reference_defect") else case["expect"].get("reason")


@pytest.fixture
def kernel():
    made = Kernel(hmac_key=word())
    made.put_policy({"policy_id": "p", "allow_actions": ["write"]})
    return made


@pytest.mark.parametrize("case", VECTORS["decisions"], ids=lambda case: case["name"])
def test_decision_vector(case):
    kernel = kernel_at(case["now"])
    if reason := refusal_of(case):
        with fails(reason):
            kernel.authorize(**case["request"])
    else:
        block = kernel.authorize(**case["request"]).to_dict()
        assert block.pop("binding")["agent_id"] == case["request"]["agent_id"]
        assert block == case["expect"]["block"]


@pytest.mark.parametrize("case", VECTORS["verify"], ids=lambda case: case["name"])
def test_verify_vector(case):
    if reason := refusal_of(case):
        with fails(reason):
            kernel_at(case["now"]).verify(case["block"])
    else:
        assert kernel_at(case["now"]).verify(case["block"]).policy_id == case["block"]["policy_id"]


@pytest.mark.parametrize(
    "written",
    [
        "2027-01-15t08:00:00Z",
        "2027-01-15T08:00:00z",
        "2027-01-15T08:00:00-00:00",
        "2027-13-15T08:00:00Z",
        "0001-01-01T00:00:00+01:00",
    ],
)
def test_times_that_delegatic_refuses(written):
    case = VECTORS["verify"][0]
    with fails("invalid_timestamp"):
        kernel_at(case["now"]).verify(case["block"] | {"approved_at": written})


@pytest.mark.parametrize("kind", ["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.home)])
def test_the_four_policy_calls(tmp_path, kind):
    open_store = {
        "memory": cache(MemoryStore),
        "sqlite": lambda: SqliteStore(tmp_path / "p.sqlite"),
        "postgres": lambda: bondgate.PostgresStore(shared_postgres().url),
    }[kind]
    kernel = Kernel(open_store(), hmac_key=word())
    kernel.put_policy({"policy_id": "p"})
    policy = kernel.put_policy(bondgate.ActionPolicy("p", allow_actions=["write"]))
    reopened = Kernel(open_store(), hmac_key=word())
    assert reopened.list_policies() == [reopened.get_policy("p")] == [policy]
    reopened.delete_policy("p")
    with fails("not_found"):
        kernel.get_policy("p")


@pytest.mark.home
def test_a_store_in_postgresql_fails_closed_and_comes_back_with_its_server():
    with Postgres() as server, ThreadPoolExecutor(8) as threads:
        stores = list(threads.map(bondgate.PostgresStore, [server.url] * 8))
        kernel = Kernel(stores[0], hmac_key=word())
        list(threads.map(kernel.put_policy, [{"policy_id": name} for name in "cBa%é"]))
        assert [each.policy_id for each in stores[1].all()] == ["%", "B", "a", "c", "é"]
        assert stores[1].get("a\0") is None
        server.kill()
        with fails("store_invalid", "PostgreSQL cannot be used") as caught:
            kernel.get_policy("a")
        assert server.password not in str(caught.value)
        server.start()
        assert [each.get("a").policy_id for each in stores] == ["a"] * 8
        for each in stores:
            each.close()


def test_a_random_hmac_key_comes_with_a_warning():
    with pytest.warns(UserWarning, match="no hmac_key"):
        Kernel()


@pytest.mark.parametrize(
    "fields",
    [
        {"policy_id": "a|b"},
        {"agents": "bot"},
        {"max_ttl_seconds": None},
        {"alow_actions": []},
        {"approval_actions": ["a"]},
    ],
)
def test_a_doubtful_policy_is_refused(kernel, fields):
    with fails("invalid_policy"):
        kernel.put_policy({"policy_id": "q"} | fields)


@pytest.mark.parametrize("changes", [{"approved_by": "a|b"}, {"ttl_seconds": 0}, {"ttl_seconds": 1.5}])
def test_a_doubtful_request_is_refused(kernel, changes):
    with fails("invalid_input"):
        kernel.authorize("write", **ASK | changes)


def test_g9_a_binding_covers_agent_action_and_arguments(kernel):
    exact = {"action_type": "write", "agent_id": "bot", "arguments": {"b": [1.0], "a": "é"}}
    block = kernel.authorize("write", arguments={"a": "é", "b": [1]}, **ASK)
    assert kernel.verify(block.to_dict(), **exact) == block
    assert bondgate.verify_binding(block, [kernel.public_key]).agent_id == "bot"
    for changes in ({"action_type": "read"}, {"agent_id": "other"}, {"arguments": {"a": "é", "b": [True]}}):
        with fails("binding_mismatch"):
            kernel.verify(block, **exact | changes)
    for field in ("agent_id", "action_type", "arguments_digest", "block_id", "session", "receiver"):
        with fails("binding_mismatch"):
            kernel.verify(replace(block, binding=replace(block.binding, **{field: "0" * 32})))
    with fails("binding_mismatch"):
        kernel.verify(replace(kernel.authorize("write", ttl_seconds=5, **ASK), binding=block.binding))
    with fails("binding_mismatch"):
        bondgate.verify_binding(block, [Ed25519PrivateKey.generate().public_key().public_bytes_raw()])
    with fails("unbound"):
        kernel.verify(replace(block, binding=None), **exact)


@pytest.mark.parametrize(
    "text", ["9007199254740993", "0.10000000000000000001", "1e400", "NaN", '"\\ud800"', '{"a":1,"a":2}', "{"]
)
def test_arguments_that_cannot_be_carried_exactly_are_refused(text):
    with fails("invalid_input"):
        canonical_arguments(parse_arguments(text))


def test_arguments_past_a_limit_are_refused():
    for text in ("[" * 65 + "]" * 65, f'"{"x" * 2**20}"'):
        with fails("too_large"):
            canonical_arguments(parse_arguments(text))


def test_in_process_approvers_and_context(kernel):
    kernel.put_policy(
        {"policy_id": "p", "allow_actions": ["a", "b"], "require_approval_by": ["board"], "approval_actions": ["b"]}
    )
    assert kernel.authorize("a", **ASK).approved_by == "on-call"
    with fails("approval_pending"):
        kernel.authorize("b", **ASK)
    assert kernel.authorize("b", **ASK | {"approved_by": "board"}).approved_by == "board"
    kernel.put_policy({"policy_id": "p", "allow_actions": ["a"], "require_context": True})
    with fails("context_required"):
        kernel.authorize("a", **ASK)


async def test_replay_gets_a_fresh_block_for_each_destructive_edge(kernel):
    authorizer, done = kernel.authorizer_for(**ASK), []
    write = {"typed_action": {"type": "write", "target": "f"}, "state_before": "s", "authorization": {"old": 1}}
    edges = [{"typed_action": {"type": "file_read"}, "state_before": "s"}, write, write]
    options = {"authorizer": authorizer, "performers": dict.fromkeys(["file_read", "write", "drop"], done.append)}
    result = await bondgate.replay({"edges": edges}, **options)
    assert (result.status, result.edges) == ("success", done)
    assert "authorization" not in done[0]
    assert done[1]["authorization"] != done[2]["authorization"]
    kernel.verify(done[1]["authorization"], action_type="write", agent_id="bot", arguments={"target": "f"})
    for last, more, reason in (
        ({"typed_action": {"type": "drop"}}, {}, "authorization_failure"),
        ({"typed_action": {"type": "unheard_of"}}, {}, "action_unavailable"),
        (write | {"state_before": "other"}, {"observe": lambda: "s"}, "state_hash_mismatch"),
    ):
        result = await bondgate.replay([*edges, last, write], **options, **more)
        assert (result.status, result.failed_at_edge, result.reason, len(result.edges)) == ("failed", 3, reason, 3)


def test_the_replay_example():
    assert subprocess.check_output([sys.executable, ROOT / "docs/examples/replay.py"], text=True).splitlines() == [
        "editor: success; files: ['final.txt']",
        "read-only: failed at edge 1, authorization_failure; files: ['draft.txt']",
    ]
