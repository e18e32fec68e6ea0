"""Pass on nats-server's log, and stop the server for a restart once a failed write has disabled its streams.

After one failed write, as on a full disk, nats-server refuses all writes to that stream until it is restarted. It
still answers everything else, and without a monitoring port only its log tells.
"""

import asyncio
import os
import re
import sys
import tempfile
from asyncio.subprocess import Process
from contextlib import suppress
from pathlib import Path
from typing import Final

from bondgate_policies.system import child_processes
from bondgate_workers.support.logs import log

_WRITE_FAILED: Final = re.compile(rb"\[ERR\] (?:Filestore|JetStream) [^\n]*(?:ritical write error|will be DISABLED)")
_CHUNK_BYTES: Final = 2**16
_ROOM_BYTES: Final = 2**20
_ROOM_CHECK_SECONDS: Final = 0.5


async def follow(server: Process, output: asyncio.StreamReader, folder: Path) -> None:
    """Run until the server exits. `folder` is on the disk that holds its streams."""
    stopping, unfinished_line = None, b""
    try:
        while chunk := await output.read(_CHUNK_BYTES):
            with suppress(OSError):  # The log may be on the same disk.
                os.write(sys.stderr.fileno(), chunk)
            if not stopping and _WRITE_FAILED.search(unfinished_line + chunk):
                stopping = asyncio.create_task(_stop_when_there_is_room(server, folder))
            unfinished_line = chunk.rpartition(b"\n")[2]
    finally:
        if stopping:
            stopping.cancel()


async def _stop_when_there_is_room(server: Process, folder: Path) -> None:
    """Until then the server carries requests, so that `health` can name the cause."""
    while not await asyncio.to_thread(_has_room, folder):
        await asyncio.sleep(_ROOM_CHECK_SECONDS)
    log.warning("restarting the bus", reason="a write to its disk failed")
    await child_processes.stop(server)


def _has_room(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(_ROOM_BYTES))
    except OSError:
        return False
    return True
