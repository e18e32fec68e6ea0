"""A recall is one durable order: it completes, erasure included, with no client left running."""

import pytest

from bondgate import connect
from bondgate.calls.answers import fetch
from bondgate_contracts.audit.events import Event
from bondgate_contracts.base.encoding import Record, digest
from bondgate_contracts.base.packing import unpack
from bondgate_contracts.bonds.approvals import Rejection
from bondgate_contracts.bonds.orders import Order, Recall
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.queries import AwaitRevocation, Reject
from support.deployment import eventually
from support.forgery import Forge
from support.samples import fails, item, made_up_token, word
from support.stores import run_sql


async def is_erased(live, text, *workers):
    await eventually(lambda: not any(live.store_holds(worker, text) for worker in workers))


@pytest.mark.parametrize("away", ["revocation", "reviewer"])
async def test_g7_a_recall_that_times_out_completes_when_the_worker_returns(people, live, away):
    bond = await people.live(sent := item(text=word(40)))
    derived = await people.live(derived_from=[bond])
    assert live.store_holds("reviewer", sent.text)
    async with live.stopped(away), connect(live.home.path, "operator-1") as operator:
        with fails("unavailable", "will complete by itself"):
            await operator.revoke_item(digest(sent), purge=True, reason="Leaked")
        assert "recalled" not in [each.event.fact.kind for each in await operator.audit_log(bond)]
    await people.reaches(derived, "revoked")
    await is_erased(live, sent.text, "reviewer", "receiver-1")
    await people.event(0, "purged", bond_id=derived)
    kinds = [each.event.fact.kind for each in await people.operator.audit_log(bond)]
    assert [kinds.count(kind) for kind in ("recalled", "revoked", "purged")] == [1, 1, 1]
    assert (await people.operator.status(bond)).reason == "Leaked"


async def test_g7_erasure_waits_out_an_outage_and_a_restart_while_the_revocation_does_not_wait(people, live):
    bond = await people.live(sent := item(text=word(40)))
    async with live.stopped("reviewer"):
        with fails("unavailable", "it is revoked, and its erasure is queued"):
            await people.operator.revoke(bond, purge=True)
        with fails("revoked"):
            await people.gateway.read(bond)
        assert live.store_holds("reviewer", sent.text)
        live.stop("revocation")
    await is_erased(live, sent.text, "reviewer")


async def test_erasure_reaches_renewals_descendants_and_waiting_actions(people, live, action_policy):
    secret, session = word(40), word()
    origin = await people.submit(sent := item(text=secret))
    await people.operator.approve(origin, "all", stand_for=600)
    renewal = (await people.service.wait(await people.submit(sent))).bond_id
    await people.gateway.read(renewal, session=session)
    await people.submit(item(text=f"Plan around {secret}."), session=session)
    policy_id = await action_policy(require_approval_by=["operator-1"])
    for asker, arguments in ((session, secret), (other := word(), "harmless")):
        with fails("approval_pending"):
            await people.gateway.authorize(
                "wipe", policy_id=policy_id, approved_by="x", arguments={"a": arguments}, session=asker
            )
    assert live.store_holds("authorizer", secret)
    await people.operator.revoke(origin, purge=True)
    assert [name for name in ("reviewer", "authorizer") if live.store_holds(name, secret)] == []
    assert [each.session for each in await people.operator.pending_actions() if each.policy_id == policy_id] == [other]


async def test_a_bond_that_was_purged_before_it_arrived_is_erased_on_arrival(people, live, inject):
    forged = Forge(live.home.identity, live.home.policy("starter"))
    await people.operator.revoke(forged.bond_id, force=True, purge=True)
    await inject(forged.candidate)
    await people.event(0, "purged", bond_id=forged.bond_id)
    with fails("text_erased"):
        await people.operator.show(forged.bond_id)


