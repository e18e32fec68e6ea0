"""An A2A endpoint for external issuers, served inside a receiver worker."""

from dataclasses import replace

from bondgate.home.settings import Door
from bondgate_apps.a2a import PORT, require_extra
from bondgate_apps.shared.web import Listener
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_workers.receiver import Receiver
from bondgate_workers.runtime.loop import Loop
from bondgate_workers.support.logs import log


async def serve_receiver_endpoint(settings: Door, loop: Loop) -> None:
    if not isinstance(receiver := loop.worker, Receiver):
        raise Refused(Reason.INVALID_HOME, f"`doors` names {loop.worker.name}, which is not a receiver")
    require_extra()
    from bondgate_apps.a2a.carrier import serve_carrier

    cert, key = (receiver.home.path / each if each else None for each in (settings.tls_cert, settings.tls_key))
    listener = replace(
        Listener.of(settings.listen, PORT, cert, key, settings.behind_tls_proxy, settings.hosts), inside_worker=True
    )
    await serve_carrier(receiver.accept_bare, listener, log.info)
