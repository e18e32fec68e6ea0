"""Reviewing in the console and in the terminal: what is shown is true, and is what gets signed."""

import re
from unittest.mock import patch

import pytest
from playwright.async_api import expect

from bondgate_apps.cli import review_queue
from bondgate_apps.shared.cautions import cautions
from bondgate_apps.shared.times import time_left
from bondgate_contracts.base.limits import FINDINGS_PER_ITEM_MAX
from support.console_tabs import alert, button, notice, press, ticked
from support.deployment import eventually
from support.samples import fails, item, made_up_token, word


async def with_a_settled_item(people):
    """Return a pending bond, whose item `old` has a standing approval and `new` has none, and that approval's id."""
    old = item("old")
    standing = await people.operator.approve(await people.submit(old), "all", stand_for=900)
    return await people.submit(old, item("new")), standing.standing_approval


async def withdraw(people, approval_id, bond):
    await people.operator.withdraw(approval_id)

    async def is_open():
        return not (await people.operator.show(bond)).items[0].standing

    await eventually(is_open)


async def kept(people, bond):
    return [each.kept for each in (await people.service.wait(bond)).items]


async def test_g1_a_page_is_shown_again_when_a_standing_approval_ends_behind_it(people, tab):
    bond, standing = await with_a_settled_item(people)
    await tab.visit(f"bonds/{bond}")
    await tab.locator("[value=new]").check()
    await withdraw(people, standing, bond)
    await button(tab, "Approve ticked").click()
    await expect(alert(tab, "nothing was signed")).to_contain_text("quote the code review_changed")
    assert (await people.operator.review_record(bond)).answers == []
    await expect(tab).to_have_url(f"{tab.base}bonds/{bond}")
    await tab.reload()
    await expect(tab.locator("#tally")).to_have_text("1 ticked, 1 will be declined if you approve")
    await tab.locator("[value=old]").check()
    await button(tab, "Approve ticked").click()
    assert await kept(people, bond) == [True, True]


async def test_g1_the_command_that_show_suggests_signs_only_what_it_showed(people, live):
    bond, standing = await with_a_settled_item(people)
    suggested = re.search("Next: bondgate (.+)", live.cli("show", bond, "--as", "operator-1").ok.out)[1].split()
    await withdraw(people, standing, bond)
    assert live.json(*suggested, "--as", "operator-1").failure == (1, "review_changed")
    assert (await people.operator.review_record(bond)).answers == []


async def test_g1_the_terminal_review_shows_a_bond_again_and_takes_no_blank_reason(people):
    bond, standing = await with_a_settled_item(people)
    typed = iter(["y", "approve", "y", "y", "reject", " ", "\N{ZERO WIDTH SPACE}", "Stale"])

    async def read_line(_question):
        if (line := next(typed)) == "approve":
            await withdraw(people, standing, bond)
        return line

    with patch.object(review_queue, "_read_line", read_line):
        await review_queue._review_bond(people.operator, bond, None)
    status = await people.service.wait(bond)
    assert (status.state, status.reason, list(typed)) == ("rejected", "Stale", [])


async def test_g1_an_approval_is_not_signed_under_a_policy_that_was_not_shown(people, policy_added):
    policy_added(policy_id := word())
    shown = await people.operator.show(await people.submit(policy_id=policy_id))
    path = people.home.policies_folder / f"{policy_id}.yaml"
    path.write_text(path.read_text().replace("600", "60"))
    with fails("review_changed"):
        await people.operator.approve(shown.bond_id, "all", as_shown=shown.version)


async def test_text_that_reads_differently_elsewhere_is_marked_and_not_ticked(people, live, tab):
    odd = {
        "one": ("pay\N{ZERO WIDTH SPACE}ment", "<U+200B>", "invisible character"),
        "two": ("soft\N{SOFT HYPHEN}\N{WORD JOINER}ly", "<U+00AD><U+2060>", "invisible character"),
        "return": ("safe\rdanger", "<U+000D>", "carriage return"),
        "tag": ('see <img src="x">', '<img src="x">', "HTML"),
        "comment": ("fine <!-- and more -->", "<!-- and more -->", "HTML comment"),
    }
    plain = item("plain", f"If a < b, write to <https://example.org> \N{HEAVY BLACK HEART}\ufe0f {word()}")
    bond = await people.submit(plain, *(item(name, f"{text} {word()}") for name, (text, _, _) in odd.items()))
    await tab.visit(f"bonds/{bond}")
    await button(tab, "Tick all clean").click()
    assert await ticked(tab) == ["plain"]
    for name, (_, marked, kind) in odd.items():
        await expect(tab.locator(f"#item-{name} mark")).to_have_text(marked)
        await expect(tab.locator(f"#item-{name} .verdict")).to_contain_text(f"Worth a look: {kind}.")
    assert live.cli("show", bond).ok.out.count("worth_a_look") == len(odd)


