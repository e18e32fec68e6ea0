"""A home with real processes, each of which a test can stop and start."""

import asyncio
import inspect
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager, suppress

import psutil
from mcp import Client, StdioServerParameters

from bondgate import Gate
from bondgate.bus.courier import deliver_changes
from bondgate.home import Home, journal
from bondgate.home.edits import change_settings, note_edits
from bondgate_apps.shared.launch import bondgate_command
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.identity.trust import WORKERS
from bondgate_deploy.processes import control
from support.commands import cli
from support.forks import ForkedWorker
from support.relay import Relay
from support.samples import item, unwrapped
from support.stores import stored_bytes, use_chosen_store


async def eventually(look, seconds=30):
    """Call `look` until it returns a true value, and return that value. It may be a coroutine function."""
    started = time.monotonic()
    while True:
        seen = look()
        if seen := await seen if inspect.isawaitable(seen) else seen:
            return seen
        waited = time.monotonic() - started
        assert waited < seconds, f"still {seen!r} after {seconds} s"
        await asyncio.sleep(min(0.03 + waited / 8, 0.3))  # A long wait leaves the CPU to the other tests.


def processes_of(path):
    """Every live process whose command line names `path`, or something inside it. A longer name does not count."""
    named = re.compile(re.escape(str(path)) + r"(?![\w-])")
    return [
        each
        for each in psutil.process_iter(["cmdline", "status"])
        if named.search(" ".join(each.info["cmdline"] or ())) and each.info["status"] != psutil.STATUS_ZOMBIE
    ]


class Deployment:
    """A running home. `up` runs only the bus; this object starts the workers, so a stopped one stays stopped."""

    def __init__(self, path):
        self.home = Home(path)
        self.logs = path.parent / f"{path.name}-logs"
        self.logs.mkdir()
        self.processes = {}

    @property
    def workers(self):
        return [each.name for each in self.home.trust().having(*WORKERS)]

    def __enter__(self):
        use_chosen_store(self.home)
        self._spawn(
            "up", bondgate_command("up", "--home", self.home.path, *(f"--without={name}" for name in self.workers))
        )
        return self

    def __exit__(self, *_):
        for name in reversed(list(self.processes)):
            self.stop(name, signal.SIGTERM)

    def start(self, name, home=None):
        self.processes[name] = ForkedWorker(name, home or self.home.path, self.logs / name)

    def start_copy(self, name, home=None):
        """Start a second process of a worker. It goes by the name `second NAME`."""
        self.processes[f"second {name}"] = ForkedWorker(name, home or self.home.path, self.logs / f"second {name}")

    def stop(self, name, how=signal.SIGKILL):
        child = self.processes.pop(name)
        child.send_signal(how)
        child.send_signal(signal.SIGCONT)
        child.wait(30)

    async def ready(self):
        """Start what is not running, and wait for every part."""
        for name in self.workers:
            if name not in self.processes:
                self.start(name)
        parts = await control.wait_for_health(self.home, lambda parts: not control.not_ready(parts), 90)
        assert not control.not_ready(parts)
        return parts

    async def settled(self):
        """Wait until the trail has every change of the home so far, so that none turns up in the middle of a test."""
        note_edits(self.home)

        async def is_reported():
            await deliver_changes(self.home)
            return not journal.queued_files(self.home)

        if journal.queued_files(self.home):
            await eventually(is_reported)

    @asynccontextmanager
    async def stopped(self, *names, how=signal.SIGKILL):
        for name in names:
            self.stop(name, how)
        yield
        await self.ready()

    @asynccontextmanager
    async def with_settings(self, name, **settings):
        """Restart one worker with changed settings, and restore them afterwards."""
        before = self.home.settings_file.read_bytes()
        async with self.stopped(name, how=signal.SIGTERM):  # A message that a killed one held comes again late.
            change_settings(self.home, **settings)
        try:
            yield
        finally:
            async with self.stopped(name):
                self.home.settings_file.write_bytes(before)
                change_settings(self.home)

    @asynccontextmanager
    async def without_revocation_worker(self):
        """Stop the revocation worker, and have the reviewer go on however long the test takes."""
        async with self.with_settings("reviewer", revocation_max_age=3600), self.stopped("revocation"):
            yield

    @asynccontextmanager
    async def relayed(self):
        """Yield a TCP relay to the bus, and a copy of this home that connects through it."""
        twin = Home(tempfile.mkdtemp(dir=self.home.path.parent))
        for entry in self.home.path.iterdir():
            (shutil.copy if entry == self.home.settings_file else os.symlink)(entry, twin.path / entry.name)
        async with Relay(int(self.home.settings.bus.rpartition(":")[2])) as relay:
            change_settings(twin, bus=f"nats://127.0.0.1:{relay.port}")
            yield relay, twin

    @asynccontextmanager
    async def tapped(self, name):
        """Restart one worker behind a relay, so that a test can watch or cut its connection to the bus."""
        async with self.relayed() as (relay, twin):
            self.stop(name)
            self.start(name, twin.path)
            try:
                await self.ready()
                yield relay
            finally:
                self.stop(name)
        await self.ready()

    @contextmanager
    def paused(self, pid):
        psutil.Process(pid).suspend()
        try:
            yield
        finally:
            psutil.Process(pid).resume()

    def cli(self, *arguments, **options):
        return cli(*arguments, "--home", self.home.path, **options)

    def json(self, *arguments, **options):
        return self.cli(*arguments, "--json", **options)

    def mcp(self, *arguments, **options):
        program, *rest = bondgate_command("mcp", "--home", self.home.path, *arguments)
        return Client(StdioServerParameters(command=program, args=rest), **options)

    def all_logs(self):
        return "".join(path.read_text() for path in self.logs.iterdir())

    def store_holds(self, worker, text):
        """Whether a worker's files hold this text anywhere, also in base64."""
        return text.encode() in unwrapped(stored_bytes(self.home, worker))

    def _spawn(self, name, command):
        with (self.logs / name).open("ab") as log:
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log)


