"""`make chaos`: chains of bonds, recalls and redemptions, while processes are killed, paused and restarted."""

import argparse
import asyncio
import random
import tempfile
import time
from collections import Counter
from contextlib import aclosing, nullcontext, suppress
from pathlib import Path

from bondgate_contracts.wire.health import GetProgress
from chaos import checker, load
from chaos.faults import MAX_AGE, PAUSE_SECONDS_MAX_WITH_STANDBYS, WITHOUT, Site
from support.deployment import People, eventually
from support.postgres import Postgres

HISTORY_SECONDS = 3


async def run(folder, seed, bonds, *, cluster=False, postgres=False, without=None, pause=1.0, clients=16):
    """Returns the number of faults, a count of what the clients did, and the violations."""
    with (
        Postgres() if postgres else nullcontext() as server,
        Site(folder, cluster=cluster, postgres=server, without=without, history_days=HISTORY_SECONDS / 86_400) as site,
    ):
        await asyncio.to_thread(site.wait_ready)
        async with aclosing(People(site.home)) as people:
            await people.operator.put_policy(load.ACTIONS)  # So that the checkpoint covers a record.
            first_checkpoint = await people.operator.checkpoint()
            striking = asyncio.create_task(strike(site, cluster, seed, pause))
            try:
                history = await load.push(people, bonds, random.Random(seed), clients)
            finally:
                striking.cancel()
                with suppress(asyncio.CancelledError):
                    await striking
            await asyncio.to_thread(site.wait_ready)
            await eventually(site.is_followed, 90)
            violations = await violations_in(people, history, 15 if without else 60, site.home_of, first_checkpoint)
            bugs = [
                f"{path.name}: internal error" for path in folder.glob("*.log") if "internal error" in path.read_text()
            ]
            terms = {"leaders' terms": site.terms()} if postgres else {}
            return site.faults, {**load.summary(history), **pruning_in(site.home), **terms}, [*violations, *bugs]


def pruning_in(home):
    counts = {
        "trail archives": len(home.archive_files("auditor")),
        "bonds pruned by the reviewer": len(checker.column(home, "reviewer", "SELECT 1 FROM pruned")),
    }
    return {what: count for what, count in counts.items() if count}


async def violations_in(people, history, seconds=60, home_of=None, checkpoint=None):
    """Give the workers time to finish, and then check the stores and the trail against what the clients were told."""

    async def trail_is_complete():
        await load.retry(lambda: people.operator._ask("reviewer", GetProgress()))
        return not (await load.retry(lambda: people.operator.exposure(history[0].bond))).unconfirmed

    def found():
        return list(checker.violations(history, home_of or (lambda _: people.home), MAX_AGE))

    try:
        await eventually(trail_is_complete, 90)
    except AssertionError:
        return ["the trail: it lacks events that a worker has committed", *found()]
    with suppress(AssertionError):  # A message that a killed worker held comes again after five seconds.
        await eventually(lambda: not found(), seconds)
    archives = people.home.archive_files("auditor")
    report = await load.retry(lambda: people.operator.verify_trail(checkpoint, archives=archives))
    return [*found(), *(fault.problem for fault in report.faults)]


async def strike(site, cluster, seed, pause):
    await asyncio.to_thread(site.change_trust)
    if cluster:  # Even the shortest run loses a leader.
        await asyncio.sleep(0.5)
        await site.strike("leader", True, 2)
    if site.postgres:  # And a paused leader's place is taken.
        await site.pause_leading("revocation", PAUSE_SECONDS_MAX_WITH_STANDBYS)
        await site.strike("postgres", True, 0.5)
    await site.strike_forever(random.Random(seed), pause)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--bonds", type=int, default=1000)
    parser.add_argument("--cluster", action="store_true", help="three nodes, two filters and two signers")
    parser.add_argument("--postgres", action="store_true", help="stores in PostgreSQL, and two of each worker")
    parser.add_argument("--pause", type=float, default=1.0, help="the mean time between faults, in seconds")
    parser.add_argument("--clients", type=int, default=16, help="how many chains of bonds are under way at once")
    for part in WITHOUT:
        advice = f"remove a worker's {part}, to see the run fail"
        parser.add_argument(f"--without-{part}", dest="without", action="store_const", const=part, help=advice)
    options, started = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="bondgate-chaos-") as folder:
        faults, done, violations = asyncio.run(run(Path(folder), **vars(options)))
    print(", ".join(f"{what}: {count}" for what, count in sorted(done.items())))
    for problem, count in Counter(each.partition(": ")[2] or each for each in violations).most_common(20):
        print(f"{count} x {problem}; the first is {next(each for each in violations if each.endswith(problem))[:36]}")
    print(f"{options.bonds} bonds, {faults} faults, {time.monotonic() - started:.0f} s: {len(violations)} violations")
    raise SystemExit(bool(violations))


if __name__ == "__main__":
    main()
