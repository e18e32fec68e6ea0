"""Rules at the authorizer, with real processes: G11, limits, grants, pins and logged arguments."""

import asyncio
import random
from dataclasses import dataclass, field

import msgspec
import pytest

from bondgate import Kernel, Refused
from bondgate.calls.permits import permit_call, wait_for_answer
from bondgate_contracts.actions.queries import Ask, Authorize, Call, ExecutorConsent, PermitCall
from bondgate_contracts.base.encoding import digest
from support.deployment import People, eventually
from support.samples import fails, item, unwrapped, word

FETCH = {"action": "fetch"}
ASKS = {"action": "send*", "effect": "ask", "max_grant_seconds": 600}


@dataclass
class Model:
    """One model session under one action policy."""

    people: People
    policy_id: str = field(default_factory=word)
    session: str = field(default_factory=word)
    agent: str = "bot"

    async def under(self, *rules, **fields):
        await self.people.operator.put_policy({"policy_id": self.policy_id, "rules": rules} | fields)

    def other(self, **changes):
        return Model(**vars(self) | changes)

    async def ask(self, action="send", **arguments):
        options = {"policy_id": self.policy_id, "agent_id": self.agent, "session": self.session}
        return await self.people.gateway.authorize(action, approved_by="x", arguments=arguments, **options)

    async def redeem(self, block, action="send", **arguments):
        await self.people.executor.redeem(block, action, agent_id=self.agent, arguments=arguments)

    async def call(self, action="send", *, tool_digest=None, can_review=False, **arguments):
        """Ask for a permit, as the gateway does."""
        people, ask = self.people, Ask(action, self.policy_id, self.agent, "x")
        return await permit_call(
            people.gateway,
            people.executor,
            ask,
            arguments,
            self.session,
            tool_digest=tool_digest,
            can_review=can_review,
        )

    async def waits(self, action="send", **arguments):
        return (await self.call(action, **arguments)).waiting_request

    async def granted(self, seconds=600):
        await self.people.operator.approve_action(await self.waits(), grant_for=seconds)

    async def grants(self):
        return [each for each in await self.people.operator.grants() if each.policy_id == self.policy_id]


async def reject_all(people, policy_id):
    """Other tests share the home, and a gateway may have only so many requests waiting."""
    for request in await people.operator.pending_actions():
        if request.policy_id == policy_id:
            await people.operator.reject_action(request.request_id, "The test is over")


@pytest.fixture
async def model(people):
    yield (model := Model(people))
    await reject_all(people, model.policy_id)


async def test_g11_a_mark_stops_later_calls_and_earlier_blocks_and_survives_a_restart(live, people, model):
    await model.under(FETCH, {"action": "send", "after_unreviewed": "deny", "result": "trusted"})
    start, earlier = await people.trail_end(), await model.ask()
    assert (await model.call()).result == "trusted"
    assert (await model.call()).result == "trusted"
    assert (await model.call("fetch")).result == "unreviewed"
    async with live.stopped("authorizer"):
        pass
    for call in (model.call(), model.ask(), model.redeem(earlier), model.other(agent="other").call()):
        with fails("unreviewed_context"):
            await call
    assert not await model.waits("fetch")
    assert not await model.other(session=word()).waits()
    marked = (await people.event(start, "marked")).fact
    assert (marked.session, marked.action) == (model.session, "fetch")


async def test_g11_a_mark_made_by_hand_or_under_another_policy_counts(people, model, action_policy):
    await model.under({"action": "send", "after_unreviewed": "deny"})
    second = model.other(session=word())
    await people.gateway.mark_unreviewed("fetch", agent_id="bot", session=model.session)
    await second.other(policy_id=await action_policy()).call("restart")
    for each in (model, second):
        with fails("unreviewed_context"):
            await each.call()
    with fails("not_permitted"):
        await people["gateway-2"].mark_unreviewed("fetch", agent_id="bot", session=word())


async def test_g11_a_marked_session_needs_an_operator_who_sees_why(people, model):
    await model.under(FETCH, {"action": "send", "after_unreviewed": "ask"})
    earlier = await model.ask()
    await model.call("fetch")
    with fails("approval_pending"):
        await model.redeem(earlier)
    request = await people.operator.show_action(await model.waits(to="a"))
    assert (request.rule_number, request.rule.after_unreviewed, request.marked_by) == (2, "ask", ["fetch"])
    assert (request.arguments, "unreviewed result" in request.reason) == ({"to": "a"}, True)
    assert not await wait_for_answer(people.gateway, request.request_id, 0)
    await people["operator-3"].approve_action(request.request_id)
    assert await wait_for_answer(people.gateway, request.request_id, 0)
    assert not await model.waits(to="a")
    assert await model.waits(to="a")


