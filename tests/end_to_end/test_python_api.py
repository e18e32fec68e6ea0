"""The library as a user's own program and tests meet it: without `await`, with short items, in a temporary home."""

import asyncio
import inspect
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

import bondgate
from bondgate import Gate, Item, SyncGate
from support.deployment import eventually, processes_of
from support.samples import ROOT, fails, item, word, write_policy


def test_a_sync_gate_has_each_method_of_a_gate_with_the_same_parameters():
    methods = {name: each for name, each in inspect.getmembers(Gate, inspect.isfunction) if name[0] != "_"}
    del methods["aclose"]
    assert {name: inspect.signature(getattr(SyncGate, name)) for name in methods} == {
        name: inspect.signature(each) for name, each in methods.items()
    }


async def test_without_await_a_program_submits_reads_acts_and_is_refused(live, action_policy):
    """This also shows that it works inside a running event loop."""
    text, policy_id = f"The ferry {word()} is late.", await action_policy()
    with (
        bondgate.connect_sync(live.home.path) as service,
        bondgate.connect_sync(live.home.path, "operator-1") as operator,
        bondgate.connect_sync(live.home.path, "gateway-1") as gateway,
    ):
        bond = service.submit(text, policy_id="starter")
        operator.approve(bond, "all")
        assert service.wait(bond).state == "live"
        assert next(operator.follow_audit_log(bond)).event.bond_id == bond
        with ThreadPoolExecutor(4) as threads:
            assert {each.items[0].text for each in threads.map(gateway.read, [bond] * 8)} == {text}
        authorize = gateway.authorizer_for(policy_id=policy_id, approved_by="x")
        assert authorize({"type": "restart"}).binding.session == gateway.session
        operator.revoke(bond)
        with fails("session_tainted"):
            authorize({"type": "restart"})
    with fails("invalid_input", "no participant nobody"), bondgate.connect_sync(live.home.path, "nobody"):
        pass


async def test_an_item_needs_only_its_text_and_gets_the_id_that_the_command_gives(live, people):
    text, other = f"The ferry {word()} is late.", f"Ask at pier {word()}."
    given = [text, Item(text=other, kind="task"), Item("whole", "fact", "general", ["technical"], "All five."), text]
    shown = (await people.operator.show(await people.service.submit(given, policy_id="starter"))).items
    assert [(each.kind, each.topic, each.labels) for each in shown[:2]] == [
        ("fact", "general", ["technical"]),
        ("task", "general", ["technical"]),
    ]
    by_command = live.json("submit", "-", "--policy-id", "starter", stdin=text.encode()).ok.json["items"][0]["id"]
    assert [shown[0].id, shown[2].id, shown[3].id] == [by_command, "whole", f"{by_command}-2"]
    assert [each.id for each in await people.service.preview(given, policy_id="starter")] == [each.id for each in shown]
    for bad in ([Item("only an id")], [Item(text="a", kind="rumour")], [], [7]):
        with fails("invalid_candidate"):
            await people.service.submit(bad, policy_id="starter")


def test_a_sync_gate_needs_no_with_and_does_not_hold_up_the_exit(live):
    program = f"import bondgate; gate = bondgate.connect_sync({str(live.home.path)!r}); print(gate.name)"
    done = subprocess.run([sys.executable, "-c", program + "; gate.health()"], capture_output=True, timeout=100)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"service-1\n", b"")
    (gate := bondgate.connect_sync(live.home.path)).close()
    with fails("invalid_input", "closed"):
        gate.health()


def test_an_item_is_still_a_type_that_validates_and_compares():
    given = Item("a", "fact", "general", ["technical"], "Text.")
    whole = bondgate.StateItem("a", "fact", "general", "Text.").labelled(["technical"])
    assert isinstance(whole, Item)
    assert (whole == given, given == whole, given != whole, whole != Item(text="Text.")) == (True, True, False, True)
    with pytest.raises(msgspec.ValidationError, match="labels"):
        msgspec.json.decode(b'{"text": "Text.", "labels": []}', type=Item)


async def test_a_single_item_needs_no_list(people):
    for given in ({"id": "a", "text": "Text."}, Item("a", text="Text.")):
        assert [each.id for each in await people.service.preview(given, policy_id="starter")] == ["a"]


async def test_g5_a_wait_does_not_end_on_live_while_the_recall_is_in_the_auditors_backlog(live, people):
    other = await people.live(item())
    bond = await people.service.submit([item()], policy_id="starter")
    assert (await people.service.status(bond)).state == "pending"

    async def fill_the_backlog():
        for _ in range(120):
            await people.gateway.read(other)

    async def is_served():
        return bond in [each.bond_id for each in await people.gateway.bonds()]

    os.kill(auditor := live.processes["auditor"].pid, signal.SIGSTOP)
    try:
        await fill_the_backlog()
        await people.operator.approve(bond, "all")
        await eventually(is_served)
        await fill_the_backlog()
        await people.operator.revoke(bond)
        waiting = asyncio.create_task(people.service.wait(bond))
        await asyncio.sleep(0.2)
    finally:
        os.kill(auditor, signal.SIGCONT)
    assert (await waiting).state == "revoked"


@pytest.mark.home
def test_a_temporary_home_is_the_default_one_while_it_runs_and_leaves_nothing(tmp_path):
    before = os.environ["BONDGATE_HOME"]
    policy = write_policy(tmp_path, review={"quorum": 2})
    with bondgate.testing.home(policy) as home, bondgate.connect_sync(name="gateway-1") as gateway:
        assert gateway.read(home.release(["One.", "Two."])).items[1].text == "Two."
        with fails("nothing_kept"):
            home.release(Item(text="Three.", topic="other") for _ in range(1))
    assert (os.environ["BONDGATE_HOME"], home.path.exists(), processes_of(home.path)) == (before, False, [])
    policy.write_text("version: 1")
    with fails("invalid_policy", "line 1"), bondgate.testing.home(policy):
        pass


@pytest.mark.home
def test_the_docs_own_test_runs_with_the_fixture(tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```$", (ROOT / "docs/python.md").read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "test_mine.py").write_text(next(each for each in blocks if "bondgate_home" in each))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout


@pytest.mark.home
async def test_a_temporary_home_stops_when_its_program_is_killed():
    program = "import bondgate, time\nwith bondgate.testing.home() as home: print(home, flush=True); time.sleep(200)"
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", program, stdout=subprocess.PIPE)
    path = (await child.stdout.readline()).decode().strip()
    assert len(processes_of(path)) > 7
    child.kill()
    await eventually(lambda: not processes_of(path))
    await child.wait()
    shutil.rmtree(Path(path).parent)
