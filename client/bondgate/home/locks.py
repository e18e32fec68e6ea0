"""Advisory file locks (flock), which the OS releases when the holder dies. The file contains the holder's pid.

This does not use `filelock`, which neither records the holder's pid nor has the shared flock that `holder` probes
with, so most of this code would remain.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from bondgate_contracts.base.errors import Reason, Refused


def exclusive(path: Path, what: str, seconds: float = 0.5) -> AbstractContextManager[None]:
    return _held(path, what, seconds, fcntl.LOCK_EX)


def shared(path: Path, what: str, seconds: float = 0.5) -> AbstractContextManager[None]:
    """Several processes can hold this at once, and keep `exclusive` out. They are no `holder`."""
    return _held(path, what, seconds, fcntl.LOCK_SH)


@contextmanager
def _held(path: Path, what: str, seconds: float, mode: int) -> Iterator[None]:
    descriptor = acquire(path, what, seconds, mode)
    try:
        yield
    finally:
        os.close(descriptor)


def acquire(path: Path, what: str, seconds: float = 0.5, mode: int = fcntl.LOCK_EX) -> int:
    """Lock until the returned descriptor is closed or the process ends. Retries, since `holder` locks briefly too."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, deadline = os.open(path, os.O_RDWR | os.O_CREAT, 0o600), time.monotonic() + seconds
    while not _try_lock(descriptor, mode):
        if time.monotonic() > deadline:
            os.close(descriptor)
            process = f", as process {pid}" if (pid := holder(path)) else ""
            raise Refused(Reason.ALREADY_EXISTS, f"{what} is already running{process}")
        time.sleep(0.02)
    try:
        os.ftruncate(descriptor, 0)
        os.write(descriptor, b"%d\n" % os.getpid())
    except OSError:  # As on a full disk. The lock must not outlast the failure.
        os.close(descriptor)
        raise
    return descriptor


def holder(path: Path) -> int | None:
    """Return the pid of the process that holds the lock, or None if it is free."""
    try:
        with path.open() as file:
            return None if _try_lock(file.fileno(), fcntl.LOCK_SH) else int(file.read())
    except (FileNotFoundError, ValueError):
        return None


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
