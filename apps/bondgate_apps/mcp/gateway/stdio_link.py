"""Run a server as a child process, and exchange lines with it."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from typing import Final, cast

from bondgate_apps.hosts.servers_file import ServerConfig
from bondgate_apps.mcp.gateway import bounds
from bondgate_apps.mcp.gateway.lines import Lines
from bondgate_apps.mcp.gateway.link import Outgoing, Peer

_GRACE_SECONDS: Final = 0.75
# This joins the server's process group, and kills the group when its input closes, which happens however the gateway
# ends. Unlike PR_SET_PDEATHSIG, it also reaches what a launcher such as npx has started, and works on macOS.
_WATCHDOG: Final = ("/bin/sh", "-c", "trap '' TERM INT HUP; read _; kill -s KILL 0")


class StdioLink(asyncio.SubprocessProtocol):
    """The child gets this process's environment without BONDGATE_* variables, and its standard error."""

    def __init__(self, config: ServerConfig, peer: Peer) -> None:
        self._config, self._peer = config, peer
        too_long = f"sent a message of over {bounds.MESSAGE_BYTES_MAX:,} bytes"
        self._lines = Lines(peer.received, lambda _: peer.lost(too_long))
        self._process: asyncio.SubprocessTransport | None = None
        self._watchdog: Process | None = None
        self._exited = asyncio.Event()

    async def open(self) -> None:
        config = self._config
        variables = {name: value for name, value in os.environ.items() if not _is_ours(name)} | config.env
        try:
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                config.command or "",
                *config.args,
                stderr=None,
                env=variables,
                cwd=config.cwd,
                process_group=0,
            )
        except (OSError, ValueError) as error:
            self._peer.lost(f"could not be started ({getattr(error, 'strerror', 'its command is not valid')})")
            return
        self._input = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        try:
            self._watchdog = await asyncio.create_subprocess_exec(
                *_WATCHDOG, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={}, process_group=self._process.get_pid()
            )
        except PermissionError:  # The group is gone: the server has exited already.
            return
        except OSError as error:
            self._peer.lost(f"could not be started ({error.strerror})")

    def send(self, message: Outgoing) -> None:
        if self._input.is_closing():
            self._peer.lost("has exited")
        elif self._input.get_write_buffer_size() > bounds.UNSENT_BYTES_MAX:
            self._peer.lost("does not read its input")
        else:
            self._input.write(message.data + b"\n")

    def abandon(self, request_id: int) -> None:
        pass

    async def established(self) -> None:
        pass

    def is_watched(self) -> bool:
        return True

    async def aclose(self) -> None:
        """Close the server's input, then terminate it, then kill its process group."""
        if self._process is None:
            return
        try:
            self._input.close()
            if not await self._exits():
                with suppress(OSError):
                    os.killpg(self._process.get_pid(), signal.SIGTERM)
                await self._exits()
        finally:
            if self._watchdog and self._watchdog.stdin:
                self._watchdog.stdin.close()
                await self._watchdog.wait()
            await self._exits()
            self._process.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._lines.feed(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._lines.feed(b"\n")
            self._peer.lost("has exited")

    def process_exited(self) -> None:
        """Its last output may still be in the pipe, which a child of its own may hold open."""
        self._exited.set()
        asyncio.get_running_loop().call_later(0.1, self._peer.lost, "has exited")

    async def _exits(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                await self._exited.wait()
        return self._exited.is_set()


def _is_ours(variable: str) -> bool:
    return variable.startswith("BONDGATE_")
