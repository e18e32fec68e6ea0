"""Other machines, tenants, key rotation, policy changes and restores, by the documented commands."""

import asyncio
import re
import shutil
import subprocess
import time
from contextlib import aclosing

import httpx
import pytest

from bondgate import BondgateError
from bondgate.calls.answers import fetch
from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_contracts.bonds.queries import Read
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_contracts.wire import subjects
from bondgate_deploy.bus import topology
from bondgate_deploy.config import certificates
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.programs import programs
from support.commands import cli
from support.deployment import People, eventually
from support.forgery import Forge
from support.homes import at, up
from support.programs import free_ports
from support.relay import Relay
from support.samples import fails, item, unwrapped, word, write_policy

MAX_AGE = 4


@pytest.mark.home
async def test_g5_a_receiver_joins_over_tls_and_stops_when_its_link_is_cut(home, tmp_path):
    ours, theirs, (port, metrics) = at(home.path), at(tmp_path / "theirs"), free_ports(2)
    change_settings(home, revocation_max_age=MAX_AGE)
    ours("deploy", "tls", f"tls://localhost:{port}", "--listen", "127.0.0.1").ok
    ours("policy", "add", write_policy(tmp_path, audience="vendor")).ok
    with up(home.path):
        for role, name, *place in (
            ("receiver", "v-1", "--audience", "vendor"),
            ("gateway", "v-gate", "--receiver", "v-1"),
        ):
            invitation, card = tmp_path / f"{name}.invitation", tmp_path / f"{name}.json"
            ours("invite", role, name, *place, "--out", invitation).ok
            assert b"PRIVATE" not in unwrapped(invitation.read_bytes())
            assert theirs("join", invitation, "--out", card).ok.json["changes"] == []
            ours("add", role, name, *place, "--public-key", card).ok
        assert not home.key_file("v-1").exists()
        assert list(Home(tmp_path / "theirs").policies()) == ["ferries"]

        ours("add", "operator", "operator-2").ok
        ours("invite", "receiver", "v-1", "--out", tmp_path / "news").ok
        unconfirmed = theirs("join", tmp_path / "news")
        assert unconfirmed.failure == (1, "not_confirmed")
        assert "+operator operator-2" in unconfirmed.err
        assert "operator-2" not in Home(tmp_path / "theirs").trust().participants
        theirs("join", tmp_path / "news", "--yes").ok

        async with Relay(port, opaque=True) as link, aclosing(People(Home(home.path))) as people:
            vendor = People(Home(tmp_path / "theirs"))
            gateway = vendor["v-gate"]  # It keeps the direct address, so that it can still ask.
            change_settings(vendor.home, bus=f"tls://localhost:{link.port}", metrics={"v-1": f"127.0.0.1:{metrics}"})
            try:
                (await asyncio.to_thread(theirs, "up", "--detach")).ok
                sent, other = item(), await people.live(policy_id="ferries")
                bond = await people.live(sent, policy_id="ferries")
                assert (await gateway.read(bond)).items[0].text == sent.text
                assert link.received
                assert b"bondgate." not in link.received
                link.cut()
                done = await people.operator.revoke(bond)
                assert done.unconfirmed == ["v-1"]
                await asyncio.sleep(done.stopped_by - time.time())
                async with httpx.AsyncClient(trust_env=False, timeout=10) as http:
                    measured = (await http.get(f"http://127.0.0.1:{metrics}/metrics")).text
                assert float(re.search(r'revocation_age_seconds{worker="v-1"} (.+)', measured)[1]) >= MAX_AGE
                assert 'bondgate_ready{worker="v-1"} 0.0' in measured
                with fails("unavailable", "v-1 does not answer"):
                    await gateway._ask("v-1", Read(gateway.model_session(), bond), timeout=1)
                link.mend()

                async def refusal():
                    with pytest.raises(BondgateError) as caught:
                        await gateway.read(bond, session=word())
                    return caught.value.reason == "revoked"

                await eventually(refusal)
                await gateway.read(other, session=word())
            finally:
                await vendor.aclose()
                await asyncio.to_thread(theirs, "down")

        certificates.make_authority(tmp_path)
        change_settings(vendor.home, bus=f"tls://localhost:{port}", tls_ca=str(tmp_path / certificates.CA_CERT))
        assert "TLS with the bus" in theirs("read", other).json["message"]


