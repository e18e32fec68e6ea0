"""Two copies of each worker on one PostgreSQL server: a standby takes over, and a former leader does nothing more."""

import asyncio
import shutil
import signal
from contextlib import aclosing, asynccontextmanager, suppress

import httpx
import psutil
import psycopg
import pytest

from bondgate import Unavailable
from bondgate.bus.connection import Bus
from bondgate.bus.retry import Deadline, is_unavailable, retry
from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_contracts.bonds.revocation import LogStatus, Revocation
from bondgate_contracts.identity.signatures import receive
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.health import GetHealth
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.homes.split import split
from bondgate_workers.storage.postgres.login import role_of
from support.deployment import Deployment, People, eventually
from support.postgres import Postgres
from support.programs import free_port
from support.relay import Relay
from support.samples import fails, item, word, write_policy
from support.stores import as_worker, move_to_postgres

pytestmark = pytest.mark.home

STATEFUL = ["reviewer", "receiver-1", "revocation", "authorizer", "auditor"]
ASK = {"policy_id": "ops", "approved_by": "x", "agent_id": "bot"}


@pytest.fixture(scope="module")
def server():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="module")
def _site(tmp_path_factory, server):
    init_home(home := Home(tmp_path_factory.mktemp("standbys") / "home"))
    move_to_postgres(home, server.url)
    with Deployment(home.path) as site:
        yield site
    assert '"internal error"' not in site.all_logs()


@pytest.fixture
async def site(_site):
    """Both copies of each worker run, and one of them stands by."""
    for name in STATEFUL:
        if f"second {name}" not in _site.processes:
            _site.start_copy(name)
    await _site.ready()
    async with aclosing(People(_site.home)) as people:
        for name in STATEFUL:
            await copies_of(people, name)
    return _site


@pytest.fixture
async def people(site):
    async with aclosing(People(site.home)) as everyone:
        await everyone.operator.put_policy({"policy_id": "ops", "allow_actions": ["restart"]})
        yield everyone


async def health_of(people, name):
    with suppress(Unavailable):
        return await people.operator._ask(name, GetHealth(), 1)
    return {}


async def copies_of(people, name):
    """Wait for a ready leader and a standby, and return their process ids."""

    async def look():
        parts = await health_of(people, name)
        return f"{name}/standby-1" in parts and parts[name].ready and (parts[name].pid, parts[f"{name}/standby-1"].pid)

    return await eventually(look, 60)


async def leads(people, name, pid):
    async def look():
        return (part := (await health_of(people, name)).get(name)) and part.ready and part.pid == pid

    await eventually(look, 60)


def label_of(site, pid):
    return next(label for label, process in site.processes.items() if process.pid == pid)


def patiently(call):
    return retry(call, Deadline(60).pauses(), is_unavailable)


@asynccontextmanager
async def leading_elsewhere(site, people, name, folder, **settings):
    """Have a copy from another home, with these settings, lead. Yield its standby's process id."""
    shutil.copytree(site.home.path, folder, ignore=shutil.ignore_patterns("nats", "run", "archive", ".*"))
    change_settings(Home(folder), **settings)
    for label in (name, f"second {name}"):
        site.stop(label, signal.SIGTERM)
    site.start_copy(name, folder)
    try:
        await leads(people, name, site.processes[f"second {name}"].pid)
        site.start(name)
        yield (await copies_of(people, name))[1]
    finally:
        site.stop(f"second {name}")


async def test_health_shows_each_standby(site):
    report = site.json("health").ok.json
    for name in STATEFUL:
        leader, standby = report["parts"][name], report["parts"][f"{name}/standby-1"]
        assert {leader["pid"], standby["pid"]} == {site.processes[each].pid for each in (name, f"second {name}")}
        assert standby["reason"].startswith("stands by on ")
    assert (report["ready"], report["warnings"]) == (True, [])


def test_a_worker_cannot_read_anothers_store(_site):
    with as_worker(_site.home, "receiver-1") as db, pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute(f'SELECT * FROM "{role_of(_site.home, "reviewer")}".candidates')


