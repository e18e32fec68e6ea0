"""A TCP relay on loopback, through which a test watches or cuts one participant's link to the bus."""

import asyncio
import socket
import struct
from contextlib import suppress


class Relay:
    def __init__(self, port, opaque=False):
        self._opaque = opaque  # Under TLS there are no messages to tell apart.
        self.sent, self.received = bytearray(), bytearray()
        self._target = port
        self._open = asyncio.Event()
        self._open.set()
        self._writers = []
        self._lost = ()
        self.bytes_per_second = None
        self._hang_ups, self.hung_up = [], asyncio.Event()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.mend()

    def cut(self):
        """Stop forwarding, and leave the connections open."""
        self._open.clear()

    def lose(self, *subjects):
        """Drop the messages on these subjects, both ways, and pass the others."""
        self._lost = subjects

    def hang_up_at(self, *beginnings):
        """For each prefix in turn, close the connection at the next frame that starts with it."""
        self._hang_ups = list(beginnings)

    def reset(self):
        """End the open connections with a TCP reset, so that the next write to one fails."""
        while self._writers:
            transport = self._writers.pop().transport
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            transport.abort()

    def mend(self):
        """Forward again. The open connections are closed, so data in transit is lost."""
        self._lost = ()
        while self._writers:
            self._writers.pop().close()
        self._open.set()

    async def _join(self, client_reader, client_writer):
        with suppress(OSError, EOFError):
            bus_reader, bus_writer = await asyncio.open_connection("127.0.0.1", self._target)
            self._writers += [client_writer, bus_writer]
            await asyncio.gather(
                self._pump(client_reader, bus_writer, self.sent), self._pump(bus_reader, client_writer, self.received)
            )
        client_writer.close()

    async def _pump(self, reader, writer, copy):
        while data := await (reader.read(2**16) if self._opaque else _frame(reader)):
            await self._open.wait()
            if self._hang_ups and data.startswith(self._hang_ups[0]):
                del self._hang_ups[0]
                self.hung_up.set()
                break
            copy += data
            if not writer.is_closing() and not any(each in data.partition(b"\n")[0] for each in self._lost):
                await self._write(writer, data)
        writer.close()

    async def _write(self, writer, data):
        while self.bytes_per_second and len(data) > (step := self.bytes_per_second // 20) and not writer.is_closing():
            writer.write(data[:step])
            data = data[step:]
            await asyncio.sleep(0.05)
        writer.write(data)


async def _frame(reader):
    """One line of the NATS protocol, with its payload if it has one."""
    line = await reader.readline()
    has_payload = line.startswith((b"PUB ", b"HPUB ", b"MSG ", b"HMSG "))
    return line + await reader.readexactly(int(line.split()[-1]) + 2) if has_payload else line
