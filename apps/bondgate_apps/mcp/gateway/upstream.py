"""One server of one host: keep it running, and remember what it lists and what a restart must restore."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import partial

from bondgate_apps.hosts.servers_file import ServerConfig
from bondgate_apps.mcp.gateway import bounds, listings, versions
from bondgate_apps.mcp.gateway.background import Background
from bondgate_apps.mcp.gateway.connection import Connection, server_unavailable
from bondgate_apps.mcp.gateway.definitions import KINDS, Kind
from bondgate_apps.mcp.gateway.jsonrpc import Members, Message, RpcError, with_meta
from bondgate_apps.mcp.gateway.listings import Listing
from bondgate_apps.mcp.gateway.versions import Hello
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.base.errors import Unavailable


class Upstream:
    """`on_change` is called with a capability, such as "tools", whose listing the host should fetch again."""

    def __init__(
        self,
        config: ServerConfig,
        on_message: Callable[["Upstream", Connection, Message], None],
        on_change: Callable[[str], None],
    ) -> None:
        self.name, self.prefix, self._is_child = config.name, config.prefix, not config.url
        self._new_connection = partial(Connection, config, partial(on_message, self))
        self._on_change, self._background = on_change, Background()
        self.connection, self._established = self._new_connection(), False
        self._hello, self._greeted = Hello(), asyncio.Event()
        self.tried = asyncio.Event()
        """Set once the first start has succeeded or failed."""
        self.ever_ready, self._restart_at_once = False, False
        self.listings = {kind: Listing() for kind in KINDS}
        self._fetches: dict[Kind, tuple[asyncio.Task[None], float]] = {}
        self._late: set[Kind] = set()
        self._log_level: str | None = None
        self._subscriptions: Counter[str] = Counter()
        self._listening: asyncio.Task[None] | None = None

    @property
    def ready(self) -> bool:
        return self._established and not self.connection.ended.is_set()

    def offers(self, capability: str) -> bool:
        return capability in self.connection.capabilities

    def require_ready(self) -> None:
        if not self.ready:
            state = self.connection.end_reason or "is starting"
            raise server_unavailable(self.name, f"{state}, so this call was not made; try again later")

    def start(self) -> None:
        self._background.start(self._supervise())

    def greet(self, hello: Hello) -> None:
        """Allow the handshake. A server that was greeted in other words is started again."""
        told = self.connection.hello if self.ready else self._hello
        if self._greeted.is_set() and told != hello:
            self._restart_at_once = True
            if not self.connection.ended.is_set():
                self.tried.clear()
            self.connection.lost("is starting")
        self._hello = hello
        self._greeted.set()

    async def aclose(self) -> None:
        await self._background.aclose()

    async def request(self, method: str, params: Members, headers: dict[str, str] | None = None) -> bytes:
        self.require_ready()
        if self._log_level and self.connection.stateless and not self._hello.stateless:
            params = with_meta(params, {versions.LOG_LEVEL: self._log_level})
        return await self.connection.request(method, params, headers)

    async def listing(self, kind: Kind, *, fresh: bool = False) -> Listing:
        """Return the last known listing if the server is down or slow. A late answer is announced as a change."""
        if self.ready and (kind not in self._fetches or (fresh and self._fetches[kind][0].done())):
            deadline = time.monotonic() + bounds.ANSWER_WAIT_SECONDS
            self._fetches[kind] = self._background.start(self._fetch(kind)), deadline
        if kind in self._fetches and not (task := self._fetches[kind][0]).done():
            await asyncio.wait([task], timeout=max(self._fetches[kind][1] - time.monotonic(), 0))
            if not task.done():
                self._late.add(kind)
        return self.listings[kind]

    def is_late(self, kind: Kind) -> bool:
        """After `listing`: whether that was the last known one, as the server has not answered."""
        return kind in self._late

    def forget(self, capability: str) -> None:
        self._fetches = {kind: fetch for kind, fetch in self._fetches.items() if kind.capability != capability}

    def has_subscription(self, uri: str | None) -> bool:
        return uri in self._subscriptions

    async def set_log_level(self, level: str) -> None:
        known, self._log_level = self._log_level, level
        if self.ready and level != known:
            await self._send_log_level()

    async def subscribe(self, uri: str, params: Members) -> bytes:
        result = b"{}" if self.connection.stateless else await self.request("resources/subscribe", params)
        self._subscriptions[uri] += 1
        self._listen()
        return result

    async def unsubscribe(self, uri: str, params: Members, *, every: bool = False) -> bytes:
        """Each of a stateless host's streams has its own subscription. `every` ends them all."""
        self._subscriptions -= Counter({uri: self._subscriptions[uri] if every else 1})
        self._listen()
        if uri in self._subscriptions or self.connection.stateless or not self.ready:
            return b"{}"
        return await self.request("resources/unsubscribe", params)

    async def _supervise(self) -> None:
        delay, refuses_discovery = bounds.BACKOFF_SECONDS_MIN, False
        while True:
            started = time.monotonic()
            async with aclosing(self.connection):
                await self._run(refuses_discovery)
                # Some older servers exit at a request that comes before `initialize`.
                if not self.ever_ready and self._hello.stateless and self._is_child:
                    refuses_discovery = self._restart_at_once = not refuses_discovery
                if not self._restart_at_once:
                    self._report_end()
            if time.monotonic() - started > bounds.BACKOFF_SECONDS_MAX:
                delay = bounds.BACKOFF_SECONDS_MIN
            if not self._restart_at_once:
                await asyncio.sleep(delay)
                delay = min(2 * delay, bounds.BACKOFF_SECONDS_MAX)
            self.connection, self._established, self._restart_at_once = self._new_connection(), False, False

    async def _run(self, refuses_discovery: bool) -> None:
        connection = self.connection
        await connection.open()
        await self._greeted.wait()
        try:
            async with asyncio.timeout(bounds.START_SECONDS_MAX):
                await connection.handshake(self._hello.with_handshake() if refuses_discovery else self._hello)
        except (TimeoutError, Unavailable) as error:
            connection.lost(str(error).removeprefix(f"the server {self.name} ") or "did not answer the handshake")
            return
        await self._restore()
        self._established = self.ever_ready = True
        self._listen()
        self._announce()
        self.tried.set()
        await connection.ended.wait()

    async def _restore(self) -> None:
        await self._send_log_level()
        for uri in [] if self.connection.stateless else list(self._subscriptions):
            await self._tell("resources/subscribe", {"uri": uri})

    async def _send_log_level(self) -> None:
        if self._log_level and self.offers("logging") and not self.connection.stateless:
            await self._tell("logging/setLevel", {"level": self._log_level})

    async def _tell(self, method: str, params: Members) -> None:
        with suppress(RpcError, Unavailable, TimeoutError):
            async with asyncio.timeout(bounds.ANSWER_WAIT_SECONDS):
                await self.connection.request(method, params)

    def _listen(self) -> None:
        """A stateless server sends changes only on a stream that names them."""
        if self._listening:
            self._listening.cancel()
        if self.ready and self.connection.stateless:
            wanted: Members = {f"{each}ListChanged": True for each in ("tools", "prompts", "resources")}
            params = {"notifications": wanted | {"resourceSubscriptions": list(self._subscriptions)}}
            self._listening = self._background.start(self._keep_listening(self.connection, params))

    async def _keep_listening(self, connection: Connection, params: Members) -> None:
        while not connection.ended.is_set():
            with suppress(Unavailable):
                await connection.request("subscriptions/listen", params)
            await asyncio.sleep(1)
            self._fetches.clear()

    def _report_end(self) -> None:
        if self.ever_ready or self.prefix:  # The one server of `-- COMMAND` must start, or the command fails.
            echo_err(f"Warning: the server {self.name} {self.connection.end_reason}. It will be tried again.")
        if self._established:
            self._announce()
        self.tried.set()

    def _announce(self) -> None:
        self._fetches.clear()
        for capability in ("tools", "prompts", "resources"):
            if self.offers(capability) or capability == "tools":
                self._on_change(capability)

    async def _fetch(self, kind: Kind) -> None:
        connection, known = self.connection, self.listings[kind]
        listing = await listings.fetch(connection, kind)
        latest = self._fetches.get(kind)
        if connection.ended.is_set() or (latest and latest[0].done() and latest[0] is not asyncio.current_task()):
            return
        if listing.problem and listing.problem != known.problem:
            echo_err(f"Warning: the server {self.name} {listing.problem}.")
        self.listings[kind] = listing
        if kind in self._late and listing != known:
            self._on_change(kind.capability)
        self._late.discard(kind)
