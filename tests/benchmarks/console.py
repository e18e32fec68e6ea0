"""Time the console's largest pages in headless Chromium, on a new home.

PYTHONPATH=tests .venv/bin/python -m benchmarks.console
"""

import asyncio
import statistics
import tempfile
from contextlib import aclosing
from pathlib import Path

from bondgate.home import Home
from bondgate_deploy.config.home_policies import add_policy
from bondgate_deploy.homes.setup import init_home
from support import browser
from support.deployment import Deployment, People
from support.samples import item, word, write_policy

LOADS = 3
TIMING = """() => {
    const { responseStart, loadEventEnd, decodedBodySize } = performance.getEntriesByType("navigation")[0];
    return [decodedBodySize / 1e6, responseStart / 1000, (loadEventEnd || performance.now()) / 1000];
}"""


def words(number):
    return [word(5) for _ in range(number)]


async def edited_bond(people, length):
    """500 items, each of which differs from its approved version in every twentieth word."""
    texts = [words(length) for _ in range(500)]
    await people.live(*(item(f"n{n}", " ".join(each)) for n, each in enumerate(texts)), policy_id="ferries")
    for each in texts:
        each[::20] = words(len(each[::20]))
    return await people.submit(*(item(f"n{n}", " ".join(each)) for n, each in enumerate(texts)), policy_id="ferries")


async def measure(home, folder):
    await home.ready()
    with browser.console(home, "operator-1") as console:
        async with aclosing(People(home.home)) as people, browser.launched(browser.chromium()) as chromium:
            page = await chromium.new_page()
            await page.goto(console.link())
            base = page.url

            async def report(name, path):
                loads = []
                for _ in range(LOADS):
                    assert (await page.goto(base + path)).ok
                    loads.append(await page.evaluate(TIMING))
                await page.goto("about:blank")
                size, first_byte, loaded = map(statistics.median, zip(*loads, strict=True))
                print(f"| {name} | {size:.1f} MB | {first_byte:.2f} s | {loaded:.2f} s |", flush=True)

            await page.goto("about:blank")
            await report("A bond of 500 changed items, 50 words each", f"bonds/{await edited_bond(people, 50)}")
            for number in range(200):
                (folder / f"{number}.md").write_text("\n\n".join(" ".join(words(50)) for _ in range(5)))
            home.cli("sync", folder, "--policy-id", "ferries", "--as", "service-1").ok
            await report("A collection of 200 new documents, 5 items each", f"collection?name={folder.name}")
            for _ in range(798):
                last = await people.submit(policy_id="ferries")
            await people.service.status(last)
            await report("The queue, with 999 bonds waiting", "")
            await report("The list, of 1,000 bonds", "bonds")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        init_home(home := Home(folder / "home"))
        add_policy(home, write_policy(folder))
        (folder / "runbooks").mkdir()
        with Deployment(home.path) as running:
            asyncio.run(measure(running, folder / "runbooks"))


if __name__ == "__main__":
    main()
