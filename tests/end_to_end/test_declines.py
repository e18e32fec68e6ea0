"""A text that an operator declined in a document stays declined, until that operator accepts it."""

import pytest
from ruamel.yaml import YAML

from bondgate.calls.editions import renew_edition
from support.documents import OPERATOR, end_approval, renewed
from support.samples import fails, item, word


async def test_a_decline_lasts_even_if_its_approval_does_not_stand(library, people):
    items, declined = [item("a")], item("declined")
    await people.operator.approve(first := await library.submit(*items, declined), ["a"], stand_for=0)
    await people.reaches(first, "live")
    assert await library.unsettled((await renew_edition(people.service, first)).bond_id) == ["a"]
    for name in ("b", "c"):
        items.append(item(name))
        await people.operator.approve(bond := await library.submit(*items, declined), "all", stand_for=0)
        await people.reaches(bond, "live")
        assert await library.texts() == [each.text for each in items]


async def test_a_one_off_decline_leaves_the_standing_approval(library, people):
    a, b, c, d = map(item, "abcd")
    await library.live(a, b)
    await people.operator.approve(second := await library.submit(a, b, c), [], stand_for=0)
    await people.reaches(second, "live")
    third = await library.submit(a, b, c, d)
    assert await library.unsettled(third) == ["d"]
    await people.operator.approve(third, ["d"])
    await people.reaches(third, "live")
    assert await library.texts() == [a.text, b.text, d.text]


async def test_a_one_off_decline_that_was_lifted_stays_lifted(library, people):
    a, b = item("a"), item("b")
    await people.operator.approve(first := await library.submit(a, b), ["a"], stand_for=0)
    await people.reaches(first, "live")
    for chosen in (["a", "b"], "all"):
        await people.operator.approve(bond := (await renew_edition(people.service, first)).bond_id, chosen, stand_for=0)
        await people.reaches(bond, "live")
        assert await library.texts() == [a.text, b.text]


async def test_renewing_an_approval_keeps_a_later_one_off_decline(library, people):
    a, b = item("a"), item("b")
    title = library.write("a.md", a.text)
    await people.operator.approve(first := (await library.sync())["a.md"].bond_id, "all")
    await people.reaches(first, "live")
    library.write("a.md", a.text, b.text)
    await people.operator.approve(second := (await library.sync())["a.md"].bond_id, [], stand_for=0)
    await people.reaches(second, "live")
    await people.operator.renew_approvals(collection=library.collection)
    await people.operator.approve(renewal := (await renew_edition(people.service, second)).bond_id, "all")
    await people.reaches(renewal, "live")
    assert await library.texts(title) == [a.text]


async def test_the_decline_of_an_ended_approval_stays_lifted(library, people, live):
    a, b, c = map(item, "abc")
    given = await people.operator.approve(first := await library.submit(a, b, c), ["a"])
    await people.reaches(first, "live")
    end_approval(live.home, given)
    for chosen in (["a", "b"], "all"):
        await people.operator.approve(bond := (await renew_edition(people.service, first)).bond_id, chosen, stand_for=0)
        await people.reaches(bond, "live")
        assert await library.texts() == [a.text, b.text]


async def test_one_operators_withdrawal_does_not_lift_anothers_decline(library_under, people):
    library, a, b = library_under({"quorum": 2}), item("a"), item("b")
    one, two = people.operator, people["operator-2"]
    await one.approve(first := await library.submit(a, b), ["a"], stand_for=0)
    given = await two.approve(first, ["a"])
    await people.reaches(first, "live")
    await one.approve(bond := (await renew_edition(people.service, first)).bond_id, "all", stand_for=0)
    await people.reaches(bond, "live")
    await library.withdraw(given.standing_approval)
    bond = (await renew_edition(people.service, first)).bond_id
    for each in (one, two):
        await each.approve(bond, "all", stand_for=0)
    await people.reaches(bond, "live")
    assert await library.texts() == [a.text]


async def test_a_one_off_answer_does_not_lift_the_decline_of_an_approval_in_force(library, people):
    a, b, c = map(item, "abc")
    await people.operator.approve(first := await library.submit(a, b), ["a"])
    await people.reaches(first, "live")
    await people.operator.approve(second := await library.submit(a, c), "all", stand_for=0)
    await people.reaches(second, "live")
    await people.operator.approve(third := await library.submit(a, b, c), "all")
    await people.reaches(third, "live")
    await renewed(people, third)
    assert await library.texts() == [a.text, c.text]


async def test_an_ended_decline_outweighs_an_older_approval_of_another_operator(library_under, people, live):
    library, (a, b, c) = library_under({"quorum": 2}), map(item, "abc")
    one, two, three = (people[f"operator-{number}"] for number in (1, 2, 3))
    given = await one.approve(first := await library.submit(a, b), "all")
    await two.approve(first, "all")
    await people.reaches(first, "live")
    end_approval(live.home, given)
    await three.approve(second := await library.submit(a, b, c), ["a", "c"], stand_for=0)
    await one.approve(second, "all")
    await people.reaches(second, "live")
    await two.approve(renewal := (await renew_edition(people.service, second)).bond_id, "all")
    await people.reaches(renewal, "live")
    assert await library.texts() == [a.text, c.text]


