"""The relay of one host: take its messages from a transport, and hand each to the part that deals with it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from bondgate_apps.hosts.servers_file import ServerConfig
from bondgate_apps.mcp.gateway import bounds, jsonrpc, versions
from bondgate_apps.mcp.gateway.actions import Actions
from bondgate_apps.mcp.gateway.background import Background, report_bug
from bondgate_apps.mcp.gateway.call import Call, PausedCalls
from bondgate_apps.mcp.gateway.catalog import Catalog
from bondgate_apps.mcp.gateway.definitions import KINDS, Kind
from bondgate_apps.mcp.gateway.forwarder import Forwarder
from bondgate_apps.mcp.gateway.from_servers import FromServers
from bondgate_apps.mcp.gateway.governor import Governor
from bondgate_apps.mcp.gateway.greeting import greeting_of
from bondgate_apps.mcp.gateway.host import Channel, Exchange, Host
from bondgate_apps.mcp.gateway.jsonrpc import Message, RpcError, encode, get, key_of, members, with_meta
from bondgate_apps.mcp.gateway.output_schemas import OutputSchemas
from bondgate_apps.mcp.gateway.own_tools import OwnTools
from bondgate_apps.mcp.gateway.tasks import Tasks
from bondgate_apps.mcp.gateway.ungoverned import Ungoverned
from bondgate_apps.mcp.gateway.upstream import Upstream
from bondgate_apps.mcp.gateway.versions import Hello
from bondgate_contracts.base.errors import BondgateError


class Relay:
    def __init__(self, configs: Sequence[ServerConfig], governor: Governor, own: OwnTools) -> None:
        self.host, self._own, self._governor = Host(), own, governor
        self._background, self._paused = Background(), PausedCalls()
        self.requests: dict[asyncio.Task[None], Exchange] = {}
        self._greeted_at: float | None = None
        self.only_discovered = True
        self._from_servers = from_servers = FromServers(self.host, governor, self._background)
        self.servers = [Upstream(config, from_servers.receive, self.host.list_changed) for config in configs]
        schemas = OutputSchemas(self.host, governor.may_review)
        self._catalog = Catalog(self.servers, governor, own, schemas)
        forwarder = Forwarder(governor, from_servers, self._catalog)
        self._tasks = Tasks(self.host, forwarder, from_servers)
        self._actions = Actions(governor, self._catalog, schemas, from_servers, forwarder, self._tasks)
        self._rest = Ungoverned(
            self.servers,
            self.host,
            governor,
            self._catalog,
            own,
            forwarder,
            self._actions,
            from_servers,
            self._background,
        )
        self._handlers: dict[str, Callable[[Exchange], Awaitable[bytes]]] = {
            "tools/call": self._call_tool,
            "resources/read": self._read_resource,
            "prompts/get": partial(self._act, self._actions.get_prompt),
            "resources/subscribe": self._rest.subscribe,
            "resources/unsubscribe": self._rest.unsubscribe,
            "subscriptions/listen": self._rest.listen,
            "completion/complete": self._rest.complete,
            "logging/setLevel": self._rest.set_log_level,
            "tasks/list": lambda _: self._tasks.listing(),
            **{kind.method: partial(self._list, kind) for kind in KINDS},
        }

    def start(self) -> None:
        for server in self.servers:
            server.start()
        self._background.start(self._follow_policy())

    def greet(self, hello: Hello | None = None) -> None:
        """Without `hello`, greet the servers only if the host has not."""
        if hello or self._greeted_at is None:
            self.host.hello, self._greeted_at = hello or Hello(), self._greeted_at or time.monotonic()
            for server in self.servers:
                server.greet(self.host.hello)

    async def aclose(self) -> None:
        await self._background.aclose()
        await asyncio.gather(*(server.aclose() for server in self.servers))
        await self._background.aclose()

    def receive(self, message: Message, channel: Channel) -> asyncio.Task[None] | None:
        """`channel.finish` is called exactly once. For a request, return the task that answers it."""
        if message.method is None:
            self.host.answered(message)
        elif not message.id:
            self._notification(message.method, message)
        else:
            exchange = Exchange(message, channel)
            task = self._background.start(self._answer(exchange))
            self.requests[task] = exchange
            task.add_done_callback(lambda _: self.requests.pop(task).finish(None))
            return task
        channel.finish(None)
        return None

    def _notification(self, method: str, message: Message) -> None:
        """A request without an id is dropped: a server might carry it out, and it was never authorized."""
        params = members(message.params)
        if method == "notifications/initialized":
            self.host.initialized()
        elif method == "notifications/cancelled":
            for task, exchange in self.requests.items():
                if key_of(exchange.id) == key_of(params.get("requestId")):
                    task.cancel(get(params, "reason", str))
        elif method.startswith("notifications/"):
            owner = self._from_servers.host_tasks.get(get(params, "taskId", str))
            for server in [owner] if owner else self.servers:
                if server.connection.version:
                    server.connection.notify(method, message.params)

    async def _answer(self, exchange: Exchange) -> None:
        outcome: bytes | RpcError
        try:
            outcome = await self._dispatch(exchange)
        except RpcError as error:
            outcome = error
        except BondgateError as error:
            outcome = RpcError.refusing(error)
        except Exception as error:
            report_bug(error)
            outcome = RpcError.of(jsonrpc.INTERNAL_ERROR, "Internal error")
        exchange.finish(outcome)

    async def _dispatch(self, exchange: Exchange) -> bytes:
        method = exchange.method
        if len(self.requests) > bounds.REQUESTS_MAX:
            raise RpcError.of(jsonrpc.INVALID_REQUEST, f"Over {bounds.REQUESTS_MAX:,} requests are open")
        if method == "initialize":
            return await self._initialize(exchange)
        if method == "ping":
            return b"{}"
        if exchange.stateless and (asked := get(exchange.meta, versions.VERSION, str)) != versions.STATELESS_VERSION:
            supported = {"supported": [versions.STATELESS_VERSION], "requested": asked}
            raise RpcError.of(jsonrpc.UNSUPPORTED_VERSION, "Unsupported protocol version", supported)
        if self._greeted_at is None:
            self.greet(Hello.of_envelope(exchange.meta) if exchange.stateless else None)
        if method == "server/discover":
            return await self._discover()
        self.only_discovered = False
        self.host.initialized()
        if method not in ("tools/call", "logging/setLevel"):
            await self._first_start(self.servers, bounds.FIRST_START_WAIT_SECONDS)
        unknown = self._tasks.request if method.startswith("tasks/") else self._rest.other
        return await self._handlers.get(method, unknown)(exchange)

    async def _initialize(self, exchange: Exchange) -> bytes:
        self.greet(Hello.of_initialize(exchange.params))
        self._greeted_at = time.monotonic()
        await self._first_start(self.servers, bounds.GREETING_WAIT_SECONDS)
        about = {"protocolVersion": self.host.hello.version, "serverInfo": versions.BONDGATE}
        return encode(with_meta(about | greeting_of(self.servers), {versions.SERVER_INFO: None}))

    async def _discover(self) -> bytes:
        """In front of an older server, answer as that server would: the host then falls back to `initialize`."""
        await self._first_start(self.servers, bounds.GREETING_WAIT_SECONDS)
        if any(not each.tried.is_set() or (each.ready and not each.connection.stateless) for each in self.servers):
            raise RpcError.of(jsonrpc.METHOD_NOT_FOUND, "Method not found: a server here needs `initialize`")
        about = {"supportedVersions": [versions.STATELESS_VERSION]} | greeting_of(self.servers)
        return encode(with_meta(about, {versions.SERVER_INFO: versions.BONDGATE}))

    async def _first_start(self, servers: Sequence[Upstream], seconds: float) -> None:
        """The one server of `-- COMMAND` delays no other, and gets all the time that it needs."""
        for server in servers:
            if not server.tried.is_set():
                left = (self._greeted_at or 0) + seconds - time.monotonic()
                with suppress(TimeoutError):
                    async with asyncio.timeout(left if server.prefix else None):
                        await server.tried.wait()

    async def _list(self, kind: Kind, _exchange: Exchange) -> bytes:
        self.host.listed(kind.capability)
        return await self._catalog.listing(kind)

    async def _call_tool(self, exchange: Exchange) -> bytes:
        if self._own.has_tool(name := get(exchange.params, "name", str) or ""):
            return await self._own.call(name, exchange.params)
        await self._first_start([self._catalog.named(name, "tool")[0]], bounds.FIRST_START_WAIT_SECONDS)
        return await self._act(self._actions.call_tool, exchange)

    async def _read_resource(self, exchange: Exchange) -> bytes:
        if self._own.has_resource(uri := get(exchange.params, "uri", str) or ""):
            return await self._own.read(uri)
        return await self._act(self._actions.read_resource, exchange)

    async def _act(self, action: Callable[[Call], Awaitable[bytes]], exchange: Exchange) -> bytes:
        if get(exchange.params, "requestState", str) is not None:
            return await self._paused.resume(exchange)
        call = Call(exchange)
        if not exchange.stateless:
            return await action(call)

        async def work() -> bytes:
            return await action(call)

        return await self._paused.run(call, self._background.start(work()))

    async def _follow_policy(self) -> None:
        async for _ in self._governor.changes():
            for capability in ("tools", "prompts", "resources"):
                self.host.list_changed(capability)
