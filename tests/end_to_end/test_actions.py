"""G9: the authorizer, with real processes."""

import asyncio
import json

import msgspec
import pytest

from bondgate import Kernel
from bondgate_contracts.actions.queries import DeleteActionPolicy
from support.deployment import eventually
from support.samples import fails, unwrapped, word
from support.stores import without_table

HOST = {"host": "db1"}


@pytest.fixture
def ask(people):
    def authorize(policy_id, action="restart", arguments=HOST, **options):
        options = {"approved_by": "on-call", "agent_id": "bot"} | options
        return people.gateway.authorize(action, policy_id=policy_id, arguments=arguments, **options)

    return authorize


@pytest.fixture
def redeem(people):
    return lambda block, action="restart", agent="bot", arguments=HOST: people.executor.redeem(
        block, action, agent_id=agent, arguments=arguments
    )


async def waiting(people, policy_id):
    return [each for each in await people.operator.pending_actions() if each.policy_id == policy_id]


async def test_g9_of_fifty_redemptions_one_succeeds_and_a_restart_forgets_nothing(live, action_policy, ask, redeem):
    policy_id = await action_policy()
    block, unused = await ask(policy_id), await ask(policy_id)
    outcomes = await asyncio.gather(*(redeem(block) for _ in range(50)), return_exceptions=True)
    assert sorted(each.reason if each else "done" for each in outcomes) == ["already_redeemed"] * 49 + ["done"]
    async with live.stopped("authorizer"):
        for call in (ask(policy_id), redeem(unused)):
            with fails("unavailable"):
                await call
    with fails("already_redeemed"):
        await redeem(block)
    await redeem(unused)


async def test_g9_another_agent_action_or_argument_does_not_use_the_block_up(action_policy, ask, redeem):
    block = await ask(await action_policy())
    for other in ({"agent": "other"}, {"action": "wipe"}, {"arguments": {"host": "db2"}}, {"arguments": None}):
        with fails("binding_mismatch"):
            await redeem(block, **other)
    await redeem(json.dumps(block.to_dict()))


async def test_redemption_checks_expiry_and_todays_policy(people, action_policy, ask, redeem):
    policy_id = await action_policy()
    block, brief = await ask(policy_id), await ask(policy_id, ttl_seconds=1)
    for fields, reason in (
        ({"deny_actions": ["restart"]}, "denied_by_policy"),
        ({"agents": []}, "agent_not_allowed"),
        ({"require_approval_by": ["operator-1"]}, "approval_pending"),
        ({"require_context": True}, "context_required"),
    ):
        await action_policy(policy_id=policy_id, **fields)
        with fails(reason):
            await redeem(block)
    assert await people.operator.delete_policy(policy_id)
    with fails("not_found"):
        await redeem(block)
    await action_policy(policy_id=policy_id)
    await redeem(block)
    await asyncio.sleep(1.1)
    with fails("expired"):
        await redeem(brief)


async def test_a_block_without_a_binding_verifies_and_is_not_redeemed(people, live, action_policy, ask, redeem):
    block = (await ask(await action_policy())).to_dict()
    del block["binding"]
    assert await people.gateway.verify(block) == Kernel(hmac_key=live.home.hmac_key()).verify(block)
    with fails("unbound"):
        await redeem(block)


async def test_the_hmac_key_alone_forges_nothing(live, action_policy, redeem):
    policy_id, forger = await action_policy(), Kernel(hmac_key=live.home.hmac_key())
    forger.put_policy({"policy_id": policy_id, "allow_actions": ["restart"]})
    with fails("binding_mismatch", "trusted authorizer"):
        await redeem(forger.authorize("restart", policy_id=policy_id, agent_id="bot", approved_by="x", arguments=HOST))


