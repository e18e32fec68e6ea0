"""Take the console's picture for the docs: `PYTHONPATH=tests .venv/bin/python -m support.picture`."""

import asyncio
import tempfile
from contextlib import aclosing
from pathlib import Path

from playwright.async_api import expect

from bondgate.home import Home
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.config.home_policies import add_policy
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.homes.setup import init_home
from support import browser
from support.console_tabs import button, select_text
from support.deployment import Deployment, People
from support.samples import ROOT, item, write_policy

DOCUMENT = {"policy_id": "runbooks", "title": "Ferry timetable"}
SUMMER = [
    item("pier", "Ferries leave the north pier every half hour, from six until midnight."),
    item("fares", "Fares are paid on board, in cash only."),
]
WINTER = [
    item("pier", "Ferries leave the north pier every twenty minutes, from six until midnight."),
    item("contact", "For lost property, ring extension 4471 at the harbour office. <!-- confirm the hours -->"),
]


async def take(running):
    await running.ready()
    async with aclosing(People(running.home)) as people, browser.launched(browser.chromium()) as chromium:
        summer = await people.approved(*SUMMER, **DOCUMENT)
        await people["operator-2"].approve(summer, "all")
        await people.reaches(summer, "live")
        winter = await people.submit(*WINTER, note="The winter timetable.", **DOCUMENT)
        await people["operator-2"].approve(winter, ["pier"])
        with browser.console(running, "operator-1") as console:
            page = await chromium.new_page(viewport={"width": 1200, "height": 1120})
            await page.goto(console.link())
            await page.goto(f"{page.url}bonds/{winter}")
            await page.locator("[value=pier]").check()
            await select_text(page.locator("#item-contact .text"), "extension 4471")
            await button(page, "Black out the selection").click()
            await expect(button(page, "Submit the amended version")).to_be_visible()
            await page.screenshot(path=ROOT / "docs/images/console.png", full_page=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        init_home(home := Home(Path(folder, "home")))
        add_participant(home, Role.OPERATOR, "operator-2")
        add_policy(home, write_policy(Path(folder), "runbooks", review={"quorum": 2}))
        with Deployment(home.path) as running:
            asyncio.run(take(running))


if __name__ == "__main__":
    main()