@pytest.mark.home
async def test_an_operator_with_a_passphrase_joins_under_the_users_own_certificates(home, tmp_path, monkeypatch):
    ours, theirs, invitation, card = at(home.path), at(tmp_path / "theirs"), tmp_path / "invitation", tmp_path / "card"
    certificates.make_authority(tmp_path)
    certificates.make_server(tmp_path, ["127.0.0.1"])
    own = ("--tls-cert", tmp_path / certificates.SERVER_CERT, "--tls-ca", tmp_path / certificates.CA_CERT)
    opening = ("deploy", "tls", f"tls://127.0.0.1:{free_ports(1)[0]}", *own)
    assert "go together" in ours(*opening).json["message"]
    assert "cannot be used" in ours(*opening, "--tls-key", tmp_path / certificates.CA_KEY).json["message"]
    ours(*opening, "--tls-key", tmp_path / certificates.SERVER_KEY).ok
    assert not (home.tls_folder / certificates.CA_KEY).exists()

    monkeypatch.setenv("BONDGATE_PASSPHRASE", word())
    assert "only an operator's key" in ours("add", "service", "locked", "--passphrase").json["message"]
    ours("add", "operator", "near", "--passphrase").ok
    ours("invite", "operator", "far", "--out", invitation).ok
    theirs("join", invitation, "--passphrase", "--out", card).ok
    ours("add", "operator", "far", "--public-key", card).ok
    with up(home.path):
        async with aclosing(People(Home(home.path))) as people:
            for run, name in ((ours, "near"), (theirs, "far")):
                approving = ("approve", bond := await people.submit(), "--all", "--as", name)
                with monkeypatch.context() as other:
                    other.setenv("BONDGATE_PASSPHRASE", word())
                    assert "not the passphrase" in run(*approving).json["message"]
                run(*approving).ok
                assert (await people.service.wait(bond)).state == "live"


def test_off_loopback_the_bus_needs_tls(home, tmp_path):
    for options in (["--url", "nats://bus.example:4222"], ["--listen", "0.0.0.0"]):
        ran = at(home.path)("deploy", "render", "--out", tmp_path / "bus", *options)
        assert (ran.code, "needs TLS" in ran.json["message"]) == (2, True)
    assert not (tmp_path / "bus").exists()


async def test_a_cluster_of_old_servers_is_refused(wire, live, monkeypatch):
    monkeypatch.setattr(topology, "DEPENDABLE_NATS", (99, 0, 0))
    with fails("not_permitted", "a cluster needs nats-server 99.0.0"):
        await topology.provision(wire, live.home.settings, live.home.trust(), replicas=3)


@pytest.mark.home
async def test_tenants_on_someone_elses_bus_see_nothing_of_each_other(home, tmp_path):
    init_home(other := Home(tmp_path / "other"))
    url = f"tls://127.0.0.1:{free_ports(1)[0]}"
    (config,) = at(home.path)(
        "deploy", "render", "--out", tmp_path / "bus", "--url", url, "--tenant", other.path
    ).ok.json["files"]
    at(home.path)("deploy", "split", "signer", "authorizer", "--out", tmp_path / "apart").ok
    assert not home.key_file("signer").exists()
    nats = programs.find(programs.NATS_SERVER, print).path
    with subprocess.Popen([nats, "--config", config], stderr=subprocess.DEVNULL) as server:
        try:
            await eventually(lambda: at(home.path)("health").json["parts"]["nats"]["ready"])
            assert "deploy render" in at(home.path)("add", "operator", "late").ok.err
            cli("keygen", tmp_path / "issuer").ok
            outside = ("issuer", "outside", "--public-key", tmp_path / "issuer" / "issuer.pub.pem")
            assert "deploy render" not in at(home.path)("add", *outside).ok.err
            assert "turned late away" in at(home.path)("pending", "--as", "late").json["message"]
            assert "has no key of signer" in cli("worker", "signer", "--home", home.path).err
            for each in (home, other):
                at(each.path)("deploy", "provision", "--wait", "30").ok
            with up(home.path), up(tmp_path / "apart"):
                async with aclosing(People(Home(home.path))) as people, aclosing(People(Home(other.path))) as strangers:
                    bond = await people.live()
                    await strangers.submit()
                    assert await people.operator.pending() == []
                    with fails("unavailable", "receiver-1 does not answer"):
                        await strangers.gateway.read(bond)
                async with aclosing(topology.admin_bus(strangers.home)) as admin:
                    streams = await (await admin.connection()).jetstream().streams_info()
                assert {each.config.name for each in streams if each.state.messages} == {"CANDIDATES", "SUBMITTED"}
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    path = tmp_path_factory.mktemp("operations") / "home"
    with up(path):
        yield path


@pytest.fixture
async def ours(running):
    async with aclosing(People(Home(running))) as everyone:
        yield everyone


