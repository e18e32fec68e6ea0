"""Documents: one edition at a time, review of what changed, renewals, and how they end."""

import msgspec
import pytest

from bondgate.calls.editions import renew_edition
from bondgate_contracts.audit.evidence import verify_evidence
from support.deployment import eventually
from support.documents import OPERATOR, end_approval, renewed
from support.forgery import Forge
from support.samples import fails, item, made_up_token, unwrapped, word
from support.stores import run_sql


async def test_a_new_edition_replaces_the_old_one_and_taints_nobody(library, people, live, act):
    same, old = item("same"), item("old", f"The ferry {word()} leaves from the north pier at nine.")
    first, session = await library.live(same, old), word()
    await library.texts(session=session)
    second = await library.submit(same, new := item("new", old.text.replace("nine", "ten")))

    assert await library.unsettled(second) == ["new"]
    shown = live.cli("show", second).ok.out
    assert [each in shown for each in (library.title, new.text, old.text, same.text)] == [True, True, True, False]
    assert {each.bond_id: each.title for each in await people.operator.pending_bonds()}[second] == library.title
    assert await library.texts() == [same.text, old.text]

    await people.operator.approve(second, ["new"])
    assert (await people.service.wait(second)).title == library.title
    assert await library.texts(session=session) == [same.text, new.text]
    assert [each.bond_id for each in await people.gateway.bonds() if each.title == library.title] == [second]
    with fails("retired", "newer edition"):
        await people.gateway.read(first, session=session)
    await people.reaches(first, "retired")
    await act(session)


@pytest.mark.parametrize("order", ["ab", "cab"], ids=["removed", "reordered"])
async def test_an_edition_that_only_removes_or_reorders_waits_and_shows_it(library, people, live, order):
    items = {name: item(name) for name in "abc"}
    await library.live(*items.values())
    bond = await library.submit(*(items[name] for name in order))
    review = await people.operator.show(bond)
    assert (review.pending, await library.unsettled(bond)) == (True, [])
    shown = live.cli("show", bond).ok.out
    assert (items["c"].text in shown, items["a"].text in shown) == (True, False)
    live.cli("approve", bond, "--all", *OPERATOR).ok
    await people.reaches(bond, "live")
    assert await library.texts() == [items[name].text for name in order]


async def test_going_back_to_an_earlier_edition_waits_too(library, people):
    rule, warning = item("rule"), item("warning")
    await library.live(rule)
    await library.live(rule, warning)
    assert (await people.operator.show(await library.submit(rule))).pending


async def test_a_renamed_document_needs_only_its_title_approved(library, people):
    items = [item("a"), item("b"), item("c")]
    await people.service.retire(await library.live(*items))
    bond = await library.submit(*items, title=f"new {library.title}")
    review = await people.operator.show(bond)
    assert (review.pending, review.changes.earlier_title, await library.unsettled(bond)) == (True, library.title, [])
    await people.operator.approve(bond, [])
    await people.reaches(bond, "live")
    await renewed(people, bond)


async def test_a_paragraph_is_not_approved_by_way_of_another_document_or_bond(library, people):
    shared = item("shared")
    await library.live(shared, item("a"), item("b"))
    other = await library.submit(shared, item("c"), item("d"), title=word())
    assert await library.unsettled(other) == ["shared", "c", "d"]
    assert await library.unsettled(await people.submit(shared, policy_id=library.policy_id)) == ["shared"]


async def test_many_edits_by_several_operators_each_cost_one_item_and_keep_the_declines(library, people):
    items = [item(f"p{number}") for number in range(20)]
    bond = await library.submit(*items, declined := item("declined"))
    await people.operator.approve(bond, [each.id for each in items])
    for number in range(20):  # More edits than a bond can have standing approvals.
        items[number], operator = item(f"edit{number}"), f"operator-{number % 2 + 1}"
        bond = await library.submit(*items, declined)
        assert await library.unsettled(bond, operator) == [f"edit{number}"]
        await people[operator].approve(bond, "all")
    await people.reaches(bond, "live")
    await renewed(people, bond)
    assert await library.texts() == [each.text for each in items]
    in_force = [each.operator for each in await people.operator.standing_approvals() if each.title == library.title]
    assert sorted(in_force) == ["operator-1", "operator-2"]


