"""Exchange messages with a server over streamable HTTP."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Final
from urllib.parse import urlsplit

import httpx2

from bondgate.home.addresses import is_loopback
from bondgate_apps.hosts.servers_file import ServerConfig
from bondgate_apps.mcp.gateway import bounds
from bondgate_apps.mcp.gateway.background import Background
from bondgate_apps.mcp.gateway.link import Outgoing, Peer

_SESSION: Final = "mcp-session-id"
_VERSION: Final = "mcp-protocol-version"
_EVENTS: Final = "text/event-stream"
_CONNECT_SECONDS: Final = 10
_FRESH_SECONDS: Final = 0.1
_FAILURES: Final = (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError)


@dataclass
class _Position:
    """Where to resume a stream of events, and after how long."""

    event_id: str = ""
    retry_seconds: float = 1


class HttpLink:
    def __init__(self, config: ServerConfig, peer: Peer) -> None:
        self._config, self._peer, self._url = config, peer, config.url or ""
        self._session: dict[str, str] = {}
        self._background = Background()
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._client: httpx2.AsyncClient | None = None
        self._listening, self._heard_at = False, 0.0

    async def open(self) -> None:
        try:
            self._client = httpx2.AsyncClient(
                headers=httpx2.Headers({"accept": f"application/json, {_EVENTS}"} | self._config.headers),
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                limits=httpx2.Limits(max_connections=None),
                trust_env=not is_loopback(urlsplit(self._url).hostname or ""),
            )
        except _FAILURES:
            self._peer.lost("has an address or a header that is not valid")

    def send(self, message: Outgoing) -> None:
        task = self._background.start(self._post(message))
        if message.request_id is not None:
            self._requests[message.request_id] = task

    def abandon(self, request_id: int) -> None:
        """Stop reading a request's stream. An answered one gets a moment to end, so that its connection is reused."""
        if task := self._requests.pop(request_id, None):
            asyncio.get_running_loop().call_later(0.5, task.cancel)

    async def established(self) -> None:
        if self._background.tasks:
            await asyncio.wait(self._background.tasks, timeout=bounds.ANSWER_WAIT_SECONDS)
        opened = asyncio.Event()
        self._background.start(self._listen(opened))
        with suppress(TimeoutError):  # Some servers send no headers before their first event.
            async with asyncio.timeout(1):
                await opened.wait()

    def is_watched(self) -> bool:
        return self._listening or time.monotonic() - self._heard_at < _FRESH_SECONDS

    async def aclose(self) -> None:
        await self._background.aclose()
        if self._client:
            with suppress(*_FAILURES):
                if _SESSION in self._session:
                    await self._client.delete(self._url, headers=self._session, timeout=1)
            await self._client.aclose()

    async def _post(self, message: Outgoing) -> None:
        position, reason = _Position(), "ended its response without an answer"
        try:
            async with self._open("POST", {"content-type": "application/json", **message.headers}, message.data) as got:
                if _SESSION in got.headers and _SESSION not in self._session and got.is_success:
                    self._session[_SESSION] = got.headers[_SESSION]
                if not got.is_success:
                    reason = f"answered with HTTP status {got.status_code}"
                await self._read(got, position)
            while position.event_id and message.request_id in self._requests:
                await asyncio.sleep(position.retry_seconds)
                if message.request_id not in self._requests or not await self._resume(position):
                    break
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            self._peer.lost("cannot be reached")
        except _FAILURES:
            reason, self._heard_at = "broke the connection", 0
        if message.request_id is not None:
            self._peer.unanswered(message.request_id, reason)

    async def _listen(self, opened: asyncio.Event) -> None:
        """Hold the stream for messages that belong to no request. A server need not offer one.

        Once it has, a refusal is temporary, such as a proxy's 502, or a 409 while the server holds the old stream.
        """
        position = _Position()
        try:
            while await self._resume(position, opened) or opened.is_set():
                await asyncio.sleep(position.retry_seconds)
        except _FAILURES:
            self._peer.lost("cannot be reached")
        opened.set()

    async def _resume(self, position: _Position, opened: asyncio.Event | None = None) -> bool:
        headers = {"accept": _EVENTS} | ({"last-event-id": position.event_id} if position.event_id else {})
        async with self._open("GET", headers, ends_session=opened is None or opened.is_set()) as got:
            if not (got.is_success and _is_stream(got)):
                if got.status_code == 400:  # The server may no longer know the event.
                    position.event_id = ""
                return False
            if opened:
                self._listening = True
                opened.set()
            try:
                await self._read(got, position)
            finally:
                self._listening = self._listening and not opened
        return True

    @asynccontextmanager
    async def _open(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None, *, ends_session: bool = True
    ) -> AsyncIterator[httpx2.Response]:
        """Follow one redirect, and only within the origin, since the headers may hold a secret."""
        if self._client is None:
            raise OSError
        if _VERSION in headers:
            self._session[_VERSION] = headers[_VERSION]
        elif body is not None:
            self._session.pop(_VERSION, None)
        asked = self._client.build_request(method, self._url, headers=self._session | dict(headers), content=body)
        got = await self._client.send(asked, stream=True)
        try:
            if got.status_code in (307, 308) and (moved := got.next_request) and _origin(moved) == _origin(asked):
                await got.aclose()
                got = await self._client.send(moved, stream=True)
            if got.status_code == 404 and _SESSION in asked.headers and ends_session:
                self._peer.lost("has ended its session")
            yield got
        finally:
            await got.aclose()

    async def _read(self, got: httpx2.Response, position: _Position) -> None:
        if not _is_stream(got):
            body = bytearray()
            async for chunk in got.aiter_bytes():
                body += chunk
                if len(body) > bounds.MESSAGE_BYTES_MAX:
                    raise ValueError
            self._deliver(bytes(body))
            return
        with suppress(httpx2.ReadError, httpx2.RemoteProtocolError):  # The caller resumes a broken stream.
            async for event in httpx2.EventSource(got, max_event_size=bounds.MESSAGE_BYTES_MAX):
                position.event_id = event.id or position.event_id
                if event.retry is not None:
                    position.retry_seconds = min(max(event.retry, 100), 1000 * bounds.BACKOFF_SECONDS_MAX) / 1000
                if event.event == "message":
                    self._deliver(event.data.encode())

    def _deliver(self, data: bytes) -> None:
        if data:
            self._heard_at = time.monotonic()
            self._peer.received(data)


def _is_stream(got: httpx2.Response) -> bool:
    return bool(got.headers.get("content-type", "").lower().startswith(_EVENTS))


def _origin(asked: httpx2.Request) -> tuple[str, bytes]:
    return asked.url.scheme, asked.url.netloc
