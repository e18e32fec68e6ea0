"""Start servers just to list their tools."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, Final

from bondgate_apps.hosts.servers_file import ServerConfig
from bondgate_apps.mcp.gateway import listings
from bondgate_apps.mcp.gateway.connection import Connection, server_unavailable
from bondgate_apps.mcp.gateway.definitions import TOOLS
from bondgate_apps.mcp.gateway.jsonrpc import METHOD_NOT_FOUND, Message, RpcError, get, members
from bondgate_apps.mcp.gateway.names import owner_of, public_name
from bondgate_apps.mcp.gateway.versions import BONDGATE, Hello
from bondgate_contracts.base.errors import Unavailable

PROBE_SECONDS: Final = 60
# Some servers list a tool only if the host has the capability that it needs.
_EVERY_CAPABILITY: Final[dict[str, Any]] = {
    "roots": {"listChanged": True},
    "sampling": {"context": {}, "tools": {}},
    "elicitation": {"form": {}, "url": {}},
    "tasks": {"list": {}, "cancel": {}, "requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}},
}
_ANSWERS: Final = {"ping": b"{}", "roots/list": b'{"roots":[]}'}


@dataclass
class Probed:
    """`tools` and `server_of` are keyed by a tool's public name, and the others by a server's name."""

    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    server_of: dict[str, str] = field(default_factory=dict)
    capabilities: dict[str, dict[str, Any]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    bondgates: set[str] = field(default_factory=set)
    """The servers that say that they are Bondgate."""


async def list_tools(servers: Sequence[ServerConfig], seconds: float = PROBE_SECONDS) -> Probed:
    """Each definition is the server's own, with its unprefixed name."""
    probed, prefixes = Probed(), [server.prefix for server in servers]
    outcomes = await asyncio.gather(*(_probe(server, seconds) for server in servers))
    for server, outcome in zip(servers, outcomes, strict=True):
        if isinstance(outcome, Unavailable):
            probed.failures[server.name] = str(outcome)
            continue
        connection, listing = outcome
        probed.capabilities[server.name] = connection.capabilities
        if get(members(connection.greeting.get("serverInfo")), "name", str) == BONDGATE["name"]:
            probed.bondgates.add(server.name)
        for name, entry in listing.entries.items():
            if owner_of(public := public_name(server.prefix, name), prefixes) == server.prefix:
                probed.tools[public], probed.server_of[public] = entry.definition, server.name
    return probed


async def _probe(server: ServerConfig, seconds: float) -> tuple[Connection, listings.Listing] | Unavailable:
    async with aclosing(Connection(server, _answer)) as connection:
        await connection.open()
        try:
            async with asyncio.timeout(seconds):
                await connection.handshake(Hello(capabilities=_EVERY_CAPABILITY))
                listing = await listings.fetch(connection, TOOLS)
        except TimeoutError:
            return server_unavailable(server.name, f"did not answer within {seconds:g} s")
        except Unavailable as error:
            return error
    if listing.problem and not listing.entries:
        return server_unavailable(server.name, listing.problem)
    return connection, listing


def _answer(connection: Connection, message: Message) -> None:
    if message.id:
        unknown = RpcError.of(METHOD_NOT_FOUND, "Method not found")
        connection.respond(message.id, _ANSWERS.get(message.method or "", unknown))
