"""Large messages on a link that takes longer to carry them than any timeout, and a link that fails on the way."""

import asyncio
import re
from contextlib import aclosing

import nats.errors
import pytest

from bondgate import Gate
from bondgate.bus import connection, login
from bondgate_contracts.bonds.queries import GetCandidate
from support.deployment import eventually
from support.samples import fails, item, word


def large_items():
    """About 1 MB, which is 1.3 MB on the bus."""
    return [item(f"i{n}", f"{word()} " + "The ferry is late. " * 500) for n in range(100)]


@pytest.fixture
async def slow(live):
    async with live.relayed() as (link, twin), aclosing(Gate(twin, "service-1")) as service:
        yield link, service


async def test_a_large_message_outlasts_the_timeouts_and_the_pings(slow, people, monkeypatch):
    """Each transfer takes over four seconds. The timeouts are cut to three, and a connection is stale after as many."""
    monkeypatch.setattr(connection, "STORE_SECONDS", 3)
    monkeypatch.setattr(login, "_PING_SECONDS", 1)
    (link, service), items = slow, large_items()
    link.bytes_per_second = 300_000
    client = await service._bus.connection()
    bond = await service.submit(items, policy_id="starter")
    assert client.stats["out_bytes"] < 2_000_000, "it was sent once"
    await people.operator.show(bond)
    assert (await service._bus.ask("reviewer", GetCandidate(bond), 3)).candidate.items == items
    assert await service._bus.connection() is client
    await people.operator.revoke(bond, purge=True)


async def test_a_submission_without_an_acknowledgement_names_the_bond_that_may_exist(slow, people, monkeypatch):
    monkeypatch.setattr(connection, "STORE_SECONDS", 0)
    link, service = slow
    link.lose(b"MSG _INBOX_service-1")
    with fails("unavailable", "may be stored; before you submit it again") as caught:
        await service.submit([item()], policy_id="starter")
    assert (await people.operator.show(re.search(r"status (\S+)`", str(caught.value))[1])).pending


async def test_a_large_message_does_not_keep_a_lost_connection_waiting(slow):
    link, service = slow
    client = await service._bus.connection()
    link.cut()
    sending = asyncio.create_task(service.submit(large_items(), policy_id="starter"))
    await eventually(lambda: client.clock.is_stopped)
    link.mend()
    await service.revoke(await sending, force=True)
    assert await service._bus.connection() is not client


async def test_a_link_that_is_reset_with_data_unsent_is_reported_closed(live):
    closed = asyncio.Event()

    async def on_close():
        closed.set()

    async with live.relayed() as (relay, twin):
        client = await login.log_in(twin.settings, twin.path, twin.identity("service-1"), print, on_close)
        relay.reset()
        with pytest.raises(nats.errors.ConnectionClosedError):
            while True:
                await client.publish("unheard", b"x")
                await asyncio.sleep(0)
        await eventually(closed.is_set, 10)


async def test_a_message_is_sent_again_if_its_connection_closes_as_it_goes_out(people):
    connected = await people.service._bus.connection()
    request = connected.request

    async def close_first(*arguments, **options):
        await connected.close()
        return await request(*arguments, **options)

    connected.request, connected._closed_cb = close_first, None  # nats-py can raise before it calls back.
    bond = await people.submit()
    assert (await people.operator.show(bond)).pending
