"""The machine fails under a running home: nothing acknowledged is lost, nothing revoked is served, causes are named."""

import asyncio
import os
import random
import resource
from contextlib import ExitStack, aclosing, asynccontextmanager
from itertools import cycle

import psutil
import pytest

from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_contracts.base.errors import BondgateError, Unavailable
from bondgate_contracts.base.limits import LEASE_SECONDS_MAX
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.bus.topology import ACK_WAIT_SECONDS
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.homes.setup import init_home
from chaos import load
from chaos.faults import MAX_AGE
from chaos.machine import CLIENTS, Machine, limited
from chaos.run import violations_in
from support.commands import cli, process
from support.deployment import Deployment, People, eventually
from support.programs import free_port
from support.samples import fails, item, word

USERS = 3
WEEKS = 60 * 86_400
ENDED = {"revoked", "retired", "expired"}


@pytest.fixture(scope="module")
def _deployment(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("machine") / "home")
    init_home(home)
    change_settings(home, revocation_max_age=MAX_AGE)
    with Machine(home.path) as machine:
        asyncio.run(machine.ready())
        yield machine
    assert '"internal error"' not in machine.all_logs()


@asynccontextmanager
async def under_load(people):
    """Users submit, read, act and recall throughout the block. The fault run's checker then judges the outcome."""
    await people.operator.put_policy(load.ACTIONS)
    history, endings, is_over = [], cycle(load.ENDINGS), False

    async def user(seed):
        choices = random.Random(seed)
        while not is_over:
            history.extend(await load.story(people, 2, next(endings), choices))

    async with asyncio.TaskGroup() as users:
        for seed in range(USERS):
            users.create_task(user(seed))
        await eventually(lambda: history)
        yield history
        is_over = True
    assert await violations_in(people, history) == []


async def health_names(people, cause, *parts):
    """Wait until the health of each of these parts has this cause."""
    reasons = {}

    async def is_named():
        health = await people.operator.health()
        reasons.update({name: health[name].reason for name in parts if name in health})
        return all(cause in (reasons.get(name) or "") for name in parts)

    try:
        await eventually(is_named)
    except AssertionError:
        pytest.fail(f"{cause!r} is not in {reasons}")


async def block_after_reading(people, bond):
    await people.operator.put_policy(load.ACTIONS)
    await people.gateway.read(bond, session=(session := word()))
    return await people.gateway.authorize("restart", session=session, **load.ASK)


def redeem(people, block):
    return people.executor.redeem(block, "restart", agent_id="bot")


@pytest.mark.sqlite
async def test_g7_a_full_disk_under_the_stores(live, people):
    kept, recalled = await people.live(), await people.live()
    async with under_load(people):
        with live.full_disk(*(name for name in live.workers if name != "revocation")):
            with pytest.raises(Unavailable, match="disk full"):
                await people.gateway.read(kept, session=word())
            queued = await people.submit()
            with live.full_disk("revocation"):
                with pytest.raises(Unavailable, match=r"queued.*disk full"):
                    await people.operator.revoke(recalled, force=True)
                await health_names(people, "disk full", "reviewer", "receiver-1", "revocation")
        await live.ready()
    with fails("revoked"):
        await people.gateway.read(recalled, session=word())
    await people.operator.approve(queued, "all")
    assert (await people.service.wait(queued)).state == "live"
    await people.gateway.read(kept, session=word())


@pytest.mark.sqlite
async def test_g8_a_keys_earlier_events_are_recorded_though_it_is_revoked_while_the_auditor_cannot_write(live, people):
    stolen = add_participant(live.home, Role.SERVICE, name := f"s-{word()}").key_ids[0]
    await live.ready()
    await eventually(lambda: live.json("list", "--as", name).code == 0)
    with live.full_disk("auditor"):
        bond = await people[name].submit([item()])
        await people.operator.show(bond)
        await people.operator.revoke_key(stolen)
        await asyncio.sleep(2)  # Both events fail, and come again, several times.
    await live.ready()

    async def recorded():
        return [each for each in await people.operator.audit_log(bond) if each.event.by == name]

    await eventually(recorded)
    assert (await people.operator.verify_trail()).faults == []


@pytest.mark.sqlite
async def test_g5_a_receiver_that_cannot_store_a_revocation_lets_nobody_read_or_act(live, people):
    block = await block_after_reading(people, bond := await people.live())
    with live.full_disk("receiver-1"):
        assert (await people.operator.revoke(bond)).unconfirmed == ["receiver-1"]
        calls = people.gateway.read(bond, session=word()), people.gateway.bonds(), redeem(people, block)
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            assert (outcome.reason, "disk full" in str(outcome)) == ("revocation_stale", True), outcome
    await live.ready()
    with fails("session_tainted"):
        await redeem(people, block)


async def test_g7_a_full_disk_under_the_bus(live, people):
    kept, server = await people.live(sent := item()), live.pid("nats")
    async with under_load(people):
        with live.full_disk("up", "nats"):
            await people.gateway.read(kept, session=word())
            with fails("unavailable", "its disk is full"):
                await people.submit()
            await health_names(people, "its disk is full", "receiver-1")
            assert live.pid("nats") == server
        await eventually(lambda: live.pid("nats") != server)
        await live.ready()
    await people.event(0, "read", bond_id=kept)
    assert (await people.operator.revoke_text(sent.text, purge=True)).bonds == [kept]


