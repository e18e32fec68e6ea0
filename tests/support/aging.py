"""A whole home in one process, with an auditor, in which a test can let months pass."""

import sqlite3
import time
from contextlib import aclosing, asynccontextmanager, closing, suppress

from bondgate import Refused
from bondgate_contracts.wire.health import PROTOCOL_VERSION, GetProgress, GetVersion
from bondgate_workers.auditor import Auditor
from bondgate_workers.runtime.config import WorkerConfig
from chaos.simulation import WORKERS, Connection, Simulation, cut_waits_short, start_alone
from support.stores import run_sql, store_file

DAY = 86_400
STORES = ("reviewer", "receiver-1", "revocation", "authorizer", "auditor")


class _Prompt(Connection):
    """The workers finish with whatever a client sends or asks before its call returns."""

    async def send(self, message):
        await self.store(message.subject, self.simulation.home.identity(self.name).encode(message))
        await self.simulation.settle()

    async def ask(self, worker, query, timeout=None):
        if isinstance(query, GetProgress):
            return await self.simulation.workers[worker].progress(query, None)
        if isinstance(query, GetVersion):
            return PROTOCOL_VERSION
        try:
            return await self.simulation.ask(self.name, worker, query)
        finally:
            if self.name not in self.simulation.workers and worker != "auditor":
                await self.simulation.settle()

    async def publish(self, subject, data):
        await super().publish(subject, data)
        status = self.simulation.statuses.pop()
        for name in self.simulation.workers.keys() - {"revocation"}:
            await self.simulation.announce(status, name)

    async def store(self, subject, data):
        await super().store(subject, data)
        auditor = self.simulation.workers["auditor"]
        for each in auditor.unpack(data) if subject.split(".")[1] in ("event", "submitted") else ():
            self.simulation.events.append(received := auditor.receive(each, self.simulation.now))
            await auditor.handle(received)


class _NoLoss:
    def random(self):
        return 1


class AgingHome(Simulation):
    """`events` and `taken` have all that the auditor and the other workers were sent, for a test to replay."""

    def __init__(self, home, opa):
        self.events, self.taken = [], []
        super().__init__(home, opa, _NoLoss(), lambda message: None, lambda message: None)
        self.service, self.operator, self.gateway, self.executor = (
            self.gate(f"{role}-1") for role in ("service", "operator", "gateway", "executor")
        )

    async def start(self):
        for name in (*WORKERS, "auditor"):
            await self.restart(name)
        await self.settle()

    def gate(self, name):
        gate = super().gate(name)
        gate._bus = _Prompt(self, name)
        return gate

    async def restart(self, name):
        if name in WORKERS:
            await super().restart(name)
        else:
            if name in self.workers:
                await self.workers[name].store.close()
            self.workers[name] = auditor = Auditor(WorkerConfig(self.home, name, lambda: None, lambda: self.now, 0))
            auditor.consumers = []
            await start_alone(auditor)
        self.workers[name].bus = _Prompt(self, name)

    async def settle(self):
        while True:
            for name in self.workers:
                await self.publish(name)
            if self.waiting:
                self.taken.append(self.waiting[0])
                await self.deliver(self.waiting[0])
            elif not any(len(each.store.outbox) for each in self.workers.values()):
                return

    async def advance(self, seconds):
        """Let time pass, and then let every worker do its periodic work and its pruning."""
        self.now += seconds
        for name in ("revocation", *self.workers):  # Its status confirms the time to the others.
            await self.tick(name)
        await self.settle()
        for name in STORES:
            await self.workers[name].retention.run()

    async def live(self, *items, **options):
        bond = await self.service.submit(items, **options)
        with suppress(Refused):  # A standing approval may have released it.
            await self.operator.approve(bond, "all")
        assert (await self.operator.status(bond)).state == "live"
        return bond

    def count(self, store, table):
        return run_sql(self.home, store, f"SELECT COUNT(*) FROM {table}")[0][0]

    def stored_bytes(self):
        """The size of the stores, with what their write-ahead logs hold."""
        total = 0
        for store in STORES:
            with store_file(self.home, store) as path, closing(sqlite3.connect(path)) as db:
                total += db.execute(
                    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                ).fetchone()[0]
        return total


@asynccontextmanager
async def started(home, opa, monkeypatch):
    """Start an `AgingHome`, and give this process its clock."""
    cut_waits_short(monkeypatch)
    async with aclosing(AgingHome(home, opa)) as site:
        monkeypatch.setattr(time, "time", lambda: site.now)
        await site.start()
        await site.advance(0)
        yield site
