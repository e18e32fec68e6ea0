"""Serve a relay on standard input and output."""

import asyncio
import os
import signal
import socket
import stat
from contextlib import aclosing, suppress
from typing import Final

from bondgate_apps.mcp.gateway import bounds, incoming, jsonrpc
from bondgate_apps.mcp.gateway.background import Background
from bondgate_apps.mcp.gateway.guard import did_not_start
from bondgate_apps.mcp.gateway.host import Channel, is_dropped
from bondgate_apps.mcp.gateway.lines import Lines
from bondgate_apps.mcp.gateway.relay import Relay

_LAST_ANSWERS_SECONDS: Final = 1


class _Stdio(asyncio.Protocol):
    def __init__(self, relay: Relay) -> None:
        channel = Channel(self.write, self.write)
        self._lines = Lines(lambda line: incoming.deliver(relay, line, channel), self._refuse)
        self._output: asyncio.WriteTransport | None = None
        self.ended = asyncio.Event()

    async def open(self) -> None:
        """asyncio cannot watch a regular file or /dev/null, and neither can block."""
        loop = asyncio.get_running_loop()
        if stat.S_ISSOCK(os.fstat(0).st_mode) and os.path.sameopenfile(0, 1):  # As under socat or inetd.
            self._output, _ = await loop.connect_accepted_socket(lambda: self, socket.socket(fileno=os.dup(0)))
            return
        if _is_pipe(1):
            self._output, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(1), "wb", 0))
        if _is_pipe(0):
            await loop.connect_read_pipe(lambda: self, os.fdopen(os.dup(0), "rb", 0))
            return
        while data := os.read(0, 2**16):
            self.data_received(data)
            await asyncio.sleep(0)
        self.connection_lost(None)

    def write(self, data: bytes | None) -> None:
        if data is None:
            return
        if self._output is None:
            os.write(1, data + b"\n")
        elif self._output.is_closing() or self._output.get_write_buffer_size() > bounds.UNSENT_BYTES_MAX:
            self.ended.set()
        elif not is_dropped(data, self._output.get_write_buffer_size()):
            self._output.write(data + b"\n")

    async def aclose(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_ANSWERS_SECONDS):
                while self._output and self._output.get_write_buffer_size():
                    await asyncio.sleep(0.01)
        for descriptor in (0, 1):  # A terminal shares this setting with the shell.
            os.set_blocking(descriptor, True)

    def data_received(self, data: bytes) -> None:
        self._lines.feed(data)

    def eof_received(self) -> bool:
        """Keep a socket open for the last answers."""
        self.connection_lost(None)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._lines.feed(b"\n")
        self.ended.set()

    def _refuse(self, start: bytes) -> None:
        error = jsonrpc.RpcError.of(jsonrpc.INVALID_REQUEST, f"A message may have {bounds.MESSAGE_BYTES_MAX:,} bytes")
        self.write(incoming.refusal_of(start, error))


async def serve_stdio(relay: Relay) -> None:
    """Serve until the input ends or a signal comes. Fail if the one server of `-- COMMAND` does not start."""
    async with aclosing(_Stdio(relay)) as stdio, aclosing(relay), aclosing(Background()) as background:
        stopped = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        relay.host.attach(stdio.write)
        await stdio.open()
        started = background.start(_require_start(relay))
        ends = [background.start(stopped.wait()), background.start(_until_end(relay, stdio, started))]
        await asyncio.wait([started, *ends], return_when=asyncio.FIRST_COMPLETED)
        if started.done():
            started.result()
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)


async def _require_start(relay: Relay) -> None:
    for server in relay.servers:
        if not server.prefix:
            await server.tried.wait()
            if not server.ever_ready:
                raise did_not_start(server.name)


async def _until_end(relay: Relay, stdio: _Stdio, started: asyncio.Task[None]) -> None:
    """Give a script that closed its end of the pipe early a moment for its answers."""
    await stdio.ended.wait()
    await asyncio.sleep(0)
    if not started.done():
        relay.greet()
        await asyncio.wait([started], timeout=bounds.GREETING_WAIT_SECONDS)
    if relay.requests:
        await asyncio.wait(relay.requests, timeout=_LAST_ANSWERS_SECONDS)


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)
