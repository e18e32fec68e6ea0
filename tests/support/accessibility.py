"""Checks of one page: by keyboard, on a phone and a desktop, in light and dark, and under axe-core."""

from playwright.async_api import expect

from support import node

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
        await tab.evaluate("document.getElementById('content')?.removeAttribute('data-refreshes')")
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
