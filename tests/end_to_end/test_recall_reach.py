"""Roundabout ways by which a text reaches a model. A recall must still stop the session that had it."""

import asyncio

import msgspec
import pytest

from bondgate.calls.editions import renew_edition
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.bonds.orders import AwaitOrder
from bondgate_contracts.bonds.queries import GetOrigin
from bondgate_contracts.bonds.recall import Purge
from support.samples import fails, item, word


async def reader_of(people, bond, gateway="gateway-1"):
    await people[gateway].read(bond, session=(session := word()))
    return session


@pytest.mark.parametrize("recalled", ["first edition", "its source", "the revoked edition's source"])
async def test_g10_an_edition_after_a_revoked_one_keeps_the_earlier_lineage(library, people, act, recalled):
    bonds, kept, wrong = {}, item("kept"), item("wrong")
    for name in ("its source", "the revoked edition's source"):
        bonds[name] = await people.live()
    bonds["first edition"] = await library.live(kept, derived_from=[bonds["its source"]])
    await library.live(kept, wrong, derived_from=[bonds["the revoked edition's source"]])
    await people.operator.revoke_text(wrong.text)
    await library.has_ended(library.title)
    session = await reader_of(people, last := await library.live(kept))
    await act(session)
    assert last in (await people.operator.exposure(bonds[recalled])).bonds
    assert last in (await people.operator.revoke(bonds[recalled])).bonds
    with fails("session_tainted"):
        await act(session)


@pytest.mark.parametrize("revoked", ["source", "edition", "recalled source", "recalled source, by a purge"])
async def test_g10_a_revocation_while_a_recalled_document_waits_to_come_back_is_not_lost(library, people, revoked):
    kept, wrong = item("kept"), item("wrong")
    source = await people.live(wrong if "recalled" in revoked else item())
    first = await library.live(kept, wrong, derived_from=[source])
    await people.operator.revoke_text(wrong.text)
    await library.has_ended(library.title)
    second = await library.submit(kept)
    assert await library.unsettled(second) == []
    await people.operator.revoke(first if revoked == "edition" else source, purge="purge" in revoked)
    await people.operator.approve(second, "all")
    assert (await people.service.wait(second)).state == "revoked"
    await library.has_ended(library.title)
    third = await library.submit(kept)
    assert await library.unsettled(third) == ["kept"]
    await people.operator.approve(third, "all")
    assert (await people.service.wait(third)).state == "live"


async def test_phrases_that_are_recalled_at_once_each_end_their_own_bonds(people):
    phrases = [f"{word()} {'closes ' * n}today" for n in range(5)]
    bonds = [await people.approved(item(text=f"They say that {each}.")) for each in phrases]
    done = await asyncio.gather(*map(people.operator.revoke_text, phrases))
    assert [each.bonds for each in done] == [[each] for each in bonds]


async def test_an_edition_after_a_rejected_renewal_and_a_revocation_goes_live(library, people):
    first = await library.submit(kept := item("kept"))
    await people.operator.approve(first, "all", stand_for=0)
    await people.reaches(first, "live")
    await people.operator.reject((await renew_edition(people.service, first)).bond_id, "No.")
    await people.operator.revoke(first)
    second = await library.submit(kept, item("new"))
    assert await library.unsettled(second) == ["kept", "new"]
    await people.operator.approve(second, "all")
    assert (await people.service.wait(second)).state == "live"


async def test_g10_an_item_that_was_declined_and_then_amended_is_recalled_with_its_amendment(people, act):
    named = item("named", f"Alice says that {word()} closes in March.")
    original = await people.submit(named, item("other"), policy_id="vendor")
    await people.operator.approve(original, ["other"])
    amendment = (await people["operator-2"].amend(original, redact={"named": [(0, 5)]})).bond_id
    for name in ("operator-1", "operator-2"):
        await people[name].approve(amendment, "all")
    await people.live_at(amendment, "receiver-2")
    session = await reader_of(people, amendment, "gateway-2")
    assert amendment in (await people.operator.revoke_item(digest(named))).bonds
    with fails("session_tainted"):
        await act(session, gateway="gateway-2")