async def test_g11_each_mark_lapses_an_approval_and_its_block(people, model):
    await model.under(FETCH, ASKS)
    for _ in range(2):  # The second time, the session has had a result of this action before.
        await people.operator.approve_action(await model.waits())
        block = await model.ask()
        await people.operator.approve_action(approved := await model.waits())
        await model.call("fetch")
        with fails("approval_pending", "lapsed"):
            await model.redeem(block)
        assert await model.waits() not in (None, approved)


async def test_g11_of_parallel_calls_only_the_first_finds_the_session_unmarked(model):
    await model.under({"action": "send", "after_unreviewed": "deny"})
    outcomes = await asyncio.gather(*(model.call() for _ in range(10)), return_exceptions=True)
    assert sorted(getattr(each, "reason", "made") for each in outcomes) == ["made", *["unreviewed_context"] * 9]


async def test_g11_a_call_that_is_refused_waits_or_goes_to_review_marks_nothing(model):
    rules = [{"action": "read", "result": "review", "redact": ["secrets"]}, {"action": "wipe", "effect": "deny"}, ASKS]
    await model.under(*rules, {"action": "check", "after_unreviewed": "deny"})
    with fails("invalid_policy", "--propose-as"):
        await model.call("read")
    with fails("denied_by_policy"):
        await model.call("wipe")
    permit = await model.call("read", can_review=True)
    assert (permit.result, permit.redact) == ("review", ["secrets"])
    assert await model.waits()
    assert not await model.waits("check")


async def test_a_permit_needs_an_executors_consent_to_that_very_call(people, model):
    await model.under(FETCH)
    call = Call("0" * 32, Authorize(Ask("fetch", model.policy_id, "bot", "x"), "{}", model.session), None, False)
    for signer, gateway, agreed, code in (
        ("executor-1", "gateway-1", "0" * 64, "not_permitted"),
        ("executor-1", "gateway-2", digest(call), "not_permitted"),
        ("gateway-1", "gateway-1", digest(call), "not_permitted"),
    ):
        consent = people.home.identity(signer).sign(ExecutorConsent(signer, gateway, agreed))
        with fails(code):
            await people.gateway._bus.ask("authorizer", PermitCall(call, consent))


async def test_a_changed_tool_is_refused(model):
    await model.under(FETCH, pins={"fetch": "a" * 64})
    for changed in ("b" * 64, None):
        with fails("tool_changed"):
            await model.call("fetch", tool_digest=changed)
    assert not await model.waits("fetch", tool_digest="a" * 64)


async def test_redemption_follows_todays_rules(model):
    rule = {"action": "send", "when": {"to": {"equals": "a"}}}
    await model.under(rule)
    block = await model.ask(to="a")
    for rules, code in (
        ([rule | {"effect": "deny"}], "denied_by_policy"),
        ([rule | {"effect": "ask"}], "approval_pending"),
        ([rule | {"when": {"to": {"equals": "b"}}}], "argument_not_allowed"),
        ([rule | {"when": {"to": {"matches": "a"}}, "effect": "ask"}, rule], "argument_not_allowed"),
        ([], "not_in_allowlist"),
    ):
        await model.under(*rules)
        with fails(code):
            await model.redeem(block, to="a")
    await model.under(FETCH, rule)
    await model.redeem(block, to="a")


async def test_a_limit_holds_across_sessions_a_restart_and_an_edit(live, model):
    rule = {"action": "send*", "limit": {"calls": 3, "per": "1h"}}
    await model.under(rule)
    calls = (model.other(session=word()).call(f"send{n}") for n in range(10))
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert sorted(getattr(each, "reason", "made") for each in outcomes) == ["limit_reached"] * 7 + ["made"] * 3
    async with live.stopped("authorizer"):
        pass
    await model.under(FETCH, rule | {"log": ["to"]})
    with fails("limit_reached", "rule 2 allows 3 calls"):
        await model.ask()
    await model.other(agent="other").ask()


async def test_a_limit_counts_no_waiting_call_and_frees_up(people, model):
    await model.under(ASKS | {"limit": {"calls": 1, "per": "1h"}}, FETCH | {"limit": {"calls": 1, "per": 1}})
    await model.waits()
    await people.operator.approve_action(await model.waits())
    assert not await model.waits()
    with fails("limit_reached"):
        await model.call()
    await model.call("fetch")
    await asyncio.sleep(1.1)
    await model.call("fetch")


