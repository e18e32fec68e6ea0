"""One participant's connection to the bus. Every failure comes out as `Unavailable`."""

import asyncio
import logging
import secrets
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Final, TypeVar

import nats.errors
import nats.js.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext

from bondgate.home import Home
from bondgate.keys import login_seed
from bondgate_contracts import limits, subjects
from bondgate_contracts.encoding import sha256
from bondgate_contracts.errors import Reason, Refused, Unavailable
from bondgate_contracts.requests import Query, Reply, Request, answer_in
from bondgate_contracts.signing import Identity, StreamMessage, receive
from bondgate_contracts.trust import Trust

R = TypeVar("R")

BUS: Final = "nats"
ANSWER_SECONDS: Final = 8
# A cluster takes up to 9 s to elect a leader.
STORE_SECONDS: Final = 12
_TRY_SECONDS: Final = 3
_NO_LEADER: Final = (TimeoutError, nats.js.errors.NoStreamResponseError)
_START: Final = "; start it with `bondgate up --detach`, after `bondgate down` if its address has changed"
_NOT_PROVISIONED: Final = (10014, 10059)
_FULL: Final = {
    10077: f"it holds {limits.WAITING_PER_SENDER_MAX} messages a sender, {limits.STREAM_MESSAGES_MAX:,} in all,"
    " and its share of bus_storage_bytes",
    10002: "the tenant has used its bus_storage_bytes",
    10023: "the server's disk is full",
}


@contextmanager
def bus_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (nats.errors.Error, OSError) as error:
        if isinstance(error, nats.js.errors.APIError) and error.err_code in _FULL:
            full = f"the bus takes no more ({error.description}): {_FULL[error.err_code]}"
            raise Unavailable(BUS, full, Reason.STREAM_FULL) from None
        if isinstance(error, nats.js.errors.APIError) and error.err_code in _NOT_PROVISIONED:
            raise Unavailable(BUS, f"{error.description}; run `bondgate deploy provision` in the main home") from None
        raise Unavailable(BUS, f"the bus failed while {doing}: {str(error) or 'no answer in time'}") from None


