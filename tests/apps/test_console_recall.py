"""Finding, listing and ending bonds in the console, and its pages while a part is away."""

import asyncio
from types import SimpleNamespace

import pytest
from playwright.async_api import expect

from bondgate_apps.console.memory import ENTRIES_MAX, PageMemory
from bondgate_apps.console.pages.bonds import BONDS_PER_PAGE
from support import browser
from support.console_tabs import alert, button, notice
from support.deployment import People
from support.samples import fails, item, word


async def test_a_search_shows_its_texts_and_every_step_outlasts_back_and_reload(people, tab):
    wrong, addresses = word(), []
    tab.on("request", lambda request: addresses.append(request.url))
    sent = item(text=f"The pier {wrong} is closed.")
    bonds = [await people.live(sent), await people.live(sent)]
    derived = await people.live(derived_from=bonds[:1])
    await tab.visit("recall")
    await tab.locator("#text").fill(f"PIER  {wrong}")
    await button(tab, "Find").click()
    await button(tab, "Recall…").click()
    await tab.wait_for_url("**/exposure?*")
    await tab.reload()
    await expect(tab.locator(".match")).to_have_text(sent.text)
    await expect(tab.locator(".tree ul .node")).to_contain_text(f"{derived[:8]} live")
    await tab.go_back()
    await expect(tab.locator(".match")).to_have_text([sent.text])
    await expect(tab.locator(".match mark")).to_have_text(f"pier {wrong}")
    await button(tab, "Recall this phrase").click()
    await expect(tab.locator(".match")).to_have_text([sent.text])
    await tab.get_by_label("Reason").fill("It is open")
    await tab.get_by_label("Also erase").check()
    await button(tab, "Recall now").click()
    await tab.wait_for_url("**/confirmation?*")
    await tab.reload()
    await expect(tab.locator("h1")).to_have_text("Revoked 3 bonds")
    await tab.go_back()
    await expect(tab.locator("main")).to_contain_text("no longer kept")
    assert wrong not in "".join(addresses)


async def test_an_erasure_that_is_only_queued_clears_the_searches_too(people, live, tab):
    await people.live(item(text=f"The pier {(wrong := word())} is closed."))
    await tab.visit("recall")
    await tab.locator("#text").fill(wrong)
    await button(tab, "Find").click()
    await button(tab, "Recall this phrase").click()
    await tab.get_by_label("Reason").fill("It is open")
    await tab.get_by_label("Also erase").check()
    search = tab.url
    async with live.stopped("reviewer"):
        await button(tab, "Recall now").click(timeout=90_000)
        await expect(tab.locator("main")).to_contain_text("the order is stored")
    await tab.goto(search)
    await expect(tab.locator("main")).to_contain_text("no longer kept")


@pytest.mark.parametrize("blank", ["  ", "\N{ZERO WIDTH SPACE}"])
async def test_a_blank_search_says_what_to_do(live, tab, blank):
    await tab.visit("recall")
    await tab.locator("#text").fill(blank)
    await button(tab, "Find").click()
    await expect(alert(tab, "give some text to look for")).to_be_visible()
    await tab.locator("#bond").fill(blank)
    await button(tab, "Look up").click()
    await expect(alert(tab, "give a bond's id")).to_be_visible()
    assert "give some text to look for" in live.cli("find", blank).err


def test_a_session_keeps_only_its_latest_searches():
    memory = PageMemory()
    oldest, *_, newest = [memory.keep(str(number)) for number in range(ENTRIES_MAX + 1)]
    assert memory.kept(newest, str) == str(ENTRIES_MAX)
    for token, kind in ((oldest, str), (newest, int)):
        with fails("not_found"):
            memory.kept(token, kind)


async def test_g5_a_confirmation_updates_itself_once_a_cut_off_receiver_is_back(people, live, tab):
    bond = await people.live()
    async with live.tapped("receiver-1") as link:
        await tab.visit(f"bonds/{bond}/timeline")
        await tab.locator("#exposure").click()
        await tab.get_by_label("Reason").fill("Wrong")
        link.cut()
        await button(tab, "Revoke now").click()
        await expect(alert(tab, "Not confirmed by receiver-1")).to_be_visible()
        await expect(alert(tab, "This report may be incomplete")).to_contain_text("receiver-1")
        assert live.processes["receiver-1"].poll() is None
        link.mend()
        await expect(notice(tab)).to_have_text("Every receiver has confirmed it.", timeout=60_000)
        await expect(tab.get_by_role("alert")).to_have_count(0)


