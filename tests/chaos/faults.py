"""A home on a bus that `deploy render` configured, a receiver that follows it, and the faults injected into them."""

import asyncio
import signal
import subprocess
import sys
from contextlib import suppress

import nats.errors
import psutil

from bondgate.home import Home
from bondgate.home.edits import change_settings, editing_trust, entry_of, locked_for_change
from bondgate_apps.shared.launch import worker_command
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.identity.trust import WORKERS
from bondgate_deploy.bus.topology import admin_bus
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.homes.split import split
from bondgate_deploy.programs import programs
from bondgate_workers.storage.postgres.login import LEADER_LOCK
from support.commands import cli
from support.programs import free_ports
from support.samples import ROOT, word
from support.stores import move_to_postgres, run_sql

MAX_AGE = 4
STATEFUL = ["reviewer", "receiver-1", "revocation", "authorizer", "auditor"]
# Long enough for a standby to take over from a paused leader.
PAUSE_SECONDS_MAX_WITH_STANDBYS = 6
# To show that the checker notices, one worker can run without a part of its code.
WITHOUT = {
    # A receiver that takes the signer's word for what operators approved.
    "check": (["receiver-1"], "bondgate_contracts.bonds.delivery.require_disclosed", "None"),
    # A revocation worker that finds no descendants.
    "cascade": (["revocation"], "bondgate_workers.revocation.tables.edges.descendants", "asyncio.sleep(0, [])"),
    # A standby that takes over from a silent leader, and leaves that leader its session.
    "fence": (
        STATEFUL,
        "bondgate_workers.storage.postgres.leadership.PostgresDatabase._take_lock",
        "unfenced(*arguments)",
    ),
}
LEADING = (
    "SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)"
    f" WHERE locktype = 'advisory' AND classid = {LEADER_LOCK} AND usename = current_user"
)
PATCHED_WORKER = """
import asyncio, sys
from unittest.mock import patch
from bondgate.home import Home
from bondgate_apps.worker import process
from chaos.no_fence import unfenced
with patch("{function}", lambda *arguments: {result}):
    process.run(Home(sys.argv[2]), sys.argv[1])
"""