async def test_a_grant_covers_one_action_of_one_session_until_it_is_withdrawn(live, people, model):
    await model.under(FETCH, ASKS)
    await model.granted()
    await model.call("fetch")
    async with live.stopped("authorizer"):
        pass
    assert [await model.waits(to=each) for each in "ab"] == [None, None]
    assert await model.waits("send_all")
    assert await model.other(session=word()).waits()
    assert await model.other(agent="other").waits()
    block, (grant,) = await model.ask(to="c"), await model.grants()
    assert (block.approved_by, grant.session, grant.action, grant.rule) == ("operator-1", model.session, "send", 2)
    assert "authorizer" in (await people.operator.withdraw(grant.id[:14])).confirmed
    with fails("approval_pending"):
        await model.redeem(block, to="c")
    assert await model.waits()
    assert await model.grants() == []


async def test_a_grant_ends_on_time_even_if_it_was_never_used(model):
    await model.under(ASKS)
    await model.granted(1)
    await asyncio.sleep(1.1)
    assert await model.waits()
    assert await model.grants() == []


async def test_a_grant_is_no_longer_than_its_rule_allows(people, model):
    await model.under(ASKS, FETCH | {"effect": "ask"}, allow_actions=["wipe"], require_approval_by=["operator-1"])
    request = await model.waits()
    for asked, seconds, code in (
        (request, 601, "standing_too_long"),
        (await model.waits("fetch"), 1, "standing_too_long"),
        (await model.waits("wipe"), 1, "standing_too_long"),
        *((request, seconds, "invalid_input") for seconds in (0, -1, float("nan"), float("inf"), 1e30)),
    ):
        with fails(code):
            await people.operator.approve_action(asked, grant_for=seconds)
    with fails("not_permitted"):
        await people["operator-2"].approve_action(request, grant_for=600)
    with fails("approval_pending") as pending:
        await model.other(session=False).ask()
    with fails("invalid_input", "model session"):
        await people.operator.approve_action(str(pending.value).split()[2], grant_for=600)
    await model.under(ASKS | {"max_grant_seconds": 0})
    with fails("standing_too_long", "has changed"):
        await people.operator.approve_action(request, grant_for=600)
    await people.operator.approve_action(request)
    assert not await model.waits()


async def test_a_grant_ends_for_good_with_its_rule(people, model):
    await model.under(ASKS)
    await model.granted()
    await model.under(FETCH, ASKS)
    assert not await model.waits()
    for end in (lambda: model.under(ASKS | {"log": ["to"]}), lambda: people.operator.delete_policy(model.policy_id)):
        await end()
        assert await model.grants() == []
        await model.under(ASKS)
        await model.granted()
    await model.under(ASKS, require_approval_by=["operator-2"])
    assert await model.waits()
    await model.under(ASKS)


async def test_g11_a_grant_to_an_unmarked_session_ends_with_another_actions_result(model):
    await model.under(FETCH, ASKS | {"after_unreviewed": "ask"})
    await model.granted()
    assert [await model.waits(), await model.waits()] == [None, None]
    block = await model.ask()
    await model.call("fetch")
    with fails("approval_pending"):
        await model.redeem(block)
    await model.granted()
    await model.call("fetch")
    assert not await model.waits()


async def test_g11_a_grant_tells_one_long_action_name_from_another(model):
    granted, other = (f"send_{'x' * 70}_{n}" for n in (1, 2))
    await model.under({"action": other}, ASKS | {"after_unreviewed": "ask"})
    await model.people.operator.approve_action(await model.waits(granted), grant_for=600)
    assert [await model.waits(granted), await model.waits(granted)] == [None, None]
    await model.call(other)
    assert await model.waits(granted)


async def test_g9_a_recall_stops_a_session_that_has_a_grant(people, model):
    await model.under(ASKS)
    await people.gateway.read(bond := await people.live(), agent="bot", session=model.session)
    await model.granted()
    start, block = await people.trail_end(), await model.ask()
    await model.call()
    await people.event(start, "redeemed")
    await people.operator.revoke(bond)
    for call in (model.call(), model.redeem(block)):
        with fails("session_tainted"):
            await call
    assert len((await people.operator.exposure(bond)).actions) == 1


async def test_a_purge_leaves_no_arguments_at_the_authorizer(live, people, model):
    await model.under(ASKS | {"when": {"text": {"matches": ".*"}}})
    secret = word()
    await people.live(item(text=f"The code is {secret}."))
    await people.operator.approve_action(await model.waits(text=secret), grant_for=600)
    await model.ask(text=f"Use {secret}")
    waiting = await model.waits("send_all", text=secret)
    assert live.store_holds("authorizer", secret)
    await people.operator.revoke_text(secret, purge=True)
    assert not live.store_holds("authorizer", secret)
    with fails("unknown_request"):
        await people.operator.show_action(waiting)


