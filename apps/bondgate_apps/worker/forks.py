"""Load what a home's workers share, and start the server that forks them."""

from collections.abc import Collection
from pathlib import Path

from bondgate.home import Home
from bondgate_apps.worker.process import run_to_end
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.processes.control import workers_to_run
from bondgate_deploy.processes.fork_server import ForkServer
from bondgate_policies.system.operating_system import can_fork
from bondgate_workers.catalog import worker_of


def fork_server_for(home: Home, without: Collection[str]) -> ForkServer | None:
    """This process must not have read or made any key. Return None if forking is unsafe, or would share nothing."""
    roles = {each.role for each in workers_to_run(home, home.trust(), without)}
    if not roles or not can_fork():
        return None
    for role in roles:
        worker_of(role)
    if not roles.isdisjoint([Role.POLICY_FILTER, Role.RECEIVER]):
        from bondgate_policies import detectors

        detectors.warm()
    return ForkServer(lambda name: run_forked(home.path, name)) if can_fork() else None


def run_forked(path: Path, name: str) -> int:
    from setproctitle import setproctitle

    setproctitle(f"bondgate worker {name} --home {path}")  # Otherwise `ps` would show each as `bondgate up`.
    return run_to_end(Home(path), name)
