"""Lineage, recall by phrase and retiring in the web console, with real Chromium."""

from playwright.async_api import expect

from support.console_tabs import button
from support.samples import fails, item, word


async def test_g10_a_phrase_is_recalled_with_all_that_derives_from_it(people, tab, action_policy):
    phrase, session = f'Pier <b>{word()}</b> is "clo\N{SOFT HYPHEN}sed"', word()
    shown = phrase.replace("\N{SOFT HYPHEN}", "")
    fact = await people.live(item(text=f"{shown}."))
    partly = await people.submit(item("kept"), item("declined", f"They say: {shown}"))
    await people.operator.approve(partly, ["kept"])
    await people.service.wait(partly)
    left, right = await people.live(derived_from=[fact]), await people.live(derived_from=[fact])
    plan = await people.live(derived_from=[left, right])
    await people.gateway.read(fact, agent="planner", session=word())
    await people.gateway.read(plan, agent="doer", session=session)
    ask = {"policy_id": await action_policy(), "approved_by": "me", "agent_id": "doer", "session": session}
    await people.executor.redeem(await people.gateway.authorize("restart", **ask), "restart", agent_id="doer")

    await tab.goto(f"{tab.base}bonds/{plan}")
    await expect(tab.locator("#sources")).to_contain_text(f"Derived from 2 bonds{left[:8]}, {right[:8]}")
    await tab.goto(f"{tab.base}recall")
    await tab.locator("#text").fill(phrase)
    await button(tab, "Find").click()
    await expect(tab.get_by_role("row").filter(has_text="declined")).to_contain_text("never served")
    await button(tab, "Recall this phrase").click()
    await expect(tab.locator("#phrase")).to_contain_text("Pier <b>")
    await expect(tab.locator(".tree > li > ul > li > ul > li")).to_contain_text("doer did restart")
    await tab.get_by_label("Reason").fill("Wrong")
    await tab.get_by_label("Also erase").check()
    await button(tab, "Recall now").click()
    await expect(tab.get_by_role("heading", level=1)).to_have_text("Revoked 4 bonds")
    await expect(tab.locator(".tree")).to_contain_text("doer did restart")
    with fails("revoked"):
        await people.gateway.read(plan, session=word())
    await tab.goto(f"{tab.base}bonds/{left}/timeline")
    await expect(tab.locator("#ancestor")).to_have_text(fact[:8])


async def test_a_bond_is_retired_and_a_receiver_that_is_away_is_unconfirmed(people, live, tab):
    bond = await people.live()
    await tab.goto(f"{tab.base}bonds/{bond}/timeline")
    await tab.locator("#exposure").click()
    async with live.stopped("receiver-1"):
        await button(tab, "Retire").click()
        await expect(tab.get_by_role("heading", level=1)).to_have_text("Retired 1 bond")
        await expect(tab.get_by_role("alert").filter(has_text="Not confirmed by receiver-1")).to_be_visible()
        await tab.goto(f"{tab.base}bonds/{bond}/timeline")
        await expect(tab.locator("#state")).to_have_text("retired")
        await expect(tab.locator(".facts")).to_contain_text("unconfirmed has not yet reported")
    await tab.goto(f"{tab.base}bonds?state=retired")
    await expect(tab.get_by_role("link", name=bond[:8])).to_be_visible()
    await expect(tab.get_by_role("option", name="unconfirmed")).to_have_count(0)
    assert (await tab.goto(f"{tab.base}bonds?state=unconfirmed")).status == 400


async def test_a_reviewer_is_told_when_the_sources_are_not_known(people, live, tab):
    bond = await people.submit()
    async with live.without_revocation_worker():
        await tab.goto(f"{tab.base}bonds/{bond}")
        await expect(tab.get_by_role("alert").filter(has_text="Its sources are not known")).to_be_visible()
