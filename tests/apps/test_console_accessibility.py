"""Every page of the console by keyboard, on a phone and a desktop, in light and dark, and under axe-core.

Each view is saved as a screenshot in the test's temporary folder, for a person to look at.
"""

from playwright.async_api import expect

from bondgate_apps.console.app import PAGES
from support import node
from support.console_tabs import button
from support.samples import fails, item, made_up_token, word

VIEWS = [(375, "light"), (375, "dark"), (1200, "dark"), (1200, "light")]
SERIOUS = """async () => (await axe.run()).violations
    .filter(each => ["serious", "critical"].includes(each.impact))
    .map(each => [each.id, each.nodes[0].html, each.nodes[0].failureSummary])"""
# Items off the screen are not laid out, and so could not be measured.
LAY_OUT = (
    "() => document.querySelectorAll('.item, .trail li').forEach(each => each.style.contentVisibility = 'visible')"
)
CUT_OFF = """() => [...document.querySelectorAll("body *:not(.skip, .unseen-label, option)")]
    .filter(each => each.checkVisibility())
    .filter(each => {
        const edge = each.parentElement.closest(".card, body").getBoundingClientRect().right;
        return each.getBoundingClientRect().right > Math.min(edge, innerWidth) + 1;
    }).map(each => each.outerHTML.slice(0, 100))"""
WATCH_FOCUS = """() => {
    window.unreached = new Set([...document.querySelectorAll("a, button, input, select, textarea, summary")]
        .filter(each => each.checkVisibility() && !each.disabled));
    document.addEventListener("focusin", ({ target }) => {
        if (getComputedStyle(target).outlineStyle !== "none") unreached.delete(target);
    });
    document.activeElement.blur();
    return unreached.size;
}"""
CONTROLS_MAX = 60


class Inspector:
    """Checks pages, and remembers which it has seen."""

    def __init__(self, tab, folder):
        node.node()
        self.tab, self.folder, self.paths = tab, folder, set()

    async def check(self, name, heading):
        tab = self.tab
        await expect(tab.locator("h1")).to_contain_text(heading)
        await tab.wait_for_load_state()
        await tab.evaluate("document.getElementById('content').removeAttribute('data-refreshes')")
        await tab.evaluate(node.AXE.read_text())
        await tab.evaluate(LAY_OUT)
        for width, scheme in VIEWS:
            await tab.set_viewport_size({"width": width, "height": 800})
            await tab.emulate_media(color_scheme=scheme)
            await tab.screenshot(path=self.folder / f"{name}-{width}-{scheme}.png", full_page=True)
            assert await tab.evaluate(CUT_OFF) == [], (name, width)
            assert await tab.evaluate(SERIOUS) == [], (name, width, scheme)
        controls = await tab.evaluate(WATCH_FOCUS)
        for _ in range(min(controls, CONTROLS_MAX) + 2):
            await tab.keyboard.press("Tab")
        # A list grows with what other tests have left in the shared home, so only its start is walked.
        assert await tab.evaluate("unreached.size") <= max(0, controls - CONTROLS_MAX), name
        self.paths.add(tab.url.removeprefix(tab.base).partition("?")[0].partition("#")[0])

    async def visit(self, path, name, heading):
        await self.tab.visit(path)
        await self.check(name, heading)


async def test_every_page(people, action_policy, tab, tmp_path):
    pages, pier = Inspector(tab, tmp_path), word(6)
    fact = await people.submit(item("pier", f"The {pier} pier is closed until Monday."), item("fares"))
    standing = (await people.operator.approve(fact, ["pier"], stand_for=900)).standing_approval
    await people.service.wait(fact)
    plan = await people.live(derived_from=[fact])
    await people.gateway.read(plan)
    items = [
        item("timetable", "Ferries leave the north pier every half hour, from six until midnight."),
        item("contact", f"Write to ada@example.org about {'lost-property-' * 12} <!-- and refunds -->"),
        item("key", f"The booking key is {made_up_token()}.\N{ZERO WIDTH SPACE}"),
        item("long-" * 12, labels=["technical", word(40)]),
    ]
    await people.operator.reject(await people.submit(items[3], policy_id="vendor"), "Off topic")
    bond = await people.submit(*items, policy_id="vendor", note="The winter timetable.", derived_from=[fact])
    await people["operator-2"].approve(bond, ["timetable", "key"])
    policy_id = await action_policy(require_approval_by=["operator-1"])
    with fails("approval_pending"):
        await people.gateway.authorize("restart", policy_id=policy_id, approved_by="x", arguments={"host": word(90)})
    [request] = [each.request_id for each in await people.operator.pending_actions() if each.policy_id == policy_id]

    await pages.visit("", "queue", "Queue")
    await pages.visit(f"bonds/{bond}", "bond", "Bond")
    await pages.visit(f"bonds/{fact}", "finished", "Bond")
    await pages.visit(f"bonds/{plan}/timeline", "timeline", "Bond")
    await pages.visit(f"actions/{request}", "action", "Action")
    await pages.visit("bonds", "bonds", "Bonds")
    await pages.visit("health", "health", "Health")
    await pages.visit("bonds/0000", "failure", "That cannot be done")
    await pages.visit("standing", "standing", "Standing approvals")
    await tab.locator(f"[value={standing}]").click()
    await pages.check("withdrawn", "withdrawn")
    await tab.visit("recall")
    await tab.locator("#text").fill(f"{pier} pier")
    await button(tab, "Find").click()
    await tab.wait_for_url("**/recall?*")
    await pages.check("recall", "Recall")
    await button(tab, "Recall this phrase").click()
    await pages.check("exposure", "Recall a phrase")
    await tab.get_by_label("Reason").fill("It is open")
    await button(tab, "Recall now").click()
    await pages.check("revoked", "Revoked")

    seen = {"/" + path for path in pages.paths}
    unseen = [
        path
        for method, path in PAGES
        if method == "GET" and seen.isdisjoint(path.format(bond=each, request=request) for each in (bond, plan))
    ]
    assert unseen == []
