"""Each change of trust reloads the bus, which drops logins and has no routes for a moment. Calls outlast that."""

import asyncio
import os
import signal
from contextlib import aclosing

import pytest

from bondgate import Gate
from bondgate_deploy.processes import control
from support.samples import fails, word


@pytest.fixture
async def link(live):
    async with live.relayed() as (relay, twin), aclosing(Gate(twin, "gateway-1")) as gateway:
        yield relay, gateway


async def test_calls_go_on_while_the_bus_reloads(people, live):
    bond, server = await people.submit(), control.run_state(live.home).pids["nats"]

    async def reload():
        for _ in range(15):
            os.kill(server, signal.SIGHUP)
            await asyncio.sleep(0.2)

    async def ask():
        while not reloading.done():
            assert (await people.operator.status(bond[:13])).state == "pending"

    await people.operator.status(bond)
    reloading = asyncio.create_task(reload())
    await asyncio.gather(reloading, ask(), ask())
    await people.live()


@pytest.mark.parametrize("frame", [b"INFO", b"CONNECT", b"PONG", b"HPUB"])
async def test_a_call_outlasts_a_connection_that_ends_before_the_worker_has_it(people, link, frame):
    (relay, gateway), bond = link, await people.live()
    relay.hang_up_at(frame)
    assert (await gateway.read(bond)).bond_id == bond
    assert relay.hung_up.is_set()
    assert len((await people.operator.exposure(bond)).reads) == 1


async def test_a_request_whose_answer_is_lost_takes_effect_once_and_says_so(people, link):
    (relay, gateway), bond, session = link, await people.live(), word()
    relay.hang_up_at(b"MSG")
    with fails("unavailable", "receiver-1 has taken the request, but its answer was lost"):
        await gateway.read(bond, session=session)
    assert [each.session for each in (await people.operator.exposure(bond)).reads] == [session]


async def test_a_bus_that_keeps_hanging_up_is_not_called_absent(link):
    relay, gateway = link
    relay.hang_up_at(*[b"PONG"] * 5)
    with fails("unavailable", "hung up on gateway-1"):
        await gateway.bonds()


async def test_calls_that_wait_for_one_login_share_its_failure(link):
    relay, gateway = link
    relay.hang_up_at(*[b"PONG"] * 5)
    failures = await asyncio.gather(*(gateway.bonds() for _ in range(20)), return_exceptions=True)
    assert ["hung up on gateway-1" in str(each) for each in failures] == [True] * 20
    assert isinstance(await gateway.bonds(), list)


@pytest.mark.parametrize("frame", [b"PONG", b"HPUB"])
async def test_a_call_that_is_trying_again_ends_with_its_gate(people, link, frame):
    (relay, gateway), bond = link, await people.live()
    relay.hang_up_at(frame, *[b"PONG"] * 3)
    reading = asyncio.create_task(gateway.read(bond))
    await relay.hung_up.wait()
    await gateway.aclose()
    with fails("unavailable", "has been closed"):
        await reading
    assert (await people.operator.exposure(bond)).reads == []
