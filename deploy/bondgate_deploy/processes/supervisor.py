"""The process supervisor behind `bondgate up`: run the bus, workers and publishers, restart them, and apply changes."""

import asyncio
import os
import signal
import time
from asyncio.subprocess import PIPE
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from bondgate.bus.connection import Bus
from bondgate.bus.login import BUS
from bondgate.bus.retry import Deadline, is_running, is_unavailable, retry
from bondgate.home import Home
from bondgate.home.collections import Collection, watched_collections
from bondgate.home.locks import acquire
from bondgate.home.private_files import replace_file
from bondgate_contracts.base.errors import BondgateError, Unavailable
from bondgate_contracts.identity.trust import Trust
from bondgate_deploy.bus import topology
from bondgate_deploy.bus.accounts import Tenant
from bondgate_deploy.bus.server_config import supervised_node
from bondgate_deploy.processes import bus_log
from bondgate_deploy.processes.control import RunState, lock_file, log_file, state_file, workers_to_run
from bondgate_deploy.processes.fork_server import ForkServer
from bondgate_deploy.processes.log_rotation import rotate_if_large
from bondgate_deploy.programs.programs import Executable
from bondgate_policies.system import child_processes
from bondgate_workers.support.logs import log

TRUST_POLL_SECONDS: Final = 0.5
BUS_START_SECONDS: Final = 30
RESTART_SECONDS_MIN: Final = 0.2
RESTART_SECONDS_MAX: Final = 5
_BUS_GO_SETTINGS: Final = {"GOGC": "50"}


