"""MCP over streamable HTTP: each bearer token is one agent and one model session."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from importlib import metadata
from typing import Final

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from bondgate.bus.retry import Deadline
from bondgate.gate import Gate
from bondgate_apps.mcp.gateway import bounds
from bondgate_apps.mcp.gateway.guard import Guard
from bondgate_apps.mcp.gateway.http_sessions import Sessions
from bondgate_apps.mcp.gateway.serve_http import Endpoint
from bondgate_apps.mcp.server import Handlers
from bondgate_apps.shared import tokens
from bondgate_apps.shared.web import Listener, SameOriginMiddleware
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.bonds.queries import ModelSession
from bondgate_contracts.identity.trust import Role

PORT: Final = 4400
_HEALTH_SECONDS: Final = 0.2


class TokenVerifier:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._health: tuple[Deadline, JSONResponse] | None = None
        self._probing = asyncio.Lock()

    def look_up(self, secret: str) -> tokens.Token | None:
        found = tokens.look_up(self._gate.home, secret)
        return found if found and found.server == self._gate.name else None

    async def verify_token(self, token: str) -> AccessToken | None:
        found = self.look_up(token)
        return AccessToken(token=token, client_id=found.id, scopes=[]) if found else None

    def session(self) -> ModelSession:
        access = get_access_token()
        found = access and tokens.look_up(self._gate.home, access.token)
        if not found:
            raise Refused(Reason.NOT_PERMITTED, "the bearer token has been revoked")
        return ModelSession(found.agent, found.session)

    async def health(self, _request: Request) -> JSONResponse:
        """Anyone may ask, so an answer is kept for a while. A flood would otherwise use up the gateway's rate limit."""
        async with self._probing:
            if not (self._health and self._health[0].left):
                answer = await self._probe()
                self._health = Deadline(_HEALTH_SECONDS), answer
            return self._health[1]

    async def _probe(self) -> JSONResponse:
        """Answer with Delegatic's fields, which reveal only a count of policies."""
        about = {"service": "bondgate", "version": metadata.version("bondgate")}
        try:
            count = 0 if self._gate.role is Role.SERVICE else len(await self._gate.list_policies())
        except BondgateError as error:
            return JSONResponse({"status": error.reason, **about, "policies_registered": None}, 503)
        return JSONResponse({"status": "ok", **about, "policies_registered": count})


async def serve_http(gate: Gate, listener: Listener, proposer: Gate | None, announce: Callable[[str], None]) -> None:
    """Serve in stateless mode, so that an MCP session cannot be continued under another token."""
    verifier = TokenVerifier(gate)
    app = (
        Handlers.of(gate, verifier.session, proposer, may_have_read=gate.role is Role.GATEWAY)
        .server()
        .streamable_http_app(
            stateless_http=True,
            json_response=True,
            max_request_body_size=bounds.MESSAGE_BYTES_MAX,
            token_verifier=verifier,
            auth=AuthSettings.model_validate({"issuer_url": "http://localhost", "resource_server_url": None}),
            custom_starlette_routes=[Route("/health", verifier.health)],
            # `SameOriginMiddleware` checks Host and Origin on any address; the SDK's check covers only loopback.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
    )
    await _serve(app, listener, announce)


async def serve_guarded(guard: Guard, listener: Listener, announce: Callable[[str], None]) -> None:
    await guard.require_command_starts()
    verifier = TokenVerifier(guard.gate)
    async with aclosing(Sessions(guard)) as sessions:
        routes = [Route("/mcp", Endpoint(sessions, verifier.look_up)), Route("/health", verifier.health)]
        await _serve(Starlette(routes=routes), listener, announce)


async def _serve(app: ASGIApp, listener: Listener, announce: Callable[[str], None]) -> None:
    checked = SameOriginMiddleware(app, [listener.host, *listener.names], open_paths=["/health"])
    await listener.serve(checked, lambda address: announce(f"Serving MCP at {address}/mcp"))
