"""G10: a recall follows derivation, through real workers."""

import asyncio
import time
import uuid

import msgspec
import pytest

from bondgate import Edge, connect
from bondgate.calls.answers import fetch
from bondgate_contracts.audit.evidence import verify_evidence
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.bonds.candidate import propose
from bondgate_contracts.bonds.lineage import Provenance, RegisterSources
from support.deployment import eventually
from support.samples import fails, item, unwrapped, word
from support.sealing import opened


async def derive(people, sources, publish, gateway="gateway-1"):
    """A new model session reads the sources and proposes a bond. Returns the session and the bond."""
    session = word()
    for source in sources:
        await people[gateway].read(source, session=session)
    return session, await publish(session=session)


async def test_g10_a_recalled_fact_stops_the_executor_of_the_plan_made_from_it(people, live, act):
    fact = await people.live(wrong := item())
    async with connect(live.home.path, "gateway-1", session=(planner := word())) as reader:
        await reader.read(fact)
    async with connect(live.home.path, "service-2", session=planner) as proposer:
        plan = await proposer.submit([item()], policy_id="starter")
        assert (await people.operator.show(plan)).sources == (await proposer.show(plan)).sources == [fact]
        await people.operator.approve(plan, "all")
        await people.live_at(plan, "receiver-1")
        await people.gateway.read(plan, agent="bot", session=(executor := word()))
        done, held = await act(executor), await act(executor, redeem=False)

        assert (await people.operator.revoke_item(digest(wrong))).bonds == [fact, plan]
        with fails("session_tainted"):
            await people.executor.redeem(held, "restart", agent_id="bot")
        with fails("session_tainted"):
            await proposer.submit([item()], policy_id="starter")
        status = await proposer.status(plan)
    assert (status.state, status.sources, status.revoked_with) == ("revoked", [fact], fact)
    exposure = await people.operator.exposure(item=digest(wrong))
    assert (exposure.bonds, exposure.edges, exposure.unconfirmed) == ([fact, plan], [Edge(fact, plan)], [])
    assert [(each.bond_id, each.session) for each in exposure.reads] == [(fact, planner), (plan, executor)]
    assert [(each.block_id, each.bonds) for each in exposure.actions] == [(done.binding.block_id, [plan])]


async def test_g10_one_recall_stops_a_deep_chain_with_a_diamond_though_a_receiver_is_cut_off(people, live, act):
    ours, theirs, vendor = people.live, people.live_at_vendor, "gateway-2"
    root, unrelated = await ours(), await ours()
    async with live.tapped("receiver-2") as link:
        first, plan = await derive(people, [root], ours)
        left, left_bond = await derive(people, [plan], theirs)
        right, right_bond = await derive(people, [plan], ours)
        await people[vendor].read(left_bond, session=(merger := word()))
        await people.gateway.read(right_bond, session=merger)
        merged = await theirs(session=merger)
        fourth, last = await derive(people, [merged], theirs, vendor)
        await people[vendor].read(last, session=(fifth := word()))
        held = await act(fifth, redeem=False, gateway=vendor)
        outsider, outsiders_bond = await derive(people, [unrelated], ours)
        assert set((await people.operator.status(merged)).sources) == {left_bond, right_bond}

        # Only word of revocations is lost, so that the receiver can still be asked to serve.
        link.lose(b"bondgate.revocation-status", b"bondgate.ask.revocation")
        done = await people.operator.revoke(root)
        assert (done.bonds[0], set(done.bonds[1:])) == (root, {plan, left_bond, right_bond, merged, last})
        assert done.unconfirmed == ["receiver-2"]
        assert (await people.operator.status(last)).receivers == {"receiver-2": "unconfirmed"}
        for session in (first, left, right, merger):
            with fails("session_tainted"):
                await act(session)
        await asyncio.sleep(done.stopped_by - time.time())
        with fails("revocation_stale"):
            await people[vendor].read(last)
        with fails("revocation_stale"):
            await people.executor.redeem(held, "restart", agent_id="vendor-bot")
        with fails("revocation_stale"):
            await people.submit(session=fourth)
        await people.gateway.read(outsiders_bond, session=outsider)
        await act(outsider)
    for session in (fourth, fifth):
        with fails("session_tainted"):
            await act(session, gateway=vendor)

    async def has_confirmed():
        return (await people.operator.status(last)).receivers != {"receiver-2": "unconfirmed"}

    await eventually(has_confirmed)
    status = await people.operator.status(last)
    assert (status.revoked_with, status.receivers) == (root, {"receiver-2": "revoked"})
    exposure = await people.operator.exposure(root)
    assert {each.session for each in exposure.reads} == {first, left, right, merger, fourth, fifth}
    assert len(exposure.edges) == 6


