"""Measures documents: syncing, searching and renewing 100 and 1,000 of them, and a model that keeps searching."""

import argparse
import asyncio
import os
import random
import signal
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import cycle
from pathlib import Path

import psutil
from mcp import Client, StdioServerParameters

from benchmarks import retrieval
from benchmarks.retrieval_corpora import REFERENCE
from benchmarks.rig import prose, running_rig, sampled, timed
from benchmarks.table import Table
from bondgate.bus.retry import map_concurrently
from bondgate.calls.editions import renew_edition
from bondgate_apps.shared.launch import bondgate_command
from bondgate_deploy.processes import control
from support.deployment import eventually

ITEMS = 20


def write_folder(folder, documents):
    """Each file has real paragraphs, drawn at random from the manual that the search benchmark uses."""
    texts = {retrieval.paragraph(item) for items in REFERENCE.documents().values() for item in items}
    paragraphs, draw = sorted(text for text in texts if text[:1].isalpha() and 80 < len(text) < 1000), random.Random(1)
    folder.mkdir()
    for number in range(documents):
        (folder / f"{number}.md").write_text("\n\n".join([f"# Runbook {number}", *draw.sample(paragraphs, ITEMS)]))


def stored_bytes(home, worker, query):
    with closing(sqlite3.connect(home.store_file(worker))) as db:
        return db.execute(query).fetchone()[0]


def text_bytes(home):
    return (
        stored_bytes(
            home, "reviewer", "SELECT SUM(LENGTH(candidate) + LENGTH(folded)) FROM candidates JOIN texts USING (bond)"
        ),
        stored_bytes(home, "receiver-1", "SELECT COUNT(*) FROM deliveries"),
    )


def store_sizes(home):
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    pages = f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}"
    return sum(stored_bytes(home, path.stem, pages) for path in home.state_folder.glob("*.sqlite"))


async def publisher_pid(home, name):
    async def look():
        part = (await control.health(home)).get(f"publisher:{name}")
        return part and part.ready and part.pid

    return await eventually(look, 60)


async def all_live(people, bonds):
    await map_concurrently(lambda bond: people.service.wait(bond, 120), bonds)


async def at_size(table, documents, folder):
    """Return how long the first sync took."""
    write_folder(folder, documents)
    async with running_rig() as rig:
        rig.stop()
        people, home = rig.people, rig.home
        first_sync = await timed(people.service.sync(folder))
        started = time.perf_counter()
        await all_live(
            people, [each.bond_id for each in (await people.operator.approve_collection(folder.name)).documents]
        )
        print(f"{documents:,} documents: first sync {first_sync:.3g} s, approval {time.perf_counter() - started:.3g} s")

        before = await people.trail_end()
        took = await timed(people.service.sync(folder, keep=True))
        sent = await people.trail_end() - before
        table.add(f"unchanged sync, {documents:,}", f"{took:.2g} s, {sent} events", "", sent, at_most=0)

        ten = await people.live(*prose(10))
        questions = cycle(each["question"] for each in REFERENCE.questions())
        await people.gateway.search("first")
        await asyncio.sleep(5)  # The publisher reads every file once.
        read = await sampled(lambda: timed(people.gateway.read(ten)), 150)
        search = await sampled(lambda: timed(people.gateway.search(next(questions))), 150)
        table.add(f"search, {documents:,} documents", search, f"read: {read}", search.p50 / read.p50, at_most=3)

        (text, deliveries), size = text_bytes(home), store_sizes(home)
        latest = [each.current.latest for each in await people.service.documents()]
        started = time.perf_counter()
        await all_live(
            people,
            [each.bond_id for each in await map_concurrently(lambda bond: renew_edition(people.service, bond), latest)],
        )
        took, after = time.perf_counter() - started, text_bytes(home)
        await asyncio.sleep(2)  # The outboxes empty.
        table.add(
            f"text after renewing {documents:,}",
            f"{after[0]:,} B",
            f"before: {text:,} B",
            max(after[0] / text, after[1] / deliveries),
            at_most=1,
        )
        print(f"  renewing: {took:.3g} s, and {(store_sizes(home) - size) / documents / 1000:.3g} kB of records each")

        publisher = psutil.Process(await publisher_pid(home, folder.name))
        publisher.cpu_percent()
        await asyncio.sleep(10)
        megabytes = publisher.memory_info().rss / 1e6
        table.add(
            f"publisher, {documents:,} documents",
            f"{megabytes:.0f} MB, {publisher.cpu_percent()}% CPU",
            "100 MB",
            megabytes / 100,
            at_most=1,
        )
    return first_sync


async def searching_all_the_time(table, folder):
    """A real MCP client searches through ten renewals of 30-second leases, an edit, and a kill of the publisher."""
    folder.mkdir()
    for name in ("queue", "cache", "backup"):
        (folder / f"{name}.md").write_text(f"# {name}\n\nRestart the {name} at nine.\n")
    async with running_rig() as rig:
        rig.stop()
        people, home, policy = rig.people, rig.home, rig.home.policies_folder / "starter.yaml"
        policy.write_text(policy.read_text().replace("lease_seconds: 3600", "lease_seconds: 30"))
        await people.service.sync(folder, keep=True)
        await all_live(
            people, [each.bond_id for each in (await people.operator.approve_collection(folder.name)).documents]
        )
        outcomes, bonds, texts = Counter(), set(), set()

        async def disturb():
            await eventually(lambda: len(bonds) > 2, 120)
            (folder / "queue.md").write_text("# queue\n\nRestart the queue at ten.\n")
            await eventually(lambda: len(bonds) > 4, 120)
            await people.operator.approve_collection(folder.name)
            await eventually(lambda: len(bonds) > 7, 120)
            await asyncio.sleep(13)  # Just before the next renewal is due.
            os.kill(await publisher_pid(home, folder.name), signal.SIGKILL)
            await eventually(lambda: len(bonds) > 11, 120)

        program, *arguments = bondgate_command("mcp", "--home", home.path, "--agent", "planner")
        async with Client(StdioServerParameters(command=program, args=arguments)) as model:
            disturbing = asyncio.create_task(disturb())
            while not disturbing.done():
                result = (await model.call_tool("context_search", {"query": "restart"})).structured_content
                titles = sorted(each["title"] for each in result.get("hits", ()))
                outcomes[
                    "right" if titles == ["backup.md", "cache.md", "queue.md"] else result.get("error", str(titles))
                ] += 1
                for hit in (each for each in result.get("hits", ()) if each["title"] == "queue.md"):
                    bonds.add(hit["bond_id"])
                    texts.add(hit["text"])
                await asyncio.sleep(0.01)
            await disturbing
    wrong = outcomes.total() - outcomes["right"]
    print(f"{len(bonds) - len(texts)} renewals and {len(texts)} editions: {dict(outcomes)}")
    table.add("wrong searches", wrong, f"of {outcomes.total():,}", wrong, at_most=0)


async def main(only):
    table = Table()
    with tempfile.TemporaryDirectory(prefix="bondgate-bench-") as scratch:
        if only != "continuity":
            small, large = [await at_size(table, size, Path(scratch, f"docs-{size}")) for size in (100, 1000)]
            table.add(
                "first sync, for each document",
                f"{large:.3g} s for 1,000",
                f"{small:.3g} s for 100",
                large / small / 10,
                at_most=1.5,
            )
        if only != "scale":
            await searching_all_the_time(table, Path(scratch, "runbooks"))
    table.save("documents.json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["scale", "continuity"])
    asyncio.run(main(parser.parse_args().only))
