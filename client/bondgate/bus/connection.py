"""One participant's connection to the bus. Every failure comes out as `Unavailable`."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Final, TypeVar

import msgspec
import nats.errors
import nats.js.errors
from msgspec import UNSET, UnsetType
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext

from bondgate.bus.large_requests import LargeRequests
from bondgate.bus.link import Link
from bondgate.bus.login import BUS, LoginDropped, close_quietly, log_in
from bondgate.bus.publication import Publication, Unconfirmed
from bondgate.bus.retry import Deadline, retry
from bondgate.bus.sealer import Sealer
from bondgate.home import Home
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import decode, sha256
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import Identity, Signed, StreamMessage, receive, unverified
from bondgate_contracts.identity.trust import Trust
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.health import CatchUp
from bondgate_contracts.wire.requests import (
    ANSWER_SECONDS,
    TIMEOUT_HEADER,
    Query,
    Reply,
    Request,
    answer_in,
    require_understood,
)
from bondgate_contracts.wire.sealing import recipients_of, sealing_keys

R = TypeVar("R")

# A cluster takes up to 9 s to elect a leader.
STORE_SECONDS: Final = 12
_TRY_SECONDS: Final = 3
_PING_SECONDS: Final = 2
_CATCH_UP_SECONDS: Final = 4
# While the server reloads its accounts, it drops logins in progress and has no subscribers on any subject.
_RELOAD_PAUSES: Final = (0.02, 0.05, 0.13, 0.3)
_NOT_DELIVERED: Final = (nats.errors.NoRespondersError, nats.js.errors.ServiceUnavailableError)
_NO_LEADER: Final = (TimeoutError, nats.js.errors.NoStreamResponseError)
_CLOSED: Final = "this connection to the bus has been closed"
_NOT_PROVISIONED: Final = (10014, 10059)
_FULL: Final = {
    10077: f"it holds {limits.WAITING_PER_SENDER_MAX} messages a sender, {limits.STREAM_MESSAGES_MAX:,} in all,"
    " and its share of bus_storage_bytes",
    10002: "the tenant has used its bus_storage_bytes",
    10023: "the server's disk is full",
    10047: "the server cannot reserve bus_storage_bytes; lower that, or free some of its disk",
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
        # A server that cannot write to its disk says nothing to the sender.
        advice = "; see its log, and whether its disk is full" * isinstance(error, _NO_LEADER)
        raise Unavailable(BUS, f"the bus failed while {doing}: {str(error) or 'no answer in time'}{advice}") from None


async def retry_during_reload(call: Callable[[], Awaitable[R]]) -> R:
    """Retry for half a second, but only after failures which show that the call reached nobody."""
    return await retry(call, _RELOAD_PAUSES, lambda error: isinstance(error, _NOT_DELIVERED))


def _unverified_reply(data: bytes) -> Reply:
    return unverified(decode(data, Signed, Reason.INVALID_MESSAGE), Reply)


class UntrustedReply(Unavailable):
    """This home's trust file may be behind. The worker may then lack the key that messages for it were sealed to."""


class _ConnectionLost(TimeoutError):
    """The connection ended during a call."""


