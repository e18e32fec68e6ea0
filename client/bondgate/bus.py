"""One participant's connection to the bus. Every failure comes out as `Unavailable`."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Final, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext

from bondgate.home import Settings
from bondgate.keys import login_seed
from bondgate_contracts import subjects
from bondgate_contracts.encoding import sha256
from bondgate_contracts.errors import Refused, Unavailable
from bondgate_contracts.requests import Query, Reply, Request, answer_in
from bondgate_contracts.signing import Identity, StreamMessage, receive
from bondgate_contracts.trust import Trust

R = TypeVar("R")

BUS: Final = "nats"
ANSWER_SECONDS: Final = 8


@contextmanager
def bus_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (nats.errors.Error, OSError) as error:
        raise Unavailable(BUS, f"the bus failed while {doing}: {str(error) or 'no answer in time'}") from None


class Bus:
    """Connects when first used, and again after a loss.

    nats-py's own reconnection stays off: it buffers what is published meanwhile, and sends it at some later time.
    """

    def __init__(self, settings: Settings, identity: Identity, trust: Callable[[], Trust]) -> None:
        self.identity = identity
        self.last_error: str | None = None
        self._url = settings.bus
        self._trust = trust
        self._client: Client | None = None
        self._calls: set[asyncio.Timeout] = set()
        self._connecting = asyncio.Lock()
        self._listeners: list[tuple[str, str, Callable[[Msg], Awaitable[None]]]] = []

    def listen(self, subject: str, callback: Callable[[Msg], Awaitable[None]], queue: str = "") -> None:
        """Subscribe on every connection from now on."""
        self._listeners.append((subject, queue, callback))

    async def connection(self) -> Client:
        async with self._connecting:
            if self._client is None or not self._client.is_connected:
                self._client = await self._connect()
            return self._client

    async def jetstream(self) -> JetStreamContext:
        return (await self.connection()).jetstream(prefix=subjects.JETSTREAM_PREFIX, timeout=ANSWER_SECONDS)

    async def aclose(self) -> None:
        if self._client and not self._client.is_closed:
            with suppress(nats.errors.Error, OSError):
                await self._client.close()

    async def send(self, message: StreamMessage) -> None:
        await self.store(message.subject, self.identity.encode(message))

    async def store(self, subject: str, data: bytes) -> None:
        """Returns once a stream has it. The id covers the signature, so no one else can use it up first."""
        stream = await self.jetstream()
        with bus_errors("storing a message"):
            async with self._while_connected():
                await stream.publish(subject, data, headers={"Nats-Msg-Id": sha256(data)})

    async def publish(self, subject: str, data: bytes) -> None:
        client = await self.connection()
        with bus_errors("publishing"):
            await client.publish(subject, data)

    async def ask(self, worker: str, query: Query[R], timeout: float = ANSWER_SECONDS) -> R:
        client = await self.connection()
        asking = Request.of(query, by=self.identity.name, to=worker, nonce=secrets.token_hex(16), now=time.time())
        request = self.identity.encode(asking)
        with bus_errors(f"asking {worker}"):
            try:
                async with self._while_connected():
                    response = await client.request(subjects.ask(worker), request, timeout=timeout)
            except (nats.errors.NoRespondersError, TimeoutError):
                raise Unavailable(worker, f"{worker} does not answer; see `bondgate health`") from None
        try:
            reply = receive(response.data, Reply, self._trust()).message
        except Refused as refusal:
            raise Unavailable(worker, f"the reply from {worker} does not count: {refusal}") from None
        return answer_in(reply, query, request, worker)

    async def _connect(self) -> Client:
        client, self.last_error = Client(), None
        try:
            await client.connect(
                self._url,
                name=self.identity.name,
                nkeys_seed_str=login_seed(self.identity),
                inbox_prefix=subjects.inbox(self.identity.name),
                allow_reconnect=False,
                max_reconnect_attempts=1,  # This also limits the first connection, and 0 would mean no limit.
                reconnect_time_wait=0,
                ping_interval=5,
                error_cb=self._note_error,
                closed_cb=self._end_calls,
            )
            for subject, queue, callback in self._listeners:
                await client.subscribe(subject, queue=queue, cb=callback)
        except (OSError, nats.errors.NoServersError):
            raise Unavailable(BUS, f"no bus answers at {self._url}; start it with `bondgate up --detach`") from None
        except nats.errors.Error as error:
            raise Unavailable(BUS, f"the bus at {self._url} turned {self.identity.name} away: {error}") from None
        return client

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

    async def _note_error(self, error: Exception) -> None:
        """A forbidden subject raises nothing at the call, and would look like an idle queue."""
        if "permissions violation" in str(error).lower():
            self.last_error = str(error)
