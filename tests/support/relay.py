"""A TCP relay on loopback, through which a test watches or cuts one participant's link to the bus."""

import asyncio
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self.received = bytearray()
        self._target = port
        self._open = asyncio.Event()
        self._open.set()
        self._writers = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.mend()

    def cut(self):
        """Nothing passes, and nothing says so."""
        self._open.clear()

    def mend(self):
        """What was on its way is lost, with the connections that it was on."""
        while self._writers:
            self._writers.pop().close()
        self._open.set()

    async def _join(self, client_reader, client_writer):
        with suppress(OSError):
            bus_reader, bus_writer = await asyncio.open_connection("127.0.0.1", self._target)
            self._writers += [client_writer, bus_writer]
            await asyncio.gather(
                self._pump(client_reader, bus_writer, bytearray()), self._pump(bus_reader, client_writer, self.received)
            )
        client_writer.close()

    async def _pump(self, reader, writer, copy):
        while data := await reader.read(2**16):
            await self._open.wait()
            copy += data
            if not writer.is_closing():
                writer.write(data)
        writer.close()
