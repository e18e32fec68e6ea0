"""`audit archive`, and backups of a home that has archives."""

import re

import pytest

from bondgate.home import Home
from bondgate_contracts.identity.trust import Right, Role
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.homes.setup import init_home
from support.commands import cli
from support.deployment import Deployment, eventually
from support.samples import item

OPERATOR = ("--as", "operator-1")


@pytest.fixture(scope="module")
def _deployment(tmp_path_factory):
    init_home(home := Home(tmp_path_factory.mktemp("archives") / "home"))
    add_participant(home, Role.OPERATOR, "reader", may=[Right.READ])
    with Deployment(home.path) as deployment:
        yield deployment


async def test_archives_are_saved_once_verified_with_the_trail_and_backed_up(people, live, tmp_path):
    def archive(file, before="0s", name="operator-1"):
        return live.json("audit", "archive", "--before", before, "--out", tmp_path / file, "--as", name)

    def verify(*files):
        given = [part for file in files for part in ("--archive", tmp_path / file)]
        return live.json("audit", "verify", "--checkpoint", tmp_path / "head", *given, *OPERATOR)

    bond = await people.live(item())
    live.cli("audit", "checkpoint", "--out", tmp_path / "head", *OPERATOR).ok
    assert archive("refused", name="reader").failure == (1, "not_permitted")
    assert not (tmp_path / "refused").exists()
    assert archive("none", "1h").ok.json == {"records": 0, "left_out": 0, "file": None}
    assert not (tmp_path / "none").exists()
    first = archive("first").ok.json["records"]
    await people.gateway.read(bond)
    await people.live(item())
    assert archive("first").failure == (1, "already_exists")
    second = archive("second").ok.json["records"]

    assert first and second
    assert verify().ok.json["unchecked"] == first + second
    assert verify("second").ok.json["unchecked"] == first
    assert "unchecked" not in verify("second", "first").ok.json
    assert "unchecked" not in verify("first", live.home.state_folder / "archive").ok.json
    assert f"saved archives of the trail in first ({first} records)" in live.cli("audit", "log", *OPERATOR).ok.out
    assert verify("head").failure == (1, "trail_broken")
    assert verify("missing").failure == (2, "invalid_input")
    assert [each.state for each in await people.operator.statuses()] == ["live", "live"]
    live.cli("audit", "export", bond, "--out", tmp_path / "evidence", *OPERATOR).ok
    cli("audit", "verify", tmp_path / "evidence", "--trust", live.home.trust_file).ok

    live.cli("backup", "--out", tmp_path / "backup").ok
    kept = {each.name: each.read_bytes() for each in live.home.archive_files("auditor")}
    copy = Home(tmp_path / "copy")
    cli("restore", tmp_path / "backup", "--home", copy.path).ok
    damaged, lost = copy.archive_files("auditor")
    damaged.write_bytes(b"damaged")
    lost.unlink()
    cli("restore", tmp_path / "backup", "--home", copy.path).ok
    assert {each.name: each.read_bytes() for each in copy.archive_files("auditor")} == kept


async def test_the_auditor_archives_by_itself(people, live):
    await people.live(item())
    records = (await people.operator.verify_trail()).records

    async def is_archived():
        return (await people.operator.verify_trail()).unchecked >= records - 1

    async with live.with_settings("auditor", history_days=0):
        await eventually(is_archived)
    report = await people.operator.verify_trail(archives=[live.home.archive_folder("auditor")])
    assert report.faults == []


async def test_commands_say_what_they_cannot_see_while_archives_are_away(people, live, tmp_path):
    bond = await people.live(shared := item())
    await people.live(item())
    live.json("audit", "archive", "--before", "0s", "--out", tmp_path / "saved", *OPERATOR).ok
    unchecked = (await people.operator.verify_trail()).unchecked
    policy = tmp_path / "policy.yaml"
    (in_force,) = live.home.policies_folder.glob("*.yaml")
    policy.write_text(re.sub(r"lease_seconds: \d+", "lease_seconds: 123", in_force.read_text()))
    away = live.home.archive_folder("auditor").rename(tmp_path / "away")
    try:
        for options in ([], ["--after", "0", "--jsonl"]):
            assert f"records up to {unchecked} are left out" in live.cli("audit", "log", *options, *OPERATOR).ok.err
        listed = live.cli("list", "--state", "live", *OPERATOR).ok
        assert (bond in listed.out, "could not be looked at" in listed.err) == (True, True)
        assert bond in live.json("remove", "service-1", "--dry-run").ok.json["unchecked"]
        refused = live.json("policy", "replace", policy, *OPERATOR)
        assert (refused.failure, "could not be looked at" in refused.err) == ((1, "not_confirmed"), True)
        said = live.cli("revoke", await people.live(shared), *OPERATOR).ok.out
        assert ("still live" in said, f"cannot be looked up: {bond[:8]}" in said) == (False, True)
    finally:
        away.rename(live.home.archive_folder("auditor"))
