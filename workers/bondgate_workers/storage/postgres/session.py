"""A pipelined PostgreSQL session on the event loop.

It uses psycopg's libpq layer, not its cursors, for three reasons. A statement costs a third of the CPU time. A write
needs no round trip of its own. And cancelling a task never cancels its statement, which would also abort the
transactions that share its commit.
"""

import asyncio
import os
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Final

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer

from bondgate.home.store_url import cause_of
from bondgate_workers.storage.database import DatabaseError, Parameters

ANSWER_SECONDS: Final = 10
HEARTBEAT_SECONDS: Final = 0.5
# An event loop that has not run for this long counts as hung.
_BUSY_SECONDS_MAX: Final = 60
# A statement with more parameters was built for one list of values, and is not worth preparing.
_PREPARED_PARAMETERS_MAX: Final = 20
_SYNC, _FAILED = pq.ExecStatus.PIPELINE_SYNC, pq.ExecStatus.FATAL_ERROR
_LOADERS: Final[dict[int, Callable[[bytes], object]]] = {
    psycopg.postgres.types[name].oid: load
    for names, load in (
        (("text", "name"), bytes.decode),
        (("bytea",), bytes),
        (("int4", "int8"), lambda data: int.from_bytes(data, signed=True)),
        (("bool",), lambda data: data == b"\1"),
        (("float8",), lambda data: struct.unpack("!d", data)[0]),
    )
    for name in names
}


@dataclass(slots=True)
class _RoundTrip:
    done: asyncio.Future[None]
    sent_at: float
    seconds: float
    result: Any = None
    """That of the last statement before it."""


