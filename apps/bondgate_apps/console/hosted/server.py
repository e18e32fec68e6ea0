"""Run the hosted console: its web server, and its answers to administrators on the bus."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, cast

from bondgate.gate import Gate
from bondgate_apps.console.hosted.admin_requests import AdminRequests
from bondgate_apps.console.hosted.app import hosted_app
from bondgate_apps.console.hosted.enrolments import Enrolments
from bondgate_apps.shared.web import Listener
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Origin, Role, relying_party


def public_origin(url: str, listener: Listener) -> str:
    """Spell `--url` as browsers spell an origin, and refuse one at which no passkey could work."""
    origin = url.lower().removesuffix("/")
    origin = origin.removesuffix(":443" if origin.startswith("https:") else ":80")
    try:
        validated(origin, cast(Any, Origin))
    except Refused:
        advice = "give https://HOST[:PORT] with no path, or http://localhost:PORT to try it out"
        raise Refused(Reason.INVALID_INPUT, f"passkeys cannot work at that --url; {advice}") from None
    if relying_party(origin).rpartition(".")[2].isdigit():
        raise Refused(Reason.INVALID_INPUT, "passkeys need a host name in --url, and not an IP address")
    if origin.startswith("http:") and listener.tls_cert:
        raise Refused(Reason.INVALID_INPUT, "with --tls-cert, --url must start with https://")
    if origin.startswith("https:") and not (listener.tls_cert or listener.behind_proxy):
        raise Refused(
            Reason.INVALID_INPUT, "for an https:// --url, give --tls-cert and --tls-key, or --behind-tls-proxy"
        )
    return origin


async def serve_hosted(gate: Gate, origin: str, listener: Listener, announce: Callable[[str], None]) -> None:
    if gate.role is not Role.CONSOLE:
        raise Refused(Reason.NOT_PERMITTED, f"a hosted console takes the role console; {gate.name} has {gate.role}")
    enrolments = Enrolments(gate.home, gate.name)
    async with aclosing(AdminRequests(gate.home, gate.name, origin, enrolments)) as requests:
        await requests.connect()
        reconnecting = asyncio.create_task(requests.stay_connected())
        try:
            await listener.serve(hosted_app(gate, origin, enrolments), announce)
        finally:
            reconnecting.cancel()