async def test_g10_revoking_a_descendant_leaves_its_source(people):
    source = await people.live()
    derived = await people.live(derived_from=[source[:8]])
    assert (await people.service.revoke(derived)).bonds == [derived]
    await people.gateway.read(source)
    assert (await people.service.status(derived)).revoked_with is None


async def test_g10_a_bond_under_a_revoked_source_is_revoked_at_once_and_never_goes_live(people, live, inject):
    await people.operator.revoke(source := await people.live())
    with fails("revoked", source):
        await people.submit(sent := item(), derived_from=[source])
    assert await people.operator.find(sent.text) == []

    # A service that ignores the answer, and publishes all the same.
    candidate = propose(live.home.identity("service-1"), "starter", [item()], "", word())
    query = RegisterSources(candidate.manifest, Provenance([source], []), None, None)
    assert await people.service._ask("revocation", query) == source
    await inject(candidate)
    await people.event(0, "queued", bond_id=candidate.about)
    assert (await people.operator.status(candidate.about)).revoked_with == source
    with fails("revoked"):
        await people.gateway.read(candidate.about)


async def test_g10_proposals_that_race_their_sources_revocation_all_end(people):
    source, session = await people.live(), word()
    await people.gateway.read(source, session=session)

    async def propose_until_refused():
        bonds = [await people.submit(session=session)]
        started.set()
        with fails("session_tainted"):
            while True:
                bonds.append(await people.submit(session=session))
        return bonds

    started = asyncio.Event()
    racing = asyncio.create_task(propose_until_refused())
    await started.wait()
    await people.operator.revoke(source)
    assert {(await people.operator.status(bond)).revoked_with for bond in await racing} == {source}


async def test_g10_nothing_is_published_until_its_sources_are_acknowledged(people, live):
    source, sent = await people.live(), item()
    async with live.without_revocation_worker():
        with fails("unavailable", "revocation"):
            await people.submit(sent, derived_from=[source])
        assert await people.operator.find(sent.text) == []
        shown = await people.operator.show(await people.submit())
        assert "revocation does not answer" in shown.sources_error


async def test_g10_a_cycle_another_services_bond_and_a_mistyped_source_are_refused(people):
    sent, key = item(), word()
    first = await people.submit(sent, idempotency_key=key)
    second = await people.submit(derived_from=[first])
    third = await people.submit(derived_from=[second])
    with fails("invalid_input", "cannot derive from"):
        await people.submit(sent, idempotency_key=key, derived_from=[third])
    assert (await people.operator.status(first)).sources == []
    manifest = (await fetch(people.operator, first)).held.candidate.manifest
    with fails("not_permitted"):
        await people["service-2"]._ask("revocation", RegisterSources(manifest, Provenance([third], []), None, None))
    with fails("unknown_bond"):
        await people.submit(derived_from=[str(uuid.uuid4())])
    with fails("invalid_input", "8 characters"):
        await people.submit(derived_from=[first[:4]])


async def test_g10_a_bond_takes_the_stated_number_of_sources_and_no_more(people, live):
    sources = [str(uuid.uuid4()) for _ in range(limits.SOURCES_MAX)]
    with fails("too_large", "50,000"):
        await people.submit(derived_from=[*sources, str(uuid.uuid4())])
    async with live.stopped("auditor"):  # Whole ids are then taken unchecked.
        bond = await people.submit(derived_from=sources)
    assert (await people.operator.show(bond)).sources == sources
    assert (await people.operator.revoke(sources[-1], force=True)).bonds == [sources[-1], bond]
    await people.reaches(bond, "revoked")
    assert (await people.operator.status(bond)).sources == sources
    assert bond in [each.bond_id for each in await people.operator.statuses("revoked")]