async def test_g7_too_few_file_descriptors(live, people):
    kept, recalled = await people.live(), await people.live()
    async with under_load(people):
        with live.no_descriptors(*live.workers):
            assert (await people.operator.revoke(recalled)).confirmed == ["receiver-1"]
            psutil.Process((await people.operator.health())["opa-policy-filter"].pid).kill()
            waiting = await people.approved()
            await health_names(people, "Too many open files", "policy-filter")
            live.home.trust_file.touch()
            await health_names(people, "Too many open files", *live.workers)
            with pytest.raises(BondgateError, match="Too many open files"):
                await people.gateway.read(recalled, session=word())
        await live.ready()
    assert (await people.service.wait(waiting)).state == "live"
    with fails("revoked"):
        await people.gateway.read(recalled, session=word())
    await people.gateway.read(kept, session=word())


@pytest.mark.parametrize("seconds", [WEEKS, -WEEKS], ids=["ahead", "back"])
async def test_g7_a_wrong_clock_on_some_hosts_loses_nothing(live, people, seconds):
    kept, recalled, pending = await people.live(), await people.live(), await people.submit()
    block = await block_after_reading(people, kept)
    await people.operator.approve(await people.submit(standing := item()), "all", stand_for=600)
    hosts = [name for name in live.workers if name != "revocation"]
    with ExitStack() as stack:
        stack.enter_context(live.clocks_shifted(seconds, "receiver-1"))
        in_flight = await people.approved()
        await people.event(0, "waiting", bond_id=in_flight, by="receiver-1")
        stack.enter_context(live.clocks_shifted(seconds, *hosts))
        queued = await people.submit()
        assert (await people.operator.revoke(recalled, force=True)).unconfirmed == ["receiver-1"]
        await health_names(people, "compare the clocks", *hosts)
        with pytest.raises(BondgateError, match="compare the clocks"):
            await people.gateway.read(recalled, session=word())
        await asyncio.sleep(2)  # Each worker's clean-up runs every second.
    await live.ready()
    with fails("revoked"):
        await people.gateway.read(recalled, session=word())
    await people.gateway.read(kept, session=word())
    await redeem(people, block)
    for bond in (pending, queued):
        await people.operator.approve(bond, "all")
    for bond in (pending, queued, in_flight, await people.submit(standing)):
        assert (await people.service.wait(bond)).state == "live"
    assert (await people.operator.verify_trail()).faults == []


async def test_g4_a_worker_that_was_paused_past_every_lease_revives_nothing(live, people):
    lapsed, recalled = await people.live(), await people.live()
    block, everyone = await block_after_reading(people, recalled), [*live.workers, CLIENTS]
    with ExitStack() as later:
        with live.paused(live.pid("receiver-1")), live.paused(live.pid("authorizer")):
            late = await people.approved()
            await people.event(0, "sealed", bond_id=late)
            asked_meanwhile = asyncio.gather(redeem(people, block), return_exceptions=True)
            assert (await people.operator.revoke(recalled)).unconfirmed == ["receiver-1"]
            await health_names(people, "does not answer", "receiver-1", "authorizer")
            await asyncio.sleep(ACK_WAIT_SECONDS)
            later.enter_context(live.clocks_shifted(LEASE_SECONDS_MAX + 60, *everyone))
        assert "authorizer does not answer" in str(await asked_meanwhile)
        for bond, reason in ((recalled, "revoked"), (lapsed, "expired")):
            assert await load.outcome(lambda bond=bond: people.gateway.read(bond, session=word())) == reason
        assert (await people.event(0, "denied", bond_id=late)).fact.code == "expired"
        assert await load.outcome(lambda: redeem(people, block)) == "expired"
        await people.gateway.read(await people.live(), session=word())
    await live.ready()  # Every clock has now jumped back, into the leases.
    for bond, reason in ((recalled, "revoked"), (lapsed, "expired"), (late, "unknown_bond")):
        assert await load.outcome(lambda bond=bond: people.gateway.read(bond, session=word())) == reason
    assert await load.outcome(lambda: redeem(people, block)) != "done"
    await people.gateway.read(fresh := await people.live(), session=word())
    assert (await people.operator.revoke(fresh)).confirmed == ["receiver-1"]
    assert (await people.operator.verify_trail()).faults == []


@pytest.mark.sqlite
async def test_g7_backups_and_rotations_under_load(live, people, tmp_path):
    backup, restored = tmp_path / "backup.tar.gz", Home(tmp_path / "restored")
    async with under_load(people) as history:
        for name in ("service-1", "operator-1", "reviewer", "signer", "receiver-1", "revocation", "auditor"):
            (await asyncio.to_thread(live.json, "key", "rotate", name)).ok
        before_backup = list(history)
        (await asyncio.to_thread(live.json, "backup", "--out", backup)).ok
    copy = Deployment(restored.path)
    copy.json("restore", backup).ok
    change_settings(restored, bus=f"nats://127.0.0.1:{free_port()}")
    with copy:
        await copy.ready()
        async with aclosing(People(copy.home)) as theirs:
            for told in before_backup:
                is_recalled = any(order.kind != "retire" for order in told.orders)
                if is_recalled or told.reads:
                    assert await load.try_to_read(theirs, told) in ({"revoked"} if is_recalled else ENDED)
            assert (await theirs.operator.verify_trail()).faults == []
            await theirs.gateway.read(await theirs.live(), session=word())


@pytest.mark.home
def test_a_rotation_that_meets_a_full_disk_leaves_no_lock_and_no_half_key(home):
    command = "key", "rotate", "signer", "--home", home.path
    cli("key", "list", "--home", home.path).ok
    with limited(resource.RLIMIT_FSIZE, 0, [os.getpid()]):
        no_room = cli(*command)
    little_room = process(
        *command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would keep half a compiled file.
    )
    for failed in (no_room, little_room):
        assert (failed.code, "cannot be written: File too large" in failed.err) == (3, True), failed
    cli(*command).ok