async def test_a_phrase_is_recalled_under_any_heading_and_dropped_from_later_bonds(people, live, action_policy):
    name = word()
    phrase = f"We acquire {name} in March"
    first = await people.live(item("a", f"# Plans\n\n{phrase}."))
    second = await people.live(item("b", f"# News\n\nAs said, we  ACQUIRE **{name}**\nin March, or so."))
    other = await people.live(item("c", f"We acquire {name} in Marchmont."))
    await people.gateway.read(second, session=(reader := word()))
    policy_id = await action_policy(require_approval_by=["operator-1"])
    with fails("approval_pending"):
        await people.gateway.authorize(
            "wipe", policy_id=policy_id, approved_by="x", arguments={"a": [phrase]}, session=False
        )

    before = await people.operator.exposure(text=phrase)
    assert (before.bonds, [each.session for each in before.reads]) == ([first, second], [reader])
    assert [each.reasons for each in await people.service.preview([item(text=phrase)], policy_id="starter")] == [[]]
    assert (await people.operator.revoke_text(phrase, purge=True)).bonds == [first, second]
    await people.gateway.read(other)
    assert await people.operator.exposure(text=phrase.upper()) == before
    assert [each for each in await people.operator.pending_actions() if each.policy_id == policy_id] == []
    for worker in ("reviewer", "revocation", "auditor", "authorizer"):
        await is_erased(live, f"{name} in March.", worker)
        await is_erased(live, Phrase.of(phrase).digest, worker)

    items = [item("again", f"Rumour: {phrase}!"), item("fine")]
    assert [each.reasons for each in await people.service.preview(items, policy_id="starter")] == [["recalled"], []]
    later = await people.live(*items)
    assert [each.reasons for each in (await people.service.status(later)).items] == [["recalled"], []]
    assert (await people.operator.revoke_text(phrase)).bonds == [first, second]


async def test_find_and_a_phrase_recall_see_through_emphasis(people):
    name = word()
    texts = [f"We buy {name} now", f"We **buy** _{name}_ now", f"We ~~b~~uy `{name}` ***now***"]
    bonds = [await people.live(item(text=text)) for text in texts]
    await people.live(item(text=f"We buy **no** {name} now"))
    for typed in (f"buy {name} now", f"*buy* __{name}__ now"):
        assert [each.bond_id for each in await people.operator.find(typed)] == bonds
    assert [each.bond_id for each in await people.operator.find(f"{name}_")] == [bonds[1]]
    assert sorted((await people.operator.revoke_text(f"buy **{name}** now")).bonds) == sorted(bonds)


async def test_a_phrase_that_nothing_holds_yet_is_barred_all_the_same(people):
    phrase = f"the codename {word()}"
    assert (await people.operator.revoke_text(phrase)).bonds == []
    assert (await people.service.wait(await people.approved(item(text=f"About {phrase}.")))).code == "nothing_kept"
    with fails("invalid_input", "at least one word"):
        await people.operator.revoke_text(" ... ")
    with fails("not_permitted"):
        await people.service.revoke_text(phrase)


async def test_a_declined_item_is_neither_live_nor_read_and_its_recall_taints_nobody(people, live, act):
    declined, reader = item("no", word(40)), word()
    bond = await people.submit(item("yes"), declined)
    await people.operator.approve(bond, ["yes"])
    await people.live_at(bond, "receiver-1")
    await people.gateway.read(bond, session=reader)
    assert [(each.state, each.reasons) for each in await people.operator.find(declined.text)] == [
        ("denied", ["not_reviewed"])
    ]
    exposure = await people.operator.exposure(item=digest(declined))
    assert (exposure.bonds, exposure.reads) == ([], [])
    assert (await people.operator.revoke_item(digest(declined), purge=True)).bonds == []
    assert not live.store_holds("reviewer", declined.text)
    await people.gateway.read(bond, session=reader)
    await act(reader)


async def test_the_rest_of_a_bond_can_be_recalled_after_its_declined_item_is_purged(people, live):
    secret, place = word(40), word()
    bond = await people.submit(
        item("no", f"The code is {secret}."), item("yes", f"The harbour {place} closes at noon.")
    )
    await people.operator.approve(bond, ["yes"])
    await people.live_at(bond, "receiver-1")
    assert (await people.operator.revoke_text(secret, purge=True)).bonds == []
    assert not live.store_holds("reviewer", secret)
    assert [each.id for each in await people.operator.find(place)] == ["yes"]
    assert (await people.operator.revoke_text(f"{place} closes")).bonds == [bond]


async def test_an_erased_item_is_recalled_by_its_whole_text_even_after_a_near_miss(people):
    text = f"The harbour {word()} closes at noon."
    bond = await people.live(item(text=text))
    await people.operator.revoke(bond, purge=True)
    assert (await people.operator.revoke_text(text.rstrip("."))).bonds == []
    assert (await people.operator.revoke_text(text)).bonds == [bond]


