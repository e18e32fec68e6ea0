"""The relays of an HTTP gateway. Each belongs to one bearer token, and has its own servers."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from bondgate_apps.mcp.gateway import bounds
from bondgate_apps.mcp.gateway.background import Background
from bondgate_apps.mcp.gateway.guard import Guard
from bondgate_apps.mcp.gateway.relay import Relay
from bondgate_apps.shared.tokens import Token
from bondgate_contracts.base.errors import Reason, Unavailable
from bondgate_contracts.bonds.queries import ModelSession

# Requests without an Mcp-Session-Id share one relay for each token and generation of the protocol.
STATELESS, UNNAMED = "stateless", "unnamed"


@dataclass
class Session:
    relay: Relay
    is_valid: Callable[[], bool]
    used_at: float = field(default_factory=time.monotonic)
    streams: list[Callable[[], None]] = field(default_factory=list)
    """For each open response, the function that ends it."""


class Sessions:
    def __init__(self, guard: Guard) -> None:
        self._guard, self._background = guard, Background()
        self._sessions: dict[tuple[str, str], Session] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._background.start(self._sweep())

    def find(self, token: Token, name: str) -> Session | None:
        return self._sessions.get((token.id, name))

    def shared(self, token: Token, name: str, is_valid: Callable[[], bool]) -> Session:
        return self.find(token, name) or self._open(token, name, is_valid)

    def new(self, token: Token, is_valid: Callable[[], bool]) -> tuple[str, Session]:
        """A host that falls back from `server/discover` keeps the servers that were started for that."""
        name, probed = secrets.token_urlsafe(24), self.find(token, STATELESS)
        if probed and probed.relay.only_discovered and not probed.streams:
            self._sessions[token.id, name] = self._sessions.pop((token.id, STATELESS))
            return name, probed
        return name, self._open(token, name, is_valid)

    def close(self, token_id: str, name: str) -> None:
        session = self._sessions.pop((token_id, name))
        for end in list(session.streams):
            end()
        self._closing.add(task := asyncio.create_task(session.relay.aclose()))
        task.add_done_callback(self._closing.discard)

    async def aclose(self) -> None:
        await self._background.aclose()
        for key in list(self._sessions):
            self.close(*key)
        await asyncio.gather(*self._closing)

    def _open(self, token: Token, name: str, is_valid: Callable[[], bool]) -> Session:
        self._make_room([key for key in self._sessions if key[0] == token.id], bounds.HTTP_SESSIONS_PER_TOKEN_MAX)
        self._make_room(list(self._sessions), bounds.HTTP_SESSIONS_MAX)
        relay = self._guard.start_relay(ModelSession(token.agent, token.session))
        self._sessions[token.id, name] = Session(relay, is_valid)
        return self._sessions[token.id, name]

    def _make_room(self, keys: list[tuple[str, str]], limit: int) -> None:
        if len(keys) < limit:
            return
        if not (idle := [key for key in keys if not self._sessions[key].streams]):
            raise Unavailable("sessions", f"{limit} MCP sessions are in use; close one", Reason.RATE_LIMITED)
        self.close(*min(idle, key=lambda key: self._sessions[key].used_at))

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(1)
            for key, session in list(self._sessions.items()):
                idle = not session.streams and time.monotonic() - session.used_at > bounds.HTTP_IDLE_SECONDS
                if idle or not session.is_valid():
                    self.close(*key)