async def test_g8_the_trail_has_the_logged_arguments_and_no_others(live, people, model):
    await model.under({"action": "send", "when": {"body": {"matches": "[a-z]+"}}, "log": ["to"]})
    start, to, body = await people.trail_end(), word(), word()
    with fails("argument_not_allowed"):
        await model.call(to=body, body=1)
    await model.call(to=to, body=body)
    redeemed = (await people.event(start, "redeemed")).fact
    logged = (await people.event(start, "arguments_logged")).fact
    assert (logged.block_id, logged.values) == (redeemed.binding.block_id, {"to": f'"{to}"'})
    kept = unwrapped(msgspec.json.encode(await people.operator.audit_log(after=start)) + live.all_logs().encode())
    assert (to.encode() in kept, body.encode() in kept) == (True, False)
    assert (await people.operator.verify_trail()).faults == []


async def test_g8_prose_that_fits_a_glob_stays_out_of_the_trail(people, model):
    await model.under({"action": ["say *", "say it all"]}, ASKS)
    start, prose = await people.trail_end(), f"We acquire {word()} in March"
    await model.redeem(await model.ask(f"say {prose}"), f"say {prose}")
    await model.call(f"say {prose}")
    await model.call(f"send {prose}")
    await model.ask("say it all")

    async def whole_trail():
        facts = repr([each.event.fact for each in await people.operator.audit_log(after=start)])
        return "action_type='say it all'" in facts and facts

    assert prose not in await eventually(whole_trail)


async def test_the_largest_policies_are_stored_and_a_larger_one_is_refused(people, model):
    names = [f"server__tool_number_{n}" for n in range(2_000)]
    start = await people.trail_end()
    await model.under(
        *({"action": name, "after_unreviewed": "ask"} for name in names), pins=dict.fromkeys(names, "0" * 64)
    )
    with fails("too_large"):
        await model.under(*({"action": name * 10} for name in names))
    assert not await model.waits(names[-1], tool_digest="0" * 64)
    await people.event(start, "redeemed")
    await people.operator.delete_policy(model.policy_id)


ACTIONS = ["read_a", "read_b", "send"]
EFFECTS = ["allow", "allow", "ask", "deny"]
VALUES = ["/a/b", "/a/../b", "/%61", "https://a.test", "https://b@a.test", 1, 1.0, 2.5, 1e21, True, None, [], [1, 3]]
CONSTRAINTS = [{"under": "/a"}, {"hosts": "a.test"}, {"matches": "/.*"}, {"equals": 1}, {"one_of": [True]}, {"min": 2}]


def some_of(draw, **fields):
    return {name: value for name, value in fields.items() if draw.random() < 0.4}


def random_policy(draw):
    rules = [
        {"action": draw.choice([*ACTIONS, "*", "read_?"])}
        | some_of(draw, when={draw.choice(["x", "y.x"]): draw.choice(CONSTRAINTS)}, limit={"calls": 1, "per": "1h"})
        | some_of(draw, effect=draw.choice(EFFECTS), after_unreviewed=draw.choice(EFFECTS[1:]))
        for _ in range(draw.randrange(5))
    ]
    lists = some_of(draw, allow_actions=ACTIONS[1:], deny_actions=["read_b"], require_approval_by=["operator-1"])
    return {"rules": rules, "agents": ["bot", "other"]} | lists


async def test_the_kernel_and_the_authorizer_decide_alike(people, model):
    draw, kernel, marked, seen = random.Random(0), Kernel(hmac_key=bytes(32)), word(), set()
    await people.gateway.mark_unreviewed("fetch", agent_id="bot", session=marked)
    for _ in range(60):
        policy = kernel.put_policy(await people.operator.put_policy(random_policy(draw) | {"policy_id": word()}))
        for agent in draw.choices(["bot", "other", "stranger"], [8, 2, 1], k=8):
            action, unreviewed, expected, actual = draw.choice(ACTIONS), draw.random() < 0.5, None, None
            arguments = {"x": draw.choice(VALUES), "y": some_of(draw, x=draw.choice(VALUES))}
            asker = Model(people, policy.policy_id, marked if unreviewed else model.session, agent)
            try:
                options = {"agent_id": agent, "approved_by": "x", "arguments": arguments, "unreviewed": unreviewed}
                kernel.authorize(action, policy_id=policy.policy_id, **options)
            except Refused as refusal:
                expected = refusal.reason
            try:
                await asker.redeem(await asker.ask(action, **arguments), action, **arguments)
            except Refused as refusal:
                actual = refusal.reason
            assert actual == expected, (policy, agent, action, arguments, unreviewed)
            seen.add(actual)
        await reject_all(people, policy.policy_id)
        await people.operator.delete_policy(policy.policy_id)
    assert seen == {
        *(None, "approval_pending", "denied_by_policy", "agent_not_allowed", "not_in_allowlist"),
        *("argument_not_allowed", "unreviewed_context", "limit_reached"),
    }