class Site:
    def __init__(self, folder, *, cluster, postgres=None, without=None, **settings):
        """With `postgres`, a running server, every worker runs twice, and the server is among the victims."""
        self.postgres = postgres
        self.home, self.folder, self.faults, self.running = Home(folder / "home"), folder, 0, {}
        init_home(self.home)
        change_settings(self.home, revocation_max_age=MAX_AGE, **settings)
        if postgres:
            move_to_postgres(self.home, postgres.url)
        ports, count = free_ports(6), 3 if cluster else 1
        options = [f"--url=nats://127.0.0.1:{port}" for port in ports[:count]]
        options += [f"--route=127.0.0.1:{port}" for port in ports[3 : 3 + count]]
        files = cli("deploy", "render", "--out", folder / "bus", *options, "--home", self.home.path, "--json").ok.json
        self.home, nats = Home(self.home.path), programs.find(programs.NATS_SERVER, print).path
        self.commands = {f"nats-{n}": [nats, "--config", file] for n, file in enumerate(files["files"], 1)}
        self.commands |= {
            each.name: worker_command(each.name, self.home.path) for each in self.home.trust().having(*WORKERS)
        }
        self.follower = Home(folder / "follower")
        split(self.home, ["receiver-1"], self.follower, follow=True)
        self.commands["receiver-1"] = worker_command("receiver-1", self.follower.path)
        if without:
            names, function, result = WITHOUT[without]
            program = PATCHED_WORKER.format(function=function, result=result)
            self.commands |= {name: [sys.executable, "-c", program, name, self.home_of(name).path] for name in names}
        doubled = ["policy-filter", "signer"] * bool(cluster or postgres) + STATEFUL * bool(postgres)
        self.commands |= {f"second {name}": self.commands[name] for name in doubled}

    def home_of(self, name):
        return self.follower if name == "receiver-1" else self.home

    def __enter__(self):
        for name in self.commands:
            self.start(name)
        return self

    def __exit__(self, *_):
        for name in reversed(self.commands):
            self.running[name].send_signal(signal.SIGCONT)
            self.running[name].terminate()
            self.running[name].wait(30)

    def wait_ready(self):
        cli("deploy", "provision", "--wait", "90", "--home", self.home.path).ok
        cli("health", "--wait", "90", "--home", self.home.path).ok

    def start(self, name):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(self.commands[name], stdout=log, stderr=log, cwd=ROOT / "tests")

    async def strike_forever(self, random, pause):
        """Goes through every target in a random order, again and again. `leader` leads the stream of deliveries."""
        targets = [
            *self.commands,
            "opa of policy-filter",
            "opa of receiver-1",
            *["reload", "trust"] * 2,
            *["leader"] * 2 * ("nats-2" in self.commands),
            *["postgres"] * bool(self.postgres),
        ]
        while True:
            for target in random.sample(targets, len(targets)):
                await asyncio.sleep(random.uniform(0, 2 * pause))
                if target == "reload":
                    self.reload()
                elif target == "trust":
                    await asyncio.to_thread(self.change_trust)
                else:
                    kills = random.random() < 0.6 or target == "leader"
                    has_standby = self.postgres and target.removeprefix("second ") in STATEFUL
                    longest = PAUSE_SECONDS_MAX_WITH_STANDBYS if has_standby and not kills else 2
                    await self.strike(target, kills, random.uniform(0.1, longest))

    def change_trust(self):
        """Make a new version that ends no bond. The receiver follows, and serves nothing until it has that version."""
        with locked_for_change(home := Home(self.home.path)), editing_trust(home) as document:
            entry_of(document, "executor-1")["action_policies"] = ["ops", word()]

    def is_followed(self):
        return self.follower.listed() == self.home.listed()

    def reload(self):
        """As after a change of trust. A server that is not listening yet has no handler for it, and would die."""
        for name, server in self.running.items():
            if name.startswith("nats") and psutil.Process(server.pid).net_connections():
                server.send_signal(signal.SIGHUP)
        self.faults += 1

    async def strike(self, target, kills, seconds):
        if target == "postgres":
            await self.strike_postgres(kills, seconds)
            return
        name = await self.leader() if target == "leader" else target.removeprefix("opa of ")
        with suppress(psutil.Error, IndexError):
            victim = psutil.Process(self.running[name].pid)
            victim = victim.children()[0] if target.startswith("opa") else victim
            victim.kill() if kills else victim.suspend()
            self.faults += 1
            try:
                await asyncio.sleep(seconds)
            finally:
                if not kills:
                    victim.resume()
                elif not target.startswith("opa"):
                    self.running[name].wait()
                    self.start(name)

    async def strike_postgres(self, kills, seconds):
        self.faults += 1
        if not kills:
            await self.postgres.pause(seconds)
            return
        self.postgres.kill()
        try:
            await asyncio.sleep(seconds)
        finally:
            await asyncio.shield(asyncio.to_thread(self.postgres.start))

    async def pause_leading(self, name, seconds):
        """Pause whichever copy of a worker leads."""
        ((application,),) = run_sql(self.home_of(name), name, LEADING)
        copy = next(each for each in (name, f"second {name}") if str(self.running[each].pid) in application.split())
        await self.strike(copy, False, seconds)

    def terms(self):
        """How often a copy of a worker has taken the lead."""
        return sum(run_sql(self.home_of(name), name, "SELECT MAX(number) FROM terms")[0][0] for name in STATEFUL)

    async def leader(self):
        while True:
            bus = admin_bus(self.home)
            with suppress(Unavailable, TimeoutError, nats.errors.Error):
                if name := (
                    await (await bus.connection()).jetstream(timeout=1).stream_info("DELIVERIES")
                ).cluster.leader:
                    await bus.aclose()
                    return name
            await bus.aclose()
            await asyncio.sleep(0.2)
