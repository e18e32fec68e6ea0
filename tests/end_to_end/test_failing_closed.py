"""While a part is down, nothing is released and the status names that part. The bond resumes when it is back."""

import asyncio
import shutil
import time

import pytest

from bondgate import BondgateError
from support.deployment import eventually
from support.samples import fails, item, made_up_token, unwrapped, word
from support.stores import stored_bytes, without_table


async def waits_on(people, bond, part):
    async def named():
        status = await people.service.status(bond)
        assert status.state in ("pending", "releasing")
        return status.waiting_on == part

    await eventually(named)


async def unreadable(people, bond):
    with pytest.raises(BondgateError, match=r"no bond|not admitted|does not answer") as caught:
        await people.gateway.read(bond)
    return caught.value.reason in ("unknown_bond", "unavailable")


@pytest.mark.parametrize("worker", ["policy-filter", "signer", "receiver-1"])
async def test_g6_a_stopped_worker_is_awaited(people, live, worker):
    async with live.stopped(worker):
        bond = await people.approved()
        await waits_on(people, bond, worker)
        assert await unreadable(people, bond)
        health = live.json("health")
        assert (health.code, health.json["ready"], health.json["parts"][worker]["waiting_on"]) == (3, False, worker)
        late = live.json("status", bond, "--wait", "0.2")
        assert (late.failure, late.json["waiting_on"]) == ((3, "timeout"), worker)
    assert (await people.service.wait(bond)).state == "live"


async def test_g6_a_stopped_reviewer_is_awaited(people, live):
    async with live.stopped("reviewer"):
        bond = await people.submit()
        await waits_on(people, bond, "reviewer")
        with fails("unavailable", "reviewer does not answer"):
            await people.operator.approve(bond, "all")
    await people.operator.approve(bond, "all")
    assert (await people.service.wait(bond)).state == "live"


@pytest.mark.parametrize("engine", ["opa-policy-filter", "opa-receiver-1"])
async def test_g6_a_silent_policy_engine_is_awaited(people, live, engine):
    with live.paused((await people.operator.health())[engine].pid):
        bond = await people.approved()
        await waits_on(people, bond, engine)
        assert await unreadable(people, bond)
        assert (await people.operator.health())[engine.removeprefix("opa-")].waiting_on == engine
    assert (await people.service.wait(bond)).state == "live"


@pytest.mark.sqlite
async def test_g6_a_missing_store_is_never_made_anew(people, live, tmp_path):
    bond = await people.live()
    live.stop("receiver-1")
    files = [shutil.move(path, tmp_path) for path in live.home.state_folder.glob("receiver-1.sqlite*")]
    live.start("receiver-1")

    async def names_the_store():
        return (await people.operator.health())["receiver-1"].waiting_on == "store"

    await eventually(names_the_store)
    with fails("store_invalid", "missing"):
        await people.gateway.read(bond)
    assert not live.home.store_file("receiver-1").exists()
    for path in sorted(files, reverse=True):
        shutil.move(path, live.home.state_folder)
    await live.ready()
    assert (await people.gateway.read(bond)).bond_id == bond


async def test_g6_a_broken_policy_file_stops_the_work_until_it_is_mended(people, live):
    bond, broken = await people.live(), live.home.policies_folder / "broken.yaml"
    broken.write_text("version: [")
    try:
        with fails("unavailable", "broken.yaml"):
            await people.gateway.read(bond)
        assert (await people.operator.health())["signer"].waiting_on == "policy"
    finally:
        broken.unlink()
    assert (await people.gateway.read(bond)).bond_id == bond


async def test_g5_reads_stop_when_the_revocation_worker_is_silent(people, live):
    bond = await people.live()
    async with live.stopped("revocation"):
        await asyncio.sleep(live.home.settings.revocation_max_age)
        for call in (lambda: people.gateway.read(bond), people.gateway.bonds):
            with fails("revocation_stale"):
                await call()
        assert (await people.operator.health())["receiver-1"].waiting_on == "revocation"
        with fails("unavailable", "queued"):
            await people.operator.revoke(bond)
    await people.event(0, "revoked", bond_id=bond)
    with fails("revoked"):
        await people.gateway.read(bond)


async def test_g5_a_receiver_that_was_away_catches_up_before_it_serves(people, live):
    bond = await people.live()
    live.stop("receiver-1")
    ran = live.json("revoke", bond, "--as", "operator-1")
    assert (ran.code, ran.json["confirmed"], ran.json["unconfirmed"]) == (3, ["receiver-2"], ["receiver-1"])
    assert ran.json["stopped_by"] <= time.time() + live.home.settings.revocation_max_age + 1
    live.start("receiver-1")

    async def answers():
        with pytest.raises(BondgateError) as caught:
            await people.gateway.read(bond)
        return caught.value.reason == "revoked"

    await eventually(answers)
    await live.ready()


async def test_the_auditor_gates_nothing(people, live):
    async with live.stopped("auditor"):
        bond = await people.approved()

        async def listed():
            return bond in [each.bond_id for each in await people.gateway.bonds()]

        await eventually(listed)
        await people.gateway.read(bond)
        assert live.json("status", bond).failure == (3, "unavailable")
        assert (await people.operator.revoke(bond)).unconfirmed == []
    await people.event(0, "read", bond_id=bond)
    assert (await people.service.status(bond)).state == "revoked"


async def test_g8_no_read_is_answered_before_its_record_is_committed(people, live):
    bond, session = await people.live(), word()
    with without_table(live.home, "receiver-1", "outbox"), fails("store_invalid", "outbox"):
        await people.gateway.read(bond)
    await people.gateway.read(bond, agent="planner", session=session)
    async with live.stopped("receiver-1"):
        pass
    read = (await people.event(0, "read", bond_id=bond)).fact
    assert (read.agent, read.session) == ("planner", session)


async def test_g8_no_item_text_is_in_the_trail_or_the_logs(people, live):
    marker, token = word(), made_up_token()
    bond = await people.live(item("a", f"Kept {marker}."), item("b", f"{marker} {token}"), note=marker)
    await people.gateway.read(bond)
    await people.operator.revoke(bond)
    await people.event(0, "revoked", bond_id=bond)
    trail = live.json("audit", "log", bond).ok.out + live.cli("audit", "log", bond).ok.out
    stored = stored_bytes(live.home, "auditor")
    everything = unwrapped(stored + (trail + live.all_logs()).encode())
    assert bond.encode() in everything
    assert marker.encode() not in everything
    assert token.encode() not in everything


async def test_a_receiver_erases_the_text_at_revocation(people, live):
    marker = word(30)
    bond = await people.live(item(text=marker))

    def holds_text():
        return live.store_holds("receiver-1", marker)

    assert holds_text()
    await people.operator.revoke(bond)
    await eventually(lambda: not holds_text())


async def test_g7_a_candidate_lost_on_its_way_to_the_reviewer_is_never_called_unknown(people, live):
    async with live.tapped("reviewer") as link:
        link.lose(b"bondgate.candidate.service-1")
        lost = await people.submit()
        await people["service-2"].show(await people["service-2"].submit([item()], policy_id="starter"))
        with fails("unavailable", "still catching up"):
            await people.operator.show(lost)
    await eventually(lambda: live.json("show", lost).code == 0)
