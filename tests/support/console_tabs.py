"""A pytest plugin: signed-in browser tabs on the shared home's consoles, and steps that their tests share."""

from contextlib import ExitStack

import pytest

from support import browser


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
            opened = await chromium.new_page(**options)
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


async def press(page, *keys):
    for key in keys:
        await page.keyboard.press(key)
