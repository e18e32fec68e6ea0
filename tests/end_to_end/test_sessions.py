"""G9 for a model session that uses several gateways, and what an approval or an executor may rely on."""

import asyncio
import secrets
import shutil
import time
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from bondgate import connect
from bondgate.bus.incoming import IncomingRequest
from bondgate.home.session_marks import merge_old_marks
from bondgate_contracts.actions.queries import Ask, Authorize
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.identity.signatures import receive
from bondgate_contracts.wire.epochs import session_id
from bondgate_contracts.wire.requests import Reply, Request
from bondgate_workers.authorizer.worker import Authorizer
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.requests import RequestHandler
from chaos.simulation import start_alone
from support.samples import fails, item, word


@pytest.mark.parametrize("read_first", [True, False], ids=["read, then block", "block, then read"])
async def test_g9_a_read_through_one_gateway_ends_the_blocks_from_another(people, act, read_first):
    bond, session = await people.live_at_vendor(), word()
    if read_first:
        await people["gateway-2"].read(bond, session=session)
    used, held = await act(session, redeem=False), await act(session, redeem=False)
    await people["gateway-2"].read(bond, session=session)
    await people.executor.redeem(used, "restart", agent_id="bot")
    await people.operator.revoke(bond)
    with fails("session_tainted"):
        await people.executor.redeem(held, "restart", agent_id="bot")
    with fails("session_tainted"):
        await act(session)
    exposure = await people.operator.exposure(bond)
    assert [(each.block_id, each.bonds) for each in exposure.actions] == [(used.binding.block_id, [bond])]
    assert (await people.operator.verify_trail()).faults == []


async def test_g6_a_session_needs_each_receiver_that_it_used_and_no_other(people, live, act):
    spanning, plain = word(), word()
    await people["gateway-2"].read(await people.live_at_vendor(), session=spanning)
    async with live.stopped("receiver-2"):
        with fails("unavailable", "receiver-2"):
            await act(spanning)
        with fails("unavailable", "receiver-2"):
            await people.submit(session=spanning)
        await act(plain)
        await people.submit(session=plain)


async def test_a_session_at_one_receiver_reads_without_the_authorizer(people, live, act):
    bond, elsewhere = await people.live(), await people.live_at_vendor()
    await act(session := word(), redeem=False)
    async with live.stopped("authorizer"):
        await people.gateway.read(bond, session=session)
        with fails("unavailable", "authorizer"):
            await people["gateway-2"].read(elsewhere, session=session)


async def test_g9_a_tainted_session_gets_no_context_through_another_gateway(people):
    bond, elsewhere, session = await people.live(), await people.live_at_vendor(), word()
    await people.gateway.read(bond, session=session)
    await people["gateway-2"].read(elsewhere, session=session)
    await people.operator.revoke(bond)
    with fails("session_tainted"):
        await people["gateway-2"].read(elsewhere, session=session)
    with fails("session_tainted"):
        await people["gateway-2"].bonds(session=session)


async def test_the_environment_names_the_session(people, live, monkeypatch):
    source = await people.live()
    monkeypatch.setenv("BONDGATE_SESSION", session := word())
    async with connect(live.home.path, "gateway-1") as gateway, connect(live.home.path, "service-1") as service:
        await gateway.read(source)
        derived, apart = [await service.submit([item()], policy_id="starter", session=each) for each in (None, False)]
    assert (gateway.session, (await people.operator.show(derived)).sources) == (session, [source])
    assert (await people.operator.show(apart)).sources == []


async def test_g10_a_session_that_left_no_mark_in_the_home_still_has_its_sources(people, live):
    await people.gateway.read(source := await people.live(), session=(session := word()))
    shutil.rmtree(live.home.sessions_folder)
    assert (await people.operator.show(await people.submit(session=session))).sources == [source]


