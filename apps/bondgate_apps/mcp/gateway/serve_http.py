"""The gateway's /mcp endpoint: streamable HTTP in front of the relays."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from bondgate_apps.mcp.gateway import bounds, incoming, jsonrpc, versions
from bondgate_apps.mcp.gateway.host import Channel
from bondgate_apps.mcp.gateway.http_responses import Reply
from bondgate_apps.mcp.gateway.http_sessions import STATELESS, UNNAMED, Session, Sessions
from bondgate_apps.mcp.gateway.jsonrpc import Members, RpcError, decoded, get, members
from bondgate_apps.shared.tokens import Token, secret_in
from bondgate_apps.shared.web import bounded_body
from bondgate_contracts.base.errors import Unavailable

_SESSION: Final = "mcp-session-id"


class Endpoint:
    """An ASGI app. `look_up` returns a bearer token's record while that token is valid here."""

    def __init__(self, sessions: Sessions, look_up: Callable[[str], Token | None]) -> None:
        self._sessions, self._look_up = sessions, look_up

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._handle(Request(scope, receive), send)
        except Unavailable as error:
            response = JSONResponse({"error": error.reason, "message": str(error)}, 503, {"retry-after": "5"})
        except ClientDisconnect:
            return
        if response:
            await response(scope, receive, send)

    async def _handle(self, request: Request, send: Send) -> Response | None:
        """Return None if the response has been sent."""
        secret = secret_in(request.headers.get("authorization", ""))
        if self._look_up(secret) is None:
            return _invalid_token()
        if (body := await bounded_body(request, bounds.MESSAGE_BYTES_MAX)) is None:
            return Response(f"A request may have {bounds.MESSAGE_BYTES_MAX:,} bytes", 413)
        if (token := self._look_up(secret)) is None:  # A client can hold its body back until after a revocation.
            return _invalid_token()
        name = request.headers.get(_SESSION)
        session = self._sessions.find(token, name) if name else None
        if name and session is None:
            return _error(404, {}, RpcError.of(jsonrpc.INVALID_REQUEST, "Session not found"))
        if request.method == "POST":
            return await self._post(request, body, send, token, session, lambda: self._look_up(secret) is not None)
        if not (name and session) or request.method not in ("GET", "DELETE"):
            return Response(status_code=405, headers={"allow": "POST"})
        if request.method == "DELETE":
            self._sessions.close(token.id, name)
            return Response()
        await _stream(request, send, session)
        return None

    async def _post(
        self, request: Request, body: bytes, send: Send, token: Token, found: Session | None, valid: Callable[[], bool]
    ) -> Response | None:
        if not request.headers.get("content-type", "").lower().startswith("application/json"):
            return Response("Invalid Content-Type header", 400)
        message, headers = members(body), {}
        meta = members(members(message.get("params")).get("_meta"))
        stateless = versions.VERSION in meta and "id" in message
        if stateless and (mismatch := _check_headers(request, body)):
            return _error(400, message, mismatch)
        if found:
            session = found
        elif get(message, "method", str) == "initialize":
            headers[_SESSION], session = self._sessions.new(token, valid)
        else:
            newer = stateless or request.headers.get("mcp-protocol-version") == versions.STATELESS_VERSION
            session = self._sessions.shared(token, STATELESS if newer else UNNAMED, valid)
        accepted = request.headers.get("accept", "")
        reply = Reply(headers, may_stream="text/event-stream" in accepted, stateless=stateless)
        with _using(session, reply):
            tasks = incoming.deliver(session.relay, body, Channel(reply.send, reply.finish))
            try:
                await reply.write(request.scope, request.receive, send)
            finally:
                for task in tasks:  # No response can be resumed, so a call must not go on without its host.
                    task.cancel()
        return None


async def _stream(request: Request, send: Send, session: Session) -> None:
    """Carry the messages that belong to no request. A newer stream takes over from an older one."""
    reply, host = Reply({}, may_stream=True), session.relay.host
    with _using(session, reply):
        host.attach(reply.send)
        try:
            await reply.write(request.scope, request.receive, send, stream_at_once=True)
        finally:
            host.detach(reply.send)


@contextmanager
def _using(session: Session, reply: Reply) -> Iterator[None]:
    session.streams.append(reply.finish)
    try:
        yield
    finally:
        session.streams.remove(reply.finish)
        session.used_at = time.monotonic()


def _check_headers(request: Request, body: bytes) -> RpcError | None:
    """A proxy may have routed by the headers, so they must say what the body says."""
    message = decoded(body, dict) or {}
    if not isinstance(message.get("method"), str):
        return RpcError.of(jsonrpc.INVALID_REQUEST, "This is not a JSON-RPC request")
    verdict = classify_inbound_request(message, headers=request.headers)
    if isinstance(verdict, InboundLadderRejection):
        return RpcError.of(verdict.code, verdict.message, verdict.data)
    return None


def _invalid_token() -> Response:
    refusal = {"error": "invalid_token", "error_description": "Authentication required"}
    return JSONResponse(refusal, 401, {"www-authenticate": 'Bearer error="invalid_token"'})


def _error(status: int, message: Members, error: RpcError) -> Response:
    return Response(jsonrpc.response(message.get("id", b"null"), error), status, media_type="application/json")