@pytest.mark.parametrize("hostile", ["<!--", "<a ", "<a", "\r ", "\u200b "])
def test_cautions_are_bounded(hostile):
    assert len(cautions(hostile * 2_500)) <= FINDINGS_PER_ITEM_MAX


def test_a_script_that_needs_joiners_is_not_marked():
    assert cautions("\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645 \U0001f469\u200d\U0001f4bb") == []
    assert [each.kind for each in cautions("a\u200cb")] == ["invisible_character"]


async def test_each_item_shows_the_other_operators_answer(people, live, tab):
    bond = await people.submit(item("yes"), item("no"), policy_id="vendor")
    await people["operator-2"].approve(bond, ["yes"])
    await tab.visit(f"bonds/{bond}")
    await expect(tab.locator("#item-yes .answers")).to_have_text("operator-2 approved it.")
    await expect(tab.locator("#item-no .answers")).to_contain_text("operator-2 declined it.")
    await press(tab, "a")
    assert await ticked(tab) == ["yes"]
    shown = live.cli("show", bond, "--as", "operator-1").ok.out
    assert re.findall("operator-2 (.+) it", shown) == ["approved", "declined"]


async def test_a_finished_bond_says_what_became_of_each_item(people, live, tab):
    bond = await people.submit(item("kept"), item("declined"), item("secret", f"The key is {made_up_token()}."))
    await people.operator.approve(bond, ["kept", "secret"])
    await people.service.wait(bond)
    await tab.visit(f"bonds/{bond}")
    await expect(tab.locator(".item .badge")).to_have_text(["released", "declined", "dropped"])
    await expect(tab.locator(".item .badge.good")).to_have_count(1)
    assert re.findall(r"Outcome: (\w+)", live.cli("show", bond).ok.out) == ["released", "declined", "dropped"]

    await people.operator.reject(rejected := await people.submit(), "Off topic")
    await people.operator.revoke(bond)
    for ended, label in ((rejected, "rejected"), (bond, "revoked")):
        await people.reaches(ended, label)
        await tab.visit(f"bonds/{ended}")
        await expect(tab.locator(".item .badge").first).to_have_text(label)
        await expect(tab.locator("#outcome")).to_contain_text(f"This bond was {label}")
        await expect(tab.locator("main .good")).to_have_count(0)
    await tab.visit(f"bonds/{rejected}")
    await expect(tab.locator("#outcome")).to_have_text("This bond was rejected by operator-1: Off topic.")


async def test_a_review_window_that_ends_behind_an_open_page(people, live, policy_added, tab):
    policy_added(policy_id := word(), review={"window_seconds": 15})
    bond = await people.submit(policy_id=policy_id)
    await tab.visit(f"bonds/{bond}")
    await tab.locator("[name=item]").check()
    await people.reaches(bond, "denied")
    await button(tab, "Approve ticked").click()
    await expect(alert(tab, "did not go through")).to_contain_text("review_expired")
    await expect(tab.locator("#outcome")).to_contain_text("Its time for review ran out")
    await expect(tab.locator(".item .badge")).to_have_text("never released")
    await expect(button(tab, "Approve")).to_have_count(0)
    assert "Its time for review ran out" in live.cli("show", bond).ok.out
    assert bond not in [each.bond.bond_id for each in await people.operator.queue()]


async def test_ticks_outlast_back_and_reload_and_stay_with_their_bond(people, tab):
    bond, other = await people.submit(item("a"), item("b")), await people.submit(item("a"), item("b"))
    await tab.visit(f"bonds/{bond}")
    await tab.locator("[value=b]").check()
    await tab.reload()
    assert await ticked(tab) == ["b"]
    await tab.visit(f"bonds/{other}")
    assert await ticked(tab) == []
    await tab.go_back()
    await expect(tab.locator("#tally")).to_have_text("1 ticked, 1 will be declined if you approve")


