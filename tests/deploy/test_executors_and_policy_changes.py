"""An executor's action policies, and the count of a policy's changes, across the homes of a pipeline."""

import asyncio
import json

from bondgate.home import Home
from bondgate_contracts.base.encoding import digest
from bondgate_deploy.config.home_policies import add_policy, replace_policy
from support.commands import cli
from support.samples import word, write_policy

POLICIES = ("--action-policy", "prod", "--action-policy", "staging area")


def test_only_an_executor_is_limited_to_action_policies(home):
    cli("add", "executor", "careful", *POLICIES, "--home", home.path).ok
    assert home.participant("careful").action_policies == ["prod", "staging area"]
    assert cli("add", "service", "other", *POLICIES, "--home", home.path, "--json").failure == (2, "invalid_input")
    assert not home.key_file("other").exists()


async def test_an_unknown_action_policy_gives_a_warning(live, action_policy, tmp_path):
    known, name = await action_policy(), word()
    policies = ("--action-policy", known, "--action-policy", f"{known}x")
    invited = await asyncio.to_thread(live.cli, "invite", "executor", name, *policies, "--out", tmp_path / "i.json")
    added = await asyncio.to_thread(live.cli, "add", "executor", name, *policies)
    (await asyncio.to_thread(live.cli, "remove", name)).ok
    for result in (invited, added):
        assert result.ok.err.count("Warning") == 1
        assert f"there is no action policy {known}x yet" in result.err


def test_action_policies_that_cannot_be_checked_give_a_warning(home):
    assert "could not be asked" in cli("add", "executor", "careful", *POLICIES, "--home", home.path).ok.err
    assert "Warning" not in cli("add", "executor", "any", "--home", home.path).ok.err


def test_an_invitation_carries_action_policies_only_when_there_are_some(home, tmp_path):
    far, plain, limited = Home(tmp_path / "far"), tmp_path / "plain.json", tmp_path / "limited.json"
    fingerprint = cli("invite", "executor", "any", "--out", plain, "--home", home.path, "--json").ok.json["fingerprint"]
    assert "action_policies" not in plain.read_text()
    assert fingerprint == digest(json.loads(plain.read_text()))[:32]

    cli("invite", "executor", "remote", *POLICIES, "--out", limited, "--home", home.path).ok
    assert "--action-policy prod --action-policy 'staging area'" in cli("join", limited, "--home", far.path).ok.out
    assert far.participant("remote").action_policies == ["prod", "staging area"]

    cli("add", "executor", "remote", *POLICIES, "--public-key", far.path / "remote.json", "--home", home.path).ok
    cli("add", "executor", "careful", "--action-policy", "prod", "--home", home.path).ok
    again = ("invite", "executor", "remote", "--out", tmp_path / "again.json", "--home", home.path, "--json")
    assert cli(*again, "--action-policy", "dev").failure == (2, "invalid_input")
    cli(*again).ok
    changes = cli("join", tmp_path / "again.json", "--yes", "--home", far.path, "--json").ok.json["changes"]
    assert "+executor careful redeems only under the action policies prod" in changes


def test_every_home_counts_the_changes_of_a_policy(home, tmp_path):
    early, late, joined = (Home(tmp_path / name) for name in ("early", "late", "joined"))
    original = add_policy(home, write_policy(tmp_path))

    def update_others(round_name):
        cli("deploy", "split", "signer", "--out", early.path, "--home", home.path).ok
        cli("invite", "service", "remote", "--out", tmp_path / round_name, "--home", home.path).ok
        cli("join", tmp_path / round_name, "--yes", "--home", joined.path).ok

    update_others("before.json")
    changed = replace_policy(home, write_policy(tmp_path, lease_seconds=300))
    update_others("after.json")
    assert [each.policy_changes() for each in (home, early, joined)] == [{original.digest: 1}] * 3
    replace_policy(home, write_policy(tmp_path))
    cli("deploy", "split", "receiver-1", "--out", late.path, "--home", home.path).ok
    assert late.policy_changes() == home.policy_changes() == {original.digest: 1, changed.digest: 1}
