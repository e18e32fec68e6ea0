"""The host's side of the relay: its open requests, and the messages that go to it."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from msgspec import Raw

from bondgate_apps.mcp.gateway import bounds, jsonrpc, versions
from bondgate_apps.mcp.gateway.jsonrpc import Members, Message, RpcError, encode, get, members, with_meta
from bondgate_apps.mcp.gateway.versions import Hello

Send = Callable[[bytes], None]

_NOT_CACHED: Final[Members] = {"ttlMs": 0, "cacheScope": "private"}
_CACHEABLE: Final = ("/list", "server/discover")


def is_dropped(data: bytes, unsent: int) -> bool:
    """Whether to drop a message for a host that has yet to read `unsent` bytes."""
    is_notification = data.startswith(b'{"jsonrpc":"2.0","method":')
    if unsent <= bounds.UNSENT_NOTIFICATION_BYTES_MAX or not is_notification:
        return False
    return not data.endswith(b'/list_changed"}') or unsent > 2 * bounds.UNSENT_NOTIFICATION_BYTES_MAX


@dataclass(frozen=True)
class Channel:
    """Where a request's messages go. `finish` gets the response, or None if the request was cancelled."""

    send: Send
    finish: Callable[[bytes | None], None]


class Exchange:
    """One request of the host."""

    def __init__(self, message: Message, channel: Channel) -> None:
        self.id, self.method, self._channel = message.id, message.method or "", channel
        self.params = members(message.params)
        self.meta = members(self.params.get("_meta"))
        self.stateless, self.open = versions.VERSION in self.meta, True

    def send(self, data: bytes) -> None:
        if self.open:
            self._channel.send(data)

    def finish(self, outcome: bytes | RpcError | None) -> None:
        if self.stateless and isinstance(outcome, bytes):
            outcome = self._in_stateless_form(outcome)
        if self.open:
            self.open = False
            self._channel.finish(None if outcome is None else jsonrpc.response(self.id, outcome))

    def _in_stateless_form(self, result: bytes) -> bytes:
        found = members(result)
        if self.method == "resources/read":  # A read from the host's cache would be neither authorized nor recorded.
            return encode({"resultType": "complete"} | found | _NOT_CACHED)
        if "resultType" in found:
            return result
        cache = _NOT_CACHED if self.method.endswith(_CACHEABLE) else {}
        return encode({"resultType": "complete"} | cache | found)


class Host:
    def __init__(self) -> None:
        self.hello = Hello()
        self.listeners: list[Exchange] = []
        """A stateless host's open `subscriptions/listen` requests."""
        self._stream: Send | None = None
        self.ready = asyncio.Event()
        """Until then, a host that began with `server/discover` may still fall back to `initialize`."""
        self._backlog: deque[bytes] = deque(maxlen=bounds.BACKLOG_MAX)
        self._ids = itertools.count(1)
        self._asked: dict[int | str | None, asyncio.Future[Message]] = {}
        self._unsent: dict[int, bytes] = {}
        self._listed: set[str] = set()

    def attach(self, stream: Send) -> None:
        """Set the stream for messages that belong to no request."""
        self._stream = stream
        self._flush()

    def detach(self, stream: Send) -> None:
        if self._stream == stream:
            self._stream = None

    def is_reachable(self) -> bool:
        return self._stream is not None and self.ready.is_set()

    def initialized(self) -> None:
        if self.hello.stateless:
            self._backlog.clear()
        self.ready.set()
        self._flush()

    def send(self, data: bytes, beside: Exchange | None = None) -> None:
        if beside and beside.open:
            beside.send(data)
        else:
            self._backlog.append(data)
            self._flush()

    def notify(self, method: str, params: Members | Raw | None, beside: Exchange | None = None) -> None:
        """A stateless host takes a notification only beside a request."""
        if not (self.hello.stateless and self.ready.is_set()) or (beside and beside.open):
            self.send(jsonrpc.notification(method, params), beside)

    def listed(self, capability: str) -> None:
        self._listed.add(capability)

    def list_changed(self, capability: str) -> None:
        """Tell a host that has seen the listing. One that has not will get the new one anyway."""
        if capability in self._listed:
            self.announce(capability, {})

    def announce(self, capability: str, params: Members) -> None:
        wanted = f"{capability}ListChanged"
        self._publish(f"notifications/{capability}/list_changed", params, lambda asked: bool(get(asked, wanted, bool)))

    def resource_updated(self, params: Members) -> None:
        uri = get(params, "uri", str)
        self._publish(
            "notifications/resources/updated",
            params,
            lambda asked: uri in (get(asked, "resourceSubscriptions", list[str]) or []),
        )

    async def request(self, method: str, params: Members | Raw, beside: Exchange | None) -> bytes:
        request_id = next(self._ids)
        answer = self._asked[request_id] = asyncio.get_running_loop().create_future()
        try:
            self._unsent[request_id] = jsonrpc.request(request_id, method, params)
            if beside and beside.open:
                beside.send(self._unsent.pop(request_id))
            self._flush()
            return jsonrpc.outcome_of(await answer)
        except asyncio.CancelledError:
            self.notify("notifications/cancelled", {"requestId": request_id}, beside)
            raise
        finally:
            del self._asked[request_id]
            self._unsent.pop(request_id, None)

    def ask_beside(self, exchange: Exchange) -> None:
        """An HTTP host need not open a stream of its own. It must still be asked for its roots."""
        while self._unsent and not exchange.stateless:
            exchange.send(self._unsent.pop(next(iter(self._unsent))))

    def answered(self, message: Message) -> None:
        if (answer := self._asked.get(jsonrpc.key_of(message.id))) and not answer.done():
            answer.set_result(message)

    def _publish(self, method: str, params: Members, is_wanted: Callable[[Members], bool]) -> None:
        self.notify(method, with_meta(params, {versions.SUBSCRIPTION_ID: None}))
        for each in self.listeners:
            if is_wanted(members(each.params.get("notifications"))):
                each.send(jsonrpc.notification(method, with_meta(params, {versions.SUBSCRIPTION_ID: each.id})))

    def _flush(self) -> None:
        while self._unsent and self._stream and self.ready.is_set():
            self._stream(self._unsent.pop(next(iter(self._unsent))))
        while self._backlog and self._stream and self.ready.is_set():
            self._stream(self._backlog.popleft())