async def test_a_quorum_answers_for_the_edition_and_not_only_for_its_items(library_under, people):
    library, items = library_under({"quorum": 2}), [item("a"), item("b")]
    for edition in (items, items[:1]):
        bond = await library.submit(*edition)
        assert (await people.operator.approve(bond, "all")).pending
        with fails("already_decided"):
            await people.operator.approve(bond, "all")
        await people["operator-2"].approve(bond, "all")
        await people.reaches(bond, "live")
    await renewed(people, bond)


async def test_an_older_edition_never_comes_back(library, people, live, inject):
    def forged(number):
        return Forge(live.home.identity, live.home.policy(library.policy_id), title=library.title, number=number)

    async def refusal_of(forge):
        await inject(forge.candidate)
        await people.operator.show(forge.bond_id)
        end = await people.trail_end()
        await inject(forge.delivery())
        return (await people.event(end, "denied", bond_id=forge.bond_id, by="receiver-1")).fact.code

    waiting = await library.submit(item())
    newest = await library.live(text := item())
    with fails("already_decided", "superseded"):
        await people.operator.approve(waiting, "all")
    assert (await people.service.status(waiting)).state == "retired"
    assert await refusal_of(forged(1)) == "retired"
    assert await library.texts() == [text.text]

    await people.operator.revoke(newest)
    async with live.stopped("receiver-1"):
        pass
    assert await refusal_of(forged(2)) == "retired"
    with fails("unknown_bond"):
        await library.texts(session=word())


async def test_a_renewal_stores_no_second_copy_and_an_earlier_id_leads_to_it(library, people, live):
    first = await library.live(text := item())
    latest = await renewed(people, await renewed(people, first))
    for worker, table, column in (("reviewer", "candidates", "candidate"), ("receiver-1", "deliveries", "delivery")):
        rows = run_sql(live.home, worker, f"SELECT CAST({column} AS BLOB) FROM {table}")
        assert sum(text.text.encode() in unwrapped(row[0]) for row in rows) == 1
    assert (await people.gateway.read(first)).bond_id == latest
    assert [(each.bond_id, each.state) for each in await people.operator.find(text.text)] == [(latest, "live")]
    evidence = verify_evidence(msgspec.to_builtins(await people.operator.export(latest)), live.home.listed())
    assert evidence.proof_of(text).approved_by == ["operator-1"]


async def test_the_same_content_again_is_a_renewal_and_a_key_gives_the_same_bond(library, people):
    first = await library.live(text := item())
    again = await people.service.wait(await library.submit(text))
    assert (again.state, again.edition) == ("live", first)
    edited = item()
    assert await library.submit(edited, idempotency_key="k") == await library.submit(edited, idempotency_key="k")


@pytest.mark.parametrize("target", ["first", "middle", "latest", "text", "title"])
async def test_g10_recalling_any_part_of_an_edition_stops_the_readers_of_all_its_bonds(library, people, act, target):
    bonds, sessions = [await library.live(text := item())], []
    for _ in range(2):
        sessions.append(word())
        await library.texts(session=sessions[-1])
        bonds.append(await renewed(people, bonds[-1]))
    sessions.append(word())
    assert await people.gateway.search(text.text.split()[2], session=sessions[-1])
    if phrase := {"text": text.text, "title": library.title}.get(target):
        exposure, done = await people.operator.exposure(text=phrase), await people.operator.revoke_text(phrase)
    else:
        bond = bonds[["first", "middle", "latest"].index(target)]
        exposure, done = await people.operator.exposure(bond), await people.operator.revoke(bond)
    assert (set(done.bonds), {each.session for each in exposure.reads}) == (set(bonds), set(sessions))
    for session in sessions:
        with fails("session_tainted"):
            await act(session)
    await library.has_ended(library.title)
    with fails("revoked"):
        await renew_edition(people.service, bonds[-1])


async def test_g10_a_superseded_editions_readers_are_stopped_by_its_recall(library, people, act):
    await library.live(wrong := item("wrong"))
    await library.texts(session=(session := word()))
    await library.live(right := item("right"))
    await people.operator.revoke_text(wrong.text)
    with fails("session_tainted"):
        await act(session)
    assert await library.texts(session=word()) == [right.text]


async def test_retiring_any_bond_of_an_edition_ends_it(library, people):
    first = await library.live(item())
    latest = await renewed(people, middle := await renewed(people, first))
    await people.operator.retire(middle)
    for bond in (first, latest):
        with fails("retired"):
            await people.gateway.read(bond)
    await people.reaches(latest, "retired")
    await library.has_ended(library.title)
    with fails("retired"):
        await renew_edition(people.service, latest)


