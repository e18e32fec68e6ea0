"""`bondgate up --at-login`. A script stands in for the user's service manager, which a test cannot log in to."""

import os
import plistlib
import sys

import pytest

from bondgate.home import Home
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.processes import control
from bondgate_deploy.processes.login_service import LaunchAgent, login_service
from support.commands import process

pytestmark = pytest.mark.home

SYSTEMCTL = """#!{python}
import os, pathlib, re, shlex, subprocess, sys
with open({calls!r}, "a") as calls:
    print(*sys.argv[1:3], file=calls)
if sys.argv[2] == "start":
    unit = pathlib.Path(os.environ["XDG_CONFIG_HOME"], "systemd/user", sys.argv[3]).read_text().replace("%%", "%")
    command, variables = (shlex.split(re.search(f"{{k}}=(.*)", unit)[1]) for k in ("ExecStart", "Environment"))
    environment = dict(each.split("=", 1) for each in variables)
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    subprocess.Popen([each.replace("$$", "$") for each in command], env=environment, start_new_session=True, **quiet)
"""
WITHOUT_A_MANAGER = """#!/bin/sh
[ "$2" = enable ] && exit 0
echo 'Failed to connect to bus: No medium found' >&2; exit 1
"""


@pytest.fixture
def odd_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("BONDGATE_RELEASES_URL", "")
    monkeypatch.setenv("BONDGATE_PASSPHRASE", "not for the unit")
    init_home(home := Home(tmp_path / "my $home at 100%"))
    yield home
    control.stop(home)


def put_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def test_the_service_starts_the_home_stays_after_down_and_can_be_removed(odd_home, tmp_path):
    put_program(tmp_path / "systemctl", SYSTEMCTL.format(python=sys.executable, calls=str(tmp_path / "calls")))
    unit, where = login_service(odd_home).file, ("--home", odd_home.path)
    for _ in range(2):
        assert process("up", "--at-login", "--json", *where).ok.json["ready"]
    assert "not for the unit" not in unit.read_text()
    assert '"BONDGATE_RELEASES_URL="' in unit.read_text()
    assert "starts again" in process("down", *where).ok.err
    assert unit.exists()
    assert "no longer starts" in process("down", "--remove-service", *where).ok.err
    assert not unit.exists()
    assert (tmp_path / "calls").read_text().split()[1::2] == [
        *("daemon-reload", "enable", "start", "daemon-reload", "enable", "disable")
    ]


def test_without_a_service_manager_it_says_so_and_leaves_nothing(odd_home, tmp_path):
    put_program(tmp_path / "systemctl", WITHOUT_A_MANAGER)
    done = process("up", "--at-login", "--json", "--home", odd_home.path)
    assert done.failure == (3, "unavailable")
    assert "No medium found; without a systemd" in done.json["message"]
    assert not login_service(odd_home).file.exists()
    assert control.run_state(odd_home) is None


def test_on_macos_it_is_a_launch_agent(odd_home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    put_program(tmp_path / "launchctl", f'#!/bin/sh\necho "$1" >> {tmp_path}/calls\n')
    agent, command = LaunchAgent(odd_home), ["python", "up", "--home", str(odd_home.path)]
    agent.install(command)
    agent.start()
    saved = plistlib.loads(agent.file.read_bytes())
    assert (saved["ProgramArguments"], saved["RunAtLoad"], agent.file.parent.name) == (command, True, "LaunchAgents")
    assert agent.remove()
    assert (tmp_path / "calls").read_text().split() == ["enable", "bootout", "bootstrap", "bootout"]
