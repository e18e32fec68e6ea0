"""Making a home, and running it under the supervisor."""

import asyncio
import os
import signal
import socket
import stat
import subprocess
from contextlib import aclosing

import psutil
import pytest

from bondgate.home import Home
from bondgate_apps.shared.launch import bondgate_command
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.processes.control import log_file
from support.commands import cli, process
from support.deployment import People, eventually, processes_of
from support.samples import write_policy


def test_init_makes_private_keys_warns_and_never_overwrites(tmp_path):
    policy = write_policy(tmp_path, review={"quorum": 2})
    ran = cli("init", "--home", tmp_path / "h", "--policy", policy, "--json").ok
    assert {"operator-1", "operator-2", "receiver-1", "service-1", "gateway-1"} <= set(ran.json["participants"])
    assert "does not confine an agent that has a shell" in ran.err
    keys = {path: path.read_bytes() for path in (tmp_path / "h" / "keys").iterdir()}
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys} == {0o600}
    assert len(set(keys.values())) == len(keys)
    assert cli("init", "--home", tmp_path / "h", "--json").failure == (1, "already_exists")
    assert keys == {path: path.read_bytes() for path in keys}


def test_init_with_a_bad_policy_makes_nothing(tmp_path):
    policy = write_policy(tmp_path, lease_seconds=1)
    assert cli("init", "--home", tmp_path / "h", "--policy", policy, "--json").failure == (2, "invalid_policy")
    assert not (tmp_path / "h").exists()


@pytest.mark.parametrize(
    ("arguments", "failure"),
    [
        (["add", "operator", "operator-1"], (1, "already_exists")),
        (["add", "operator", "../x"], (2, "invalid_input")),
        (["add", "operator", "a.>"], (2, "invalid_input")),
        (["add", "service", "nats"], (2, "invalid_input")),
        (["add", "signer", "signer-2"], (2, "invalid_input")),
        (["add", "gateway", "g", "--receiver", "nobody"], (2, "invalid_input")),
        (["up", "--without", "singer"], (2, "invalid_input")),
        (["worker", "operator-1"], (2, "invalid_input")),
    ],
)
def test_a_bad_change_leaves_the_home_as_it_was(home, arguments, failure):
    before = home.trust_file.read_bytes(), sorted(home.keys_folder.iterdir())
    ran = cli(*arguments, "--home", home.path)
    assert (ran.code, ran.err.rstrip().endswith(f"[{failure[1]}]")) == (failure[0], True), ran
    assert before == (home.trust_file.read_bytes(), sorted(home.keys_folder.iterdir()))


@pytest.mark.home
async def test_up_follows_the_home_restarts_what_dies_and_leaves_nothing(tmp_path):
    home = Home(tmp_path / "a home é")

    def run(*arguments):
        return cli(*arguments, "--home", home.path, "--json")

    try:
        parts = process("up", "--detach", "--home", home.path, "--json").ok.json["parts"]
        assert {"nats", "signer", "opa-receiver-1"} <= set(parts)
        assert run("up", "--detach").ok.json["parts"] == parts
        assert process("worker", "reviewer", "--home", home.path, "--json").failure == (1, "already_exists")
        busy = run("deploy", "split", "signer", "--out", tmp_path / "apart")
        assert (busy.failure, "`up` is running signer" in busy.json["message"]) == ((1, "already_exists"), True)
        run("policy", "add", write_policy(tmp_path, audience="vendor")).ok
        run("add", "receiver", "theirs", "--audience", "vendor").ok
        run("add", "gateway", "their-gateway", "--receiver", "theirs").ok
        async with aclosing(People(home)) as people:
            bond = await people.live(policy_id="ferries")
            for name in ("signer", "opa-receiver-1", "nats"):
                os.kill(parts[name]["pid"], signal.SIGKILL)
            restarted = run("health", "--wait", "60").ok.json["parts"]
            assert restarted["signer"]["pid"] != parts["signer"]["pid"]
            await asyncio.sleep(0.1)
            assert (await people["their-gateway"].read(bond)).bond_id == bond
            await people.live()
    finally:
        assert run("down").ok.json == {"stopped": True}
    assert not [part for part in restarted.values() if psutil.pid_exists(part["pid"])]
    assert processes_of(home.path) == []
    assert run("health").code == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.home
async def test_nothing_outlives_the_supervisor(home, number):
    left_out = [f"--without={name}" for name in ("reviewer", "signer", "auditor", "receiver-1")]
    up = subprocess.Popen(bondgate_command("up", "--home", home.path, *left_out), stderr=subprocess.DEVNULL)
    await eventually(lambda: "opa-policy-filter" in cli("health", "--home", home.path).out, 60)
    children = psutil.Process(up.pid).children(recursive=True)
    up.send_signal(number)
    assert up.wait(30) == (0 if number == signal.SIGINT else -9)
    await eventually(lambda: all(not each.is_running() or each.status() == "zombie" for each in children))


@pytest.mark.home
async def test_a_change_that_cannot_be_written_does_not_end_the_supervisor(home):
    left_out = [f"--without={name}" for name in ("reviewer", "signer", "receiver-1", "policy-filter")]
    process("up", "--detach", "--home", home.path, *left_out).ok
    try:
        (config := home.run_folder / "nats.conf").unlink()
        config.mkdir()
        add_participant(home, Role.SERVICE, "later")
        await eventually(lambda: "change not applied" in log_file(home).read_text())
        config.rmdir()
        await eventually(lambda: cli("list", "--as", "later", "--home", home.path).code == 0)
    finally:
        assert cli("down", "--home", home.path, "--json").ok.json == {"stopped": True}


@pytest.mark.home
def test_a_taken_port_is_named(home):
    with socket.create_server(("127.0.0.1", int(home.settings.bus.rpartition(":")[2]))):
        ran = process("up", "--detach", "--home", home.path)
    assert ran.code == 3
    assert "has its port" in ran.err
    assert processes_of(home.path) == []
