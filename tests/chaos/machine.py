"""A running home on a machine that fails: a full disk, too few file descriptors, and clocks that jump.

Each fault is confined to the home's own processes, so it needs no privilege and leaves the real machine alone.
"""

import resource
import struct
import sys
import time
from contextlib import contextmanager, suppress
from unittest.mock import patch

from bondgate_deploy.processes import control
from support.deployment import Deployment

# A worker whose wall clock is off by the number of seconds in a file. The file is mapped, so it can change at any time.
_SHIFTED_WORKER = """
import mmap, struct, sys, time
name, home, shift_file = sys.argv[1:]
with open(shift_file, "r+b") as file:
    shift, real_time = mmap.mmap(file.fileno(), 0), time.time
time.time = lambda: real_time() + struct.unpack("d", shift)[0]
from bondgate.home import Home
from bondgate_apps.worker import process
process.run(Home(home), name)
"""
CLIENTS = "clients"


@contextmanager
def limited(kind, limit, pids):
    before = {pid: resource.prlimit(pid, kind) for pid in pids}
    for pid, (_, hard) in before.items():
        resource.prlimit(pid, kind, (limit, hard))
    try:
        yield
    finally:
        for pid, limits in before.items():
            with suppress(ProcessLookupError):
                resource.prlimit(pid, kind, limits)


class Machine(Deployment):
    def start(self, name):
        self._shift_file(name).write_bytes(struct.pack("d", 0))
        self._spawn(name, [sys.executable, "-c", _SHIFTED_WORKER, name, self.home.path, self._shift_file(name)])

    def pid(self, name):
        return self.processes[name].pid if name in self.processes else control.run_state(self.home).pids[name]

    def full_disk(self, *names):
        """No write to a file succeeds. The error is EFBIG, where a disk that is really full gives ENOSPC."""
        return limited(resource.RLIMIT_FSIZE, 0, map(self.pid, names))

    def no_descriptors(self, *names):
        """What is open stays open, and nothing else can be opened."""
        return limited(resource.RLIMIT_NOFILE, 3, map(self.pid, names))

    @contextmanager
    def clocks_shifted(self, seconds, *names):
        """Shift the clocks of these workers, and with `CLIENTS` that of this process. The bus keeps the real time."""
        real_time, workers = time.time, [name for name in names if name != CLIENTS]
        self._shift(workers, seconds)
        try:
            with patch("time.time", lambda: real_time() + seconds * (CLIENTS in names)):
                yield
        finally:
            self._shift(workers, 0)

    def _shift(self, names, seconds):
        for name in names:
            with self._shift_file(name).open("r+b") as file:
                file.write(struct.pack("d", seconds))

    def _shift_file(self, name):
        return self.home.path.parent / f"{name}.clock"
