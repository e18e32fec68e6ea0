"""Organizations in a running home: signed changes, narrowed actions, goals, the trail and the commands."""

import asyncio
import json
import secrets
import time
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from bondgate_apps.mcp.gateway import governor
from bondgate_contracts.base import limits
from bondgate_contracts.bonds.queries import ModelSession
from bondgate_contracts.orgs.changes import OrgChange, SetStatus
from bondgate_contracts.orgs.queries import ChangeOrg
from bondgate_contracts.orgs.records import Org, OrgStatus
from bondgate_policies.orgs.tree import OrgTree
from bondgate_workers.authorizer.org_store import OrgStore
from bondgate_workers.authorizer.tables import SCHEMA
from bondgate_workers.storage.sqlite import SqliteDatabase
from bondgate_workers.storage.store import Store
from support.samples import fails, word


@pytest.fixture
async def firm(people, action_policy):
    """A root with a team below it, both owned by operator-1, and an action policy of the team."""
    root, team = word(), word()
    await people.operator.create_org(root, name="Acme")
    await people.operator.create_org(team, parent=root)
    policy_id = await action_policy(org=team)

    def authorize(action="restart", **options):
        return people.gateway.authorize(action, policy_id=policy_id, approved_by="x", agent_id="bot", **options)

    def redeem(block):
        return people.executor.redeem(block, "restart", agent_id="bot")

    return SimpleNamespace(root=root, team=team, policy_id=policy_id, authorize=authorize, redeem=redeem)


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ({"denied_tools": ["restart"]}, "denied_by_policy"),
        ({"agents": ["other"]}, "agent_not_allowed"),
        ({"allow_actions": ["wipe"]}, "not_in_allowlist"),
    ],
)
async def test_g9_tightening_a_root_ends_the_blocks_of_a_team(people, firm, policy, code):
    block = await firm.authorize()
    await people.operator.put_org_policy(firm.root, policy)
    for attempt in (firm.redeem(block), firm.authorize()):
        with fails(code, f"the organization {firm.root} "):
            await attempt


async def test_g9_a_suspension_holds_blocks_back_across_a_restart(live, people, firm):
    block = await firm.authorize()
    await people.operator.suspend_org(firm.root)
    async with live.stopped("authorizer"):
        pass
    for attempt in (firm.redeem(block), firm.authorize()):
        with fails("org_inactive", f"{firm.root} is suspended"):
            await attempt
    await people.operator.resume_org(firm.root)
    await firm.redeem(block)


async def test_g9_a_lower_lifetime_applies_to_earlier_blocks_too(people, firm):
    block = await firm.authorize()
    await people.operator.put_org_policy(firm.root, {"max_ttl_seconds": 1})
    short = await firm.authorize(ttl_seconds=300)
    await asyncio.sleep(2.1)
    with fails("expired", f"{firm.root} allows a block 1 s"):
        await firm.redeem(block)
    with fails("expired", "the block expired"):
        await firm.redeem(short)


async def test_an_operators_approval_does_not_lift_a_limit(people, firm, action_policy):
    policy_id = await action_policy(org=firm.team, require_approval_by=["operator-1"])
    with fails("approval_pending"):
        await people.gateway.authorize("restart", policy_id=policy_id, approved_by="x")
    [request] = [each for each in await people.operator.pending_actions() if each.policy_id == policy_id]
    await people.operator.put_org_policy(firm.team, {"denied_tools": ["restart"]})
    await people.operator.approve_action(request.request_id)
    with fails("denied_by_policy", firm.team):
        await people.gateway.authorize("restart", policy_id=policy_id, approved_by="x")


async def test_an_action_policy_cannot_name_an_unknown_organization(people):
    with fails("not_found", "no organization nowhere"):
        await people.operator.put_policy({"policy_id": (policy_id := word()), "org": "nowhere"})
    with fails("not_found", "no action policy"):
        await people.operator.get_policy(policy_id)


async def test_g8_a_goal_must_be_attached_and_only_then_enters_the_trail(people, firm, action_policy):
    start, quoted = await people.trail_end(), word(20)
    with fails("goal_not_attached", firm.team):
        await firm.authorize(goal=quoted)
    await people.operator.attach(firm.team, "goal", "close-the-books", tags=["finance"])
    first, second = [await firm.authorize(goal="close-the-books") for _ in range(2)]
    await firm.redeem(first)
    await people.operator.detach(firm.team, "goal", "close-the-books")
    with fails("goal_not_attached", "revoked"):
        await firm.redeem(second)
    with fails("goal_not_attached", "no `org`"):
        await people.gateway.authorize(
            "restart", policy_id=await action_policy(), approved_by="x", goal="close-the-books"
        )
    export = await people.operator.export_org(firm.root, since=-3600)
    assert [(each.goal, [record.event.fact.kind for record in each.records]) for each in export.goals] == [
        ("close-the-books", ["org_changed", "authorized", "authorized", "redeemed", "org_changed", "action_refused"]),
        (None, ["org_changed", "org_changed", "action_policy", "action_refused"]),
    ]
    assert quoted not in repr(await people.operator.audit_log(after=start))
    assert [each.revoked for each in await people.operator.org_attachments(firm.team)] == [True]