async def test_rotated_keys_lose_no_bond_and_need_no_restart(running, ours):
    run, live_bond, waiting = at(running), await ours.live(), await ours.submit()
    pids = {name: part["pid"] for name, part in run("health").json["parts"].items()}
    for name in ("signer", "service-1", "operator-1", "revocation", "receiver-1", "auditor"):
        assert run("key", "rotate", name).ok.json["state"] == "active"
    await ours.operator.approve(waiting, "all")
    assert (await ours.service.wait(waiting)).state == "live"
    await ours.gateway.read(live_bond)
    assert pids == {name: part["pid"] for name, part in run("health").ok.json["parts"].items()}
    old, new = [each for each in run("key", "list").json if each["name"] == "signer"]
    assert (old["state"], new["state"]) == ("retiring", "active")
    run("revoke", "--key", old["key_id"]).ok
    with fails("revoked"):
        await ours.gateway.read(live_bond, session=word())
    await ours.gateway.read(waiting, session=word())
    run("audit", "verify").ok


async def test_a_key_on_another_machine_is_rotated(running, ours, tmp_path):
    run, theirs = at(running), at(tmp_path / "theirs")

    def join(invitation, *options):
        run("invite", "service", "far", "--out", tmp_path / invitation).ok
        theirs("join", tmp_path / invitation, "--yes", *options).ok

    join("first", "--out", tmp_path / "old.json")
    run("add", "service", "far", "--public-key", tmp_path / "old.json").ok
    assert theirs("key", "rotate", "far", "--out", tmp_path / "new.json").ok.json["state"] == "staged"
    new = run("key", "rotate", "far", "--public-key", tmp_path / "new.json", "--overlap", "1h").ok.json["key_id"]
    join("second")
    assert theirs("key", "rotate", "far").ok.json == {"name": "far", "key_id": new, "state": "active"}
    join("third")
    (tmp_path / "a.md").write_text("The ferry is late.")
    bond = theirs("submit", tmp_path / "a.md", "--policy-id", "starter").ok.json["bond_id"]
    assert (await fetch(ours.operator, bond)).held.candidate.manifest.key_id == new
    run("remove", "far").ok


async def test_a_broken_trust_file_is_refused_with_its_line_and_can_be_mended(running, ours):
    bond, sound = await ours.live(), ours.home.trust_file.read_text()
    broken = sound.replace("name: executor-1", "name: service-1")
    ours.home.trust_file.write_text(broken)
    try:
        ran, line = at(running)("read", bond), broken[: broken.rindex("name: service-1")].count("\n") + 1
    finally:
        ours.home.trust_file.write_text(sound)
    assert (ran.failure, f"line {line}:" in ran.json["message"]) == ((2, "invalid_home"), True)
    await ours.gateway.read(bond, session=word())


@pytest.mark.home
async def test_candidates_leave_room_on_the_bus_for_a_revocation(home):
    change_settings(home, bus_storage_bytes=2**20)
    with up(home.path, "--without", "reviewer"):
        async with aclosing(People(home)) as people:
            with fails("stream_full", "bus_storage_bytes"):
                for _ in range(100):
                    bond = await people.submit(item(text="The ferry is late. " * 500))
            assert (await people.operator.revoke(bond, force=True)).confirmed == ["receiver-1"]


@pytest.mark.parametrize("name", ["operator-1", "revocation"])
async def test_a_stolen_key_is_revoked_and_replaced(running, ours, name):
    run, stolen = at(running), ours.home.identity(name)
    assert run("revoke", "--key", stolen.key_id).ok.json["confirmed"] == ["receiver-1"]
    new = run("key", "rotate", name, "--now").ok.json["key_id"]
    run("health", "--wait", "30").ok
    states = {each["key_id"]: each["state"] for each in run("key", "list").ok.json}
    assert (states[stolen.key_id], states[new]) == ("revoked", "active")
    async with aclosing(People(Home(running))) as people, aclosing(topology.admin_bus(people.home)) as bus:
        bond, start = await people.live(), await people.trail_end()
        await bus.store(subjects.revoke("operator-1"), stolen.sign(Revocation(name, bond, "")).encode())
        assert (await people.event(start, "dropped", by="revocation")).fact.code == "bad_signature"
        await people.gateway.read(bond)
    run("audit", "verify").ok


async def test_a_policy_change_says_first_what_it_ends(running, ours, tmp_path):
    run = at(running)
    run("policy", "add", write_policy(tmp_path)).ok
    bond = await ours.live(policy_id="ferries")
    broken = run("policy", "replace", write_policy(tmp_path, lease_seconds=1))
    assert (broken.code, "line 6" in broken.json["message"]) == (2, True)
    asked = run("policy", "replace", path := write_policy(tmp_path, lease_seconds=100))
    assert (asked.failure, "ends 1 live bond" in asked.json["message"]) == ((1, "not_confirmed"), True)
    await ours.gateway.read(bond)
    assert run("policy", "replace", path, "--yes").ok.json["ended"] == 1
    assert (await ours.operator.status(bond)).code == "policy_mismatch"
    await ours.live(policy_id="ferries")


