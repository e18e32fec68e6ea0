"""A receiver and a gateway of release 0.1.0, in a home of their own, on today's bus with today's other workers."""

import base64
import json
import shutil
import time
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

import bondgate
from bondgate.calls.permits import permit_call
from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_contracts.actions.queries import Ask
from promises.release import HERE, TODAY, VERSION, Release
from promises.streams import streams_of
from support.commands import cli
from support.deployment import People, eventually
from support.samples import fails, item, refusal, word
from support.sealing import opened

pytestmark = pytest.mark.home

RESTART = {"action_type": "restart", "policy_id": "ops", "agent_id": "planner", "approved_by": "on-call"}


@dataclass
class Mixed:
    sender_home: Path
    receiver_home: Path
    old: Release

    def sender(self, *arguments, **options):
        """Today's command line."""
        return cli(*arguments, "--home", self.sender_home, "--json", **options)

    def receiver(self, *arguments):
        """The old command line."""
        return self.old.cli(self.receiver_home, *arguments)

    def model(self):
        return self.old.mcp(self.receiver_home, "--agent", "planner")

    def live(self, text=None, *approval_options):
        bond = self.submit(text or f"The ferry {word()} is late.")
        self.sender("approve", bond, "--all", "--as", "operator-1", *approval_options).ok
        return self.once_live(bond)

    def submit(self, text):
        return self.sender("submit", "-", stdin=text.encode()).ok.json["bond_id"]

    async def derived(self, **sources):
        async with bondgate.connect(self.sender_home, "service-1") as service:
            bond = await service.submit([item()], **sources)
        self.sender("approve", bond, "--all", "--as", "operator-1").ok
        return self.once_live(bond)

    def once_live(self, bond):
        assert self.sender("status", bond, "--wait", "30").ok.json["receivers"] == {"receiver-1": "live"}
        return bond

    def revoke(self, bond):
        assert self.sender("revoke", bond, "--as", "operator-1").ok.json["confirmed"] == ["receiver-1"]

    def redeem(self, block):
        (file := self.sender_home.with_name("block.json")).write_text(json.dumps(block))
        return self.sender("redeem", file, "--action", "restart", "--agent", "planner")


@contextmanager
def two_homes(old, folder):
    """The old release made both homes, and only the sender's has been upgraded."""
    homes = Mixed(folder / "sender", folder / "receiver", old)
    old.cli(homes.sender_home, "init").ok
    old.cli(homes.sender_home, "deploy", "split", "receiver-1", "gateway-1", "--out", homes.receiver_home).ok
    with TODAY.running(homes.sender_home), old.running(homes.receiver_home):
        parts = homes.sender("health", "--wait", "60").ok.json["parts"]
        assert old.runs(parts["receiver-1"]["pid"])
        assert TODAY.runs(parts["signer"]["pid"])
        yield homes


@pytest.fixture(scope="module")
def mixed(old, tmp_path_factory):
    with two_homes(old, folder := tmp_path_factory.mktemp("mixed")) as homes:
        for name, rules in {"ops": {}, "informed": {"require_context": True}}.items():
            policy = {"policy_id": name, "allow_actions": ["restart"], **rules}
            (file := folder / f"{name}.json").write_text(json.dumps(policy))
            homes.sender("action-policy", "put", file).ok
        yield homes


def fields_of(value):
    """The names and types in a JSON value, and in the payloads of its signed messages, without the values."""
    if isinstance(value, list):
        return [fields_of(each) for each in value]
    if not isinstance(value, dict):
        return type(value).__name__
    fields = {name: fields_of(each) for name, each in value.items()}
    if "payloadType" in value:
        payload = json.loads(base64.b64decode(value["payload"]))
        fields |= {"payloadType": value["payloadType"], "payload": fields_of(payload)}
    return fields