async def test_a_roots_export_keeps_a_team_that_has_moved_away_and_ends_with_its_period(people, firm):
    await firm.authorize()
    await people.operator.create_org(other := word())
    await people.operator.move_org(firm.team, parent=other)
    await firm.authorize()
    [group] = (await people.operator.export_org(firm.root)).goals
    assert [each.event.fact.kind for each in group.records][-2:] == ["authorized", "org_changed"]
    assert len(group.records) == 5
    assert (await people.operator.export_org(firm.root, until=time.time() - 600)).goals == []
    with fails("not_permitted", "not a member"):
        await people["operator-2"].export_org(firm.root)


async def test_the_trail_has_who_changed_what_from_which_value(people, firm):
    await people.operator.put_org_policy(firm.root, {"max_agents": 5})
    await people.operator.put_org_policy(firm.root, {"max_agents": 2, "max_cost_usd_per_task": 0.1})
    await people.operator.add_org_member(firm.root, "service-1", "admin")
    await people.service.create_org(child := word(), parent=firm.root)
    [group] = (await people.operator.export_org(firm.root)).goals
    put, added, made = (each.event.fact for each in group.records[-3:])
    assert (put.actor, put.action, put.org) == ("operator-1", "put_policy", firm.root)
    assert (put.old, put.new) == ({"max_agents": 5}, {"max_agents": 2, "max_cost_usd_per_task": 0.1})
    assert (added.target, added.old, added.new) == ("service-1", None, "admin")
    assert (made.actor, made.org, made.root, made.new["members"]) == (
        "service-1",
        child,
        firm.root,
        {"service-1": "owner"},
    )


async def test_only_members_read_and_a_service_lists_only_its_own(people, firm):
    for read in (people.service.org, people.service.effective_policy, people["operator-2"].org_attachments):
        with fails("not_permitted", "viewer"):
            await read(firm.team)
    await people.operator.add_org_member(firm.team, "service-1", "viewer")
    assert (await people.service.org(firm.team)).parent == firm.root
    assert {firm.root, firm.team} & {each.slug for each in await people.service.orgs()} == {firm.team}
    with fails("not_permitted", "role owner"):
        await people.service.suspend_org(firm.team, dry_run=True)


async def test_a_signed_change_counts_once_for_a_short_time_and_with_its_signers_role(live, people, firm):
    def signed(by="operator-1", age=0, key=None):
        message = OrgChange(by, secrets.token_hex(16), int(time.time() - age), firm.team, SetStatus(OrgStatus.ACTIVE))
        return ChangeOrg(live.home.identity(key or by).sign(message))

    await people.service._ask("authorizer", resume := signed())
    await people.operator.suspend_org(firm.team)
    for query, code in [
        (resume, "already_decided"),
        (signed(age=limits.ORG_CHANGE_AGE_SECONDS_MAX + 5), "expired"),
        (signed(age=-60), "expired"),
        (signed("operator-2"), "not_permitted"),
        (signed(key="operator-2"), "bad_signature"),
    ]:
        with fails(code):
            await people.operator._ask("authorizer", query)
    assert (await people.operator.org(firm.team)).status == "suspended"


async def test_concurrent_attachments_keep_to_the_limit(people, firm):
    await people.operator.put_org_policy(firm.root, {"allow_agent_deploy": True, "max_agents": 3})
    attempts = (people.operator.attach(firm.team, "agent", f"bot-{n}") for n in range(10))
    outcomes = await asyncio.gather(*attempts, return_exceptions=True)
    assert [each.reason for each in outcomes if isinstance(each, Exception)] == ["limit_reached"] * 7
    assert len(await people.operator.org_attachments(firm.team)) == 3


async def test_the_tree_in_memory_forgets_a_change_that_was_rolled_back(home):
    database = SqliteDatabase(
        home.store_file("authorizer"), "authorizer", SCHEMA, home.store_position_file("authorizer")
    )
    store, orgs = Store(database, "authorizer", lambda: home.identity("authorizer"), time.time), OrgStore()
    async with store.transaction() as transaction:
        await orgs.save(transaction, OrgTree.of([Org("root", status=OrgStatus.SUSPENDED)]), "root")
    with pytest.raises(OSError, match="full"):
        async with store.transaction() as transaction:
            await orgs.save(transaction, OrgTree.of([Org("root")]), "root")
            raise OSError("full")
    async with store.transaction() as transaction:
        assert (await orgs.tree(transaction)).effective("root").inactive == "root"
    await store.close()


