"""Administration in the trail, the trail for a log shipper, and what a change says before it is made."""

import asyncio
import json
import os
import pwd
from contextlib import asynccontextmanager

import pytest

from bondgate.home import Home, journal
from bondgate.home.edits import change_settings, editing_trust, entry_of, note_edits
from bondgate.home.records import load_record
from bondgate_apps.shared.launch import bondgate_command
from bondgate_contracts.administration.changes import ChangeSet
from bondgate_contracts.administration.queries import ReportChanges
from bondgate_contracts.audit.queries import GetTrail
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.homes.participants import add_participant
from support.commands import cli
from support.deployment import eventually
from support.homes import at, enrol, invitation
from support.samples import fails, item, word, write_policy

ADMIN = ("--as", "operator-1")


def noted(home):
    """Return the cause, actor and sentence of each change that waits for the trail, after the home's first state."""
    sets = [load_record(path, ChangeSet) for path in journal.queued_files(home)]
    return [(each.cause, each.actor, str(change)) for each in sets if each.cause != "found" for change in each.changes]


async def recorded(people, after, name):
    async def look():
        facts = [each.event.fact for each in await people.operator.audit_log(after=after)]
        return [each for each in facts if each.kind == "administered" and name in [one.name for one in each.changes]]

    return await eventually(look)


def test_each_kind_of_change_is_noted_with_who_made_it(home, tmp_path, monkeypatch):
    run = at(home.path)
    run("add", "operator", "second").ok
    second = ("--as", "second")
    run("policy", "add", write_policy(tmp_path), *second).ok
    run("policy", "replace", write_policy(tmp_path, lease_seconds=300), "--yes", *second).ok
    key = run("key", "rotate", "signer", *second).ok.json["key_id"]
    token = run("token", "issue", "planner").ok.json
    run("token", "revoke", token["id"], *second).ok
    run("remove", "executor-1", *second).ok
    run("invite", "service", "far", "--out", tmp_path / "invitation", *second).ok
    run("deploy", "render").ok
    monkeypatch.setenv("BONDGATE_PASSPHRASE", word())
    run("key", "protect", "second").ok
    run("backup", "--out", tmp_path / "saved").ok
    run("restore", tmp_path / "saved").ok

    changes = noted(home)
    for actor, words in (
        ("operator-1", "added the participant second (operator)"),
        ("second", "added the policy ferries"),
        ("second", "changed the policy ferries: lease_seconds from 600 to 300"),
        ("second", f"added the key {key} of signer"),
        ("gateway-1", f"added the token {token['id']} (for the agent planner"),
        ("second", f"deleted the token {token['id']}"),
        ("second", "removed the participant executor-1"),
        ("second", "invited far"),
        (None, "changed the setting run_bus from true to false"),
        ("second", "changed the key file second.pem from without a passphrase to with a passphrase"),
        (None, "wrote the backup saved"),
        (None, "restored the backup saved"),
    ):
        assert [each[:2] for each in changes if each[2].startswith(words)] == [("command", actor)], words
    assert token["token"] not in str(changes)


def test_only_an_administrator_whose_key_is_here_can_be_named(home):
    add_participant(home, Role.OPERATOR, "reader", may=["read"])
    for name in ("reader", "service-1"):
        assert at(home.path)("add", "service", "x", "--as", name).failure == (1, "not_permitted")
    home.key_file("operator-1").unlink()
    assert at(home.path)("add", "service", "x", *ADMIN).failure == (3, "unavailable")


def test_an_edit_by_hand_is_noted_once_and_not_blamed_on_the_next_command(home):
    secret, sound = word(), home.trust_file.read_text()
    change_settings(home, webhook_url=f"https://hooks.example/{secret}", retention_days=1)
    home.trust_file.write_text("[")
    note_edits(Home(home.path))
    home.trust_file.write_text(sound.replace("name: executor-1", "name: executor-2"))
    add_participant(home, Role.SERVICE, "service-2")
    note_edits(home)
    assert [(cause, words) for cause, _, words in noted(home) if " key " not in words] == [
        ("by_hand", "changed the setting retention_days from 7 to 1"),
        ("by_hand", "added the setting webhook_url (a hidden value)"),
        ("by_hand", "deleted the participant executor-1"),
        ("by_hand", "added the participant executor-2 (executor)"),
        ("command", "added the participant service-2 (service)"),
    ]
    assert all(secret not in path.read_text() for path in home.journal_folder.iterdir())


