"""The host's requests that fetch no content and run no tool, but must find their server."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import Final

from bondgate_apps.mcp.gateway import bounds, jsonrpc, versions
from bondgate_apps.mcp.gateway.actions import Actions
from bondgate_apps.mcp.gateway.background import Background
from bondgate_apps.mcp.gateway.call import Call
from bondgate_apps.mcp.gateway.catalog import Catalog
from bondgate_apps.mcp.gateway.definitions import disguises_action
from bondgate_apps.mcp.gateway.forwarder import Forwarder
from bondgate_apps.mcp.gateway.from_servers import FromServers
from bondgate_apps.mcp.gateway.governor import Governor
from bondgate_apps.mcp.gateway.host import Exchange, Host
from bondgate_apps.mcp.gateway.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, RpcError, get, members
from bondgate_apps.mcp.gateway.names import public_name
from bondgate_apps.mcp.gateway.own_tools import OwnTools
from bondgate_apps.mcp.gateway.upstream import Upstream
from bondgate_contracts.base.errors import BondgateError, Reason, Refused

_NO_COMPLETIONS: Final = b'{"completion":{"values":[]}}'


class Ungoverned:
    def __init__(
        self,
        servers: Sequence[Upstream],
        host: Host,
        governor: Governor,
        catalog: Catalog,
        own: OwnTools,
        forwarder: Forwarder,
        actions: Actions,
        from_servers: FromServers,
        background: Background,
    ) -> None:
        self._servers, self._host, self._governor, self._catalog = servers, host, governor, catalog
        self._own, self._forwarder, self._background = own, forwarder, background
        self._actions, self._traffic = actions, from_servers.traffic
        self._subscribed: dict[str, Upstream] = {}

    async def set_log_level(self, exchange: Exchange) -> bytes:
        if (level := get(exchange.params, "level", str) or "") not in versions.LOG_LEVELS:
            raise RpcError.of(INVALID_PARAMS, "Unknown log level")
        await asyncio.gather(*(server.set_log_level(level) for server in self._servers))
        return b"{}"

    async def complete(self, exchange: Exchange) -> bytes:
        reference = members(exchange.params.get("ref"))
        if get(reference, "type", str) == "ref/prompt":
            server, reference["name"] = self._catalog.named(get(reference, "name", str), "prompt")
            await self._require_use(server, "prompts/get")
        elif self._own.has_resource(uri := get(reference, "uri", str)):
            return _NO_COMPLETIONS
        else:
            server = await self._resource_server(uri)
        if self._traffic[server].withheld:  # They could repeat a result that needs review.
            return _NO_COMPLETIONS
        params = exchange.params | {"ref": reference}
        answer = self._forwarder.send(server, Call(exchange), exchange.method, params)
        return await self._screened(server, answer, empty=_NO_COMPLETIONS)

    async def subscribe(self, exchange: Exchange) -> bytes:
        if self._own.has_resource(uri := get(exchange.params, "uri", str) or ""):
            return b"{}"
        if len(self._subscribed) >= bounds.ENTRIES_MAX:
            raise Refused(Reason.TOO_LARGE, f"a session may have {bounds.ENTRIES_MAX:,} subscriptions")
        server = await self._server_to_subscribe(exchange, uri)
        result = await self._screened(server, server.subscribe(uri, exchange.params))
        self._subscribed[uri] = server
        return result

    async def unsubscribe(self, exchange: Exchange) -> bytes:
        server = self._subscribed.pop(uri := get(exchange.params, "uri", str) or "", None)
        return await self._screened(server, server.unsubscribe(uri, exchange.params, every=True)) if server else b"{}"

    async def listen(self, exchange: Exchange) -> bytes:
        """Serve a stateless host's stream of changes, until the host cancels it."""
        wanted, held = members(exchange.params.get("notifications")), {}
        try:
            for uri in dict.fromkeys((get(wanted, "resourceSubscriptions", list[str]) or [])[: bounds.ENTRIES_MAX]):
                with suppress(RpcError, BondgateError):
                    if not self._own.has_resource(uri):
                        await (server := await self._server_to_subscribe(exchange, uri)).subscribe(uri, {"uri": uri})
                        held[uri] = server
            honoured = {name: True for name in wanted if name.endswith("ListChanged") and get(wanted, name, bool)}
            params = {
                "notifications": honoured | ({"resourceSubscriptions": list(held)} if held else {}),
                "_meta": {versions.SUBSCRIPTION_ID: exchange.id},
            }
            exchange.send(jsonrpc.notification("notifications/subscriptions/acknowledged", params))
            self._host.listeners.append(exchange)
            return await asyncio.Future[bytes]()
        finally:
            with suppress(ValueError):
                self._host.listeners.remove(exchange)
            for uri, server in held.items():
                self._background.start(server.unsubscribe(uri, {"uri": uri}))

    async def other(self, exchange: Exchange) -> bytes:
        """Offer a method that the gateway does not know to each server, until one knows it."""
        for server in [] if disguises_action(exchange.method) else self._servers:
            try:
                if server.ready:
                    return await self._forwarder.send(server, Call(exchange), exchange.method, exchange.params)
            except RpcError as error:
                if error.code != METHOD_NOT_FOUND or len(self._servers) == 1:
                    raise
        raise RpcError.of(METHOD_NOT_FOUND, "Method not found")

    async def _screened(self, server: Upstream, answer: Awaitable[bytes], empty: bytes = b"{}") -> bytes:
        """Redact an answer or an error as the server's calls are. If their results need review, pass on no text."""
        traffic = self._traffic[server]
        try:
            result = await answer
        except RpcError as error:
            if traffic.withheld:
                raise RpcError.of(jsonrpc.INTERNAL_ERROR, "The server's message is withheld") from None
            raise RpcError(await traffic.redacted(error.error)) from None
        return empty if traffic.withheld else await traffic.redacted(result)

    async def _server_to_subscribe(self, exchange: Exchange, uri: str) -> Upstream:
        server = await self._resource_server(uri)
        await self._actions.admit_subscription(server, Call(exchange), uri)
        return server

    async def _resource_server(self, uri: str | None) -> Upstream:
        server = await self._catalog.serving(uri)
        await self._require_use(server, "resources/read")
        return server

    async def _require_use(self, server: Upstream, method: str) -> None:
        if not await self._governor.may_use(action := public_name(server.prefix, method)):
            raise Refused(Reason.NOT_IN_ALLOWLIST, f"the policy does not allow {action}")
        self._traffic[server].detectors.update(self._governor.may_redact(action))  # A completion precedes its call.