async def test_g10_an_old_session_keeps_its_sources_and_its_taint_when_its_marks_are_merged(people, live, act):
    source, session = await people.live_at_vendor(), session_id(time.time() - 30 * 86_400, secrets.token_bytes(10))
    await people["gateway-2"].read(source, session=session)
    merge_old_marks(live.home, now=time.time())
    assert not list(live.home.sessions_folder.rglob(f"{sha256(session.encode())[:32]}.*"))
    await act(session)
    assert (await people.operator.show(await people.submit(session=session))).sources == [source]
    await people.operator.revoke(source)
    with fails("session_tainted"):
        await act(session)


async def test_another_agents_reads_do_not_satisfy_require_context(people, action_policy):
    policy_id, bond, session = await action_policy(require_context=True), await people.live(), word()
    ask = {"policy_id": policy_id, "approved_by": "x", "agent_id": "bot", "session": session}
    await people.gateway.read(bond, agent="other", session=session)
    with fails("context_required"):
        await people.gateway.authorize("restart", **ask)
    await people.gateway.read(bond, agent="bot", session=session)
    await people.executor.redeem(await people.gateway.authorize("restart", **ask), "restart", agent_id="bot")


async def test_an_approval_lapses_when_the_session_reads_more(people, action_policy):
    policy_id, session = await action_policy(require_approval_by=["operator-1"]), word()
    first, second, third = [await people.live() for _ in range(3)]

    def ask():
        return people.gateway.authorize("wipe", policy_id=policy_id, approved_by="x", agent_id="bot", session=session)

    async def approve(bonds_read):
        with fails("approval_pending"):
            await ask()
        (request,) = [each for each in await people.operator.pending_actions() if each.session == session]
        assert request.bonds_read == bonds_read
        await people.operator.approve_action(request.request_id)

    await people.gateway.read(first, session=session)
    await approve([first])
    await people.gateway.read(second, session=session)
    await approve([first, second])
    block = await ask()
    await people.gateway.read(third, session=session)
    with fails("approval_pending", "lapsed"):
        await people.executor.redeem(block, "wipe", agent_id="bot")
    await approve([first, second, third])
    await people.gateway.read(first, session=session)  # Reading a bond again is not reading more.
    await people.executor.redeem(await ask(), "wipe", agent_id="bot")


async def test_g9_an_executor_that_names_its_policy_takes_no_other_policys_block(people, action_policy):
    lax, strict = await action_policy(), await action_policy()
    block = await people.gateway.authorize("wipe", policy_id=lax, approved_by="x", agent_id="bot")
    with fails("binding_mismatch", strict):
        await people.executor.redeem(block, "wipe", agent_id="bot", policy_id=strict)
    await people.executor.redeem(block, "wipe", agent_id="bot", policy_id=lax)


async def test_g7_a_request_from_a_clock_that_is_ahead_does_not_pass_again_after_a_restart(people, live, action_policy):
    gateway, connection = live.home.identity("gateway-1"), await people.gateway._bus.connection()
    query = Authorize(Ask("restart", await action_policy(), "bot", "x"), "{}", None)
    ahead = time.time() + 4.9
    data = gateway.encode(Request.of(query, by="gateway-1", to="authorizer", nonce=secrets.token_hex(16), now=ahead))
    reply = await connection.request("bondgate.ask.authorizer.gateway-1", data, timeout=10)
    assert receive(reply.data, Reply, live.home.trust()).message.failure is None

    # The worker's clock is held, so that the restart falls before the request's date however slow the machine is.
    live.stop("authorizer")
    async with aclosing(Authorizer(WorkerConfig(live.home, "authorizer", None, lambda: ahead - 4))) as restarted:
        handler = RequestHandler(restarted)
        await start_alone(restarted)
        await handler.open()
        with fails("unavailable", "has restarted"):
            message = SimpleNamespace(subject="bondgate.ask.authorizer.gateway-1", data=data)
            await handler._verify(IncomingRequest(restarted.bus, message))
    await live.ready()
    await asyncio.sleep(ahead + 1 - time.time())  # Until then, the authorizer refuses this gateway's requests.