async def test_the_trail_gets_a_command_and_an_edit_by_hand_once(live, people):
    start, name = await people.trail_end(), word()
    live.cli("add", "executor", name, *ADMIN).ok
    (added,) = await recorded(people, start, name)
    assert (added.cause, added.actor) == ("command", "operator-1")
    assert added.account.startswith(pwd.getpwuid(os.getuid()).pw_name)

    middle = await people.trail_end()
    with editing_trust(live.home) as document:
        entry_of(document, name)["removed"] = True
    (edited,) = await recorded(people, middle, name)
    assert (edited.cause, edited.actor, edited.account) == ("by_hand", None, None)
    printed = live.cli("audit", "log", "--after", start).ok.out
    assert f"added the participant {name} (executor)" in printed
    assert f"an edit by hand, in the home of {edited.reporter}, removed the participant {name}" in printed

    repeated, end = ChangeSet(os.urandom(16).hex(), 1, "command", None, None, added.changes), await people.trail_end()
    for _ in range(2):
        await people.service._ask("auditor", ReportChanges(repeated))
    assert [each.reporter for each in await recorded(people, end, name)] == ["service-1"]
    for_old_release = await people.operator._ask("auditor", GetTrail(None, start))
    assert "administered" not in [each.event.fact.kind for each in for_old_release.rows]


@asynccontextmanager
async def shipper(live, after):
    command = bondgate_command("audit", "log", "--after", str(after), "--follow", "--jsonl", "--home", live.home.path)
    process = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-1, limit=2**22)
    try:
        yield process
    finally:
        process.kill()
        await process.communicate()


async def read_until(process, bond):
    records = []
    async with asyncio.timeout(60):
        while not records or records[-1]["event"]["bond_id"] != bond:
            records.append(json.loads(await process.stdout.readline()))
    return records


async def test_a_log_shipper_misses_nothing_through_an_outage_and_its_own_restart(live, people):
    start = await people.trail_end()
    async with shipper(live, start) as process:
        shipped = await read_until(process, await people.submit())
        async with live.stopped("auditor"):
            assert b"Waiting: " in await asyncio.wait_for(process.stderr.readline(), 60)
            bond = await people.submit()
        shipped += await read_until(process, bond)
    bond = await people.submit()
    async with shipper(live, shipped[-1]["index"]) as process:
        shipped += await read_until(process, bond)
    assert [each["index"] for each in shipped] == list(range(start + 1, start + 1 + len(shipped)))
    assert shipped == live.json("audit", "log", "--after", start).ok.json[: len(shipped)]
    lines = live.cli("audit", "log", "--after", start, "--jsonl").ok.out.splitlines()
    assert shipped == [json.loads(line) for line in lines[: len(shipped)]]


async def test_following_from_beyond_the_trails_end_is_refused(live, people):
    with fails("trail_broken", "restored from a backup"):
        await anext(people.operator.follow_audit_log(after=10**9))
    assert live.json("audit", "log", "--follow").failure == (2, "invalid_input")


@pytest.fixture
async def steward(live, people, policy_added):
    """An operator who alone reviews under a policy of the same name, with one live bond and a standing approval."""
    live.cli("add", "operator", name := word()).ok
    policy_added(name, review={"operators": [name], "max_standing_seconds": 3600})
    await people[name].approve(bond := await people.submit(item(), policy_id=name), "all", stand_for=3000)
    await people.live_at(bond, "receiver-1")
    yield name, bond
    if name in live.home.trust().participants:
        live.cli("remove", name).ok


async def operators_with_approvals(people):
    return {each.operator for each in await people.operator.standing_approvals()}