class Bus:
    """Connects on first use, and again after the connection is lost."""

    def __init__(self, home: Home, identity: Callable[[], Identity], trust: Callable[[], Trust]) -> None:
        self.last_error: str | None = None
        self.on_loss: list[Callable[[], None]] = []
        self._home, self._settings, self._identity, self._trust = home, home.settings, identity, trust
        self.sealer = Sealer(home, identity)
        self._client: Link | None = None
        self._calls: set[asyncio.Timeout] = set()
        self._connecting, self._is_closed = asyncio.Lock(), False
        self._failed_login: Unavailable | None = None
        self._large_requests, self._sending_large = LargeRequests(), asyncio.Lock()
        self._listeners: list[tuple[str, str, Callable[[Msg], Awaitable[None]]]] = []

    @property
    def is_connected(self) -> bool:
        return bool(self._client and self._client.is_connected)

    def listen(self, subject: str, callback: Callable[[Msg], Awaitable[None]], queue: str = "") -> None:
        """Subscribe on every connection from now on."""
        self._listeners.append((subject, queue, callback))

    async def connection(self) -> Client:
        """Return the connection. Concurrent callers share one login attempt, and its failure."""
        if self._client and self._client.is_connected:
            return self._client
        earlier_failure = self._failed_login
        async with self._connecting:
            if self._client is None or not self._client.is_connected:
                if self._failed_login and self._failed_login is not earlier_failure:
                    raise self._failed_login.with_traceback(None)
                try:
                    self._client = await retry(
                        self._connect, _RELOAD_PAUSES, lambda error: isinstance(error, LoginDropped)
                    )
                except Unavailable as failure:
                    self._failed_login = failure
                    raise
            return self._client

    async def ping(self) -> None:
        """Require that the bus answers. A server that hangs keeps its connections open, like a silent worker."""
        client = await self.connection()
        try:
            await client.flush(_PING_SECONDS)
        except (nats.errors.Error, OSError):
            raise Unavailable(BUS, "the bus does not answer, so no worker can be reached") from None

    async def within(self, seconds: float, call: Coroutine[None, None, None]) -> None:
        """Require that a call ends in time. The time that a message is in transit does not count."""
        try:
            async with asyncio.timeout(None if self._client else seconds):
                await (self._client.within(seconds, call) if self._client else call)
        except TimeoutError:
            raise Unavailable(BUS, "the bus does not answer") from None

    async def jetstream(self) -> JetStreamContext:
        return (await self.connection()).jetstream(prefix=subjects.JETSTREAM_PREFIX, timeout=_TRY_SECONDS)

    async def aclose(self) -> None:
        """Close permanently, so that a call that is retrying cannot open another connection."""
        client, self._client, self._is_closed = self._client, None, True
        if client:
            await close_quietly(client)

    async def send(self, message: StreamMessage) -> None:
        """Send large messages no faster than their worker takes them, since others' messages queue behind them."""
        subject, data = message.subject, self._identity().encode(message)
        if len(data) <= limits.SMALL_MESSAGE_BYTES_MAX:
            await self.store(subject, data)
            return
        async with self._sending_large:
            await self.store(subject, data)
            with suppress(BondgateError):  # The message is stored, whether or not its worker is there.
                await self.ask(subjects.stream_of(subject).reader, CatchUp(), _CATCH_UP_SECONDS)

    async def store(self, subject: str, data: bytes) -> None:
        """Return once a stream has the message. Raise `Unconfirmed` if it was sent, and may be there."""
        keys: tuple[bytes, ...] = ()
        if self.sealer.is_on:
            self.sealer.note_trust(trust := self._trust())
            keys = sealing_keys(recipients_of(subject, trust), trust)
        # A copy for other keys is no duplicate: the first may have been sealed to a key that is lost.
        message_id = sha256(b"".join([data, *keys]))
        publication = Publication(subject, self.sealer.seal(subject, data, keys) if keys else data, message_id)

        async def publish() -> None:
            stream = await self.jetstream()
            async with self._while_connected():
                await publication.attempt(stream)

        try:
            with bus_errors("storing a message"):
                pauses = Deadline(STORE_SECONDS).pauses(0.1)
                await retry(publish, pauses, lambda error: isinstance(error, _NO_LEADER) and not self.last_error)
        except Unavailable as error:
            if publication.may_be_stored and not self.last_error:
                raise Unconfirmed(BUS, f"{error}; the message was sent, and may be stored", error.reason) from None
            raise

    async def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        client = await self.connection()
        with bus_errors("publishing"):
            await client.publish(subject, data, reply)

    async def ask(
        self, worker: str, query: Query[R], timeout: float = ANSWER_SECONDS, on_behalf_of: str | UnsetType = UNSET
    ) -> R:
        async with self._large_requests.turn(worker, len(msgspec.json.encode(query))):
            return await self._ask(worker, query, timeout, on_behalf_of)

    async def _ask(self, worker: str, query: Query[R], timeout: float, on_behalf_of: str | UnsetType) -> R:
        """Send a signed request. After a lost connection, resend the same bytes once: a worker refuses a duplicate."""
        await self.connection()
        me, nonce = self._identity(), secrets.token_hex(16)
        request = me.encode(
            Request.of(query, by=me.name, to=worker, nonce=nonce, now=time.time(), on_behalf_of=on_behalf_of)
        )
        subject = subjects.ask(worker, me.name)
        if self.sealer.is_on and query.is_sealed:
            request = self.sealer.seal(subject, request, sealing_keys([worker], self._trust()))
        send = partial(retry_during_reload, partial(self._request, subject, request, timeout))
        with bus_errors(f"asking {worker}"):
            try:
                data = await retry(send, [0], lambda error: isinstance(error, _ConnectionLost))
            except (nats.errors.NoRespondersError, TimeoutError) as error:
                if isinstance(error, TimeoutError):
                    await self.ping()
                raise Unavailable(worker, f"{worker} does not answer; see `bondgate health`") from None
        reply = _unverified_reply(data) if query.answer_is_self_signed else self._reply(subject, data, worker)
        if reply.failure and reply.failure.code is Reason.REPLAYED:
            raise Unavailable(BUS, f"{worker} has taken the request, but its answer was lost with the connection")
        try:
            return answer_in(reply, query, request, worker)
        except Refused as refusal:
            if reply.failure and (on_behalf_of or self._home.participant(me.name).role in query.askers):
                require_understood(refusal, worker)
            raise

    async def _request(self, subject: str, request: bytes, timeout: float) -> bytes:
        client = await self.connection()
        async with self._while_connected():
            return (
                await client.request(subject, request, timeout=timeout, headers={TIMEOUT_HEADER: str(timeout)})
            ).data

    def _reply(self, subject: str, data: bytes, worker: str) -> Reply:
        try:
            return receive(self.sealer.open(subject, data), Reply, self._trust()).message
        except Refused as refusal:
            raise UntrustedReply(worker, f"the reply from {worker} does not count: {refusal}") from None

    async def _connect(self) -> Link:
        if self._is_closed:
            raise Unavailable(BUS, _CLOSED)
        self.last_error = None
        client = await log_in(self._settings, self._home.path, self._identity(), self._note_error, self._end_calls)
        with bus_errors("subscribing"):
            for subject, queue, callback in self._listeners:
                await client.subscribe(subject, queue=queue, cb=callback)
        if self._is_closed:
            await close_quietly(client)
            raise Unavailable(BUS, _CLOSED)
        return client

    @asynccontextmanager
    async def _while_connected(self) -> AsyncIterator[None]:
        """Interrupt the block when the connection is lost. nats-py would let it wait for its whole timeout."""
        call = asyncio.timeout(None)
        try:
            async with call:
                self._calls.add(call)
                yield
        except TimeoutError:
            if call.expired():
                raise _ConnectionLost from None
            raise
        except nats.errors.ConnectionClosedError:
            raise _ConnectionLost from None
        finally:
            self._calls.discard(call)

    async def _end_calls(self) -> None:
        while self._calls:
            self._calls.pop().reschedule(0)
        for callback in self.on_loss:
            callback()

    def _note_error(self, error: Exception) -> None:
        """Remember a permissions violation. It raises nothing at the call, and would look like an idle queue."""
        if "permissions violation" in str(error).lower():
            self.last_error = str(error)
