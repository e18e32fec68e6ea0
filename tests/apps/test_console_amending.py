"""Blacking out, editing and commenting in the console, and reviewing editions and collections there."""

import re
import time
from unittest.mock import AsyncMock, patch

from hypothesis import given
from hypothesis import strategies as st
from playwright.async_api import expect

from bondgate.calls.answers import draft_approval, fetch
from bondgate.calls.editions import renew_edition
from bondgate_apps.cli import review_queue
from bondgate_apps.console.drafts import span_in
from bondgate_apps.shared.visible import visible
from bondgate_contracts.bonds.queries import Approve, AwaitRevocation, ConfirmRevocations
from support.console_tabs import alert, button, notice, press, select_text, ticked
from support.samples import item, made_up_token, word


async def texts_read(people, bond, gateway="gateway-1"):
    await people.reaches(bond, "live")
    return [each.text for each in (await people[gateway].read(bond)).items]


async def test_two_stewards_black_out_a_name_and_a_finding_and_release_the_rest(people, tab_of):
    name, first, second = word().title(), await tab_of("operator-1"), await tab_of("operator-2")
    items = [
        item("named", f"\N{FERRY}\N{SHIP} A\N{ZERO WIDTH SPACE}sk <b>{name}</b> today."),
        item("key", f"The key is {made_up_token()}."),
        item("again", f"{name.upper()} knows."),
        item("plain"),
    ]
    original = await people.submit(*items, policy_id="vendor")
    await first.visit(f"bonds/{original}")
    await first.locator("[value=plain]").check()
    await select_text(first.locator("#item-named .text"), name)
    await button(first, "Black out the selection").click()
    await expect(first.locator("#item-named .text")).to_contain_text("<b>[redacted]</b> today.")
    await expect(button(first, "Approve ticked")).to_have_count(0)
    await button(first.locator("#item-key"), "Black out sk-").click()
    await expect(first.locator("#item-key .badge")).to_have_text("policy allows it")
    await expect(first.locator(".leftover")).to_contain_text(f"“{name}” can still be read in #3")
    await button(first, "Black it out everywhere").click()
    await expect(first.locator(".leftover")).to_have_count(0)
    await first.reload()
    assert name.lower() not in str(await first.evaluate("[{...sessionStorage}, {...localStorage}]")).lower()
    await button(first, "Submit the amended version").click()
    await expect(notice(first)).to_contain_text("It is not approved yet")
    await expect(first.locator("#tally")).to_have_text("1 ticked, 3 will be declined if you approve")

    bond = (await people.service.status(original)).amended_by
    await second.visit(f"bonds/{original}")
    await second.get_by_role("link", name="Open the amended version").click()
    await expect(second.locator("#amends")).to_contain_text(f"operator-1, from {original[:8]}")
    await expect(second.locator("#item-again .amended del")).to_have_text(name.upper())
    for page in (first, second):
        for box in await page.locator("[name=item]").all():
            await box.check()
        await button(page, "Approve ticked").click()
        await expect(notice(page)).to_contain_text("is recorded")
    assert await texts_read(people, bond, "gateway-2") == [
        items[0].text.replace(name, "[redacted]"),
        "The key is [redacted].",
        "[redacted] knows.",
        items[3].text,
    ]


async def test_whoever_opens_an_amendment_is_told_what_can_still_be_read(people, live, tab):
    first, last = word(5).title(), word(5).title()
    texts = {"a": f"Call {first} {last} today.", "b": f"{first} {last} left.", "c": f"Ask {first}."}
    original = await people.submit(*(item(*each) for each in texts.items()))
    assert (
        "can still be read in b, c." in live.cli("amend", original, "--redact", "a:5-16", "--as", "operator-2").ok.err
    )
    await people.reaches(original, "amended")
    await tab.visit(f"bonds/{(bond := (await people.operator.status(original)).amended_by)}")
    for words in (f"“{first} {last}” can still be read in #2 (b).", f"“{first}” can still be read in #3 (c)."):
        await expect(tab.locator(".still-readable")).to_contain_text(words)
    await expect(tab.locator("main")).not_to_contain_text("No model gets what is struck out")
    await expect(tab.locator("input[data-clean]")).to_have_count(1)
    assert re.findall("can still be read in (.+):", live.cli("show", bond).ok.out) == ["#2 (b)", "#3 (c)"]