async def test_remove_says_what_ends_asks_on_a_terminal_and_health_warns(live, people, action_policy, steward):
    (name, bond), other = steward, await people.live()
    actions = await action_policy(require_approval_by=[name])
    warnings = [
        f"the policy {name} cannot reach its quorum of 1, with 0 operators able to review under it",
        f"no operator can approve under the action policy {actions}",
    ]
    planned = live.json("remove", name, "--dry-run").ok.json
    assert (planned["bonds"], len(planned["approvals"]), planned["warnings"]) == ([bond], 1, warnings)
    declined = live.cli("remove", name, stdin=b"n\n", terminal=True)
    assert (declined.code, "This ends 1 live bond" in declined.err, warnings[0] in declined.err) == (1, True, True)
    assert name in await operators_with_approvals(people)
    assert not set(warnings) & set(live.json("health").ok.json["warnings"])

    live.cli("remove", name, stdin=b"y\n", terminal=True).ok
    assert [(await people.operator.status(each)).state for each in (bond, other)] == ["expired", "live"]
    assert name not in await operators_with_approvals(people)
    assert set(warnings) <= set(live.json("health").ok.json["warnings"])
    await people.operator.delete_policy(actions)


async def test_a_revoked_key_a_short_overlap_and_a_larger_quorum_say_so_too(live, people, steward, tmp_path):
    (name, bond), key = steward, live.home.identity(steward[0]).key_id
    for command in (("revoke", "--key", key), ("key", "rotate", name, "--now", "--overlap", "10s")):
        declined = live.cli(*command, *ADMIN, stdin=b"n\n", terminal=True)
        assert (declined.code, "This ends 1 live bond" in declined.err) == (1, True)
    assert (await people.operator.impact(keys=[key], overlap=3600)).bonds == []
    stricter = live.cli("policy", "replace", write_policy(tmp_path, name, review={"operators": ["nobody"]}))
    assert (stricter.code, "cannot reach its quorum" in stricter.err) == (1, True)
    await people.gateway.read(bond, session=word())

    with editing_trust(live.home) as document:
        entry_of(document, name)["may"] = ["read"]
    assert name not in await operators_with_approvals(people)


async def test_removing_a_receiver_ends_only_the_bonds_that_are_live_there_alone(people):
    here, elsewhere = await people.live_at_vendor(), await people.live()
    ending = (await people.operator.impact(remove="receiver-2")).bonds
    assert (here in ending, elsewhere in ending) == (True, False)


def test_a_stopped_home_says_what_it_can_and_a_script_is_not_asked(home, tmp_path):
    at(home.path)("backup", "--out", tmp_path / "saved").ok
    declined = cli("restore", tmp_path / "saved", "--home", home.path, stdin=b"n\n", terminal=True)
    assert (declined.code, "ends every live bond" in declined.err) == (1, True)
    removed = at(home.path)("remove", "operator-1").ok.json
    assert removed["unconfirmed"] == ["auditor", "authorizer", "reviewer"]
    assert "no operator has the right recall" in removed["warnings"]
    assert set(removed["warnings"]) <= set(at(home.path)("health").json["warnings"])


def test_a_broken_policy_file_holds_up_no_removal(home):
    run = at(home.path)
    (home.policies_folder / "broken.yaml").write_text("[")
    assert "no operator has the right recall" in run("remove", "operator-1").ok.json["warnings"]
    assert "operator-1" not in home.trust().participants


async def test_a_broken_policy_file_holds_up_no_revocation_of_a_key(live):
    live.cli("add", "service", name := word()).ok
    key, broken = live.home.identity(name).key_id, live.home.policies_folder / "broken.yaml"
    broken.write_text("[")
    try:
        live.cli("revoke", "--key", key, *ADMIN).ok
    finally:
        broken.unlink()
    assert key in live.home.listed().revoked_keys
    live.cli("remove", name).ok
    await live.ready()


def test_a_restore_names_the_only_administrator(home, tmp_path):
    for command in (("backup", "--out"), ("restore",)):
        at(home.path)(*command, tmp_path / "saved").ok
    assert [actor for _, actor, words in noted(home) if words.startswith("restored")] == ["operator-1"]


def test_joining_notes_whether_the_home_follows_and_under_what_threshold(home, tmp_path):
    far = enrol(home, tmp_path / "far", "service", "far")
    at(far.path)("join", invitation(home, "service", "far"), "--no-follow", "--yes").ok
    joins = [words.partition("(")[2] for _, _, words in noted(far) if words.startswith("moved to trust version")]
    assert joins == ["threshold 1, following)", "threshold 1, not following)"]
