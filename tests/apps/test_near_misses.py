"""A small change must not make an item look clean that operators declined, or that had a finding."""

import pytest
from playwright.async_api import expect

from bondgate.calls.operator import ReviewItem
from bondgate.text.redaction import black_out
from bondgate_apps.shared.cut_findings import rests_of_findings
from bondgate_apps.shared.review_view import ReviewView
from bondgate_contracts.bonds.items import Finding
from support.console_tabs import button, ticked
from support.documents import OPERATOR
from support.samples import item, word

ADDRESS = "marta.okonkwo@northdepot.co.uk"
TEXT = f"Reach the depot at {ADDRESS} today."
SURNAME = TEXT.index("okonkwo"), TEXT.index("@")


async def view_of(people, bond):
    return await ReviewView.of(people.operator, await people.operator.show(bond))


@pytest.mark.parametrize(
    ("amended", "rests"),
    [
        (black_out(TEXT, [SURNAME]), ["marta.", "@northdepot.co.uk"]),
        (TEXT.replace("northd", "[redacted]"), ["marta.okonkwo@", "epot.co.uk"]),
        (TEXT.replace("marta.okonkwo@northdepot", "[redacted]"), [".co.uk"]),
        (TEXT.replace("marta", "[redacted]").replace("@northdepot.co.uk", "[redacted]"), [".okonkwo"]),
        ("Ask marta at the depot.", ["marta"]),
        (TEXT.replace(ADDRESS, "[redacted]"), []),
        (TEXT.replace("today", "[redacted]"), []),
    ],
    ids=["a word", "part of a word", "all but short words", "both ends", "reworded", "all of it", "none of it"],
)
def test_what_is_left_of_a_finding(amended, rests):
    found = Finding("personal_data", "email", TEXT.index(ADDRESS), TEXT.index(" today"))
    before = ReviewItem("a", "fact", "general", [], TEXT, "", ["personal_data"], [found], None)
    assert [amended[start:end] for start, end in rests_of_findings(amended, [before])] == rests


async def test_a_finding_that_an_amendment_cut_stays_flagged_through_a_later_one(people, live):
    bond = await people.submit(item("a", f"{TEXT} {word()}"), item("b"))
    ran = live.json("amend", bond, "--redact", "a:{}-{}".format(*SURNAME), *OPERATOR).ok
    assert "part of a finding is left in a" in ran.err
    again = await people.operator.amend(ran.json["bond_id"], edit={"b": f"It rains on {word()}."})
    cut, other = (await view_of(people, again.bond_id)).items
    assert (cut.item.findings, cut.is_clean, other.is_clean) == ([], False, True)
    assert {mark.kind for mark in cut.marks} == {"rest_of_a_finding"}


async def test_the_console_marks_what_an_unsent_blackout_leaves_of_a_finding(people, tab):
    bond = await people.submit(item("a", f"{TEXT} {word()}"))
    await tab.visit(f"bonds/{bond}/edit?item=a")
    await tab.get_by_label("Words to black out").fill("Okonkwo")
    await tab.keyboard.press("Enter")
    await expect(tab.locator("#item-a .verdict")).to_contain_text("rest of a finding")
    await expect(button(tab, "Black out @northdepot.co.uk")).to_be_visible()


async def test_a_declined_paragraph_under_a_new_heading_is_not_ticked(library, people, live, tab):
    paragraphs = f"Flush the {word()} cache with cachectl.", f"If stuck, wipe the whole {word()} volume."
    library.write("a.md", "# Cache", *paragraphs)
    first = (await library.sync())["a.md"].bond_id
    await people.operator.approve(first, (await library.unsettled(first))[:1])
    library.write("a.md", "# Cache service", *paragraphs)
    edit = (await library.sync())["a.md"].bond_id
    kept, declined = await library.unsettled(edit)

    assert live.cli("show", edit, *OPERATOR).ok.out.count("an edit of an item that was declined") == 1
    await tab.visit(f"bonds/{edit}")
    await expect(tab.locator(f"#item-{declined} .verdict")).to_contain_text("an edit of an item that was declined")
    await button(tab, "Tick all clean").click()
    assert await ticked(tab) == [kept]
    assert "1 flagged" in live.cli("approve", "--collection", library.collection, "--all", "--yes", *OPERATOR).ok.out


async def test_a_bond_with_no_title_is_not_flagged_for_resembling_a_declined_item(library, people):
    same, declined = item("same"), item("declined", f"If stuck, wipe the whole {word()} volume.")
    await people.operator.approve(await people.submit(same, declined, policy_id=library.policy_id), ["same"])
    items = same, item("again", declined.text.replace(".", "!")), item("new", "Ferries leave at noon.")
    view = await view_of(people, await people.submit(*items, policy_id=library.policy_id))
    assert [(each.change.kind, each.is_clean) for each in view.items] == [
        *(("unchanged", True), ("added", True), ("added", True))
    ]


@pytest.mark.parametrize("approved", ["a", "b"])
async def test_a_text_is_flagged_if_either_of_its_two_copies_was_declined(people, approved):
    text = item().text
    await people.operator.approve(await people.submit(item("a", text), item("b", text)), [approved])
    record = await people.operator.review_record(await people.submit(item("c", text)))
    assert [each.outcome for each in record.refusals] == ["declined"]


@pytest.mark.parametrize("meanwhile", ["nothing", "a withdrawal", "a purge"])
async def test_an_edit_is_flagged_although_another_section_has_the_declined_words_approved(library, people, meanwhile):
    wipe, code = f"If stuck, wipe the whole {word()} volume.", f"The door code is {word()} today."
    sections = "## Staging", wipe, "## Production", wipe
    library.write("a.md", "# Cache", *sections, code)
    first = (await library.sync())["a.md"].bond_id
    given = await people.operator.approve(first, (await library.unsettled(first))[:1])
    await people.reaches(first, "live")
    if meanwhile == "a withdrawal":
        await library.withdraw(given.standing_approval)
    elif meanwhile == "a purge":
        await people.operator.revoke_text(code, purge=True)
    library.write("a.md", "# Cache service", *sections)
    _, production = (await view_of(people, (await library.sync())["a.md"].bond_id)).items
    assert (production.is_like_declined, production.is_clean) == (True, False)


async def test_a_text_that_is_declined_in_a_waiting_document_is_flagged_in_another(library_under, people):
    library, (a, b) = library_under({"quorum": 2}), map(item, "ab")
    assert (await people.operator.approve(first := await library.submit(a, b), ["a"])).pending
    view = await view_of(people, await library.submit(a, b, title=word()))
    assert [each.is_clean for each in view.items] == [True, False]
    assert [(each.bond_id, each.outcome, each.item_ids) for each in view.refusals] == [(first, "declined", ["b"])]


async def test_a_text_that_this_document_has_approved_is_not_flagged_for_a_decline_in_another(library, people):
    a, b, c, d = map(item, "abcd")
    await people.operator.approve(await library.submit(b, c, d, title=word()), ["c", "d"])
    await library.live(a, b)
    view = await view_of(people, await library.submit(a, b, item("e")))
    assert [each.needs_a_look for each in view.items] == [False] * 3