def test_the_old_command_line_reads_and_acts_until_a_revocation(mixed):
    bond, other = mixed.live(text := "The ferry “Åsa” leaves at noon."), mixed.live()
    session = ("--agent", "planner", "--session", "chat")
    authorize = ("authorize", "restart", "--policy-id", "ops", "--approved-by", "on-call", *session)
    assert [each["text"] for each in mixed.receiver("read", bond, *session).ok.json["items"]] == [text]
    used, unused = (mixed.receiver(*authorize).ok.json["authorization_block"] for _ in range(2))
    assert mixed.redeem(used).ok.json["redeemed"]
    assert mixed.redeem(used).failure == (1, "already_redeemed")

    mixed.revoke(bond)
    assert mixed.receiver("read", bond).failure == (1, "revoked")
    assert mixed.receiver("read", other, *session).failure == (1, "session_tainted")
    assert mixed.receiver(*authorize).failure == (1, "session_tainted")
    assert mixed.redeem(unused).failure == (1, "session_tainted")
    exposure = mixed.sender("exposure", bond).ok.json
    assert [each["session"] for each in exposure["reads"] + exposure["actions"]] == ["chat", "chat"]
    assert exposure["unconfirmed"] == []
    assert mixed.sender("audit", "verify").ok.json["verified"]


async def test_a_model_reads_and_acts_through_the_old_gateway_until_a_revocation(mixed):
    bond, other = mixed.live(text := "The pier is closed on Sundays."), mixed.live()
    async with mixed.model() as model:
        listed = (await model.call_tool("context_list", {})).structured_content["bonds"]
        assert {bond, other} <= {each["bond_id"] for each in listed}
        read = (await model.call_tool("context_read", {"bond_id": bond})).structured_content
        assert [each["text"] for each in read["state"]] == [text]
        block = (await model.call_tool("delegatic_authorize", RESTART)).structured_content["authorization_block"]
        assert mixed.redeem(block).ok.json["redeemed"]

        mixed.revoke(bond)
        assert refusal(await model.call_tool("context_read", {"bond_id": bond})) == "revoked"
        assert refusal(await model.call_tool("context_read", {"bond_id": other})) == "session_tainted"
        assert refusal(await model.call_tool("delegatic_authorize", RESTART)) == "session_tainted"
    exposure = mixed.sender("exposure", bond).ok.json
    assert [each["session"] for each in exposure["reads"] + exposure["actions"]] == [block["binding"]["session"]] * 2


def test_the_old_receiver_takes_a_bond_on_a_standing_approval_and_ends_it_with_its_origin(mixed):
    origin = mixed.live(text := "No ferry sails in a storm.", "--for", "1h")
    resting = mixed.once_live(mixed.submit(text))
    assert [each["text"] for each in mixed.receiver("read", resting).ok.json["items"]] == [text]
    mixed.revoke(origin)
    assert mixed.receiver("read", resting).failure == (1, "revoked")


async def test_g10_the_old_receiver_serves_a_derived_bond_until_its_ancestor_is_recalled(mixed):
    fact, other = mixed.live(f"Note: the tide table {(name := word())} is wrong."), mixed.live()
    plan = await mixed.derived(derived_from=[fact])
    step = await mixed.derived(derived_from=[plan, other])
    session = ("--agent", "planner", "--session", word())
    assert mixed.receiver("read", step, *session).ok.json["bond_id"] == step

    async with bondgate.connect(mixed.sender_home, "operator-1") as operator:
        done = await operator.revoke_text(f"tide table {name}", purge=True)
    assert (done.bonds, done.confirmed) == ([fact, plan, step], ["receiver-1"])
    for bond in done.bonds:
        assert mixed.receiver("read", bond).failure == (1, "revoked")
    assert mixed.receiver("read", other, *session).failure == (1, "session_tainted")
    assert mixed.receiver("read", other).ok.json["bond_id"] == other


def test_require_context_is_met_by_a_read_at_the_old_receiver(mixed):
    bond, session = mixed.live(), ("--agent", "planner", "--session", word())
    authorize = ("authorize", "restart", "--policy-id", "informed", "--approved-by", "on-call", *session)
    assert mixed.receiver(*authorize).failure == (1, "context_required")
    mixed.receiver("read", bond, *session).ok
    assert mixed.redeem(mixed.receiver(*authorize).ok.json["authorization_block"]).ok.json["redeemed"]


