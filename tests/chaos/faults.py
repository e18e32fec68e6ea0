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
from support.commands import cli
from support.programs import free_ports
from support.samples import word

MAX_AGE = 4
# To show that the checker notices, one worker can run without a part of its code.
WITHOUT = {
    # A receiver that takes the signer's word for what operators approved.
    "check": ("receiver-1", "bondgate_contracts.bonds.delivery.require_disclosed", "None"),
    # A revocation worker that finds no descendants.
    "cascade": ("revocation", "bondgate_workers.revocation.tables.descendants", "asyncio.sleep(0, [])"),
}
PATCHED_WORKER = """
import asyncio, sys
from unittest.mock import patch
from bondgate.home import Home
from bondgate_apps.worker import process
with patch("{function}", lambda *arguments: {result}):
    process.run(Home(sys.argv[2]), sys.argv[1])
"""


class Site:
    def __init__(self, folder, *, cluster, without=None, **settings):
        self.home, self.folder, self.faults, self.running = Home(folder / "home"), folder, 0, {}
        init_home(self.home)
        change_settings(self.home, revocation_max_age=MAX_AGE, **settings)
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
        if cluster:
            self.commands |= {f"second {name}": self.commands[name] for name in ("policy-filter", "signer")}
        if without:
            name, function, result = WITHOUT[without]
            program = PATCHED_WORKER.format(function=function, result=result)
            self.commands[name] = [sys.executable, "-c", program, name, self.home_of(name).path]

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
            self.running[name] = subprocess.Popen(self.commands[name], stdout=log, stderr=log)

    async def strike_forever(self, random, pause):
        """Goes through every target in a random order, again and again. `leader` leads the stream of deliveries."""
        targets = [
            *self.commands,
            "opa of policy-filter",
            "opa of receiver-1",
            *["reload", "trust"] * 2,
            *["leader"] * 2 * ("nats-2" in self.commands),
        ]
        while True:
            for target in random.sample(targets, len(targets)):
                await asyncio.sleep(random.uniform(0, 2 * pause))
                if target == "reload":
                    self.reload()
                elif target == "trust":
                    await asyncio.to_thread(self.change_trust)
                else:
                    await self.strike(target, random.random() < 0.6 or target == "leader", random.uniform(0.1, 2))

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