async def test_a_withdrawal_lists_the_live_bonds_that_rest_on_it_and_ends_them(people, live, tab):
    async def standing():
        origin = await people.submit(sent := item())
        approval = (await people.operator.approve(origin, "all", stand_for=900)).standing_approval
        await people.reaches(resting := await people.submit(sent), "live")
        return origin, approval, resting

    origin, approval, resting = await standing()
    await people.live(derived_from=[origin])
    await tab.visit("standing")
    await tab.locator(f"button[value={approval}]").click()
    await expect(tab.locator("tbody a")).to_have_text([origin[:8], resting[:8]])
    await tab.get_by_label(f"End {origin[:8]}").uncheck()
    await tab.locator("#reason").fill("Out of date")
    await button(tab, "Retire ticked").click()
    await expect(tab.locator("h1")).to_have_text("Retired 1 bond")
    await people.reaches(resting, "retired")
    await tab.go_back()
    await expect(tab.locator("tbody a")).to_have_text([origin[:8]])
    await tab.locator("#reason").fill("Wrong")
    await button(tab, "Revoke ticked").click()
    await expect(tab.locator("h1")).to_have_text("Revoked 3 bonds")

    origin, approval, resting = await standing()
    said = live.cli("approvals", "withdraw", approval, "--as", "operator-1").ok.out
    assert f"Still live: {origin[:8]}, {resting[:8]}." in said


async def test_g6_a_page_that_waits_for_a_part_recovers_by_itself(people, live, tab):
    bond = await people.submit(item("a"), item("b"))
    async with live.stopped("policy-filter"):
        live.stop("reviewer")
        await tab.visit(f"bonds/{bond}")
        await expect(tab.locator("h1")).to_have_text("Waiting on reviewer")
        live.start("reviewer")
        await expect(alert(tab, "No item has been checked")).to_be_visible(timeout=60_000)
        await tab.locator("[value=b]").check()
    await expect(tab.locator(".item .badge")).to_have_text(["policy allows it"] * 2)
    await expect(tab.locator("#tally")).to_have_text("1 ticked, 1 will be declined if you approve")


async def test_g6_a_hung_bus_is_named_and_no_worker_is_blamed(people, live, tab):
    async with live.relayed() as (link, twin):
        with browser.console(SimpleNamespace(home=twin, logs=live.logs), "operator-1") as console:
            await tab.goto(console.link())
            base, gate = tab.url, People(twin).operator
            await gate.health()
            link.cut()
            parts, _ = await asyncio.gather(gate.health(), tab.goto(f"{base}bonds"))
            assert {each.waiting_on for each in parts.values()} == {"nats"}
            await gate.aclose()
            await expect(tab.locator("h1")).to_have_text("Waiting on the message bus")
            link.mend()
            await expect(tab.locator("h1")).to_have_text("Bonds", timeout=60_000)


async def test_bonds_are_searched_filtered_sorted_and_paged(people, policy_added, tab):
    policy_added(policy_id := word())
    bonds = [await people.submit(policy_id=policy_id) for _ in range(BONDS_PER_PAGE)]
    bonds.insert(0, await people.submit(item("a", f"Only {(rare := word())}."), item("b"), policy_id=policy_id))
    for bond in bonds:
        await people.operator.reject(bond, "Done")
    links = tab.locator("tbody a")

    async def show(**chosen):
        for name, value in chosen.items():
            await tab.locator(f"select[name={name}]").select_option(value)
        async with tab.expect_navigation():
            await button(tab, "Show").click()

    await tab.visit("bonds")
    await show(policy=policy_id)
    await expect(links).to_have_count(BONDS_PER_PAGE)
    await expect(links.first).to_have_text(bonds[0][:8])
    await tab.get_by_role("link", name="Next").click()
    await expect(links).to_have_text([bonds[1][:8]])
    await show(order="oldest", state="rejected")
    await expect(links.first).to_have_text(bonds[1][:8])
    await show(order="size")
    await expect(links.first).to_have_text(bonds[0][:8])
    for typed, found in ((rare.upper(), bonds[0]), (bonds[7][:8], bonds[7])):
        await tab.get_by_label("Search").fill(typed)
        await show()
        await tab.reload()
        await expect(links).to_have_text([found[:8]])
        assert typed not in tab.url
    await show(state="live")
    await expect(tab.locator(".empty")).to_be_visible()


async def test_a_timeline_has_no_cut_off(people, tab):
    bond = await people.live()
    for _ in range(11):
        await asyncio.gather(*(people.gateway.read(bond) for _ in range(100)))
    await tab.visit(f"bonds/{bond}/timeline")
    await expect(tab.locator(".trail li", has_text="read it at")).to_have_count(1_100)
    await expect(tab.locator(".trail")).to_contain_text("service-1 submitted the bond")
