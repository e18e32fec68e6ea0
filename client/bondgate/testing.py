"""A running temporary home, for your own tests. With pytest, ask for the fixture `bondgate_home`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Final

from bondgate.blocking import SyncGate, connect_sync
from bondgate.calls.items import Items
from bondgate.home import Home
from bondgate_contracts.audit.status import State
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import Role
from bondgate_policies.system.operating_system import ends_with_this_process

_HOME_VARIABLE: Final = "BONDGATE_HOME"
_COMMAND: Final = (sys.executable, "-P", "-m", "bondgate_apps")
# The first start on a machine also installs nats-server and OPA.
_START_SECONDS: Final = 600

__all__ = ["RunningHome", "home"]


class RunningHome(os.PathLike[str]):
    """It can be passed wherever a home's path is taken."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def connect(self, name: str = "service-1", *, session: str | None = None) -> SyncGate:
        return connect_sync(self, name, session=session)

    def release(self, items: Items, *, policy_id: str | None = None, title: str | None = None) -> str:
        """Submit items, have operators approve them all, and return the bond's id once a model can read it."""
        with self.connect() as service:
            bond_id = service.submit(items, policy_id=policy_id, title=title)
            named = service.home.policy(policy_id).review_rules.operators
            for name in named or service.home.local(Role.OPERATOR):
                with self.connect(name) as operator:
                    if operator.show(bond_id).pending:
                        operator.approve(bond_id, "all")
            if (status := service.wait(bond_id)).state is not State.LIVE:
                raise Refused(status.code or Reason.POLICY_REJECTED, f"the bond is {status.state}: {status.reason}")
        return bond_id


@contextmanager
def home(policy: str | os.PathLike[str] | None = None) -> Iterator[RunningHome]:
    """Make a home, run it, and remove it afterwards. `policy` is a policy file, in place of the starter policy.

    Meanwhile `BONDGATE_HOME` names it, so that the code under test cannot reach your real home by default.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bondgate-test-")))
        path, log = folder / "home", stack.enter_context((folder / "log").open("ab"))
        if policy is not None:
            init = [*_COMMAND, "init", "--home", path, "--policy", policy]
            if (done := subprocess.run(init, capture_output=True, text=True)).returncode:
                raise Refused(Reason.INVALID_POLICY, done.stderr.strip().removeprefix("bondgate: "))
        up = subprocess.Popen([*_COMMAND, "up", "--home", path], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        stack.enter_context(up)
        stack.callback(up.terminate)
        stack.enter_context(ends_with_this_process(up.pid))
        _wait_until_ready(path, up, Path(log.name))
        stack.enter_context(_as_default_home(path))
        yield RunningHome(path)


def _wait_until_ready(path: Path, up: "subprocess.Popen[bytes]", log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while up.poll() is None and time.monotonic() < deadline:
        if Home(path).exists():
            with connect_sync(path) as gate:
                if all(part.ready for part in gate.health().values()):
                    return
        time.sleep(0.1)
    last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
    raise Unavailable("up", f"the home did not start: {last_line.removeprefix('bondgate: ')}")


@contextmanager
def _as_default_home(path: Path) -> Iterator[None]:
    earlier, os.environ[_HOME_VARIABLE] = os.environ.get(_HOME_VARIABLE), str(path)
    try:
        yield
    finally:
        os.environ.pop(_HOME_VARIABLE, None)
        os.environ.update({} if earlier is None else {_HOME_VARIABLE: earlier})