async def test_what_can_still_be_read_is_flagged_after_a_second_amendment_and_an_erasure(people, tab):
    first, last = word(6).title(), word(6).title()
    texts = {"a": f"Call {first} {last} today.", "b": f"Ask {last}.", "c": "A tpyo."}
    original = await people.submit(*(item(*each) for each in texts.items()))
    once = await people.operator.amend(original, redact={"a": [(5, len(texts["a"]) - 7)]})
    twice = await people.operator.amend(once.bond_id, edit={"a": "Phone [redacted] today.", "c": "A typo."})
    await tab.visit(f"bonds/{twice.bond_id}")
    await expect(tab.locator(".still-readable")).to_contain_text(f"“{last}” can still be read in #2 (b).")
    await expect(tab.locator("input[data-clean]")).to_have_count(2)

    await people.operator.revoke_text(f"{first} {last}", reason="A name", purge=True)
    await tab.reload()
    await expect(tab.locator("main")).to_contain_text("What was amended is not fully known")
    await expect(tab.locator("input[name=item]")).to_have_count(3)
    await expect(tab.locator("input[data-clean]")).to_have_count(0)


async def test_an_item_is_blacked_out_and_edited_by_keyboard_alone(people, tab):
    name, kept = word(), f"\n  Two\rlines </textarea> {word()}"
    original = await people.submit(item("a", f"Ask {name} now."), item("b", "Old."), item("c", kept))

    async def open_editor(number):
        await expect(tab.locator("#item-c")).to_be_attached()
        await tab.wait_for_load_state()
        await tab.locator("article").nth(number - 1).focus()
        await press(tab, "e")
        await expect(tab.locator("h1")).to_contain_text(f"Change item #{number}")
        await expect(tab.locator("#words")).to_be_focused()

    await tab.visit(f"bonds/{original}")
    await open_editor(1)
    await press(tab, *name.upper(), "Enter")
    await open_editor(2)
    await press(tab, "Tab", "Tab", "Control+a", *"New", "Enter", *"text.", "Tab", "Enter")
    await open_editor(3)
    await press(tab, "Tab", "Tab", "Tab", "Enter")  # Saving an untouched text changes nothing, not even its CR.
    await expect(tab.locator("#approval")).to_contain_text("2 items changed")
    await tab.wait_for_load_state()
    await press(tab, "s", "Enter")
    await expect(notice(tab)).to_contain_text("Your amended version")
    shown = await people.operator.show((await people.operator.status(original)).amended_by)
    assert [each.text for each in shown.items] == ["Ask [redacted] now.", "New\ntext.", kept]


async def test_a_tab_that_does_not_show_my_changes_signs_nothing(people, tab):
    original = await people.submit(item(text=f"Fine <!-- {word()} --> and <b>more"))
    await tab.visit(f"bonds/{original}")
    stale = await tab.context.new_page()
    await stale.goto(tab.url)
    await button(tab, "Black out <!--").click()
    await expect(tab.locator(".amended")).to_be_visible()
    await stale.locator("[name=item]").check()
    await button(stale, "Approve ticked").click()
    await expect(alert(stale, "you have unsent changes")).to_be_visible()
    await button(tab, "Black out <b>").click()
    await expect(tab.locator(".text")).to_have_text("Fine [redacted] and [redacted]more")
    await button(stale, "Submit the amended version").click()
    await expect(alert(stale, "not as that page showed them")).to_be_visible()
    await button(tab, "Undo my change").click()
    await expect(button(tab, "Approve ticked")).to_be_visible()
    assert (await people.operator.show(original)).pending


async def test_an_invisible_character_is_removed_with_one_double_click(people, tab):
    original = await people.submit(item(text=f"pay\N{ZERO WIDTH SPACE}ment {(rest := word())}"))
    await tab.visit(f"bonds/{original}")
    form = await tab.evaluate("Object.fromEntries(new FormData(document.forms['black-out']))")
    for _ in range(2):
        sent = await tab.request.post(
            f"{tab.base}black-out", form=form | {"finding": "a:3-4"}, headers={"Origin": await tab.evaluate("origin")}
        )
        assert sent.ok
    await tab.reload()
    await button(tab, "Submit the amended version").click()
    await expect(notice(tab)).to_contain_text("Your amended version")
    await expect(tab.locator(".text")).to_have_text(f"payment {rest}")
    await expect(tab.locator(".item .badge")).to_have_text("policy allows it")


