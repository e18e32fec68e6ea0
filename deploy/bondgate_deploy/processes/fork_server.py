"""Start workers as forks of one process that has loaded their libraries, so that they share that memory.

The server is itself forked before any key is read, and never reads one. Each worker reads only its own, afterwards.
"""

import asyncio
import gc
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from bondgate_policies.system.operating_system import parent_death_request

Run = Callable[[str], int]
"""Runs the part with this name, and returns its exit status."""


class ForkedChild:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None
        self._ended = asyncio.Event()

    def send_signal(self, signal: int, /) -> None:
        if self.returncode is None:
            os.kill(self.pid, signal)

    async def wait(self) -> int:
        await self._ended.wait()
        return self.returncode or 0

    def note_end(self, status: int) -> None:
        self.returncode = status
        self._ended.set()


class ForkServer:
    """Make it before the event loop starts. It takes a name on a line, and reports `started` and `ended` on lines."""

    def __init__(self, run: Run) -> None:
        self._socket, theirs = socket.socketpair()
        gc.collect()
        gc.freeze()  # A collection would otherwise write to every object, and so copy its page.
        self.pid = os.fork()
        if not self.pid:
            self._socket.close()
            _exit_after(lambda: _serve(theirs, run))
        theirs.close()
        self.is_running = True
        self._starting: list[asyncio.Future[ForkedChild]] = []
        self._children: dict[int, ForkedChild] = {}
        self._reading: asyncio.Task[None] | None = None

    async def start(self, name: str) -> ForkedChild:
        self._reading = self._reading or asyncio.create_task(self._read())
        self._socket.sendall(f"{name.encode().hex()}\n".encode())
        self._starting.append(started := asyncio.Future[ForkedChild]())
        return await started

    async def aclose(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        await (self._reading or self._read())

    async def _read(self) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=self._socket.dup())
        with suppress(ConnectionError):
            async for line in reader:
                self._take(*line.decode().split())
        self.is_running = False
        writer.close()
        await asyncio.to_thread(os.waitpid, self.pid, 0)
        for started in self._starting:
            if not started.done():
                started.set_exception(OSError(0, "the fork server has ended"))
        for child in self._children.values():  # The kernel has told them to stop, and nobody can report when they have.
            with suppress(ProcessLookupError):
                child.send_signal(signal.SIGKILL)
            child.note_end(-signal.SIGKILL)

    def _take(self, event: str, number: str, status: str = "") -> None:
        if event == "ended":
            self._children.pop(int(number)).note_end(int(status))
            return
        started = self._starting.pop(0)
        if event == "started":
            child = self._children[int(number)] = ForkedChild(int(number))
            if started.cancelled():
                child.send_signal(signal.SIGTERM)
            else:
                started.set_result(child)
        elif not started.cancelled():
            started.set_exception(OSError(int(number), os.strerror(int(number))))


def _serve(connection: socket.socket, run: Run) -> int:
    """Serve until the supervisor closes its end, or dies."""

    def report_ended(*_: object) -> None:
        with suppress(OSError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                connection.sendall(f"ended {ended[0]} {os.waitstatus_to_exitcode(ended[1])}\n".encode())

    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    signal.signal(signal.SIGCHLD, report_ended)
    with suppress(ConnectionError):
        for line in connection.makefile():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])  # Its start is reported before its end.
            connection.sendall(_fork(connection, run, bytes.fromhex(line).decode()).encode())
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    return 0


def _fork(connection: socket.socket, run: Run, name: str) -> str:
    server, end_with_server = os.getpid(), parent_death_request(signal.SIGTERM)
    try:
        if pid := os.fork():
            return f"started {pid}\n"
    except OSError as error:
        return f"failed {error.errno}\n"

    def work() -> int:
        os.close(connection.detach())  # With it, a worker could have any other started.
        os.setpgid(0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        if end_with_server:
            end_with_server()
        return run(name) if os.getppid() == server else 1

    return _exit_after(work)


def _exit_after(work: Callable[[], int]) -> NoReturn:
    """A fork must never return into the code of the process that it was copied from."""
    status = 1
    try:
        status = work()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