async def test_a_decline_is_kept_when_the_file_is_saved_again_during_its_review(library_under, people):
    library, (a, b, c) = library_under({"quorum": 2}), (item().text for _ in range(3))
    title = library.write("a.md", a, b)
    first = (await library.sync())["a.md"].bond_id
    await people.operator.approve(first, (await library.unsettled(first))[:1])
    library.write("a.md", a, b, c)
    second = (await library.sync())["a.md"].bond_id
    for name in ("operator-2", "operator-3"):
        await people[name].approve(second, "all")
    await people.reaches(second, "live")
    assert await library.texts(title) == [a, c]


async def test_an_operator_lifts_their_ended_decline_on_an_edit_under_a_quorum(library_under, people):
    library, (a, b, c) = library_under({"quorum": 2}), map(item, "abc")
    await people["operator-2"].approve(first := await library.submit(a, b), "all", stand_for=0)
    await people.operator.approve(first, ["a"], stand_for=0)
    await people.reaches(first, "live")
    await people.operator.approve(second := await library.submit(a, b, c), ["a", "b", "c"])
    await people["operator-2"].approve(second, "all")
    await people.reaches(second, "live")
    assert await library.texts() == [a.text, b.text, c.text]


async def with_second_declined(library, *texts, **options):
    """Release a file without its second paragraph. Return its title and bond."""
    title = library.write("a.md", *texts)
    bond = (await library.sync())["a.md"].bond_id
    first, _, *others = await library.unsettled(bond)
    await library.people.operator.approve(bond, [first, *others], **options)
    await library.people.reaches(bond, "live")
    return title, bond


@pytest.mark.parametrize("change", [{"topics": ["runbooks", "general"]}, {"required_labels": ["technical", "ours"]}])
async def test_a_decline_outlasts_a_new_topic_or_label(library, people, live, change):
    title, _ = await with_second_declined(library, a := item().text, item().text)
    policy = (yaml := YAML()).load(path := live.home.policies_folder / f"{library.policy_id}.yaml")
    policy["context"].update(change)
    yaml.dump(policy, path)
    edition = (await library.sync())["a.md"].bond_id
    assert len(await people.operator.waiting_in(library.collection)) == 2, "a renewal of the old edition waits too"
    live.cli("approve", "--collection", library.collection, "--all", "--yes", *OPERATOR).ok
    await people.reaches(edition, "live")
    assert await library.texts(title) == [a]


async def test_a_declined_text_that_is_removed_and_put_back_stays_declined(library):
    title, _ = await with_second_declined(library, a := item().text, b := item().text)
    for texts in ([a], [a, b]):
        library.write("a.md", *texts)
        await library.sync()
        await library.approve()
    assert await library.texts(title) == [a]


async def test_a_declined_text_is_reviewed_again_once_a_letter_changes_case(library):
    title, _ = await with_second_declined(library, a := item().text, b := f"Run LS on {word()}.")
    library.write("a.md", a, mended := b.replace("LS", "ls"))
    await library.sync()
    await library.approve()
    assert await library.texts(title) == [a, mended]


async def test_a_decline_follows_a_copy_but_reaches_no_other_document(library):
    a, b, c, d, e = (item().text for _ in range(5))
    await with_second_declined(library, a, b, c, stand_for=0)
    copy, other = library.write("copy.md", a, b, c), library.write("other.md", b, d, e)
    await library.sync()
    await library.approve()
    assert (await library.texts(copy), await library.texts(other)) == ([a, c], [b, d, e])


async def test_declining_one_of_two_equal_texts_leaves_the_other(library, people):
    a, twin, c = item("a", text := item().text), item("twin", text), item("c")
    await people.operator.approve(await library.submit(a, twin), ["a"])
    await people.operator.approve(second := await library.submit(a, twin, c), "all")
    await renewed(people, second)
    assert await library.texts() == [text, c.text]


@pytest.mark.parametrize("end", ["recall", "rejection", "undo"])
async def test_a_decline_outlasts_an_edit_that_never_goes_live(library_under, people, end):
    library, (a, b, c, d) = library_under({"quorum": 2}), (item().text for _ in range(4))

    async def approved_by_both():
        bond = (await library.sync())["a.md"].bond_id
        for name in ("operator-2", "operator-3"):
            await people[name].approve(bond, "all")
        await people.reaches(bond, "live")

    title = library.write("a.md", a)
    await approved_by_both()
    library.write("a.md", a, b, c)
    edit = (await library.sync())["a.md"].bond_id
    await people.operator.approve(edit, (await library.unsettled(edit))[1:])
    if end == "recall":
        await people.operator.revoke_text(c)
    elif end == "rejection":
        await people["operator-2"].reject(edit, "Not that")
    else:
        library.write("a.md", a)
        await library.sync()
    library.write("a.md", a, b, d)
    await approved_by_both()
    assert await library.texts(title) == [a, d]


