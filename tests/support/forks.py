"""Workers that a test starts one by one. As under `up`, each is a fork of a process that has loaded the libraries."""

import multiprocessing
import os
import sys
from multiprocessing import forkserver
from unittest.mock import patch

from bondgate_apps.worker.forks import run_forked
from support.samples import ROOT

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["support.preloaded"])


class ForkedWorker:
    """It has the part of `subprocess.Popen` that the tests use."""

    def __init__(self, name, home, log):
        with patch.dict(os.environ, PYTHONPATH=str(ROOT / "tests")):  # The server does not take over `sys.path`.
            forkserver.ensure_running()
        log.touch()
        self._process = _FORKS.Process(target=_run, args=(name, home, log, dict(os.environ)), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, seconds):
        self._process.join(seconds)
        assert self.poll() is not None, f"process {self.pid} still runs after {seconds} s"


def _run(name, home, log, environment):
    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.exit(run_forked(home, name))
