"""What does PostgreSQL cost against SQLite, and how soon does a standby take over? Two homes take turns."""

import asyncio
import signal
import statistics
import subprocess
import time
from collections import defaultdict
from functools import partial

import psutil

from benchmarks.rig import Times, cpu_seconds, running_rig, timed
from benchmarks.table import Table
from bondgate import Unavailable
from bondgate_apps.shared.launch import worker_command
from bondgate_contracts.wire.health import GetHealth
from bondgate_deploy.homes.stores import stores_of
from bondgate_workers.storage.postgres.login import role_of
from support.deployment import eventually
from support.postgres import Postgres
from support.stores import move_to_postgres

THROUGHPUT_MIN = 0.6
TAKEOVER_SECONDS_MAX = 5
SCHEMA_BYTES = (
    "SELECT SUM(pg_total_relation_size(oid)) FROM pg_class"
    " WHERE relkind = 'r' AND relname != 'outbox' AND relnamespace = %s::regnamespace"
)
ROUNDS, BONDS_PER_ROUND, READS_PER_ROUND = 5, 400, 1000


async def read_rate(rig, bond, reads=READS_PER_ROUND, at_once=16):
    """Reads a second, until the auditor has their events too."""
    turns, started = iter(range(reads)), time.perf_counter()

    async def keep_going(session):
        for _ in turns:
            await rig.people.gateway.read(bond, session=session)

    await asyncio.gather(*(keep_going(f"s{n}") for n in range(at_once)))
    await rig.people.operator.status(bond)
    return reads / (time.perf_counter() - started)


async def compare(table, on_postgres, on_sqlite):
    seen = {on_postgres: defaultdict(list), on_sqlite: defaultdict(list)}
    for rig in seen:
        await rig.flood(100)
    for n in range(ROUNDS):
        for rig in list(seen)[:: 1 if n % 2 else -1]:
            seen[rig]["Bonds a second"].append(await rig.flood(BONDS_PER_ROUND))
            for _ in range(20):
                await asyncio.sleep(0.03)  # The auditor finishes with the last bond.
                bond, took = await rig.release()
                seen[rig]["Approval to live"].append(took)
                await asyncio.sleep(0.03)
                seen[rig]["Read"].append(await timed(rig.people.gateway.read(bond)))
            seen[rig]["Reads a second"].append(await read_rate(rig, bond))
    for measure in ("Bonds a second", "Reads a second"):
        ours, beside = (statistics.median(each[measure]) for each in seen.values())
        table.add(measure, f"{ours:.0f}", f"{beside:.0f}", ours / beside, at_least=THROUGHPUT_MIN)
    for measure in ("Approval to live", "Read"):
        ours, beside = (Times.of([each[measure]]) for each in seen.values())
        table.add(measure, ours, beside, ours.p50 / beside.p50)


async def costs(rig, server):
    """Print what one bond and one read cost each part, from which docs/speed.md works."""
    parts = {
        name: [psutil.Process(part.pid)] for name, part in (await rig.people.operator.health()).items() if part.pid
    }
    parts["nats-server"] = [each for each in rig.processes() if each.name() == "nats-server"]
    parts["postgres"] = server.processes()

    def counters():
        cpu = {f"ms of {name}": cpu_seconds(each) * 1000 for name, each in parts.items()}
        with server.superuser() as db:
            db.execute("VACUUM")
            stored = {
                f"kB in {each.name}": db.execute(SCHEMA_BYTES, [f'"{role_of(rig.home, each.name)}"']).fetchone()[0]
                for each, _ in stores_of(rig.home)
            }
            stored["kB of WAL"] = db.execute("SELECT pg_current_wal_lsn() - '0/0'").fetchone()[0]
        return cpu | {name: float(size) / 1000 for name, size in stored.items()}

    bond, _ = await rig.release()
    for what, count, work in (("bond", 2000, rig.flood), ("read", 5000, partial(read_rate, rig, bond))):
        before = counters()
        await work(count)
        await asyncio.sleep(2)
        added = ", ".join(f"{(now - before[name]) / count:.2f} {name}" for name, now in counters().items())
        print(f"One {what}: {added}", flush=True)


async def takeover(rig, name, how):
    """Return the time from a signal to the leader until another copy answers that it is ready."""
    operator = rig.people.operator

    async def health(seconds=2.5):
        try:
            return await operator._ask(name, GetHealth(), seconds)
        except Unavailable:
            return {}

    async def has_standby():
        return f"{name}/standby-1" in (parts := await health()) and parts[name]

    leader, started = psutil.Process((await eventually(has_standby, 60)).pid), time.perf_counter()
    leader.send_signal(how)
    try:
        while not ((part := (await health(0.2)).get(name)) and part.ready and part.pid != leader.pid):
            await asyncio.sleep(0.02)
        return time.perf_counter() - started
    finally:
        if how == signal.SIGSTOP:
            leader.resume()


async def takeovers(table, rig):
    for worker, _ in stores_of(rig.home):
        with subprocess.Popen(worker_command(worker.name, rig.home.path), stderr=subprocess.DEVNULL) as standby:
            try:  # Twice paused, the copy that `up` restarts leads again, and is the one to be killed.
                paused = max([await takeover(rig, worker.name, signal.SIGSTOP) for _ in range(2)])
                killed = await takeover(rig, worker.name, signal.SIGKILL)
            finally:
                standby.terminate()
        shown = f"Seconds to replace {worker.name}: paused, killed"
        table.add(shown, f"{paused:.1f}", f"{killed:.1f}", max(paused, killed), at_most=TAKEOVER_SECONDS_MAX)


async def main():
    table = Table()
    with Postgres() as server:
        async with running_rig(partial(move_to_postgres, url=server.url)) as on_postgres:
            async with running_rig() as on_sqlite:
                await compare(table, on_postgres, on_sqlite)
            await costs(on_postgres, server)
            await takeovers(table, on_postgres)
    table.save("bench-postgres.json")


if __name__ == "__main__":
    asyncio.run(main())
