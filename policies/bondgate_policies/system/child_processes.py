"""Start and stop child processes that do not outlive their parent."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, Process
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from bondgate_policies.system import operating_system

_watching: set[asyncio.Task[None]] = set()


class Child(Protocol):
    @property
    def pid(self) -> int: ...

    @property
    def returncode(self) -> int | None: ...

    def send_signal(self, signal: int, /) -> None: ...

    async def wait(self) -> int: ...


async def start(command: Sequence[str | Path], death_signal: int = signal.SIGKILL, **options: Any) -> Process:
    """Start a child in its own process group, so that Ctrl-C reaches only the parent, which shuts down in order."""
    request = operating_system.parent_death_request(death_signal)

    def prepare() -> None:
        os.setpgid(0, 0)  # uvloop has no `process_group`.
        if request:
            request()

    process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, preexec_fn=prepare, **options)
    if request is None:
        _watching.add(task := asyncio.create_task(_watch(process, death_signal)))
        task.add_done_callback(_watching.discard)
    return process


async def stop(process: Child, grace_seconds: float = 5) -> None:
    with suppress(ProcessLookupError):
        process.send_signal(signal.SIGTERM)
        process.send_signal(signal.SIGCONT)
        try:
            async with asyncio.timeout(grace_seconds):
                await process.wait()
        except TimeoutError:
            process.send_signal(signal.SIGKILL)
    await process.wait()


async def _watch(process: Process, death_signal: int) -> None:
    with operating_system.ends_with_this_process(process.pid, death_signal):
        await process.wait()