class People:
    """A `Gate` for each participant, by name, and shortcuts that submit, approve and release a bond."""

    def __init__(self, home):
        self.home = home
        self._gates = {}

    def __getitem__(self, name):
        if name not in self._gates:
            self._gates[name] = Gate(self.home, name)
        return self._gates[name]

    service = property(lambda self: self["service-1"])
    operator = property(lambda self: self["operator-1"])
    gateway = property(lambda self: self["gateway-1"])
    executor = property(lambda self: self["executor-1"])

    async def submit(self, *items, policy_id="starter", **options):
        return await self.service.submit(items or [item()], policy_id=policy_id, **options)

    async def approved(self, *items, **options):
        bond = await self.submit(*items, **options)
        await self.operator.approve(bond, "all")
        return bond

    async def live(self, *items, **options):
        bond = await self.approved(*items, **options)
        status = await self.service.wait(bond, 30)
        assert status.state == "live", status
        return bond

    async def live_at_vendor(self, *items, **options):
        """The shared home's policy `vendor` needs two operators, and goes to receiver-2."""
        bond = await self.approved(*items, policy_id="vendor", **options)
        await self["operator-2"].approve(bond, "all")
        await self.live_at(bond, "receiver-2")
        return bond

    async def reaches(self, bond, state):
        async def look():
            with suppress(Unavailable):
                return (await self.operator.status(bond)).state == state

        await eventually(look)

    async def live_at(self, bond, *receivers):
        async def everywhere():
            status = await self.operator.status(bond)
            return all(status.receivers.get(name) == "live" for name in receivers)

        await eventually(everywhere)

    async def trail_end(self):
        """Return the index of the last record in the audit trail."""
        trail = await self.operator.audit_log(after=self.home.__dict__.setdefault("seen_of_trail", 0))
        self.home.seen_of_trail = trail[-1].index if trail else self.home.seen_of_trail
        return self.home.seen_of_trail

    async def event(self, after, kind, **wanted):
        """Wait for the first audit event of this kind after the index `after`, and return it."""

        async def look():
            events = [record.event for record in await self.operator.audit_log(after=after)]
            of_kind = [event for event in events if event.fact.kind == kind]
            return [event for event in of_kind if all(getattr(event, key) == wanted[key] for key in wanted)]

        return (await eventually(look))[0]

    async def aclose(self):
        for gate in self._gates.values():
            await gate.aclose()