async def test_each_role_keeps_to_its_own(people, action_policy, ask):
    policy_id = await action_policy()
    block = await ask(policy_id)
    for call in (
        people.gateway.put_policy({"policy_id": "mine"}),
        people.gateway.delete_policy(policy_id),
        people.gateway.redeem(block, "restart", agent_id="bot", arguments=HOST),
        people.gateway.pending_actions(),
        people.executor.authorize("restart", policy_id=policy_id, approved_by="x"),
        people["gateway-2"].authorize("restart", policy_id=policy_id, approved_by="x", agent_id="bot"),
        people.gateway._bus.ask("authorizer", DeleteActionPolicy(policy_id)),
    ):
        with fails("not_permitted"):
            await call


async def test_an_approval_gives_one_block_for_the_arguments_shown(people, action_policy, ask, redeem):
    policy_id = await action_policy(require_approval_by=["operator-2"], approval_actions=["restart"])
    bond = await people.live()
    await people.gateway.read(bond)
    assert (await ask(policy_id, "wipe")).approved_by == "on-call"
    for _ in range(2):
        with fails("approval_pending", "act-"):
            await ask(policy_id, approved_by="operator-2")
    (request,) = await waiting(people, policy_id)
    assert (request.agent, request.action, request.arguments, request.bonds_read) == ("bot", "restart", HOST, [bond])
    with fails("not_permitted", "does not list operator-1"):
        await people.operator.approve_action(request.request_id)
    await people["operator-2"].approve_action(request.request_id[:12])
    for other in ({"arguments": {"host": "db2"}}, {"agent_id": "other"}, {"session": word()}):
        with fails("approval_pending"):
            await ask(policy_id, **other)
    outcomes = await asyncio.gather(*(ask(policy_id) for _ in range(5)), return_exceptions=True)
    (block,) = [each for each in outcomes if not isinstance(each, Exception)]
    assert block.approved_by == "operator-2"
    await redeem(block)


async def test_waiting_rejection_and_expiry(people, action_policy, ask):
    policy_id = await action_policy(require_approval_by=["operator-1"])
    asking = asyncio.create_task(ask(policy_id, wait=30))
    (request,) = await eventually(lambda: waiting(people, policy_id))
    await people.operator.approve_action(request.request_id)
    assert (await asking).approved_by == "operator-1"

    asking = asyncio.create_task(ask(policy_id, wait=30))
    (request,) = await eventually(lambda: waiting(people, policy_id))
    await people.operator.reject_action(request.request_id, "Not during the backup")
    for call in (asking, ask(policy_id)):
        with fails("approval_rejected", "Not during the backup"):
            await call
    with fails("already_decided"):
        await people.operator.approve_action(request.request_id)

    await action_policy(policy_id=policy_id, require_approval_by=["operator-1"], approval_seconds=5)
    with fails("approval_pending"):
        await ask(policy_id, "wipe")
    (request,) = await waiting(people, policy_id)
    await asyncio.sleep(5)
    with fails("unknown_request"):
        await people.operator.approve_action(request.request_id)


async def test_require_context(people, action_policy, ask, redeem):
    policy_id = await action_policy(require_context=True)
    for session in (None, False):
        with fails("context_required"):
            await ask(policy_id, session=session)
    await people.gateway.read(await people.live())
    await redeem(await ask(policy_id))


async def test_g6_no_answer_from_the_receiver_or_the_store_is_no_permission(live, action_policy, ask, redeem, tmp_path):
    policy_id = await action_policy()
    block = await ask(policy_id)
    async with live.stopped("receiver-1"):
        for call in (ask(policy_id), redeem(block)):
            with fails("unavailable", "receiver-1"):
                await call
    with without_table(live.home, "authorizer", "blocks"):
        for call in (ask(policy_id), redeem(block)):
            with fails("store_invalid"):
                await call
    await redeem(block)


async def test_g8_each_step_is_recorded_without_its_arguments(people, live, action_policy, ask, redeem):
    start, secret = await people.trail_end(), {"text": word()}
    policy_id = await action_policy()
    await redeem(await ask(policy_id, arguments=secret), arguments=secret)
    with fails("not_in_allowlist"):
        await ask(policy_id, "other", secret)
    await people.event(start, "action_refused")
    trail = await people.operator.audit_log(after=start)
    kinds = [each.event.fact.kind for each in trail if each.event.by == "authorizer"]
    assert kinds[-4:] == ["action_policy", "authorized", "redeemed", "action_refused"]
    assert secret["text"].encode() not in unwrapped(msgspec.json.encode(trail) + live.all_logs().encode())