async def test_a_bond_is_returned_with_comments(people, tab):
    bond = await people.submit(item("a"), item("b"))
    await tab.visit(f"bonds/{bond}")
    await tab.locator("#item-b").get_by_role("link", name="Comment").click()
    await tab.get_by_label("Your comment").fill("Which <b>pier</b>?\nSay so.")
    await button(tab, "Keep this comment").click()
    await tab.locator("#reason").fill("Unclear")
    await button(tab, "Return with 1 comment").click()
    await expect(notice(tab)).to_contain_text("returned it with 1 comment")
    assert [each.comment for each in (await people.service.wait(bond)).items] == [None, "Which <b>pier</b>?\nSay so."]
    await tab.visit(f"bonds/{bond}")
    await expect(tab.locator("#item-b .comment")).to_contain_text("Which <b>pier</b>?")


@given(st.text(min_size=1), st.data())
def test_a_selection_on_the_page_covers_every_character_that_it_touches(text, data):
    start = data.draw(st.integers(0, len(visible(text)) - 1))
    end = data.draw(st.integers(start + 1, len(visible(text))))
    first, last = span_in(text, (start, end))
    assert len(visible(text[:first])) <= start < len(visible(text[: first + 1]))
    assert len(visible(text[: last - 1])) < end <= len(visible(text[:last]))


async def test_a_rejected_edit_that_comes_again_is_compared_with_what_was_approved(people, live, policy_added, tab):
    policy_added(policy_id := word())
    same, heading = item("same"), "## Ferry times and fares for the north pier\n\n"
    before = [same, item("t1", f"{heading}It leaves at nine."), item("rule", "No dogs."), item("gone", "Cash only.")]
    approved = await people.live(*before, policy_id=policy_id)
    after = [same, item("t2", f"{heading}It leaves at ten."), item("rule", "No dogs.", kind="decision")]
    after.append(item("new", f"{heading}Bicycles ride free."))
    await people.operator.reject(rejected := await people.submit(*after, policy_id=policy_id), "Not ten")
    bond = await people.submit(*after, policy_id=policy_id)

    await tab.visit(f"bonds/{bond}")
    await expect(tab.locator(".rejected-before")).to_contain_text(f"{rejected[:8]}, which was rejected: “Not ten”")
    await expect(tab.locator("#changes")).to_contain_text(f"{approved[:8]}, which was approved: 2 items changed")
    await expect(tab.locator("#changes del")).to_have_text("Cash only.")
    await expect(tab.locator("#item-t2 :is(del, ins)")).to_have_text(["nine.", "ten."])
    await expect(tab.locator("#item-rule :is(del, ins)")).to_have_text(["fact", "decision"])
    await expect(tab.locator("#item-new .earlier")).to_contain_text("New.")
    await press(tab, "a")
    assert await ticked(tab) == ["same"]
    shown = live.cli("show", bond).ok.out
    for words in ("rejected: Not ten", approved, "Removed: gone", "It replaces this fact", "at nine", "It is new."):
        assert words in shown


async def test_a_revoked_bond_is_not_held_up_as_approved(people, policy_added, tab):
    policy_added(policy_id := word())
    await people.operator.revoke(revoked := await people.live(sent := item(), policy_id=policy_id))
    await people.operator._ask(
        "reviewer", ConfirmRevocations(await people.operator._ask("revocation", AwaitRevocation([])))
    )
    await tab.visit(f"bonds/{await people.submit(sent, policy_id=policy_id)}")
    await expect(tab.locator(".verdict")).to_contain_text(f"Part of a revoked bond: this text came in {revoked[:8]}")
    await expect(tab.locator("#changes")).to_have_count(0)


