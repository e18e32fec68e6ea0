"""What the host is offered: the servers' listings merged, and the server to which a name or a URI belongs."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Final

from mcp.shared.uri_template import UriTemplate
from msgspec import Raw

from bondgate_apps.mcp.gateway import bounds
from bondgate_apps.mcp.gateway.definitions import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Entry, Kind
from bondgate_apps.mcp.gateway.governor import Governor
from bondgate_apps.mcp.gateway.hidden_text import has_hidden_text, without_hidden_text
from bondgate_apps.mcp.gateway.jsonrpc import INVALID_PARAMS, Members, RpcError, elements, encode, get, members
from bondgate_apps.mcp.gateway.names import owner_of, public_name
from bondgate_apps.mcp.gateway.output_schemas import OutputSchemas
from bondgate_apps.mcp.gateway.own_tools import OwnTools
from bondgate_apps.mcp.gateway.upstream import Upstream
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.base.errors import BondgateError

_NOT_FOUND: Final = -32002
_ACTION_OF: Final = {PROMPTS: "prompts/get", RESOURCES: "resources/read", TEMPLATES: "resources/read"}


class Catalog:
    def __init__(self, servers: Sequence[Upstream], governor: Governor, own: OwnTools, schemas: OutputSchemas) -> None:
        self._servers = {server.prefix: server for server in servers}
        self._governor, self._own, self._schemas = governor, own, schemas
        self._linked: dict[str, Upstream] = {}

    async def listing(self, kind: Kind) -> bytes:
        """Everything comes on one page. While the home is down, only Bondgate's own entries are listed."""
        servers = list(self._servers.values())
        listings = await asyncio.gather(*(server.listing(kind, fresh=True) for server in servers))
        found: dict[str, tuple[Upstream, Entry]] = {}
        meta: Members = {}
        for server, listing in zip(servers, listings, strict=True):
            meta |= without_hidden_text(listing.meta)
            for entry in listing.entries.values() if server.ready or kind is TOOLS else ():
                if public := self._public_key(kind, server, entry):
                    found.setdefault(public, (server, entry))
        try:
            offered = await (self._tools(found) if kind is TOOLS else self._others(kind, found))
        except BondgateError as error:
            echo_err(f"Warning: the servers' {kind.capability} are not listed: {error}")
            offered = []
        meta = {name: value for name, value in meta.items() if not name.startswith("io.modelcontextprotocol/")}
        return encode({kind.field: [*await self._own.listing(kind), *offered]} | ({"_meta": meta} if meta else {}))

    def named(self, public: str | None, what: str) -> tuple[Upstream, str]:
        """Return the server of a tool or a prompt, and the name by which that server knows it."""
        if not public or (prefix := owner_of(public, self._servers)) is None:
            raise RpcError.of(INVALID_PARAMS, f"Unknown {what}: {(public or '')[:64]}")
        return self._servers[prefix], public.removeprefix(public_name(prefix, ""))

    async def serving(self, uri: str | None) -> Upstream:
        """Go by listings, then templates, then links in results, then the scheme."""
        if uri is None:
            raise RpcError.of(INVALID_PARAMS, "The request needs a uri")
        servers = list(self._servers.values())
        if len(servers) == 1:
            return servers[0]
        await asyncio.gather(*(server.listing(kind) for server in servers for kind in (RESOURCES, TEMPLATES)))
        claiming = [each for each in servers if any(uri in each.listings[k].entries for k in (RESOURCES, TEMPLATES))]
        claiming = claiming or [each for each in servers if _fits_a_template(each, uri)]
        if (linked := self._linked.get(uri)) and (linked in claiming or not claiming):
            return linked
        if claiming:
            return claiming[0]
        guesses = [each for each in servers if each.offers("resources")]
        guesses = guesses if len(guesses) == 1 else [each for each in guesses if _has_scheme_of(each, uri)]
        if len(guesses) != 1:
            raise RpcError.of(_NOT_FOUND, "Resource not found: no server lists it, or has linked to it")
        return guesses[0]

    def note_links(self, server: Upstream, result: bytes) -> None:
        if len(self._servers) == 1 or b'"uri"' not in result:
            return
        found = members(result)
        blocks = [*elements(found.get("content")), *elements(found.get("contents"))]
        blocks += [members(message).get("content", Raw()) for message in elements(found.get("messages"))]
        for block in map(members, blocks):
            if uri := get(block, "uri", str) or get(members(block.get("resource")), "uri", str):
                self._linked[uri[: bounds.URI_CHARS_MAX]] = server
                if len(self._linked) > bounds.ENTRIES_MAX:
                    del self._linked[next(iter(self._linked))]

    def _public_key(self, kind: Kind, server: Upstream, entry: Entry) -> str | None:
        """Return None for an entry that would pose as Bondgate's own, or as another server's."""
        if kind not in (TOOLS, PROMPTS):
            return None if self._own.has_resource(entry.key) else entry.key
        public = public_name(server.prefix, entry.key)
        is_ours = kind is TOOLS and self._own.has_tool(public)
        return public if owner_of(public, self._servers) == server.prefix and not is_ours else None

    async def _tools(self, found: dict[str, tuple[Upstream, Entry]]) -> list[Members]:
        """The last known tools of a server that is down are not listed, but their rules are not misspelt either."""
        names = await self._governor.offered({public: entry.definition for public, (_, entry) in found.items()})
        return [
            self._schemas.listed(public, entry) | {"name": public}
            for public, (server, entry) in found.items()
            if public in names and server.ready
        ]

    async def _others(self, kind: Kind, found: dict[str, tuple[Upstream, Entry]]) -> list[Members]:
        usable = [
            server
            for server in {server for server, _ in found.values()}
            if await self._governor.may_use(public_name(server.prefix, _ACTION_OF[kind]))
        ]
        return [
            entry.listed | ({"name": public} if kind is PROMPTS else {})
            for public, (server, entry) in found.items()
            if server in usable and not has_hidden_text(entry.definition)
        ]


def _fits_a_template(server: Upstream, uri: str) -> bool:
    templates = map(_parsed, server.listings[TEMPLATES].entries)
    return any(template and template.match(uri) is not None for template in templates)


def _has_scheme_of(server: Upstream, uri: str) -> bool:
    scheme = uri.partition(":")[0] + ":"
    return any(key.startswith(scheme) for kind in (RESOURCES, TEMPLATES) for key in server.listings[kind].entries)


@lru_cache(maxsize=1024)
def _parsed(template: str) -> UriTemplate | None:
    with suppress(ValueError):
        return UriTemplate.parse(template)
    return None