async def test_g5_no_read_is_refused_when_the_leading_revocation_worker_is_killed(site, people):
    bond, (leader, standby) = await people.live(), await copies_of(people, "revocation")
    site.stop(label_of(site, leader))
    beyond_the_last_status = Deadline(site.home.settings.revocation_max_age + 2)
    while beyond_the_last_status.left:
        await people.gateway.read(bond)
        await asyncio.sleep(0.05)
    await leads(people, "revocation", standby)
    assert (await people.operator.revoke(bond)).unconfirmed == []
    with fails("revoked"):
        await people.gateway.read(bond, session=word())


@pytest.mark.parametrize("how", ["killed", "paused"])
async def test_g7_g9_new_leaders_know_all_that_the_old_ones_committed(site, people, how):
    read, recalled, waiting = await people.live(), await people.live(), await people.submit()
    await people.gateway.read(read, session=(reader := word()))
    await people.gateway.read(recalled, session=(tainted := word()))
    await people.operator.revoke(recalled)
    used, unused = [await people.gateway.authorize("restart", session=reader, **ASK) for _ in range(2)]
    await people.executor.redeem(used, "restart", agent_id="bot")
    copies = {name: await copies_of(people, name) for name in STATEFUL}
    for leader, _ in copies.values():
        site.stop(label_of(site, leader)) if how == "killed" else psutil.Process(leader).suspend()
    try:
        for name, (_, standby) in copies.items():
            await leads(people, name, standby)
        with fails("already_redeemed"):
            await people.executor.redeem(used, "restart", agent_id="bot")
        with fails("session_tainted"):
            await people.gateway.read(read, session=tainted)
        await people.operator.approve(waiting, "all")
        await people.reaches(waiting, "live")
        await people.operator.revoke(read)
    finally:
        for leader, _ in copies.values() if how == "paused" else ():
            psutil.Process(leader).resume()
    for _ in range(10):  # The former leaders have these bonds as live, and every request above is still before them.
        with fails("session_tainted"):
            await people.executor.redeem(unused, "restart", agent_id="bot")
        with fails("revoked"):
            await people.gateway.read(read, session=word())
    for name, (leader, standby) in copies.items() if how == "paused" else ():
        assert await copies_of(people, name) == (standby, leader)
    assert (await people.operator.verify_trail()).faults == []
    steps = [each.event.fact.kind for each in await people.operator.audit_log(waiting)]
    assert [steps.count(kind) for kind in ("queued", "approved", "admitted")] == [1, 1, 1]


async def test_g5_a_paused_leader_signs_no_status_that_hides_a_later_revocation(site, people):
    bond, (leader, standby), statuses = await people.live(), await copies_of(people, "revocation"), []

    async def heard(message):
        statuses.append(receive(message.data, LogStatus, site.home.trust()).message)

    async with aclosing(Bus(site.home, lambda: site.home.identity("signer"), site.home.trust)) as bus:
        bus.listen(subjects.REVOCATION_STATUS, heard)
        await bus.connection()
        with site.paused(leader):
            await leads(people, "revocation", standby)
            await people.operator.revoke(bond)
        assert await copies_of(people, "revocation") == (standby, leader)
    revoking = next(each for each in statuses if bond in [entry.target for entry in each.entries])
    later = [each for each in statuses if each.at_ms >= revoking.at_ms]
    assert {each.length for each in later} == {revoking.length}


async def test_a_leader_that_is_cut_off_from_the_database_serves_nothing(site, people, server, tmp_path):
    bond = await people.live()
    async with (
        Relay(server.port, opaque=True) as relay,
        leading_elsewhere(site, people, "receiver-1", tmp_path / "far", store_url=server.url_at(relay.port)) as standby,
    ):
        await people.gateway.read(bond)
        relay.cut()
        await leads(people, "receiver-1", standby)
        await people.operator.revoke(bond)
        for _ in range(20):  # The other copy still gets every request, and must not spoil an answer.
            with fails("revoked"):
                await people.gateway.read(bond, session=word())
        relay.mend()
        assert (await copies_of(people, "receiver-1"))[0] == standby