async def test_a_gateway_stops_offering_a_tool_that_its_organization_denies(people, firm, monkeypatch):
    monkeypatch.setattr(governor, "POLL_SECONDS", 0.05)
    guard = governor.Governor(people.gateway, people.executor, None, firm.policy_id, ModelSession("bot", word()), 0)
    tools = {"restart": {"name": "restart"}, "wipe": {"name": "wipe"}}
    assert await guard.offered(tools) == {"restart", "wipe"}
    await people.operator.put_org_policy(firm.root, {"denied_tools": ["wipe"]})
    async with aclosing(guard.changes()) as changes:
        await anext(changes)
    assert await guard.offered(tools) == {"restart"}
    with fails("denied_by_policy", firm.root):
        await guard.admit("wipe", b"{}", require_ready=lambda: None, on_wait=None)


async def test_the_commands(live, action_policy, tmp_path):
    def org(*arguments):
        return live.json("org", *arguments, "--as", "operator-1")

    def said(*arguments):
        return live.cli("org", *arguments, "--as", "operator-1").ok.out

    root, team, file = word(), word(), tmp_path / "limits.yaml"
    assert (
        org("create", root, "--name", "Acme \N{RIGHT-TO-LEFT OVERRIDE}", "--meta", "site=Oslo").ok.json["slug"] == root
    )
    assert org("create", team, "--parent", root).ok.json["members"] == {"operator-1": "owner"}
    assert org("create", "Not a slug").failure == (2, "invalid_input")
    file.write_text("max_agents: 2\nallow_agent_deploy: true\ndenied_tools: [wipe]\n")
    assert f"In {root}, {team}: denied_tools gains wipe" in said("policy", "put", root, file, "--dry-run")
    assert org("policy", "effective", team).ok.json["from"] == {}
    org("policy", "put", root, file).ok
    effective = org("policy", "effective", team).ok.json
    assert (effective["policy"]["max_agents"], effective["from"]["max_agents"]) == (2, root)
    file.write_text("max_agents: 3\n")
    assert org("policy", "put", team, file).failure == (1, "widening")
    file.write_text("max_agnets: 3\n")
    assert (
        "line 1: unknown key `max_agnets`; did you mean `max_agents`"
        in org("policy", "put", team, file).json["message"]
    )
    org("member", "add", team, "operator-2", "--role", "admin").ok
    assert org("member", "remove", team, "operator-1").failure == (1, "last_owner")
    assert org("move", root, "--parent", team).failure == (1, "cycle_detected")
    org("attach", team, "agent", "bot").ok
    org("attach", team, "goal", "close-the-books", "--tag", "finance").ok
    org("detach", team, "agent", "bot").ok
    org("update", team, "--name", "Payments").ok
    shown = org("show", team).ok.json
    assert (shown["name"], [each["id"] for each in shown["attachments"]]) == ("Payments", ["close-the-books"])
    assert "\N{RIGHT-TO-LEFT OVERRIDE}" not in (
        text := said("list") + said("show", root) + said("policy", "effective", team)
    )
    assert f"\n  {team}" in text

    ask = ("authorize", "restart", "--policy-id", await action_policy(org=team), "--agent", "bot", "--approved-by", "x")
    live.json(*ask, "--goal", "close-the-books").ok
    assert live.json(*ask, "--goal", "something-else").failure == (1, "goal_not_attached")
    org("suspend", team).ok
    assert live.json(*ask).failure == (1, "org_inactive")
    org("resume", team).ok
    assert live.cli("org", "archive", team, "--as", "operator-1", stdin=b"n\n", terminal=True).code == 1
    assert org("archive", team).ok.json["status"] == "archived"
    assert org("resume", team).failure == (1, "org_inactive")
    assert f"bot got a block for restart, under {ask[3]}, in the organization {team}, for the goal" in said(
        "export", root
    )
    org("export", root, "--since", "2020-01-01", "--out", tmp_path / "export.json").ok
    assert [each["goal"] for each in json.loads((tmp_path / "export.json").read_text())["goals"]] == [
        "close-the-books",
        None,
    ]


async def test_health_warns_of_an_organization_whose_owners_have_left(live, people, firm):
    live.json("add", "service", leaver := word()).ok
    await live.settled()
    await people.operator.add_org_member(firm.team, leaver, "owner")
    await people.operator.remove_org_member(firm.team, "operator-1")
    live.json("remove", leaver, "--as", "operator-1").ok
    assert any(f"org member add {firm.team}" in each for each in (await people.operator.health_report()).warnings)
    await people.operator.add_org_member(firm.team, "operator-1", "owner")
    assert not any("org member add" in each for each in (await people.operator.health_report()).warnings)