async def test_a_title_is_screened_and_stays_out_of_the_trail_and_the_logs(library, people, live):
    bond = await library.submit(item(), title=f"{library.tag} {made_up_token()}")
    assert (await people.operator.show(bond)).title_reasons == ["secrets"]
    await people.operator.approve(bond, "all")
    status = await people.service.wait(bond)
    assert (status.state, status.code) == ("denied", "policy_rejected")
    good = await library.live(item())
    await people.gateway.search(library.tag)
    await people.operator.audit_log(good)
    assert (live.store_holds("auditor", library.tag), library.tag in live.all_logs()) == (False, False)
    for each in (bond, good):
        await people.operator.revoke(each, purge=True)
    await eventually(
        lambda: not (live.store_holds("reviewer", library.tag) or live.store_holds("receiver-1", library.tag))
    )


@pytest.mark.parametrize("title", ["", " ", "a\nb", "x" * 513])
async def test_an_unfit_title_is_refused(people, title):
    with fails("invalid_input", "a title has"):
        await people.submit(title=title)


async def test_a_plain_standing_approval_is_renewed_by_its_id_and_only_by_its_operator(people, live):
    items = [item("a"), item("b")]
    old = (await people.operator.approve(await people.submit(*items), ["a"], stand_for=60)).standing_approval
    with fails("not_permitted", "only operator-1"):
        await people["operator-2"].renew_approvals(old)
    (new,) = live.json("approvals", "renew", old[:14], "--for", "2h", *OPERATOR).ok.json["documents"]
    ids = [each.id for each in await people.operator.standing_approvals()]
    assert (old in ids, new["standing_approval"] in ids) == (False, True)
    again = await people.service.wait(await people.submit(*items))
    assert (again.state, [each.kept for each in again.items]) == ("live", [True, False])


async def waiting_renewal(library, *items, approved="all"):
    """Release an edition, withdraw its approval, and return its first bond and a renewal that waits for review."""
    people, first = library.people, await library.submit(*items)
    given = await people.operator.approve(first, approved)
    await people.reaches(first, "live")
    await library.withdraw(given.standing_approval)
    renewal = await renew_edition(people.service, first)
    assert renewal.pending
    return first, renewal.bond_id


async def test_g10_an_item_that_only_a_renewal_released_is_recalled(library, people, act):
    _, renewal = await waiting_renewal(library, item("a"), late := item("late"), approved=["a"])
    await people.operator.approve(renewal, "all")
    await people.reaches(renewal, "live")
    session = word()
    assert late.text in await library.texts(session=session)
    await people.operator.revoke_text(late.text)
    with fails("session_tainted"):
        await act(session)


async def test_g10_revoking_a_renewal_that_waits_revokes_its_edition(library, people, live, act):
    _, renewal = await waiting_renewal(library, text := item())
    await library.texts(session=(session := word()))
    await people.operator.revoke(renewal, purge=True)
    with fails("session_tainted"):
        await act(session)
    assert not live.store_holds("reviewer", text.text)
    assert renewal not in [each.bond_id for each in await people.operator.pending_bonds()]


async def test_g10_a_renewal_that_is_revoked_by_force_takes_its_edition_along(library, people):
    first = await library.live(item())
    assert first in (await people.operator.revoke(await renewed(people, first), force=True)).bonds


async def test_a_session_that_read_many_renewals_has_one_source(library, people):
    bond, session = (first := await library.live(item())), word()
    for _ in range(2):
        await people.gateway.read(bond := await renewed(people, bond), session=session)
    derived = await people.live(session=session)
    assert (await people.service.status(derived)).sources == [first]
    assert derived in (await people.operator.revoke(bond)).bonds


async def test_an_edition_from_the_far_future_keeps_no_later_one_out(library, people, live, inject):
    forge = Forge(live.home.identity, live.home.policy(library.policy_id), title=library.title, number=2**53 - 1)
    end = await people.trail_end()
    await inject(forge.candidate)
    assert (await people.event(end, "denied", bond_id=forge.bond_id)).fact.code == "invalid_candidate"
    await library.live(item())


