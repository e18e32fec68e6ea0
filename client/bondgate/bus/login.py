"""Log in to NATS, and explain a failed login."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

import nats.errors
from nats.aio.client import Client

from bondgate.bus.link import Link
from bondgate.home.keys import login_seed
from bondgate.home.settings import Settings
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.wire import subjects

BUS: Final = "nats"
_PING_SECONDS: Final = 6
_START: Final = "; start it with `bondgate up --detach`, after `bondgate down` if its address has changed"


class LoginDropped(Unavailable):
    """A server took the connection, and then ended the login."""


async def log_in(
    settings: Settings,
    folder: Path,
    me: Identity,
    on_error: Callable[[Exception], None],
    on_close: Callable[[], Awaitable[None]],
) -> Link:
    """Connect with nats-py's reconnection off: it would buffer messages, and send them at some later time."""
    client, causes = Link(), list[Exception]()

    async def note(error: Exception) -> None:
        causes[:] = [error]
        on_error(error)

    try:
        await client.connect(
            list(settings.urls),
            name=me.name,
            nkeys_seed_str=login_seed(me),
            inbox_prefix=subjects.inbox(me.name),
            allow_reconnect=False,
            max_reconnect_attempts=1,  # This also limits the first connection, and 0 would mean no limit.
            reconnect_time_wait=0,
            ping_interval=_PING_SECONDS,
            error_cb=note,
            closed_cb=on_close,
            **_tls_options(settings, folder),
        )
        if not client.is_connected:  # nats-py raises nothing when the server hangs up without a word.
            raise ConnectionResetError
    except (OSError, nats.errors.Error) as error:
        cause = causes[0] if causes and isinstance(error, nats.errors.NoServersError) else error
        await close_quietly(client)
        raise _explain_failure(cause, settings, me.name) from None
    return client


async def close_quietly(client: Client) -> None:
    if not client.is_closed:
        with suppress(nats.errors.Error, OSError):
            async with asyncio.timeout(1):
                await client.close()


def _explain_failure(cause: Exception, settings: Settings, name: str) -> Unavailable:
    where = ", ".join(settings.urls)
    if isinstance(cause, ssl.SSLError):
        said = getattr(cause, "verify_message", None) or cause.reason
        return Unavailable(BUS, f"TLS with the bus at {where} failed: {said}")
    if isinstance(cause, ConnectionResetError | BrokenPipeError):
        return LoginDropped(BUS, f"the bus at {where} hung up on {name}; see its log")
    if isinstance(cause, OSError | nats.errors.NoServersError):
        return Unavailable(BUS, f"no bus answers at {where}" + _START * settings.run_bus)
    advice = "has its key been added there, and the bus reloaded?"
    return LoginDropped(BUS, f"the bus at {where} turned {name} away ({cause}); {advice}")


def _tls_options(settings: Settings, folder: Path) -> dict[str, Any]:
    """Do the TLS handshake first, so that no server can downgrade the connection."""
    if not settings.uses_tls:
        return {}
    logging.getLogger("asyncio").addFilter(_is_worth_logging)
    authority = settings.tls_ca and folder / settings.tls_ca
    try:
        return {"tls": ssl.create_default_context(cafile=authority), "tls_handshake_first": True}
    except OSError as error:
        raise Unavailable(BUS, f"the CA certificate {authority} cannot be used: {error.strerror}") from None


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Filter out the warning that asyncio logs whenever nats-py closes a TLS connection."""
    return "returning true from eof_received" not in str(record.msg)
