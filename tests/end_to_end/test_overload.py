"""One participant's flood is answered or refused, and stops nobody else. `make bench-overload` has the times."""

import asyncio
from contextlib import aclosing
from pathlib import Path

from bondgate import BondgateError, Gate
from bondgate_contracts.bonds.queries import Read
from support.samples import fails, item, word


def large_items(count):
    return [item(f"item-{n}", f"{word()} " + "The ferry is late. " * 520) for n in range(count)]


def reasons(outcomes):
    return {each.reason if isinstance(each, BondgateError) else type(each).__name__ for each in outcomes}


def peak_megabytes(live, name):
    status = Path(f"/proc/{live.processes[name].pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


async def test_a_flood_of_large_reads_leaves_a_revocation_confirmed_and_the_receiver_small(people, live, policy_added):
    policy_added("large", purpose="large", tools=[{"name": "context_read", "allow": True, "max_bytes": 2**20}])
    large, small = await people.live(*large_items(100), policy_id="large"), await people.live()
    before = peak_megabytes(live, "receiver-1")

    async def read():
        return len((await people.gateway.read(large)).items)

    flood = asyncio.gather(*(read() for _ in range(200)), return_exceptions=True)
    await asyncio.sleep(0.2)
    assert "receiver-1" in (await people.operator.revoke(small)).confirmed
    # On a busy machine, the flooder itself may get to a reply only after its timeout.
    assert reasons(await flood) - {"rate_limited", "timeout", "unavailable"} == {"int"}
    assert peak_megabytes(live, "receiver-1") - before < 150
    await people.operator.revoke(large)


async def test_a_flood_of_large_previews_over_many_connections_lets_another_services_bond_through(people, live):
    items, before = large_items(500), peak_megabytes(live, "policy-filter")

    async def preview():
        async with aclosing(Gate(live.home, "service-2")) as gate:
            return await gate.preview(items, policy_id="starter")

    # More could pass the 64 MiB that the bus holds for a worker that is short of CPU, and would be lost, not refused.
    flood = asyncio.gather(*(preview() for _ in range(8)), return_exceptions=True)
    await people.live()
    assert "rate_limited" in reasons(await flood)
    assert peak_megabytes(live, "policy-filter") - before < 150


async def test_a_request_whose_caller_gave_up_while_the_worker_was_paused_is_not_carried_out(people, live):
    bond, session = await people.live(), people.gateway.model_session(session=word())
    with live.paused(live.processes["receiver-1"].pid):
        with fails("unavailable", "does not answer"):
            await people.gateway._ask("receiver-1", Read(session, bond), 0.5)
        await asyncio.sleep(2.5)
    await people.gateway.read(bond, session=(awaited := word()))
    assert {each.session for each in (await people.operator.exposure(bond)).reads} == {awaited}


async def test_large_submits_at_once_do_not_pile_up_ahead_of_another_services_bond(people, wire):
    streams, items = (await wire.connection()).jetstream(), large_items(100)
    flood = asyncio.gather(*(people["service-2"].submit(items, policy_id="starter") for _ in range(12)))
    waiting = []
    while not flood.done():
        waiting.append((await streams.stream_info("CANDIDATES")).state.messages)
    assert max(waiting) <= 4
    for bond in await flood:
        await people.operator.reject(bond, "Too much.")