@pytest.mark.parametrize(("name", "said"), [("Approve ticked", "Its review is complete."), ("Reject", "You rejected")])
async def test_a_double_click_answers_once_and_says_so(people, live, tab, name, said):
    bond, posts = await people.submit(), []
    tab.on("request", lambda request: request.method == "POST" and posts.append(request))
    await tab.visit(f"bonds/{bond}")
    await tab.locator("[name=item]").check()
    await tab.locator("#reason").fill("No")
    with live.paused(live.processes["reviewer"].pid):
        await button(tab, name).evaluate("button => [0, 300].forEach(ms => setTimeout(() => button.click(), ms))")
        await eventually(lambda: len(posts) == 2)
    await expect(notice(tab)).to_contain_text(said)
    await expect(tab.locator("h1")).to_have_text("Queue")
    await people.service.wait(bond)
    trail = await people.operator.audit_log(bond)
    assert len([each for each in trail if each.event.fact.kind in ("approved", "rejected")]) == 1


async def test_a_long_bond_has_numbers_a_filter_and_a_jump_to_the_next_finding(people, policy_added, tab):
    policy_added(policy_id := word())
    items = [item(f"n{n}", f"Ferry {word()}{' <b>' * (n in (120, 250))}") for n in range(1, 301)]
    await tab.visit(f"bonds/{await people.submit(*items, policy_id=policy_id)}")
    focused = tab.locator("article:focus-within .number")
    for key, number in (("f", 120), ("j", 121), ("Escape", None), ("j", 122), ("f", 250), ("f", 120), ("k", 119)):
        await press(tab, key)
        await expect(focused).to_have_text([f"#{number}"] if number else [])
    await tab.locator("#item-n200 .text").click()
    await press(tab, "j", "x")
    assert await ticked(tab) == ["n201"]
    await tab.locator("#item-n40").evaluate("item => item.scrollIntoView()")  # As with the mouse wheel.
    await press(tab, "j")
    assert int((await focused.inner_text())[1:]) in range(35, 45)

    await tab.get_by_label("Which items").select_option("flagged")
    await expect(tab.locator("article:visible .number")).to_have_text(["#120", "#250"])
    await expect(tab.locator("#tally")).to_have_text(
        "1 ticked, 299 will be declined if you approve, with 298 hidden by the filter"
    )
    await tab.get_by_label("Which items").select_option("")
    for typed in ("#77", items[76].text.upper()):
        await tab.get_by_label("Show only").fill(typed)
        await expect(tab.locator("article:visible .number")).to_have_text(["#77"])
    await button(tab, "Tick all clean").click()
    assert await ticked(tab) == ["n77", "n201"]


async def test_a_blank_reason_is_refused(people, tab):
    bond = await people.submit()
    await tab.visit(f"bonds/{bond}")
    await tab.locator("#reason").fill("  ")
    await expect(tab.locator("#reason:invalid")).to_be_visible()
    await button(tab, "Reject").click()
    assert "Give a reason" in await tab.locator("#reason").evaluate("field => field.validationMessage")
    await tab.locator("#reason").fill("\N{ZERO WIDTH SPACE}")
    await button(tab, "Reject").click()
    await expect(alert(tab, "give a reason")).to_be_visible()
    assert (await people.operator.show(bond)).pending


@pytest.mark.parametrize(("reason", "warns"), [(" ", True), ("Stale", False)])
async def test_the_command_line_takes_a_blank_reason_with_a_warning(people, live, reason, warns):
    done = live.cli("reject", bond := await people.submit(), "--reason", reason, "--as", "operator-1").ok
    assert ("Warning: the reason is blank" in done.err) == warns
    await people.reaches(bond, "rejected")


async def test_the_queue_keeps_what_needs_me_apart_from_what_waits_for_others(people, action_policy, tab_of):
    note, policy_id = f"For the <b>{word()}</b> team", await action_policy(require_approval_by=["operator-2"])
    mine, answered = [await people.submit(policy_id="vendor", note=each) for each in (note, "")]
    await people.operator.approve(answered, "all")
    with fails("approval_pending"):
        await people.gateway.authorize("wipe", policy_id=policy_id, approved_by="x")
    first, unlisted = await tab_of("operator-1"), await tab_of("operator-3")
    row = first.locator("#mine").get_by_role("row").filter(has_text=mine[:8])
    for words in (note, "service-1", "in 23 hours"):
        await expect(row).to_contain_text(words)
    for page, others in ((first, [answered[:8], policy_id]), (unlisted, [mine[:8], answered[:8]])):
        for words in others:
            await expect(page.locator("#others")).to_contain_text(words)
            await expect(page.locator("#mine")).not_to_contain_text(words)
    await first.get_by_role("row").filter(has_text=policy_id).get_by_role("link").click()
    await unlisted.visit(f"bonds/{mine}")
    for page in (first, unlisted):
        await expect(page.locator("main")).to_contain_text("does not list you")
        await expect(page.locator("main form, main [type=checkbox]")).to_have_count(0)
    await people["operator-2"].reject_action(first.url.rpartition("/")[2], "Done")