async def test_g10_an_amended_document_that_is_submitted_again_gets_the_new_sources(library, people):
    named, key, source = item("named", f"Alice runs {word()}."), word(), await people.live()
    original = await library.submit(named, idempotency_key=key)
    amendment = (await people.operator.amend(original, redact={"named": [(0, 5)]})).bond_id
    assert await library.submit(named, idempotency_key=key, derived_from=[source]) == original
    assert amendment in (await people.operator.revoke(source)).bonds


async def test_g1_an_item_stays_declined_if_the_decline_is_withdrawn_after_the_review(library, people, live):
    declined, kept, submit = item("declined"), item("kept"), {"policy_id": library.policy_id}
    first = await people.submit(declined, kept, **submit)
    standing = (await people.operator.approve(first, ["kept"], stand_for=600)).standing_approval
    await people.reaches(first, "live")
    second = await people.submit(declined, kept, item("new"), **submit)
    async with live.stopped("policy-filter"):
        await people["operator-2"].approve(second, ["declined", "kept", "new"])
        await people.operator.withdraw(standing)
    await people.reaches(second, "live")
    assert [each.id for each in (await people.gateway.read(second)).items] == ["kept", "new"]


@pytest.mark.parametrize("name", ["service-1", "operator-1"])
async def test_the_text_of_a_bond_that_is_not_revoked_cannot_be_erased_to_hide_it(people, name):
    bond = await people.live(item(text=f"We acquire {(target := word())} in March."))
    with fails("unavailable", "is not revoked"):
        await people[name]._ask("reviewer", Purge([bond]))
    assert (await people.operator.revoke_text(f"acquire {target}")).bonds == [bond]


async def test_g5_a_false_look_up_cannot_turn_a_revocation_to_another_bond(library, people, monkeypatch):
    meant, other, ask = await people.live(), await library.live(item()), people.operator._ask
    manifest = (await ask("reviewer", GetOrigin(other))).manifest

    async def false_answer(worker, query, *timeout):
        answer = await ask(worker, query, *timeout)
        return msgspec.structs.replace(answer, manifest=manifest) if query == GetOrigin(meant) else answer

    monkeypatch.setattr(people.operator, "_ask", false_answer)
    with fails("invalid_candidate", "another bond"):
        await people.operator.revoke(meant)


async def test_a_service_does_not_learn_which_other_bonds_a_recall_ended(people):
    own = await people["service-2"].submit([shared := item()], policy_id="starter")
    other = await people.live(shared)
    await people.operator.revoke_text(shared.text)
    (fact,) = [
        each.event.fact for each in await people["service-2"].audit_log(own) if each.event.fact.kind == "revoked"
    ]
    query = AwaitOrder(fact.revocation.digest)
    assert (await people.operator._ask("revocation", query)).bonds == [own, other]
    assert (await people["service-2"]._ask("revocation", query)).bonds == []


async def test_g8_a_purge_refuses_a_reason_that_quotes_its_phrase(people):
    bond = await people.live(item(text=f"Ask Tobias {(name := word())}."))
    with fails("invalid_input", "the reason quotes"):
        await people.operator.revoke_text(f"Tobias {name}", reason=f"tobias_{name} is in a path", purge=True)
    assert (await people.service.status(bond)).state == "live"


async def test_sync_and_review_say_that_a_recalled_passage_is_left_out(library, people):
    await people.operator.revoke_text(phrase := word())
    library.write("pool.md", f"If {phrase}, raise the limit.", "Then reload.")
    bond = (await library.sync())["pool.md"].bond_id
    assert "1 passage" in library.skipped["pool.md"]
    assert "1 passage" in (await people.operator.show(bond)).note