class Session:
    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self.changes = 0
        self.confirmed_at = time.monotonic()
        """The server is known to have had this session after that time."""
        self.failure: str | None = None
        """The first error since `recover`. Until then, every statement raises it."""
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Its result says why the connection ended."""
        self._connection, self._pq, self._loop = connection, connection.pgconn, asyncio.get_running_loop()
        # A copy, since libpq closes its own at a failure, and the loop would then watch whatever reuses that number.
        self._socket, self._lists = os.dup(self._pq.socket), Transformer(connection)
        self._prepared: dict[str, bytes] = {}
        self._round_trips: deque[_RoundTrip] = deque()
        self._heard_at = self._loop_ran_at = time.monotonic()
        self._last_result: Any = None
        self._lock = threading.RLock()
        """Held around every use of the connection, since a thread sends the heartbeat while the loop is busy."""
        self._pq.enter_pipeline_mode()
        self._loop.add_reader(self._socket, self._read)
        self._timer = self._loop.call_later(HEARTBEAT_SECONDS, self._beat)
        threading.Thread(target=self._beat_while_busy, daemon=True).start()

    @classmethod
    async def open(cls, options: dict[str, Any]) -> "Session":
        connection = None
        try:
            connection = await psycopg.AsyncConnection.connect(autocommit=True, **options)
            async with asyncio.timeout(ANSWER_SECONDS):
                served_by = await (await connection.execute("SELECT pg_backend_pid()")).fetchall()
            if served_by != [(connection.info.backend_pid,)]:  # A pooler makes up the id that it gives at login.
                raise DatabaseError("`store_url` leads to a connection pooler; the lock needs a direct connection")
            return cls(connection)
        except BaseException as error:
            if connection:
                connection.pgconn.finish()
            if isinstance(error, psycopg.Error | TimeoutError):
                raise DatabaseError(cause_of(error) or "PostgreSQL does not answer") from None
            raise

    def send(self, sql: str, parameters: Parameters = ()) -> None:
        """Queue a statement. The server infers the parameters' types."""
        self._require_open()
        values = [self._encoded(each) for each in parameters]
        formats = [isinstance(each, str | bytes) for each in parameters]
        with self._using_connection():
            if len(values) > _PREPARED_PARAMETERS_MAX:
                self._pq.send_query_params(sql.encode(), values, param_formats=formats, result_format=1)
                return
            if not (name := self._prepared.get(sql)):
                self._prepared[sql] = name = b"s%d" % len(self._prepared)
                self._pq.send_prepare(name, sql.encode())
            self._pq.send_query_prepared(name, values, formats, result_format=1)

    async def flush(self, seconds: float = ANSWER_SECONDS) -> Any:
        """Wait for the queued statements, and return the result of the last."""
        round_trip = self._sync(seconds)
        await round_trip.done
        self._require_open()
        if self.failure:
            raise DatabaseError(self.failure)
        return round_trip.result

    async def rows(self, sql: str, parameters: Parameters = (), seconds: float = ANSWER_SECONDS) -> list[Any]:
        self.send(sql, parameters)
        result = await self.flush(seconds)
        columns, value = [(at, _LOADERS[result.ftype(at)]) for at in range(result.nfields)], result.get_value
        return [
            tuple([None if (data := value(row, at)) is None else load(data) for at, load in columns])
            for row in range(result.ntuples)
        ]

    async def ping(self) -> None:
        """Require that the server still has this session. It does not disturb an open transaction."""
        await self._sync(ANSWER_SECONDS).done
        self._require_open()

    async def recover(self) -> None:
        """After a failure, roll back, and forget the prepared statements, since the server has skipped some."""
        await self.ping()
        with self._using_connection():
            for sql in (b"ROLLBACK", b"DEALLOCATE ALL"):
                self._pq.send_query_params(sql, ())
        self.failure, self._prepared = None, {}
        await self.flush()

    def close(self, cause: str = "the connection was closed") -> None:
        if not self.ended.done():
            self.ended.set_result(cause)
            self._timer.cancel()
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            os.close(self._socket)
            with self._lock:
                self._pq.finish()
            while self._round_trips:
                _wake(self._round_trips.popleft())

    @contextmanager
    def _using_connection(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except psycopg.Error as error:
            self.close(self.failure or cause_of(error))

    def _require_open(self) -> None:
        if self.ended.done():
            raise DatabaseError(self.ended.result())

    def _encoded(self, value: object) -> Any:
        """Text and bytes go in the binary format, and the rest as text, which suits a column of any width."""
        if isinstance(value, str):
            return value.encode()
        if isinstance(value, int):
            return b"%d" % value
        if isinstance(value, list):
            return self._lists.get_dumper(values := list(value), PyFormat.TEXT).dump(values)
        return repr(value).encode() if isinstance(value, float) else value

    def _sync(self, seconds: float) -> _RoundTrip:
        self._require_open()
        round_trip = _RoundTrip(self._loop.create_future(), time.monotonic(), seconds)
        with self._using_connection():
            self._round_trips.append(round_trip)
            self._pq.pipeline_sync()
            if self._pq.flush():
                self._loop.add_writer(self._socket, self._write)
        return round_trip

    def _write(self) -> None:
        with self._using_connection():
            if not self._pq.flush():
                self._loop.remove_writer(self._socket)
        self._read()  # libpq also reads while it writes, and the socket then shows nothing.

    def _read(self) -> None:
        if self.ended.done():
            return
        with self._using_connection():
            self._pq.consume_input()
            while self._round_trips and not self._pq.is_busy() and self._pq.status == pq.ConnStatus.OK:
                if (result := self._pq.get_result()) is not None:
                    self._take(result)

    def _take(self, result: Any) -> None:
        self._heard_at = time.monotonic()
        if (status := result.status) == _SYNC:
            round_trip = self._round_trips.popleft()
            self.confirmed_at, round_trip.result = round_trip.sent_at, self._last_result
            _wake(round_trip)
        elif status == _FAILED:
            self.failure = self.failure or cause_of(psycopg.errors.error_from_result(result))
        else:
            self._last_result = result
            if (result.command_status or b"").startswith((b"INSERT", b"UPDATE", b"DELETE")):
                self.changes += result.command_tuples

    def _beat(self) -> None:
        """Show the standbys that this process runs, and give up on a server that does not answer."""
        self._timer = self._loop.call_later(HEARTBEAT_SECONDS, self._beat)
        self._loop_ran_at = time.monotonic()
        self._read()  # It may be this process that was paused.
        if not self._round_trips:
            with suppress(DatabaseError):
                self._sync(ANSWER_SECONDS)
        elif time.monotonic() - max((oldest := self._round_trips[0]).sent_at, self._heard_at) > oldest.seconds:
            self.close(f"PostgreSQL has not answered for {oldest.seconds:g} s")

    def _beat_while_busy(self) -> None:
        """A long computation is no reason for a takeover: the next leader would have to make it too."""
        while not self.ended.done():
            time.sleep(HEARTBEAT_SECONDS)
            with self._lock, suppress(psycopg.Error, RuntimeError):
                is_busy = 2 * HEARTBEAT_SECONDS < time.monotonic() - self._loop_ran_at < _BUSY_SECONDS_MAX
                if is_busy and not self.ended.done():
                    self._round_trips.append(_RoundTrip(self._loop.create_future(), time.monotonic(), ANSWER_SECONDS))
                    self._pq.pipeline_sync()


def _wake(round_trip: _RoundTrip) -> None:
    if not round_trip.done.done():
        round_trip.done.set_result(None)
