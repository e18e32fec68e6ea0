"""All that differs between Linux and macOS. No other module asks which system it runs on."""

import ctypes
import platform
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Final

IS_LINUX = sys.platform == "linux"

_PR_SET_PDEATHSIG: Final = 1
_PROCESSORS: Final = {"x86_64": "amd64", "aarch64": "arm64"}


def go_platform() -> str:
    """Return this system and processor as the releases of Go programs name them, such as `darwin-arm64`."""
    return f"{sys.platform}-{_PROCESSORS.get(platform.machine(), platform.machine())}"


def can_fork() -> bool:
    """Return whether a copy of this process is safe to use. It is not with other threads, or with macOS's libraries."""
    return IS_LINUX and len(list(Path("/proc/self/task").glob("*"))) == 1


def release_free_memory() -> None:
    """glibc keeps what a burst of work has freed, until asked to give it back. Other C libraries lack the call."""
    if trim := getattr(_c_library(), "malloc_trim", None):
        trim(0)


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def parent_death_request(death_signal: int) -> Callable[[], object] | None:
    """On Linux, return what a child calls to have the kernel signal it when its parent dies, even by SIGKILL."""
    return partial(_c_library().prctl, _PR_SET_PDEATHSIG, int(death_signal)) if IS_LINUX else None


@contextmanager
def ends_with_this_process(pid: int, death_signal: int = signal.SIGTERM) -> Iterator[None]:
    """On any system, signal a process if this one dies inside the block.

    A shell waits on a pipe, which the kernel closes however this process ends. Leaving the block sends it a line.
    """
    script = f"read _ || kill -{int(death_signal)} {pid}"
    with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=0) as watcher:
        try:
            yield
        finally:
            watcher.communicate(b"\n")
