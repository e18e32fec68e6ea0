"""Serve an ASGI app with uvicorn, on loopback or under TLS, and check the Host and Origin headers."""

import asyncio
import signal
import socket
import ssl
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from bondgate.home.addresses import is_loopback
from bondgate_contracts.base.errors import Reason, Refused, Unavailable

LOOPBACK_NAMES: Final = ("127.0.0.1", "localhost", "::1")


class _Server(uvicorn.Server):
    """A server that leaves signals alone. uvicorn re-raises them on exit, which would skip the callers' cleanup."""

    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        yield


@dataclass(frozen=True)
class Listener:
    """Where and how to serve HTTP. With `inside_worker`, the worker handles signals and the app has no lifespan."""

    host: str
    port: int
    tls_cert: Path | None = None
    tls_key: Path | None = None
    names: Sequence[str] = ()
    behind_proxy: bool = False
    inside_worker: bool = False

    @classmethod
    def of(
        cls,
        address: str,
        default_port: int,
        tls_cert: Path | None,
        tls_key: Path | None,
        behind_proxy: bool,
        names: Sequence[str],
    ) -> "Listener":
        try:
            parts = urlsplit(f"//:{address}" if address.isdigit() else f"//{address}")
            host, port = parts.hostname or "127.0.0.1", default_port if parts.port is None else parts.port
        except ValueError:
            raise Refused(Reason.INVALID_INPUT, "give the address as HOST:PORT, such as 127.0.0.1:4400") from None
        if bool(tls_cert) != bool(tls_key):
            raise Refused(Reason.INVALID_INPUT, "--tls-cert and --tls-key go together")
        if not (is_loopback(host) or tls_cert or behind_proxy):
            advice = "give --tls-cert and --tls-key, or --behind-tls-proxy"
            raise Refused(Reason.INVALID_INPUT, f"off loopback, tokens and context need TLS: {advice}")
        return cls(host, port, tls_cert, tls_key, [name.lower() for name in names], behind_proxy)

    async def serve(self, app: ASGIApp, announce: Callable[[str], None]) -> None:
        """Serve until SIGINT or SIGTERM. Call `announce` with the URL once the socket is listening."""
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            lifespan="off" if self.inside_worker else "auto",
            server_header=False,
            timeout_graceful_shutdown=3,
            ssl_certfile=self.tls_cert,
            ssl_keyfile=self.tls_key,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise Refused(Reason.INVALID_INPUT, f"the TLS certificate or key cannot be used: {error}") from None
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listening = socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            raise Unavailable("port", f"cannot listen on {self.host}, port {self.port}: {error.strerror}") from None
        with listening:
            host = f"[{self.host}]" if ":" in self.host else self.host
            announce(f"{'https' if self.tls_cert else 'http'}://{host}:{listening.getsockname()[1]}")
            server = _Server(config)
            for number in () if self.inside_worker else (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, setattr, server, "should_exit", True)
            try:
                await server.serve([listening])
            except asyncio.CancelledError:  # The process may go on, and an open connection would keep this app.
                for connection in list(server.server_state.connections):
                    connection.transport.abort()
                for each in server.servers if server.started else ():
                    each.close()
                raise


class SameOriginMiddleware:
    """ASGI middleware that refuses unknown Host headers (DNS rebinding) and cross-origin requests."""

    def __init__(self, app: ASGIApp, names: Sequence[str] = (), open_paths: Sequence[str] = ()) -> None:
        self._app, self._names, self._open_paths = app, {*LOOPBACK_NAMES, *names}, open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and scope["path"] not in self._open_paths:
            headers = Headers(scope=scope)
            host, origin = headers.get("host", ""), headers.get("origin")
            if host_name(host) not in self._names:
                app = JSONResponse({"error": "host_not_allowed"}, 421)
            elif origin is not None and origin not in (f"http://{host}", f"https://{host}"):
                app = JSONResponse({"error": "origin_not_allowed"}, 403)
        await app(scope, receive, send)


def host_name(header: str) -> str | None:
    with suppress(ValueError):
        return None if "@" in header else urlsplit(f"//{header}").hostname
    return None


async def bounded_body(request: Request, bytes_max: int) -> bytes | None:
    """Return None for a body that is too large, without reading the rest of it."""
    body = bytearray()
    if int(request.headers.get("content-length", 0)) > bytes_max:
        return None
    async for chunk in request.stream():
        body += chunk
        if len(body) > bytes_max:
            return None
    return bytes(body)