async def test_g10_a_session_at_the_old_receiver_never_proposes_without_its_sources(mixed):
    """The old receiver cannot list a session's reads."""
    bond, session, proposed = mixed.live(), word(), item()
    mixed.receiver("read", bond, "--agent", "planner", "--session", session).ok
    async with bondgate.connect(mixed.sender_home, "service-1", session=session) as service:
        if mixed.old is TODAY:
            assert (await service.status(await service.submit([proposed]))).sources == [bond]
        else:
            with fails("upgrade_required", "receiver-1.*upgrade") as caught:
                await service.submit([proposed])
            assert caught.value.waiting_on == "receiver-1"
            assert mixed.sender("find", proposed.text).json == []


async def test_after_a_retirement_the_old_receiver_serves_nothing_until_it_is_upgraded(old, tmp_path):
    with two_homes(old, tmp_path) as mixed:
        retired, other, session = mixed.live(), mixed.live(), ("--session", "chat")
        mixed.receiver("read", retired, *session).ok
        async with bondgate.connect(mixed.sender_home, "operator-1") as operator:
            done = await operator.retire(retired)
            if old is TODAY:
                assert (done.confirmed, done.outdated) == (["receiver-1"], [])
            else:
                assert (done.unconfirmed, done.outdated) == (["receiver-1"], ["receiver-1"])
                await eventually(lambda: time.time() > done.stopped_by)
                for bond in (retired, other):
                    assert mixed.receiver("read", bond).failure == (3, "revocation_stale")
                part = (await operator.health())["receiver-1"]
                assert not part.ready
                assert "upgrade it" in part.reason

        old.cli(mixed.receiver_home, "down").ok
        with TODAY.running(mixed.receiver_home):
            assert TODAY.cli(mixed.receiver_home, "read", retired).failure == (1, "retired")
            assert TODAY.cli(mixed.receiver_home, "read", other, *session).ok.json["bond_id"] == other


@pytest.mark.parametrize("is_derived", [False, True], ids=["plain", "derived"])
async def test_a_delivery_has_the_fields_of_the_stored_one(mixed, is_derived):
    """The old receiver refuses a field that it does not know. Without the history, this stands in for it."""
    bond = mixed.live()
    if is_derived:
        await mixed.derived(derived_from=[bond])
    async with streams_of(mixed.sender_home) as streams:
        newest = await streams.get_last_msg("DELIVERIES", "bondgate.delivery.agents")
    delivery = opened(newest.data, Home(mixed.receiver_home).identity("receiver-1"))
    stored = HERE / "samples" / VERSION / "delivery.json"
    assert fields_of(json.loads(delivery)) == fields_of(json.loads(stored.read_bytes()))


async def test_an_old_authorizer_permits_calls_under_lists_and_takes_no_rules(old, tmp_path):
    old.cli(home := tmp_path / "home", "init").ok
    with old.running(home):
        cli("health", "--wait", "60", "--home", home).ok
        async with aclosing(People(Home(home))) as people:
            await people.operator.put_policy({"policy_id": "ops", "allow_actions": ["restart"]})
            call = (people.gateway, people.executor, Ask("restart", "ops", "bot", "x"), {}, "chat")
            assert (await permit_call(*call, tool_digest=None, can_review=False)).waiting_request is None
            assert await people.operator.grants() == []
            if old is not TODAY:
                with fails("upgrade_required", "authorizer"):
                    await people.operator.put_policy({"policy_id": "ops", "rules": [{"action": "*"}]})
                with fails("upgrade_required", "authorizer"):
                    await people.gateway.mark_unreviewed("fetch")


async def test_health_names_an_old_worker_once_the_home_seals(old, mixed, tmp_path):
    sealing = Home(shutil.copytree(mixed.sender_home, tmp_path / "home", ignore=shutil.ignore_patterns("state")))
    change_settings(sealing, sealed_bus="on")
    async with aclosing(People(sealing)) as people:
        parts = await people.operator.health()
    assert (parts["signer"].ready, parts["receiver-1"].ready) == (True, old is TODAY)
    assert old is TODAY or "drops sealed messages; upgrade it" in parts["receiver-1"].reason
