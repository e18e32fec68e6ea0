"""Run one worker, with its metrics and its A2A endpoint if the settings ask for them, or a collection's publisher."""

import os
from functools import partial

import uvloop

from bondgate.home import Home
from bondgate.home.collections import collection_of_part
from bondgate_contracts.base.errors import BondgateError
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.programs import programs
from bondgate_workers.catalog import SideTask, run_worker
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.support import logs


def run_to_end(home: Home, name: str) -> int:
    """Run a part under a supervisor, and return its exit status."""
    try:
        run(home, name)
    except BondgateError as error:
        logs.log.error("cannot run", code=error.reason.value, reason=str(error))
        return 1
    return 0


def run(home: Home, name: str, metrics: str | None = None) -> None:
    if collection := collection_of_part(name):
        from bondgate_apps.worker import publisher

        publisher.run(home, collection)
        return
    logs.configure(name)
    if name == Role.AUDITOR:
        os.nice(10)  # No bond waits for the auditor, so it yields the CPU to the other workers.
    side_tasks: list[SideTask] = []
    if endpoint := home.settings.doors.get(name):
        from bondgate_apps.a2a.receiver_endpoint import serve_receiver_endpoint

        side_tasks.append(partial(serve_receiver_endpoint, endpoint))
    if address := metrics or home.settings.metrics.get(name):
        from bondgate_apps.worker.metrics import serve_metrics

        side_tasks.append(partial(serve_metrics, address))
    uvloop.run(
        run_worker(WorkerConfig(home, name, lambda: programs.find(programs.OPA, logs.log.info).path), side_tasks)
    )