async def test_a_collection_is_one_piece_of_work(people, collection, tab):
    files = {"piers.md": f"North {word()}.\n\nSouth is shut.", "fares.md": "Two coins.", "odd.md": "A <!-- b -->"}
    bonds = await collection.sync(**files)
    row = tab.locator("#mine").get_by_role("row").filter(has_text=collection.name)
    await expect(row).to_contain_text("3 documents")
    await row.get_by_role("link").click()
    await expect(tab.locator(".title")).to_have_text(sorted(files))
    await button(tab, "Tick all clean").click()
    await tab.reload()
    await expect(tab.locator("#tally")).to_have_text("2 ticked, 1 will go on waiting")
    await button(tab, "Approve ticked").click()
    await expect(notice(tab)).to_have_text("You approved 2 documents.")
    await expect(tab.locator(".title")).to_have_text(["odd.md"])
    assert await texts_read(people, bonds["fares.md"].bond_id) == ["Two coins."]

    shorter = (await collection.sync(**{"piers.md": files["piers.md"].partition("\n")[0]}))["piers.md"].bond_id
    await tab.reload()
    await expect(tab.locator(f"#bond-{shorter} del")).to_have_text("South is shut.")
    await expect(tab.locator(f"#bond-{shorter} .text")).to_have_count(0)
    await tab.locator(f"#bond-{shorter}").get_by_role("link", name="Open").click()
    await expect(tab.locator("h1")).to_contain_text("piers.md")
    await expect(tab.get_by_label("How long").locator(":checked")).to_have_text("Standing, 1 hour")
    await button(tab, "Approve this edition").click()
    assert len(await texts_read(people, shorter)) == 1

    await tab.visit("bonds")
    await tab.get_by_label("Search").fill("FARES.md")
    await tab.locator("select[name=policy]").select_option(collection.name)
    await button(tab, "Show").click()
    await expect(tab.locator("tbody a")).to_have_text(["fares.md"])


async def test_a_rejected_removal_that_comes_again_says_so_and_is_not_ticked_in_bulk(people, live, collection, tab):
    async def sync(text, **others):
        return (await collection.sync(**{"d.md": text}, **others))["d.md"].bond_id

    kept = f"North {word()}."
    await people.operator.approve(approved := await sync(f"{kept}\n\nSouth is shut."), "all")
    await people.reaches(approved, "live")
    await people["operator-2"].reject(rejected := await sync(kept), "Keep the south")
    await people.reaches(rejected, "rejected")
    bond = await sync(f"{kept}\n\nBicycles ride free.", **{"other.md": f"{word()}."})

    for path in (f"bonds/{bond}", f"collection?name={collection.name}"):
        await tab.visit(path)
        await expect(tab.locator(".rejected-before")).to_contain_text(
            f"operator-2 rejected {rejected[:8]}: “Keep the south”"
        )
    await button(tab, "Tick all clean").click()
    assert [each.startswith(bond) for each in await ticked(tab)] == [False]
    assert "was rejected by operator-2: Keep the south" in live.cli("show", bond).ok.out

    with patch.object(review_queue, "_read_line", AsyncMock(side_effect=["", "approve"])):
        waiting = await people.operator.waiting_in(collection.name)
        await review_queue._answer_collection(people.operator, collection.name, waiting, None)
    assert [each.bond_id for each in await people.operator.waiting_in(collection.name)] == [bond]
    listed = live.cli("approve", "--collection", collection.name, "--all", "--yes", "--as", "operator-1").ok.out
    assert "an earlier edition was rejected" in listed
    await people.reaches(bond, "live")
    assert (await people.operator.review_record(await sync(f"{kept}\n\nNo dogs."))).rejected_editions == []


async def test_approvals_that_end_soon_are_in_my_queue_and_are_renewed_or_withdrawn(people, collection, tab):
    bonds = await collection.sync(**{"a.md": f"{word()}.", "b.md": f"{word()}."})
    policy, long_ago = people.home.policy(collection.name), int(time.time()) - 3000
    for bond in (each.bond_id for each in bonds.values()):
        approval = draft_approval(await fetch(people.operator, bond), {0}, (), "operator-1", policy, 3600, now=long_ago)
        await people.operator._ask("reviewer", Approve(bond, await people.operator._sign(approval)))
    await tab.locator("#lapsing").get_by_role("link", name=collection.name).click()
    row = tab.get_by_role("row").filter(has_text=collection.name)
    await button(row, "Renew for").click()
    await expect(notice(tab)).to_have_text("You renewed 2 approvals.")
    await expect(row).to_contain_text(re.compile("in (59|60) minutes"))

    await people.reaches(renewal := (await renew_edition(people.service, bonds["a.md"].bond_id)).bond_id, "live")
    await row.locator("summary").click()
    await button(row.locator("li", has_text="a.md"), "Withdraw").click()
    await expect(tab.locator("tbody a")).to_have_text([renewal[:8]])