async def test_a_leader_that_is_cut_off_from_the_bus_makes_way(site, people, tmp_path):
    async with Relay(int(site.home.settings.bus.rpartition(":")[2])) as relay:
        address, metrics = f"nats://127.0.0.1:{relay.port}", f"127.0.0.1:{free_port()}"
        settings = {"bus": address, "metrics": {"reviewer": metrics}}
        async with (
            leading_elsewhere(site, people, "reviewer", tmp_path / "far", **settings) as standby,
            httpx.AsyncClient(base_url=f"http://{metrics}", trust_env=False) as web,
        ):
            assert (await web.get("/leading")).status_code == 200
            relay.cut()
            await leads(people, "reviewer", standby)
            await people.live()
            relay.mend()
            await copies_of(people, "reviewer")
            assert [(await web.get(path)).status_code for path in ("/leading", "/ready")] == [503, 200]
            assert 'bondgate_leading{worker="reviewer"} 0.0' in (await web.get("/metrics")).text


async def test_g6_without_the_database_nothing_is_served_and_health_says_why(site, people, server):
    bond, later = await people.live(), await people.submit(item())
    server.kill()
    try:

        async def names_the_store():
            parts = await people.operator.health()
            return all(parts[name].waiting_on == "store" and "refused" in parts[name].reason for name in STATEFUL)

        await eventually(names_the_store)
        with fails("store_invalid", "the store of receiver-1 cannot be used"):
            await people.gateway.read(bond)
    finally:
        await asyncio.to_thread(server.start)
    await patiently(lambda: people.gateway.read(bond))
    await patiently(lambda: people.operator.approve(later, "all"))
    await people.reaches(later, "live")


async def test_no_password_is_in_a_log_an_invitation_the_trail_or_a_command_line(site, server, tmp_path):
    site.cli("invite", "receiver", "far", "--out", tmp_path / "invitation.json").ok
    await site.settled()
    commands = [" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])]
    outputs = [site.json(*command).ok.out for command in (["health"], ["audit", "log"], ["trust", "show"])]
    seen = "".join([site.all_logs(), server.log(), (tmp_path / "invitation.json").read_text(), *commands, *outputs])
    assert "store_url" in seen
    for password in (server.password, *(site.home.store_password_file(name).read_text() for name in STATEFUL)):
        assert password not in seen


async def test_g7_g13_a_copy_whose_home_is_behind_drops_no_revocation_and_ends_no_bond(home, server, tmp_path):
    """The second copies start only once the first have died, from folders that were copied before the changes."""
    move_to_postgres(home, server.url)
    for name in (apart := ("revocation", "receiver-1")):
        split(Home(home.path), [name], Home(tmp_path / name), follow=True)
        shutil.copytree(tmp_path / name, tmp_path / f"old {name}")
    with Deployment(home.path) as site:
        for name in apart:
            site.start(name, tmp_path / name)
        await site.ready()
        site.cli("add", "operator", "operator-2", "--as", "operator-1").ok
        site.cli("policy", "add", write_policy(tmp_path, "later"), "--as", "operator-1").ok
        await eventually(lambda: all("later" in Home(tmp_path / name).policies() for name in apart))
        async with aclosing(People(site.home)) as people:
            kept, recalled = [await patiently(lambda: people.live(policy_id="later")) for _ in range(2)]
            for name in apart:
                site.stop(name)
            await people["operator-2"]._bus.send(Revocation("operator-2", recalled, ""))
            site.start("receiver-1", tmp_path / "old receiver-1")
            await eventually(lambda: site.all_logs().count('"event": "started", "part": "receiver-1"') == 2)
            site.start("revocation", tmp_path / "old revocation")
            await people.reaches(recalled, "revoked")
            await patiently(lambda: people.gateway.read(kept))


async def test_g6_a_leader_on_a_slow_link_keeps_leading_through_a_large_message(site, people, tmp_path):
    items = [item(f"i{number}", f"{word()} " + "The ferry is late. " * 500) for number in range(100)]
    async with Relay(int(site.home.settings.bus.rpartition(":")[2])) as relay:
        address = f"nats://127.0.0.1:{relay.port}"
        async with leading_elsewhere(site, people, "receiver-1", tmp_path / "far", bus=address):
            copies = await copies_of(people, "receiver-1")
            relay.bytes_per_second = 200_000
            await people.reaches(await people.approved(*items), "live")
            assert await copies_of(people, "receiver-1") == copies