async def test_a_decline_outlasts_the_withdrawal_of_an_approval_that_repeated_it(library, people):
    title, _ = await with_second_declined(library, a := item().text, b := item().text, stand_for=0)
    library.write("a.md", a, b, c := item().text)
    given = await people["operator-2"].approve(second := (await library.sync())["a.md"].bond_id, "all")
    await people.reaches(second, "live")
    await library.withdraw(given.standing_approval)
    await people.operator.approve(renewal := (await renew_edition(people.service, second)).bond_id, "all")
    await people.reaches(renewal, "live")
    assert await library.texts(title) == [a, c]


async def test_an_operator_who_repeated_a_decline_is_not_asked_for_it_at_the_next_renewal(library, people):
    items = [item("a"), item("declined")]
    await people.operator.approve(await library.submit(*items), ["a"], stand_for=0)
    for name in "bc":
        items.append(item(name))
        await people["operator-2"].approve(bond := await library.submit(*items), "all")
    assert not (await renew_edition(people.service, bond)).pending


async def test_another_operator_accepts_a_declined_text_for_one_approval_only(library, people):
    a, b, c, d = map(item, "abcd")
    await people.operator.approve(await library.submit(a, b), ["a"], stand_for=0)
    await people["operator-2"].approve(second := await library.submit(a, b, c), ["a", "b", "c"])
    await people.reaches(second, "live")
    assert await library.texts() == [a.text, b.text, c.text]
    await people.operator.approve(third := await library.submit(a, b, c, d), "all")
    await people.reaches(third, "live")
    assert await library.texts() == [a.text, c.text, d.text]


async def test_any_operator_lifts_the_decline_of_one_who_was_removed(library, people, live):
    a, b, c = map(item, "abc")
    live.cli("add", "operator", leaver := f"leaver-{word(6)}").ok
    first = await library.submit(a, b)
    live.cli("approve", first, "a", "--for", "0", "--as", leaver).ok
    await people.reaches(first, "live")
    live.cli("remove", leaver, "--yes").ok
    await people.operator.approve(await library.submit(a, b, c), ["a", "b", "c"])
    await people.operator.approve(third := await library.submit(a, b), "all")
    await people.reaches(third, "live")
    assert await library.texts() == [a.text, b.text]


async def test_naming_an_item_that_an_approval_in_force_declines_is_refused(library, people):
    a, b, c = map(item, "abc")
    await people.operator.approve(await library.submit(a, b), ["a"])
    second = await library.submit(a, b, c)
    with fails("already_decided", "an approval in force declines b"):
        await people.operator.approve(second, ["b", "c"])
    assert await library.unsettled(second) == ["c"]


async def test_a_lapsed_document_with_one_of_two_equal_texts_declined_is_renewed(library, people, live):
    library.write("a.md", twice := item().text, item().text, twice)
    first = (await library.sync())["a.md"].bond_id
    end_approval(live.home, await people.operator.approve(first, (await library.unsettled(first))[:2]))
    assert (await renew_edition(people.service, first)).pending
    (renewal,) = (await people.operator.renew_approvals(collection=library.collection)).documents
    assert [each.kept for each in (await people.service.wait(renewal.bond_id)).items] == [True, True, False]


async def test_a_decline_that_is_lifted_in_a_waiting_copy_stays_lifted_when_it_is_saved_again(library_under, people):
    library, (a, b, c, d) = library_under({"quorum": 2}), map(item, "abcd")
    await people.operator.approve(first := await library.submit(a, b, c), ["a", "c"], stand_for=0)
    await people["operator-2"].approve(first, "all", stand_for=0)
    await people.operator.approve(await library.submit(a, b, c, title=(copy := word())), ["a", "b", "c"])
    assert "b" in await library.unsettled(await library.submit(a, b, c, d, title=copy))


async def test_a_decline_follows_a_text_that_is_moved_into_a_waiting_stub(library, people):
    a, b, c = (item().text for _ in range(3))
    await with_second_declined(library, a, b, c, stand_for=0)
    library.write("new.md", f"To do: {word()}.")
    await library.sync()
    title = library.write("new.md", a, b, c)
    await library.sync()
    await library.approve()
    assert await library.texts(title) == [a, c]


async def test_the_lifted_declines_of_two_equal_texts_stay_lifted(library, people, live):
    a, b, twin = item("a"), item("b", text := item().text), item("twin", text)
    end_approval(live.home, await people.operator.approve(first := await library.submit(a, b, twin), ["a"]))
    for chosen in (["a", "b", "twin"], "all"):
        await people.operator.approve(bond := (await renew_edition(people.service, first)).bond_id, chosen, stand_for=0)
        await people.reaches(bond, "live")
        assert await library.texts() == [a.text, text, text]