async def test_the_commands(live, tmp_path):
    policy_id, operator = word(), ("--as", "operator-1")
    (tmp_path / "p.yaml").write_text(
        f"policy_id: {policy_id}\nallow_actions: [restart]\nrequire_approval_by: [operator-1]"
    )
    live.cli("action-policy", "put", tmp_path / "p.yaml", *operator).ok
    policy = live.json("action-policy", "get", policy_id).ok.json["policy"]
    assert len(policy) == 7
    assert policy in live.json("action-policy", "list").ok.json["policies"]
    action = ("--agent", "bot", "--args", '{"host": "db\\u001b1"}')
    authorize = ("authorize", "restart", "--policy-id", policy_id, "--approved-by", "me", *action)
    assert live.json(*authorize).failure == (1, "approval_pending")
    (request,) = [each for each in live.json("pending").json if each["policy_id"] == policy_id]
    assert (request["kind"], request["arguments"]) == ("action", {"host": "db\x1b1"})
    shown = live.cli("pending").ok.out + live.cli("show", request["request_id"]).ok.out
    assert ("db\\u001b1" in shown, "\x1b" in shown) == (True, False)
    live.cli("approve", request["request_id"], *operator).ok
    (tmp_path / "block.json").write_text(live.cli(*authorize).ok.out)
    redeem = ("redeem", tmp_path / "block.json", "--action", "restart", *action)
    assert live.json(*redeem).ok.json == {"redeemed": True}
    assert live.json(*redeem).failure == (1, "already_redeemed")
    live.cli("action-policy", "delete", policy_id, *operator).ok
    assert live.json("action-policy", "delete", policy_id, *operator).failure == (1, "not_found")


async def test_g8_a_models_prose_stays_out_of_the_trail(people, action_policy, ask):
    policy_id, start, prose = await action_policy(), await people.trail_end(), f"We acquire {word()} in March"
    await ask(policy_id, approved_by=prose)
    with fails("not_in_allowlist"):
        await ask(policy_id, prose)
    with fails("not_found"):
        await ask(prose)
    await people.gateway.authorize("restart", policy_id=policy_id, approved_by="last", agent_id="bot")

    async def whole_trail():
        facts = [each.event.fact for each in await people.operator.audit_log(after=start)]
        return any(getattr(each, "approved_by", "") == "last" for each in facts) and repr(facts)

    assert prose not in (trail := await eventually(whole_trail))
    assert trail.count("(not a name)") == 2


async def test_authorizer_for_gets_a_fresh_block_each_time(people, action_policy, redeem):
    authorize = people.gateway.authorizer_for(policy_id=await action_policy(), approved_by="me", agent_id="bot")
    for _ in range(2):
        await redeem(await authorize("restart"), arguments=None)


async def test_an_existing_delegatic_key_keeps_its_tokens_valid(live, people, tmp_path):
    (key := tmp_path / "delegatic.key").write_text(word(32) + "\n")
    kernel = Kernel(hmac_key=key.read_bytes().strip())
    kernel.put_policy({"policy_id": "ops", "allow_actions": ["restart"]})
    block = kernel.authorize("restart", policy_id="ops", agent_id="bot", approved_by="me").to_dict()
    del block["binding"]
    with fails("token_mismatch"):
        await people.executor.verify(block)
    async with live.with_settings("authorizer", hmac_key_file=str(key)):
        assert (await people.executor.verify(block)).approved_by == "me"


async def test_g8_a_block_with_a_nul_in_its_policy_id_is_refused_on_the_record(people, action_policy, ask):
    block, end = await ask(policy_id := await action_policy()), await people.trail_end()
    forged = block.to_dict() | {"policy_id": f"{policy_id}\0"}
    with fails("token_mismatch"):
        await people.executor.redeem(forged, "restart", agent_id="bot", arguments=HOST)
    assert (await people.event(end, "action_refused")).fact.code == "token_mismatch"
