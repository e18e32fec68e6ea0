"""From submission to a live bond, through the library and the real workers."""

import asyncio

import pytest

import bondgate
from bondgate.home.edits import count_policy_changes
from bondgate_contracts.bonds.queries import AwaitRevocation
from support.deployment import eventually
from support.samples import fails, item, made_up_token, word, write_policy


async def test_the_library_as_documented(live):
    sent = bondgate.Item(id="a", kind="fact", topic="general", labels=["technical"], text=word())
    async with bondgate.connect(home=live.home.path, name="service-1") as service:
        bond_id = await service.submit([sent], policy_id="starter")
        async with bondgate.connect(live.home.path, "operator-1") as operator:
            await operator.approve(bond_id, ["a"])
        status = await service.wait(bond_id, timeout=30)
        assert (status.state, status.items) == ("live", [bondgate.ItemStatus("a", True, [])])
        async with bondgate.connect(live.home.path, "gateway-1") as gateway:
            assert (await gateway.read(bond_id)).items == [bondgate.StateItem("a", "fact", "general", sent.text)]
        assert (await service.revoke(bond_id)).unconfirmed == []
        assert (await service.status(bond_id)).state == "revoked"


async def test_dropped_items_have_reasons_and_the_rest_keep_their_order(people):
    items = [item("z"), item("token", f"Use {made_up_token()}"), item("declined"), item("a"), item("t", topic="x")]
    bond = await people.submit(*items)
    await people.operator.approve(bond, ["a", "token", "z", "t"])
    status = await people.service.wait(bond)
    assert {each.id: each.reasons for each in status.items if not each.kept} == {
        "token": ["secret"],
        "declined": ["not_reviewed"],
        "t": ["topic_not_allowed"],
    }
    assert [each.id for each in (await people.gateway.read(bond)).items] == ["z", "a"]


async def test_g1_a_quorum_of_two(people):
    bond = await people.submit(item("a"), item("b"), policy_id="vendor")
    assert (await people.operator.approve(bond, "all")).pending
    with fails("already_decided"):
        await people.operator.approve(bond, "all")
    with fails("not_permitted", "does not list operator-3"):
        await people["operator-3"].approve(bond, "all")
    status = await people.service.status(bond)
    assert (status.state, status.waiting_on) == ("pending", "operator")
    await people["operator-2"].approve(bond, ["b"])
    assert (await people.service.wait(bond)).receivers == {"receiver-2": "live"}
    assert [each.id for each in (await people["gateway-2"].read(bond)).items] == ["b"]
    with fails("unknown_bond"):
        await people.gateway.read(bond)


async def test_a_rejection_is_final(people):
    bond = await people.submit()
    await people.operator.reject(bond, "Names a customer")
    with fails("already_decided", "rejected"):
        await people["operator-2"].approve(bond, "all")
    assert await people.operator._ask("revocation", AwaitRevocation([bond]))
    assert "revoked" not in [each.event.fact.kind for each in await people.operator.audit_log(bond)]
    status = await people.service.status(bond)
    assert (status.state, status.reason) == ("rejected", "Names a customer")
    assert bond not in [each.bond_id for each in await people.operator.pending_bonds()]


async def test_a_bond_with_nothing_kept_is_denied(people):
    status = await people.service.wait(await people.approved(item(labels=["technical", "private"])))
    assert (status.state, status.code, status.items[0].reasons) == ("denied", "nothing_kept", ["label_denied"])


async def test_the_review_window_ends_a_bond(people, policy_added):
    policy_added("hasty", review={"window_seconds": 1})
    bond = await people.submit(policy_id="hasty")
    status = await people.service.wait(bond, 30)
    assert (status.state, status.code) == ("denied", "review_expired")
    with fails("review_expired"):
        await people.operator.approve(bond, "all")


async def test_an_idempotency_key_gives_one_bond(people):
    same, key = item(), word()
    first = await people.live(same, idempotency_key=key)
    assert await people.submit(same, idempotency_key=key) == first
    assert (await people.service.status(first)).state == "live"
    assert len({first, await people.submit(same), await people.submit(item(), idempotency_key=key)}) == 3