async def test_an_edition_that_keeps_nothing_leaves_the_last_lease_of_the_one_before(library, people):
    first = await library.live(old := item("a"))
    await people.operator.approve(bond := await library.submit(item("a", f"Use {made_up_token()}.")), "all")
    assert (await people.service.wait(bond)).code == "nothing_kept"
    assert await library.texts() == [old.text]
    with fails("retired"):
        await renew_edition(people.service, first)
    await people.operator.retire(first)
    with fails("retired"):
        await people.gateway.read(first)


@pytest.mark.parametrize("is_rejected", [True, False])
async def test_a_renewal_is_amended_after_a_later_edit(library, people, is_rejected):
    title = library.write("a.md", f"Ask {word()}.")
    await people.operator.approve(first := (await library.sync())["a.md"].bond_id, "all", stand_for=0)
    await people.reaches(first, "live")
    library.write("a.md", edited := f"Call {word()}.")
    edit = (await library.sync())["a.md"].bond_id
    if is_rejected:
        await people.operator.reject(edit, "No")
    renewal = (await renew_edition(people.service, first)).bond_id
    amended = await people.operator.amend(renewal, edit={(await library.unsettled(renewal))[0]: "Ask the desk."})
    await people.operator.approve(amended.bond_id, "all")
    await renewed(people, amended.bond_id)
    assert await library.texts(title) == ["Ask the desk."]
    if not is_rejected:
        await people.operator.approve(edit, "all")
        await people.reaches(edit, "live")
        assert await library.texts(title) == [edited]
        await people.reaches(amended.bond_id, "retired")


@pytest.mark.parametrize("answer", ["approvals renew", "a renewal's review"])
async def test_an_edit_goes_live_when_an_approval_of_the_edition_before_completes_it(
    library_under, people, live, answer
):
    library, (a, b) = library_under({"quorum": 2}), (item().text for _ in range(2))
    one, two, three = (people[f"operator-{number}"] for number in (1, 2, 3))
    title = library.write("a.md", a)
    await one.approve(first := (await library.sync())["a.md"].bond_id, "all")
    given = await two.approve(first, "all")
    await people.reaches(first, "live")
    library.write("a.md", a, b)
    await three.approve(edit := (await library.sync())["a.md"].bond_id, "all")
    end_approval(live.home, given)
    assert (await one.approve(edit, "all")).pending
    if answer == "approvals renew":
        await two.renew_approvals(collection=library.collection, stand_for=600)
    else:
        await two.approve((await renew_edition(people.service, first)).bond_id, "all")
    await people.reaches(edit, "live")
    assert await library.texts(title) == [a, b]


async def test_a_recall_does_not_make_a_retired_document_renewable(library, people, live):
    title = library.write("a.md", item().text, recalled := item().text)
    (document,) = (await library.sync()).values()
    await library.approve()
    await people.operator.retire(document.bond_id)
    await library.has_ended(title)
    await library.sync()
    await people.operator.revoke_text(recalled)
    await eventually(
        lambda: run_sql(live.home, "reviewer", "SELECT 1 FROM editions WHERE title = ? AND ended = 'revoked'", title)
    )
    again = (await library.sync())["a.md"].bond_id
    with fails("not_covered"):
        await people.operator.renew_approvals(collection=library.collection)
    assert await library.unsettled(again) == []


async def test_g6_an_approval_that_covers_a_document_and_its_copy_is_warned_of(library, people, live):
    library.write("a.md", *(texts := [item().text for _ in range(3)]))
    await library.sync()
    (given,) = (await library.approve()).documents
    library.write("b.md", *texts)
    await library.sync()
    await library.all_live(await people["operator-2"].approve_collection(library.collection))
    end = await people.trail_end()
    run_sql(live.home, "reviewer", "UPDATE standing SET warn_at = 0 WHERE id = ?", given.standing_approval)
    warning = (await people.event(end, "lapsing")).fact
    assert (warning.operator, warning.collection, warning.approvals) == ("operator-1", library.collection, 1)


async def test_a_batch_reports_an_edit_that_was_rejected_although_the_renewal_beside_it_went_through(library, people):
    await people.operator.approve(first := await library.submit(a := item("a")), "all", stand_for=0)
    renewal, edit = (await renew_edition(people.service, first)).bond_id, await library.submit(a, item("b"))
    await people["operator-2"].reject(edit, "No")
    answers = await people.operator.approve_each({renewal: ["a"], edit: ["b"]})
    assert [(each.bond_id, each.code) for each in answers.skipped] == [(edit, "already_decided")]