@pytest.mark.parametrize(
    ("left", "said"),
    [(-1, "passed"), (59, "in under a minute"), (7199, "in 119 minutes"), (7200, "in 2 hours"), (259_199, "in 2 days")],
)
def test_the_time_left_is_rounded_down(left, said):
    assert time_left(left, now=0) == said


async def test_an_action_shows_its_sessions_later_reads_and_its_taint(people, live, action_policy, tab):
    policy_id, later = await action_policy(require_approval_by=["operator-1"]), await people.live()
    with fails("approval_pending"):
        await people.gateway.authorize("wipe", policy_id=policy_id, approved_by="x")
    [request] = [each.request_id for each in await people.operator.pending_actions() if each.policy_id == policy_id]
    await tab.visit(f"actions/{request}")
    await people.gateway.read(later)
    await button(tab, "Approve once").click()
    await expect(alert(tab, "nothing was signed")).to_be_visible()
    await expect(tab.locator("#later")).to_contain_text(later[:8])
    assert f"also taken in {later}" in live.cli("show", request).ok.out

    await people.operator.revoke(later)
    await tab.reload()
    await expect(tab.locator("#tainted")).to_contain_text(f"has read {later}, which is revoked")
    await expect(button(tab, "Approve")).to_have_count(0)
    shown = live.cli("show", request).ok.out
    assert "its session is tainted" in shown
    assert "bondgate approve" not in shown
    assert "its session is tainted" in live.cli("pending").ok.out


async def test_a_taint_does_not_hide_a_later_read(people, live, action_policy, tab):
    policy_id = await action_policy(require_approval_by=["operator-1"])
    first, later = await people.live(), await people.live()
    await people.gateway.read(first)
    with fails("approval_pending"):
        await people.gateway.authorize("wipe", policy_id=policy_id, approved_by="x")
    [request] = [each.request_id for each in await people.operator.pending_actions() if each.policy_id == policy_id]
    await people.gateway.read(later)
    await people.operator.revoke(first)
    await tab.visit(f"actions/{request}")
    await expect(tab.locator("#tainted")).to_contain_text(first)
    await expect(tab.locator("#later")).to_contain_text(later[:8])
    await expect(tab.locator("#later")).not_to_contain_text("ask again")
    shown = live.cli("show", request).ok.out
    assert "its session is tainted" in shown
    assert f"also taken in {later}.\n" in shown


@pytest.mark.parametrize("right", ["read", "review", "recall"])
async def test_a_page_offers_only_what_its_operator_may_do(people, live, action_policy, tab_of, right):
    live.cli("add", "operator", name := f"only-{right}-{word(4)}", "--may", right).ok
    waiting, released = await people.submit(), await people.submit()
    await people.operator.approve(released, "all", stand_for=900)
    policy_id = await action_policy(rules=[{"action": "wipe", "effect": "ask"}])
    with fails("approval_pending"):
        await people.gateway.authorize("wipe", policy_id=policy_id, approved_by="x")
    [request] = [each.request_id for each in await people.operator.pending_actions() if each.policy_id == policy_id]
    page, offered = await tab_of(name), set()
    await expect(page.locator("#mine" if right == "review" else "#others")).to_contain_text(waiting[:8])
    for path in (f"bonds/{waiting}", f"actions/{request}", "standing", f"bonds/{released}/timeline", None):
        await (page.visit(path) if path else page.locator("#exposure").click())
        await expect(page.locator("h1")).to_contain_text("" if path else "Revoke the bond")
        offered |= set(await page.locator("main button:visible").all_inner_texts())
    signing = {"Approve ticked", "Approve once", "Reject", "Withdraw", "Revoke now", "Retire"}
    assert (
        offered & signing
        == {
            "read": set(),
            "review": signing - {"Revoke now", "Retire"},
            "recall": {"Withdraw", "Revoke now", "Retire"},
        }[right]
    )
    if right != "review":
        assert (await page.visit(f"bonds/{waiting}/edit?item=a")).status == 400
        with fails("not_permitted", "the right review"):
            await people[name].amend(waiting, edit={"a": "Mine."})
    live.cli("remove", name).ok