async def test_g2_only_operators_and_its_service_see_a_bond(people):
    bond, other = await people.submit(), people["service-2"]
    for call in (other.show, other.status, other.audit_log, other.revoke, people.gateway.show, people.gateway.status):
        with fails("not_permitted"):
            await call(bond)
    assert bond not in [each.bond_id for each in [*await other.pending(), *await other.statuses()]]
    assert bond in [each.bond_id for each in await people.service.pending()]


async def test_a_call_outside_the_role_is_refused(people):
    bond = await people.submit()
    with fails("not_permitted"):
        await people.service.approve(bond, "all")
    with fails("not_permitted"):
        await people.operator.submit([item()], policy_id="starter")
    with fails("not_permitted"):
        await people.operator.read(bond)
    with fails("not_permitted", "does not speak for"):
        await people["gateway-2"].bonds(agent="someone-else")


async def test_a_bad_candidate_is_refused_before_it_is_sent(people):
    for items, reason in (
        ([item("a"), item("a")], "duplicate_ids"),
        ([item("not an id")], "invalid_candidate"),
        ([item(f"i{n}") for n in range(501)], "too_many_items"),
    ):
        with fails(reason):
            await people.submit(*items)
    with fails("unknown_policy", "did you mean starter"):
        await people.submit(policy_id="startr")


async def test_the_policys_read_rule(people, policy_added):
    policy_added("closed", tools=[])
    policy_added("small", tools=[{"name": "context_read", "allow": True, "max_bytes": 20}])
    for policy_id, reason in (("closed", "tool_not_allowed"), ("small", "too_large")):
        bond = await people.live(policy_id=policy_id)
        with fails(reason):
            await people.gateway.read(bond)


async def test_a_changed_policy_ends_its_bonds(people, live, policy_added):
    policy_added("changing")
    bond = await people.live(policy_id="changing")
    path = live.home.policies_folder / "changing.yaml"
    path.write_text(path.read_text().replace("600", "601"))
    with fails("policy_mismatch"):
        await people.gateway.read(bond)
    assert bond not in [each.bond_id for each in await people.gateway.bonds()]


async def test_subscribe_gets_live_bonds_and_then_new_ones(people):
    earlier, seen = await people.live(), []

    async def follow():
        async for capsule in people.gateway.subscribe(agent="planner"):
            seen.append(capsule.bond_id)

    following = asyncio.create_task(follow())
    await eventually(lambda: earlier in seen)
    later = await people.live()
    await eventually(lambda: later in seen)
    following.cancel()
    assert len(seen) == len(set(seen))
    assert (await people.event(0, "read", bond_id=later)).fact.agent == "planner"


@pytest.mark.parametrize("seen", [True, False], ids=["by hand", "while the workers are away"])
async def test_changing_a_policy_back_revives_no_bond_and_no_standing_approval(people, live, policy_added, seen):
    def change(**changes):
        before = live.home.policy(policy_id)
        write_policy(live.home.policies_folder, policy_id, review={"max_standing_seconds": 600}, **changes)
        if not seen:
            count_policy_changes(live.home, {before.digest})

    policy_added(policy_id := word(), review={"max_standing_seconds": 600})
    bond = await people.submit(sent := item(), policy_id=policy_id)
    await people.operator.approve(bond, "all", stand_for=600)
    await people.live_at(bond, "receiver-1")
    async with live.stopped(*() if seen else ("receiver-1", "reviewer")):
        change(lease_seconds=500)
        if seen:
            await people.event(0, "denied", bond_id=bond)
            await people.operator.standing_approvals()
        change()
    with fails("policy_mismatch"):
        await people.gateway.read(bond)
    await people.event(0, "denied", bond_id=bond)
    assert (await people.service.status(bond)).code == "policy_mismatch"
    again = await people.submit(sent, policy_id=policy_id)
    assert (await people.operator.show(again)).pending
    await people.operator.approve(again, "all")
    await people.live_at(again, "receiver-1")
    await people.gateway.read(again)
