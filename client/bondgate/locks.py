"""Lock files, which the system releases when their holder dies. One holds its holder's process id."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bondgate_contracts.errors import Reason, Refused


@contextmanager
def exclusive(path: Path, what: str, seconds: float = 0.5) -> Iterator[None]:
    """Tries for a moment, because `holder` takes the lock briefly to look at it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("a+") as file:
        deadline = time.monotonic() + seconds
        while not _lock(file.fileno(), fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise Refused(Reason.ALREADY_EXISTS, f"{what} is already running, as process {holder(path)}")
            time.sleep(0.02)
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        try:
            yield
        finally:
            file.truncate(0)


def holder(path: Path) -> int | None:
    try:
        with path.open() as file:
            return None if _lock(file.fileno(), fcntl.LOCK_SH) else int(file.read())
    except (FileNotFoundError, ValueError):
        return None


def _lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
