"""Map each role to its worker class, and run a worker until it is stopped."""

import asyncio
import gc
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack, aclosing
from importlib import import_module
from typing import Final

from bondgate.home.locks import exclusive, shared
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Role
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.loop import Loop
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.schema import Schema
from bondgate_workers.support.tasks import first_to_end

SideTask = Callable[[Loop], Coroutine[None, None, None]]

# By name, so that a process imports its own worker only. The detectors alone take 50 MB.
_CLASS_OF: Final = {
    Role.REVIEWER: "reviewer.Reviewer",
    Role.POLICY_FILTER: "policy_filter.PolicyFilter",
    Role.SIGNER: "signer.Signer",
    Role.RECEIVER: "receiver.Receiver",
    Role.REVOCATION: "revocation.RevocationWorker",
    Role.AUTHORIZER: "authorizer.Authorizer",
    Role.AUDITOR: "auditor.Auditor",
}


def worker_of(role: Role) -> type[Worker]:
    module, name = _CLASS_OF[role].split(".")
    worker: type[Worker] = getattr(import_module(f"{__package__}.{module}"), name)
    return worker


def schema_of(role: Role) -> Schema | None:
    return worker_of(role).schema if role in _CLASS_OF else None


async def run_worker(config: WorkerConfig, side_tasks: Sequence[SideTask] = ()) -> None:
    """Run until SIGINT or SIGTERM. A worker with a SQLite store takes a lock, as it must be the only writer.

    Each of `side_tasks` runs alongside the worker, and stops it by failing.
    """
    home, role, stopping = config.home, config.home.participant(config.name).role, asyncio.Event()
    if role not in _CLASS_OF:
        raise Refused(Reason.INVALID_INPUT, f"{config.name} has the role {role}, which is not a worker's")
    with ExitStack() as stack:
        if schema_of(role):
            lock = shared if home.settings.store_url else exclusive
            stack.enter_context(lock(home.run_folder / f"{config.name}.lock", config.name))
        while not stopping.is_set():  # A copy that has lost the lead starts afresh, as a standby.
            async with aclosing(worker_of(role)(config)) as worker:
                loop = Loop(worker)
                await first_to_end(loop.run(), _drain_on_signal(stopping, loop), *(each(loop) for each in side_tasks))
            gc.unfreeze()


async def _drain_on_signal(stopping: asyncio.Event, loop: Loop) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await stopping.wait()
    await loop.drain()