async def test_a_removed_participant_counts_for_nothing_and_its_records_still_verify(running, ours, tmp_path):
    run = at(running)
    run("add", "service", "leaver").ok
    await ours.operator.approve(bond := await ours["leaver"].submit([item()], policy_id="starter"), "all")
    assert (await ours.operator.wait(bond)).state == "live"
    assert run("remove", "receiver-1").failure == run("remove", "signer").failure == (2, "invalid_input")
    shutil.copytree(running, tmp_path / "stale", ignore=shutil.ignore_patterns("state"))
    *_, key = run("remove", "leaver").ok.err.split()
    await eventually(lambda: "turned leaver away" in at(tmp_path / "stale")("pending", "--as", "leaver").out)
    with fails("expired", "a key that the bond needs"):
        await ours.gateway.read(bond)
    assert bond not in [each.bond_id for each in await ours.gateway.bonds()]
    assert (await ours.operator.status(bond)).state == "expired"
    assert run("revoke", "--key", key, "--as", "operator-1").ok.json["unconfirmed"] == []
    run("audit", "verify").ok


@pytest.mark.parametrize("lost", ["a store", "the whole home"])
async def test_a_restore_revives_nothing(running, ours, tmp_path, lost):
    run, backup = at(running), tmp_path / "backup.tar.gz"
    await ours.operator.put_policy({"policy_id": "ops", "allow_actions": ["restart"]})
    bond, waiting, forged = (
        await ours.live(),
        await ours.submit(),
        Forge(ours.home.identity, ours.home.policy("starter")),
    )
    block = await ours.gateway.authorize("restart", policy_id="ops", approved_by="x", agent_id="bot", session=False)
    before_backup = await ours.trail_end()  # The trail may hold an earlier restore.
    run("backup", "--out", backup).ok
    await ours.gateway.read(bond)
    await ours.executor.redeem(block, "restart", agent_id="bot")
    await ours.operator.revoke(bond)
    run("audit", "checkpoint", "--out", tmp_path / "head.json").ok
    assert run("restore", backup).failure == (1, "already_exists")
    run("down").ok
    (tmp_path / "cut").write_bytes(backup.read_bytes()[:-9])
    assert run("restore", tmp_path / "cut").failure == (2, "invalid_input")
    ours.home.store_file("receiver-1").unlink() if lost == "a store" else shutil.rmtree(running)
    kept = run("restore", backup).ok.json["kept"]
    assert ("authorizer" in kept, "receiver-1" in kept) == (lost == "a store", False)
    run("up", "--detach").ok
    await asyncio.sleep(0.1)

    with fails("revoked" if lost == "a store" else "expired"):
        await ours.gateway.read(bond, session=word())
    with fails("expired", "restore"):
        await ours.executor.redeem(block, "restart", agent_id="bot")
    with fails("already_decided", "restore"):
        await ours.operator.approve(waiting, "all")
    async with aclosing(topology.admin_bus(ours.home)) as bus:
        delivery = forged.delivery(issued_at=int(time.time()))
        await bus.store(delivery.subject, ours.home.identity("signer").encode(delivery))
    assert "restore" in (await ours.event(0, "denied", bond_id=forged.bond_id)).fact.reason
    fresh = await ours.live()
    with fails("session_tainted", "restore"):
        await ours.gateway.read(fresh)
    await ours.gateway.read(fresh, session=word())
    await ours.event(before_backup, "restored", by="auditor")
    assert (await ours.operator.exposure(fresh)).unconfirmed == []
    assert (await ours.operator.exposure(bond)).unconfirmed == (
        [] if lost == "a store" else ["authorizer", "receiver-1", "revocation"]
    )
    run("audit", "verify").ok
    compared = run("audit", "verify", "--checkpoint", tmp_path / "head.json")
    assert (compared.code, compared.json.get("error")) == ((0, None) if lost == "a store" else (1, "trail_broken"))


def test_a_split_and_a_restore_leave_one_copy_of_a_worker(home, tmp_path):
    run, apart = at(home.path), Home(tmp_path / "apart")
    run("backup", "--out", tmp_path / "backup").ok
    run("deploy", "split", "authorizer", "--out", apart.path).ok
    run("restore", tmp_path / "backup").ok
    assert Home(home.path).remote() == ["authorizer"]
    back = at(apart.path)("deploy", "split", "authorizer", "--out", home.path)
    assert (back.failure, "is a home already" in back.json["message"]) == ((1, "already_exists"), True)
    home.store_file("authorizer").write_bytes(b"older")
    again = run("deploy", "split", "authorizer", "--out", apart.path)
    assert (again.failure, "differs" in again.json["message"]) == ((1, "already_exists"), True)