class Bus:
    """Connects when first used, and again after a loss.

    nats-py's own reconnection stays off: it buffers what is published meanwhile, and sends it at some later time.
    """

    def __init__(self, home: Home, identity: Callable[[], Identity], trust: Callable[[], Trust]) -> None:
        self.last_error: str | None = None
        self.on_loss: list[Callable[[], None]] = []
        self._home, self._settings, self._identity, self._trust = home, home.settings, identity, trust
        self._client: Client | None = None
        self._cause: Exception | None = None
        self._calls: set[asyncio.Timeout] = set()
        self._connecting = asyncio.Lock()
        self._listeners: list[tuple[str, str, Callable[[Msg], Awaitable[None]]]] = []

    def listen(self, subject: str, callback: Callable[[Msg], Awaitable[None]], queue: str = "") -> None:
        """Subscribe on every connection from now on."""
        self._listeners.append((subject, queue, callback))

    async def connection(self) -> Client:
        if self._client and self._client.is_connected:
            return self._client
        async with self._connecting:
            if self._client is None or not self._client.is_connected:
                self._client = await self._connect()
            return self._client

    async def jetstream(self) -> JetStreamContext:
        return (await self.connection()).jetstream(prefix=subjects.JETSTREAM_PREFIX, timeout=_TRY_SECONDS)

    async def aclose(self) -> None:
        if self._client and not self._client.is_closed:
            with suppress(nats.errors.Error, OSError):
                async with asyncio.timeout(1):
                    await self._client.close()

    async def send(self, message: StreamMessage) -> None:
        await self.store(message.subject, self._identity().encode(message))

    async def store(self, subject: str, data: bytes) -> None:
        """Returns once a stream has it. The id covers the signature, so no one else can use it up first."""
        headers, deadline = {"Nats-Msg-Id": sha256(data)}, time.monotonic() + STORE_SECONDS
        with bus_errors("storing a message"):
            while True:
                stream = await self.jetstream()
                try:
                    async with self._while_connected():
                        await stream.publish(subject, data, headers=headers)
                    return
                except _NO_LEADER:
                    if time.monotonic() > deadline or self.last_error:
                        raise
                    await asyncio.sleep(0.1)

    async def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        client = await self.connection()
        with bus_errors("publishing"):
            await client.publish(subject, data, reply)

    async def ask(self, worker: str, query: Query[R], timeout: float = ANSWER_SECONDS) -> R:
        client, me = await self.connection(), self._identity()
        request = me.encode(Request.of(query, by=me.name, to=worker, nonce=secrets.token_hex(16), now=time.time()))
        with bus_errors(f"asking {worker}"):
            try:
                async with self._while_connected():
                    response = await client.request(subjects.ask(worker, me.name), request, timeout=timeout)
            except (nats.errors.NoRespondersError, TimeoutError):
                raise Unavailable(worker, f"{worker} does not answer; see `bondgate health`") from None
        try:
            reply = receive(response.data, Reply, self._trust()).message
        except Refused as refusal:
            raise Unavailable(worker, f"the reply from {worker} does not count: {refusal}") from None
        return answer_in(reply, query, request, worker)

    async def _connect(self) -> Client:
        client, me, where = Client(), self._identity(), ", ".join(self._settings.urls)
        self.last_error = self._cause = None
        try:
            await client.connect(
                list(self._settings.urls),
                name=me.name,
                nkeys_seed_str=login_seed(me),
                inbox_prefix=subjects.inbox(me.name),
                allow_reconnect=False,
                max_reconnect_attempts=1,  # This also limits the first connection, and 0 would mean no limit.
                reconnect_time_wait=0,
                ping_interval=6,
                error_cb=self._note_error,
                closed_cb=self._end_calls,
                **self._tls_options(),
            )
            for subject, queue, callback in self._listeners:
                await client.subscribe(subject, queue=queue, cb=callback)
        except (OSError, nats.errors.Error) as error:
            with suppress(OSError, nats.errors.Error):
                await client.close()
            cause = error if "authorization" in str(error).lower() else self._cause or error
            raise Unavailable(BUS, self._why_not(cause, where, me.name)) from None
        return client

    def _why_not(self, cause: Exception, where: str, name: str) -> str:
        if isinstance(cause, ssl.SSLError):
            return f"TLS with the bus at {where} failed: {getattr(cause, 'verify_message', None) or cause.reason}"
        if isinstance(cause, OSError | nats.errors.NoServersError):
            return f"no bus answers at {where}" + _START * self._settings.run_bus
        return f"the bus at {where} turned {name} away ({cause}); has its key been added there, and the bus reloaded?"

    def _tls_options(self) -> dict[str, Any]:
        """The handshake comes first, so that no server can talk the client out of TLS."""
        if not self._settings.uses_tls:
            return {}
        logging.getLogger("asyncio").addFilter(_is_worth_logging)
        authority = self._settings.tls_ca and self._home.path / self._settings.tls_ca
        try:
            return {"tls": ssl.create_default_context(cafile=authority), "tls_handshake_first": True}
        except OSError as error:
            raise Unavailable(BUS, f"the CA certificate {authority} cannot be used: {error.strerror}") from None

    @asynccontextmanager
    async def _while_connected(self) -> AsyncIterator[None]:
        """nats-py would let a call on a lost connection wait out its whole time."""
        async with asyncio.timeout(None) as call:
            self._calls.add(call)
            try:
                yield
            finally:
                self._calls.discard(call)

    async def _end_calls(self) -> None:
        while self._calls:
            self._calls.pop().reschedule(0)
        for callback in self.on_loss:
            callback()

    async def _note_error(self, error: Exception) -> None:
        """A forbidden subject raises nothing at the call, and would look like an idle queue."""
        self._cause = error
        if "permissions violation" in str(error).lower():
            self.last_error = str(error)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """asyncio warns at each close of a TLS connection that nats-py has opened."""
    return "returning true from eof_received" not in str(record.msg)
