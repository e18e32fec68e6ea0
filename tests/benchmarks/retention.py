"""`make bench-long`: disk and memory under short retention. docs/speed.md has the method and the figures."""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
import time
from contextlib import aclosing, closing
from dataclasses import replace

import pytest

from benchmarks.rig import prose, running_rig
from benchmarks.table import Table
from bondgate import BondgateError
from bondgate.calls.editions import renew_edition
from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_contracts.wire.subjects import DELIVERIES
from bondgate_deploy.bus.topology import admin_bus
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.programs import programs
from bondgate_policies.opa.server import Opa
from chaos.simulation import cut_waits_short
from support.aging import DAY, AgingHome

LEASE_SECONDS = WINDOW_SECONDS = 60
AT_ONCE = 32
SAMPLES = 100
# Each figure is the median of the samples in the last twentieth of the bonds, since the stores shrink in steps.
SAMPLES_PER_FIGURE = 5


def with_short_times(history_seconds):
    def prepare(home):
        change_settings(home, retention_days=0, history_days=history_seconds / 86_400)
        policy = home.policies_folder / "starter.yaml"
        text = policy.read_text().replace("lease_seconds: 3600", f"lease_seconds: {LEASE_SECONDS}")
        policy.write_text(text.replace("window_seconds: 86400", f"window_seconds: {WINDOW_SECONDS}"))

    return prepare


async def shorten_deliveries(home):
    """The bus keeps a delivery for twice the longest lease, which is no setting."""
    async with aclosing(admin_bus(home)) as bus:
        jetstream = (await bus.connection()).jetstream()
        config = (await jetstream.stream_info(DELIVERIES.name)).config
        await jetstream.update_stream(replace(config, max_age=2 * LEASE_SECONDS, duplicate_window=LEASE_SECONDS))


def bytes_in(paths):
    total = 0
    for path in paths:
        try:
            total += path.stat().st_size if path.is_file() else 0
        except FileNotFoundError:  # The bus has just deleted it.
            continue
    return total


def sample(rig):
    state = rig.home.state_folder
    archives = bytes_in((state / "archive").rglob("*"))
    return {
        "bonds": rig.count,
        "at": time.monotonic(),
        "disk": bytes_in(state.rglob("*")) - archives,
        "stores": bytes_in(state.glob("*.sqlite")),
        "archives": archives,
        "memory": rig.megabytes()[0] * 1e6,
    }


def bytes_in_stores(home):
    """Counts the pages in the write-ahead logs once."""
    total = 0
    for path in home.state_folder.glob("*.sqlite"):
        with closing(sqlite3.connect(path)) as db:
            total += db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
    return total


async def load(rig, bonds, per_second):
    """Release bonds at an even pace, and read every tenth in a session of its own. Return the samples and failures."""
    turns, started, samples, failed = iter(range(bonds)), time.monotonic(), [], []

    async def keep_going():
        for turn in turns:
            await asyncio.sleep(started + turn / per_second - time.monotonic())
            try:
                bond, _ = await rig.release()
                if turn % 10 == 0:
                    await rig.people.gateway.read(bond, session=f"s{turn}")
            except (BondgateError, TimeoutError):
                failed.append(turn)
            if (turn + 1) % (bonds // SAMPLES) == 0:
                samples.append(now := await asyncio.to_thread(sample, rig))
                sizes = ", ".join(f"{name} {now[name] / 1e6:.0f} MB" for name in list(now)[2:])
                print(f"{turn + 1:,} bonds in {now['at'] - started:.0f} s: {sizes}", flush=True)

    await asyncio.gather(*(keep_going() for _ in range(AT_ONCE)))
    return samples, failed


async def cost_before_pruning(table, bonds=2000):
    async with running_rig() as rig:
        await rig.flood(100)
        before = bytes_in_stores(rig.home)
        await rig.flood(bonds)
        await rig.people.operator.checkpoint()
        stored = (bytes_in_stores(rig.home) - before) / bonds
        bus = bytes_in(each for each in rig.home.state_folder.rglob("*") if ".sqlite" not in each.name) / rig.count
    text = statistics.mean(sum(len(each.text) for each in prose(10)) for _ in range(100))
    print(
        f"A live bond, in kB: {stored / 1000:.1f} in the stores, {bus / 1000:.1f} on the bus, {text / 1000:.1f} of text"
    )
    table.add(
        "kB in the stores beyond a bond's text",
        f"{stored / 1000:.1f}",
        f"{text / 1000:.1f}",
        (stored - text) / 1000,
        at_most=15,
    )


async def cost_of_renewals(documents=20, rounds=72):
    """Two days of renewals, twice, in one process with a simulated clock. The first time fills the pages."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patches:
        init_home(home := Home(folder))
        change_settings(home, history_days=2)
        cut_waits_short(patches)
        async with Opa(programs.find(programs.OPA, print).path) as opa, aclosing(AgingHome(home, opa)) as site:
            patches.setattr(time, "time", lambda: site.now)
            await site.start()
            await site.advance(0)
            latest = [await site.live(*prose(20), title=f"{n}.md") for n in range(documents)]
            for _ in range(2):
                before = site.stored_bytes(), bytes_in(home.state_folder.glob("archive/*/*"))
                for _ in range(rounds):
                    await site.advance(2400)
                    latest = [(await renew_edition(site.service, each)).bond_id for each in latest]
                full = site.stored_bytes()
                for _ in range(2):
                    await site.advance(3 * DAY)
            archives = bytes_in(home.state_folder.glob("archive/*/*"))
            added = full - before[0], site.stored_bytes() - before[0], archives - before[1]
    new, kept, archived = (each / documents / rounds for each in added)
    print(f"A renewal adds {new:.0f} bytes to the stores. Pruned, it keeps {kept:.0f}, and {archived:.0f} in archives")


async def levelling(table, bonds, per_second, history_seconds):
    async with running_rig(with_short_times(history_seconds)) as rig:
        await shorten_deliveries(rig.home)
        first, _ = await rig.release()
        checkpoint, start = await rig.people.operator.checkpoint(), sample(rig)
        samples, failed = await load(rig, bonds, per_second)
        assert (await rig.people.operator.export(first)).records
        await asyncio.sleep(1.2 * history_seconds + LEASE_SECONDS + WINDOW_SECONDS + 10)
        rest = sample(rig)
        assert not (await rig.people.operator.verify_trail(checkpoint)).faults
    for name in ("disk", "stores", "memory"):
        half, whole = (
            statistics.median(each[name] for each in samples[end - SAMPLES_PER_FIGURE : end])
            for end in (SAMPLES // 2, SAMPLES)
        )
        second, earlier = whole - half, half - start[name]
        table.add(
            f"MB of {name}, second half and first",
            f"{second / 1e6:.1f}",
            f"{earlier / 1e6:.1f}",
            second / earlier,
            at_most=0.1,
        )
    kept, archived = ((rest[name] - start[name]) / rig.count for name in ("stores", "archives"))
    print(f"A pruned bond keeps {kept:.0f} bytes in the stores, and {archived:.0f} in archives; {len(failed)} failed")
    return {"samples": [start, *samples, rest], "failed": len(failed)}


async def main(bonds, per_second, history_seconds):
    table = Table()
    await cost_before_pruning(table)
    await cost_of_renewals()
    table.save("bench-retention.json", **await levelling(table, bonds, per_second, history_seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bonds", type=int, default=100_000)
    parser.add_argument("--per-second", type=float, default=40)
    parser.add_argument("--history-seconds", type=float, default=600)
    asyncio.run(main(**vars(parser.parse_args())))