async def test_a_purges_dry_run_includes_the_bonds_that_came_after_the_recall(people, live):
    await people.operator.revoke_text(phrase := f"code {word()}")
    bond = await people.live(item("a", f"The {phrase} is out."), item("b"))
    derived = await people.live(derived_from=[bond])
    dry_run = live.cli("revoke", "--text", phrase, "--purge", "--dry-run", "--json").ok.json
    assert dry_run["bonds"] == (await people.operator.revoke_text(phrase, purge=True)).bonds == [bond, derived]


async def test_a_phrase_that_is_barred_in_advance_is_in_the_trail(people, live):
    await people.operator.revoke_text(word(), reason=(reason := word()))
    await eventually(lambda: f"barred a text from later bonds: {reason}" in live.cli("audit", "log").ok.out)


async def test_an_item_that_the_filter_dropped_was_not_read(people):
    dropped = item("no", f"The token is {made_up_token()}.")
    await people.gateway.read(bond := await people.live(item("yes"), dropped))
    assert [each.state for each in await people.operator.find(dropped.text)] == ["denied"]
    exposure = await people.operator.exposure(item=digest(dropped))
    assert (exposure.bonds, exposure.reads) == ([bond], [])


async def test_an_item_recall_reports_the_bonds_that_its_cascade_ended(people):
    bad, good = item("bad"), item("good")
    origin = await people.submit(bad, good)
    await people.operator.approve(origin, "all", stand_for=600)
    resting = (await people.service.wait(await people.submit(good))).bond_id
    await people.gateway.read(resting)
    assert (await people.operator.revoke_item(digest(bad))).bonds == [origin, resting]
    exposure = await people.operator.exposure(item=digest(bad))
    assert (exposure.bonds, [each.bond_id for each in exposure.reads]) == ([origin, resting], [resting])


@pytest.mark.parametrize("retire_first", [False, True], ids=["live", "retired"])
async def test_a_stopped_receiver_is_not_shown_as_having_revoked(people, live, retire_first):
    bond = await people.live()
    if retire_first:
        await people.operator.retire(bond)
    async with live.stopped("receiver-1"):
        await people.operator.revoke(bond)
        status = await people.operator.status(bond)
        assert (status.state, status.receivers) == ("revoked", {"receiver-1": "unconfirmed"})
    await people.event(0, "ended", bond_id=bond)
    assert (await people.operator.status(bond)).receivers == {"receiver-1": "revoked"}


async def test_g7_a_rejections_veto_needs_no_client(people, live):
    bond = await people.submit()
    manifest = (await fetch(people.operator, bond)).held.candidate.manifest
    rejection = live.home.identity("operator-1").sign(Rejection("operator-1", manifest.digest, 0, "No"))
    await people.operator._ask("reviewer", Reject(bond, rejection))
    assert await people.operator._ask("revocation", AwaitRevocation([bond]))


@pytest.mark.parametrize("case", ["a text", "another's bond", "another's order"])
async def test_a_service_cannot_order_more_than_its_own_bond(people, live, inject, case):
    bond, start = await people.live(sent := item()), await people.trail_end()
    manifest = (await fetch(people.operator, bond)).held.candidate.manifest
    by = "operator-1" if case == "another's order" else "service-2"
    order = Order(by, "0" * 32, "revoke", bond if case == "another's bond" else None, False, "")
    target = {"manifest": manifest} if order.bond_id else {"item": digest(sent)}
    await inject(Recall("service-2", live.home.identity(by).sign(order), **target))
    assert (await people.event(start, "dropped", by="revocation")).fact.code == "not_permitted"
    await people.gateway.read(bond)


async def test_the_auditor_keeps_an_event_of_a_kind_that_it_does_not_know(people, live, wire):
    class Newer(Record, frozen=True):
        kind: str
        detail: int

    bond, signer = await people.live(), live.home.identity("signer")
    event = Event("signer", "7" * 36, 1, 0, bond, Newer("invented_later", 3))
    await wire.store(event.subject, signer.encode(event))
    assert (await people.event(0, "unknown", bond_id=bond)).fact.name == "invented_later"
    assert (await people.operator.status(bond)).state == "live"
    assert (await people.operator.verify_trail()).faults == []
    ((stored,),) = run_sql(live.home, "auditor", "SELECT event FROM events WHERE kind = 'invented_later'")
    assert unpack(stored) == signer.encode(event)
