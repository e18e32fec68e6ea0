"""A default home under `bondgate up`, and the load that the benchmarks put on it."""

import asyncio
import random
import statistics
import tempfile
import time
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from bondgate import Unavailable
from bondgate.calls.answers import fetch
from bondgate.home import Home
from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.queries import Approve, ListLive
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.processes import control
from bondgate_deploy.programs import programs
from support.commands import process
from support.deployment import People

SENTENCES = [
    "The {a} service began to return errors at {n}:{m}, shortly after release {k} reached the second region.",
    "Its connection pool had been cut from {k} to {n}, so requests queued behind slow queries from {b}.",
    "Latency at the {n}th percentile rose to {k} ms, while the {a} cache kept its usual hit rate.",
    "Rolling {b} back restored it within {m} minutes, and no stored order was lost or charged twice.",
    "The team that owns {a} will add an alert on pool saturation before the next planned deployment.",
    "A backup of the {b} database runs until {n}:{m}, and must not be interrupted by a failover.",
]
NAMES = ["checkout", "billing", "search", "catalogue", "shipping", "accounts", "reporting", "inventory"]
_random = random.Random(1)


def prose(count):
    """Items of about 300 characters."""

    def sentence(form):
        a, b = _random.sample(NAMES, 2)
        return form.format(a=a, b=b, n=_random.randint(10, 23), m=_random.randint(10, 59), k=_random.randint(100, 999))

    texts = (" ".join(map(sentence, _random.sample(SENTENCES, 3))) for _ in range(count))
    return [Item(f"item-{n}", "fact", "general", ["technical"], text) for n, text in enumerate(texts)]


@dataclass
class Times:
    """The median over three runs of each run's p50 and p99, in seconds."""

    p50: float
    p99: float

    @classmethod
    def of(cls, runs):
        ranked = [sorted(run) for run in runs]
        return cls(*(statistics.median(run[int(share * len(run))] for run in ranked) for share in (0.5, 0.99)))

    def __str__(self):
        return f"{self.p50 * 1000:.3g} ms (p99 {self.p99 * 1000:.3g})" if self.p50 < 1 else f"{self.p50:.3g} s"


async def timed(work):
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def sampled(measure, count):
    await measure()
    return Times.of([[await measure() for _ in range(count)] for _ in range(3)])


def clocked(call, count):
    def once():
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    return Times.of([[once() for _ in range(count)] for _ in range(3)])


def cpu_seconds(processes):
    """From the scheduler, since the usual figures come in ticks of 10 ms."""
    stats = [stat for each in processes for stat in Path(f"/proc/{each.pid}/task").glob("*/schedstat")]
    return sum(int(stat.read_text().split()[0]) for stat in stats) / 1e9


class Rig:
    """A bond counts as live when a gateway that waits on the receiver hears of it, one hop after the commit."""

    def __init__(self, home, people):
        self.home, self.people, self.count, self.cursor = home, people, 0, 0
        self._arrivals = {}

    def start(self):
        self._watching = asyncio.create_task(self._watch())

    def stop(self):
        self._watching.cancel()

    async def _watch(self):
        gateway = self.people.gateway
        while True:
            try:
                page = await gateway._ask("receiver-1", ListLive(gateway.model_session(), self.cursor, 5), 20)
            except Unavailable:
                await asyncio.sleep(0.1)
                continue
            self.cursor = page.cursor
            for row in page.rows:
                if arrival := self._arrivals.pop(row.bond_id, None):
                    arrival.set_result(time.perf_counter())

    async def release(self, size=10):
        """Submit, fetch as an operator, and approve. Returns the bond, and the time from approval to live."""
        operator = self.people.operator
        bond = await self.people.submit(*prose(size))
        held = (await fetch(operator, bond)).held
        digest = self.home.policy("starter").digest
        approval = Approval("operator-1", held.candidate.manifest.digest, int(time.time()), digest, list(range(size)))
        query = Approve(bond, operator._identity.sign(approval))
        self._arrivals[bond] = arrival = asyncio.get_running_loop().create_future()
        started = time.perf_counter()
        await operator._ask("reviewer", query)
        async with asyncio.timeout(60):
            took = await arrival - started
        self.count += 1
        return bond, took

    async def latency(self, size, count):
        async def once():
            await asyncio.sleep(0.01)  # The auditor finishes with the last bond.
            return (await self.release(size))[1]

        return await sampled(once, count)

    async def flood(self, bonds, at_once=96):
        """Bonds a second, until the auditor has their events too."""
        turns, started = iter(range(bonds)), time.perf_counter()

        async def keep_going():
            return [(await self.release())[0] for _ in turns]

        released = await asyncio.gather(*(keep_going() for _ in range(at_once)))
        await self.people.operator.wait(released[0][-1])
        return bonds / (time.perf_counter() - started)

    async def paced(self, per_second, seconds):
        """Arrivals are evenly spaced, whether or not earlier bonds are done."""
        started, releases = time.perf_counter(), []
        for n in range(int(per_second * seconds)):
            await asyncio.sleep(started + n / per_second - time.perf_counter())
            releases.append(asyncio.create_task(self.release()))
        return [took for _, took in await asyncio.gather(*releases)]

    def processes(self):
        supervisor = psutil.Process(control.holder(control.lock_file(self.home)))
        return [supervisor, *supervisor.children(recursive=True)]

    def megabytes(self):
        """Resident, and with each shared page counted once."""
        held = [each.memory_full_info() for each in self.processes()]
        return sum(each.rss for each in held) / 1e6, sum(each.pss for each in held) / 1e6


@asynccontextmanager
async def running_rig(prepare=None):
    """`prepare` may change the new home before it starts."""
    nats = programs.find(programs.NATS_SERVER, print)
    if nats.version < programs.DEPENDABLE_NATS:
        raise SystemExit("this nats-server cannot sync every write, so its figures would flatter")
    with tempfile.TemporaryDirectory(prefix="bondgate-bench-") as folder:
        home = Home(folder)
        if prepare:
            init_home(home)
            prepare(home)
        try:
            process("up", "--detach", "--home", folder).ok
            async with aclosing(People(home)) as people:
                (rig := Rig(home, people)).start()
                try:
                    yield rig
                finally:
                    rig.stop()
        finally:
            control.stop(home)
