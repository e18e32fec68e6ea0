"""Workers that `up` forks share their libraries, and nothing else."""

import asyncio
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import bondgate
from bondgate.home import Home
from bondgate.home.keys import load_key
from bondgate_deploy.processes import control
from bondgate_deploy.processes.log_rotation import LOG_BYTES_MAX
from support.deployment import eventually, processes_of
from support.samples import ROOT


@pytest.fixture(scope="module")
def running():
    """`up` makes this home itself, so its first process has had every key in memory."""
    with bondgate.testing.home() as home:
        yield Home(home)


def memory_of(pid):
    found = bytearray()
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE):
            memory.seek(int(start, 16))
            found += memory.read(int(end, 16) - int(start, 16))
    return found


async def test_a_forked_worker_has_only_its_own_key_in_memory(running):
    keys = {path.stem: load_key(path, path.stem).key.private_bytes_raw() for path in running.keys_folder.glob("*.pem")}
    pids = control.run_state(running).pids
    server = psutil.Process(pids["signer"]).ppid()
    assert server != control.holder(control.lock_file(running))
    for pid, expected in [(server, []), (pids["signer"], ["signer"]), (pids["receiver-1"], ["receiver-1"])]:
        memory = memory_of(pid)
        assert [name for name, key in keys.items() if key in memory] == expected
    assert " ".join(psutil.Process(pids["signer"]).cmdline()).strip() == f"bondgate worker signer --home {running.path}"
    assert not [each for each in psutil.Process(pids["signer"]).open_files() if each.path.endswith("up.lock")]


async def test_the_log_does_not_grow_without_end(running):
    with (log := control.log_file(running)).open("ab") as appending:
        for line in (b"first\n", b"second\n"):
            appending.write(line + bytes(LOG_BYTES_MAX))
            appending.flush()
            await eventually(lambda: log.stat().st_size == 0)
            assert b"".join(each.read_bytes() for each in log.parent.glob("up.log*")) == line + bytes(LOG_BYTES_MAX)


async def test_g6_a_worker_and_the_fork_server_can_each_be_killed(running):
    for victim in (lambda worker: worker, psutil.Process.parent):
        old = control.run_state(running).pids["reviewer"]
        victim(psutil.Process(old)).kill()
        await eventually(lambda old=old: control.run_state(running).pids.get("reviewer") not in (None, old))
        parts = await control.wait_for_health(running, lambda parts: not control.not_ready(parts), 90)
        assert not control.not_ready(parts)
    assert await asyncio.to_thread(bondgate.testing.RunningHome(running.path).release, "It still works.")


@pytest.mark.home
async def test_the_way_for_macos_starts_plain_processes_that_end_with_a_killed_supervisor(home):
    as_on_macos = (
        "from bondgate_policies.system import operating_system as system; system.IS_LINUX = False\n"
        "from bondgate_apps.__main__ import main; main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", as_on_macos, "up", "--home", home.path], stderr=subprocess.DEVNULL
    ) as up:
        try:
            parts = await control.wait_for_health(home, lambda parts: not control.not_ready(parts), 90)
            assert "bondgate_apps.worker_process" in psutil.Process(parts["signer"].pid).cmdline()
        finally:
            up.send_signal(signal.SIGKILL)
    await eventually(lambda: not processes_of(home.path))


def test_one_module_asks_which_system_this_is():
    packages = ("contracts", "policies", "client", "workers", "deploy", "apps")
    asks = re.compile(r"sys\.platform|platform\.(system|machine)|/proc/|prctl|os\.uname")
    found = [path.name for each in packages for path in (ROOT / each).rglob("*.py") if asks.search(path.read_text())]
    assert found == ["operating_system.py"]