async def test_g10_a_descendants_revocation_ends_its_standing_approval_and_its_renewals(people):
    source, sent = await people.live(), item()
    derived = await people.submit(sent, derived_from=[source])
    await people.operator.approve(derived, "all", stand_for=600)
    renewal = (await people.service.wait(await people.submit(sent))).bond_id
    _, from_renewal = await derive(people, [renewal], people.live)
    assert set((await people.operator.revoke(source)).bonds) == {source, derived, renewal, from_renewal}
    assert (await people.operator.status(renewal)).revoked_with == source
    assert (await people.operator.show(await people.submit(sent))).pending


async def test_g10_a_rejection_reaches_what_was_derived_from_the_bond(people):
    derived = await people.live(derived_from=[pending := await people.submit()])
    await people.operator.reject(pending, "Wrong")
    assert (await people.operator.status(derived)).revoked_with == pending


async def test_g2_a_receiver_learns_nothing_of_a_bonds_ancestors(people, live, wire):
    source = await people.live()
    derived = await people.live_at_vendor(derived_from=[source])
    delivery = await (await wire.connection()).jetstream().get_last_msg("DELIVERIES", "bondgate.delivery.vendor")
    seen = unwrapped(opened(delivery.data, live.home.identity("receiver-2")))
    assert (derived.encode() in seen, source.encode() in seen) == (True, False)


async def test_g10_an_evidence_file_carries_the_edges_and_they_cannot_be_changed(people, live):
    source = await people.live()
    derived = await people.live(derived_from=[source])
    await people.operator.revoke(source, purge=True)
    file = await people.operator.export(source)
    assert (file.bonds, file.edges) == ([source, derived], [Edge(source, derived)])
    assert verify_evidence(msgspec.to_builtins(file), live.home.listed()).edges == file.edges
    for edges in ([], msgspec.UNSET):
        altered = msgspec.structs.replace(file, edges=edges).signed_by(live.home.identity("operator-1"))
        with fails("bad_evidence", "edges"):
            verify_evidence(msgspec.to_builtins(altered), live.home.listed())


@pytest.mark.parametrize("revoked_later", [False, True])
async def test_a_retired_bond_is_not_served_and_taints_nobody(people, act, revoked_later):
    sent = item()
    old = await people.submit(sent)
    await people.operator.approve(old, "all", stand_for=600)
    await people.live_at(old, "receiver-1")
    reader, derived = await derive(people, [old], people.live)
    with fails("not_permitted"):
        await people["service-2"].retire(old)
    done = await people.service.retire(old[:8], reason="There is a new edition")
    assert (done.bonds, done.unconfirmed, done.outdated) == ([old], [], [])
    with fails("retired"):
        await people.gateway.read(old)
    assert old not in [each.bond_id for each in await people.gateway.bonds()]
    status = await people.service.status(old)
    assert (status.state, status.reason, status.receivers) == (
        "retired",
        "There is a new edition",
        {"receiver-1": "retired"},
    )
    await people.gateway.read(derived, session=reader)
    await act(reader)
    assert (await people.service.wait(await people.submit(sent))).state == "live"
    if revoked_later:
        assert derived in (await people.operator.revoke(old)).bonds
        with fails("session_tainted"):
            await act(reader)
    assert verify_evidence(msgspec.to_builtins(await people.operator.export(old)), people.home.listed())


async def test_g5_a_bond_that_is_retired_on_its_way_never_goes_live(people, live):
    pending = await people.submit()
    async with live.stopped("receiver-1"):
        releasing = await people.approved()
        for bond in (pending, releasing):
            assert (await people.service.retire(bond)).unconfirmed == ["receiver-1"]
    await people.event(0, "denied", bond_id=releasing)
    with fails("retired"):
        await people.gateway.read(releasing)
    with fails("already_decided", "retired"):
        await people.operator.approve(pending, "all")