class Supervisor:
    def __init__(
        self,
        home: Home,
        nats: Executable,
        worker_command: Sequence[str],
        forks: ForkServer | None,
        without: Iterable[str],
    ) -> None:
        """Without `forks`, or once it has died, each worker is started with `worker_command`."""
        self._home, self._nats, self._without = home, nats, sorted(without)
        self._worker_command, self._forks = worker_command, forks
        self._admin = topology.admin_bus(home) if home.settings.run_bus else None
        self._config = home.run_folder / "nats.conf"
        self._restart_tasks: dict[str, asyncio.Task[None]] = {}
        self._processes: dict[str, child_processes.Child] = {}
        self._bus_log: asyncio.Task[None] | None = None
        self._applied: Trust | None = None
        self._publishers: dict[str, Collection] = {}
        self._collections = watched_collections(home)

    async def run(self) -> None:
        """Supervise until SIGINT, SIGTERM or SIGHUP. Then stop the workers, and the bus last."""
        acquire(lock_file(self._home), "this home")  # Held until the process exits; `down` waits for that.
        state_file(self._home).unlink(missing_ok=True)
        watching = asyncio.create_task(self._watch_trust())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, watching.cancel)
        try:
            with suppress(asyncio.CancelledError):
                await watching
        finally:
            await self._stop([name for name in self._restart_tasks if name != BUS])
            if self._admin:
                await self._admin.aclose()
            await self._stop(list(self._restart_tasks))
            if self._forks:
                await self._forks.aclose()
            state_file(self._home).unlink(missing_ok=True)
            log.info("stopped")

    async def _watch_trust(self) -> None:
        await self._apply(self._home.trust())
        last_problem = None
        while is_running():
            await asyncio.sleep(TRUST_POLL_SECONDS)
            with suppress(OSError):
                rotate_if_large(log_file(self._home))
            try:
                if (trust := self._home.trust()) is not self._applied:
                    await self._apply(trust)
                await self._apply_collections()
                last_problem = None
            except (BondgateError, OSError) as error:  # A full disk must not also end the supervision.
                if str(error) != last_problem:
                    log.error("change not applied", reason=str(error))
                last_problem = str(error)

    async def _apply(self, trust: Trust) -> None:
        if self._admin:
            replace_file(self._config, supervised_node(self._home).config([Tenant.of(self._home)], self._nats.version))
            if BUS not in self._without:
                await self._start_or_reload_bus(self._admin, trust)
        local = [each.name for each in workers_to_run(self._home, trust, self._without)]
        await self._stop([name for name in self._restart_tasks if name not in (*local, *self._publishers, BUS)])
        for name in local:
            self._ensure_running(name)
        self._applied = trust
        self._save_state()

    async def _apply_collections(self) -> None:
        """Run a publisher for each kept collection, and restart one whose folder, service or policy has changed."""
        kept = {
            each.part_name: each
            for each in self._collections.get()
            if each.keep and each.part_name not in self._without
        }
        if kept != self._publishers:
            await self._stop([name for name, each in self._publishers.items() if kept.get(name) != each])
            self._publishers = kept
            for name in kept:
                self._ensure_running(name)
            self._save_state()

    async def _start_or_reload_bus(self, admin: Bus, trust: Trust) -> None:
        if server := self._processes.get(BUS):
            for _ in range(2):  # A new account's imports work only after the second reload.
                with suppress(ProcessLookupError):
                    server.send_signal(signal.SIGHUP)
                await asyncio.sleep(0.4)
        self._ensure_running(BUS)

        async def provision() -> None:
            try:
                await topology.provision(admin, self._home.settings, trust)
            except Unavailable:
                if self._has_failed_to_start():
                    advice = f"if another program has its port, change `bus` in {self._home.settings_file}"
                    raise Unavailable(BUS, f"nats-server did not start; {advice}") from None
                raise

        pauses = Deadline(BUS_START_SECONDS).pauses(0.05)
        await retry(provision, pauses, lambda error: is_unavailable(error) and not self._has_failed_to_start())

    def _has_failed_to_start(self) -> bool:
        server = self._processes.get(BUS)
        return self._applied is None and server is not None and server.returncode is not None

    def _ensure_running(self, name: str) -> None:
        if name not in self._restart_tasks:
            self._restart_tasks[name] = asyncio.create_task(self._restart_forever(name))

    async def _restart_forever(self, name: str) -> None:
        delay = RESTART_SECONDS_MIN
        while True:
            started = time.monotonic()
            try:
                self._processes[name] = process = await (self._start_bus() if name == BUS else self._start_worker(name))
                self._save_state()
                log.warning("exited", name=name, status=await process.wait())
            except OSError as error:
                log.error("not started", name=name, reason=error.strerror)
            had_run = time.monotonic() - started > RESTART_SECONDS_MAX
            delay = RESTART_SECONDS_MIN if had_run else min(delay * 2, RESTART_SECONDS_MAX)
            await asyncio.sleep(delay)

    async def _start_bus(self) -> child_processes.Child:
        command: list[str | Path] = [self._nats.path, "--config", self._config]
        process = await child_processes.start(
            command, signal.SIGTERM, env={**_BUS_GO_SETTINGS, **os.environ}, stderr=PIPE
        )
        if process.stderr:  # A task of its own, so that the lines of a shutdown are passed on too.
            self._bus_log = asyncio.create_task(bus_log.follow(process, process.stderr, self._home.state_folder))
        return process

    async def _start_worker(self, name: str) -> child_processes.Child:
        if self._forks and self._forks.is_running:
            return await self._forks.start(name)
        return await child_processes.start([*self._worker_command, name, self._home.path], signal.SIGTERM)

    async def _stop(self, names: list[str]) -> None:
        for name in names:
            self._restart_tasks.pop(name).cancel()
        await asyncio.gather(
            *(child_processes.stop(self._processes.pop(name)) for name in names if name in self._processes)
        )

    def _save_state(self) -> None:
        pids = {name: process.pid for name, process in self._processes.items() if process.returncode is None}
        known = list(self._applied.keys) if self._applied else []
        try:
            replace_file(state_file(self._home), msgspec.json.encode(RunState(pids, known, self._without)))
        except (OSError, BondgateError) as error:
            log.error("state not saved", reason=str(error))
