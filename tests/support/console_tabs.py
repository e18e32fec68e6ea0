"""A pytest plugin: signed-in browser tabs on the shared home's consoles, and steps that their tests share."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from support import browser
from support.samples import word

_BOX_OF_WORDS = """(element, words) => {
    const node = [...element.childNodes].find(each => each.data?.includes(words)), range = new Range();
    range.setStart(node, node.data.indexOf(words));
    range.setEnd(node, node.data.indexOf(words) + words.length);
    return range.getBoundingClientRect().toJSON();
}"""


@pytest.fixture(scope="session")
def console_of(_deployment):
    """Give an operator's console. It is started on first use, and shared by the tests of this process."""
    running = {}
    with ExitStack() as stack:

        def get(operator):
            if operator not in running:
                running[operator] = stack.enter_context(browser.console(_deployment, operator))
            return running[operator]

        yield get
    assert not [log for log in _deployment.logs.glob("console-*") if "Traceback" in log.read_text()]


@pytest.fixture
async def tab_of(live, console_of):
    """Open a signed-in tab, whose `visit` takes a path below the console's base. No script may fail in it."""
    async with browser.launched(browser.chromium()) as chromium:
        faults = []

        async def open_tab(operator, **options):
            opened = await (await chromium.new_context(**options)).new_page()
            opened.on("pageerror", lambda fault: faults.append(fault))
            await opened.goto(console_of(operator).link())
            opened.base = opened.url
            opened.visit = lambda path: opened.goto(opened.base + path)
            return opened

        yield open_tab
    assert not faults


@pytest.fixture
async def tab(tab_of):
    return await tab_of("operator-1")


def button(scope, name):
    return scope.get_by_role("button", name=name)


def alert(page, text):
    return page.get_by_role("alert").filter(has_text=text)


def notice(page):
    return page.locator(".banner[role=status]")


def ticked(page):
    return page.locator("[name=item]:checked").evaluate_all("boxes => boxes.map(box => box.value)")


async def select_text(element, words):
    """Drag the mouse over words that lie within one of the element's text nodes."""
    await element.scroll_into_view_if_needed()
    box = await element.evaluate(_BOX_OF_WORDS, words)
    mouse, middle = element.page.mouse, box["y"] + box["height"] / 2
    await mouse.move(box["x"] + 1, middle)
    await mouse.down()
    await mouse.move(box["right"] - 1, middle, steps=3)
    await mouse.up()


async def press(page, *keys):
    for key in keys:
        await page.keyboard.press(key)


@pytest.fixture
async def collection(people, live, policy_added, tmp_path):
    """A folder under a policy of its own. `sync` writes these files, and gives all the documents by title."""
    policy_added(name := word(), review={"max_standing_seconds": 3600})
    (folder := tmp_path / name).mkdir()

    async def sync(**files):
        for title, text in files.items():
            (folder / title).write_text(text)
        report = live.json("sync", folder, "--policy-id", name, "--as", "service-1").ok.json
        return {each["title"]: SimpleNamespace(**each) for each in report["documents"]}

    return SimpleNamespace(name=name, sync=sync)
