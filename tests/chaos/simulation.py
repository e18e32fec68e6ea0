"""Real workers and clients in one process, on a bus and clocks that a test moves by hand.

Stores, signatures and OPA are real. Nothing happens between two calls, so a seed always gives the same order.
"""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from bondgate import Gate, Refused, Unavailable
from bondgate_contracts.bonds.revocation import LogStatus
from bondgate_contracts.identity.signatures import Verified, receive
from bondgate_workers.authorizer import Authorizer
from bondgate_workers.policy_filter import PolicyFilter
from bondgate_workers.receiver import Receiver
from bondgate_workers.reviewer import Reviewer
from bondgate_workers.revocation import RevocationWorker
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.signer import Signer
from bondgate_workers.support.changes import Changes
from support.stores import use_chosen_store

WORKERS = {
    "reviewer": Reviewer,
    "policy-filter": PolicyFilter,
    "signer": Signer,
    "receiver-1": Receiver,
    "revocation": RevocationWorker,
    "authorizer": Authorizer,
}
# By the second part of a subject. There is no auditor, since it gates nothing.
READERS = {
    "candidate": "reviewer",
    "reviewed": "policy-filter",
    "cleared": "signer",
    "delivery": "receiver-1",
    "revoke": "revocation",
}


@dataclass(eq=False)
class Waiting:
    """A message in a stream."""

    reader: str
    received: Verified

    @property
    def message(self):
        return self.received.message


class Killed(Exception):
    """A client has died."""


def cut_waits_short(monkeypatch):
    """Nothing else runs while a worker waits for a change, so have each wait run out at once."""
    until, watch = Changes.until, Changes.watch
    monkeypatch.setattr(Changes, "until", lambda changes, condition, _seconds: until(changes, condition, 0))
    monkeypatch.setattr(Changes, "watch", lambda changes, look, done, _seconds: watch(changes, look, done, 0))


async def start_alone(worker):
    """Start a worker without its loop. The session of its last copy may take a moment to end."""
    while not await worker.database.try_to_lead():
        await asyncio.sleep(0.01)
    await worker.start()


class Connection:
    """Stands in for one participant's `Bus`."""

    def __init__(self, simulation, name):
        self.simulation, self.name = simulation, name
        self.before_next = {}
        """By the name of a query's or a message's class: what happens just before the next one is sent."""

    async def ask(self, worker, query, timeout=None):
        await self._interrupt(query)
        return await self.simulation.ask(self.name, worker, query)

    async def send(self, message):
        await self._interrupt(message)
        await self.store(message.subject, self.simulation.home.identity(self.name).encode(message))
        if message.subject.startswith("bondgate.revoke."):
            raise Killed(message)

    async def store(self, subject, data):
        if reader := READERS.get(subject.split(".")[1]):
            received = self.simulation.workers[reader].receive(data, time.time())
            self.simulation.waiting.append(Waiting(reader, received))
            self.simulation.on_stored(received.message)

    async def publish(self, _subject, data):
        self.simulation.statuses.append(receive(data, LogStatus, self.simulation.home.trust()).message)

    async def aclose(self):
        pass

    async def _interrupt(self, sent):
        if happening := self.before_next.pop(type(sent).__name__, None):
            await happening()


@dataclass
class Consumer:
    """Stands in for one worker's `PullConsumer`. As after a lost connection, `catch_up` misses what waits."""

    simulation: "Simulation"
    name: str

    async def catch_up(self):
        pass

    async def backlog(self):
        return 0, 0

    async def wait_until_drained(self):
        return not any(each.reader == self.name for each in self.simulation.waiting)


class Simulation:
    """Every client that sends to the revocation worker's stream is killed as soon as the stream has the message."""

    def __init__(self, home, opa, random, on_stored, on_taken):
        self.home, self.opa, self.random, self.on_stored, self.on_taken = home, opa, random, on_stored, on_taken
        use_chosen_store(home)
        self.now, self.errors = int(time.time()), Counter()  # The true time, and each worker's distance from it.
        self.workers, self.waiting, self.statuses = {}, [], []
        self.loss = 0
        """The share of acknowledgements, and of the revocation worker's requests and replies, that are lost."""
        self.unanswered = ()
        """The classes of the queries that reach nobody."""

    async def start(self):
        for name in WORKERS:
            await self.restart(name)

    async def aclose(self):
        for worker in self.workers.values():
            await worker.store.close()

    def gate(self, name):
        gate = Gate(self.home, name)
        gate._bus = Connection(self, name)
        return gate

    async def restart(self, name):
        """The worker loses all that it has not committed."""
        if name in self.workers:
            await self.workers[name].store.close()
        config = WorkerConfig(self.home, name, lambda: None, lambda: self.now + self.errors[name], 0)
        self.workers[name] = worker = WORKERS[name](config)
        worker.bus, worker.opa, worker.consumers = Connection(self, name), self.opa, [Consumer(self, name)]
        await start_alone(worker)

    async def ask(self, asker, worker, query):
        is_lost = "revocation" in (asker, worker) and self.random.random() < self.loss
        arrives = not isinstance(query, self.unanswered) and (not is_lost or self.random.random() < 0.5)
        if worker in self.workers and arrives:
            self.on_stored(query)
            answer = await self.workers[worker].handlers()[type(query)](query, self.home.participant(asker))
            if not is_lost:
                return answer
        raise Unavailable(worker, f"{worker} does not answer")

    async def deliver(self, waiting):
        """Hand over one of `waiting`. It stays in its stream until the worker's acknowledgement arrives."""
        worker = self.workers[waiting.reader]
        try:
            with suppress(Refused):
                await worker.handle(waiting.received)
        except Unavailable:
            return
        await self._let_orders_run()
        self.on_taken(waiting.message)
        if worker.schema is None:
            await self.publish(worker.name)
        if self.random.random() >= self.loss:
            self.waiting.remove(waiting)

    async def publish(self, name):
        worker = self.workers[name]
        while len(worker.store.outbox):
            await worker.store.outbox.publish(worker.bus)

    async def tick(self, name):
        await self.workers[name].tick()
        await self._let_orders_run()

    async def announce(self, status, name):
        worker = self.workers[name]
        await worker.revocations.apply(status)
        with suppress(Unavailable):
            await worker.revocations.catch_up(worker.bus, status.length)

    def log_length(self, name):
        return len(self.workers[name].revocations.log.entries)

    async def _let_orders_run(self):
        while running := self.workers["revocation"]._orders._running:
            await asyncio.gather(*running.values())
            await asyncio.sleep(0)
