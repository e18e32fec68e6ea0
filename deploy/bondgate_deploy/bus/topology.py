"""Create the bus's JetStream streams and consumers, with the admin login."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, BadRequestError

from bondgate.bus.connection import Bus, bus_errors
from bondgate.bus.login import BUS
from bondgate.home import Home, trust_versions
from bondgate.home.settings import Settings
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import Trust
from bondgate_contracts.wire import subjects
from bondgate_deploy.programs.programs import CLUSTER_NATS, DEPENDABLE_NATS, dotted, nats_warning

ACK_WAIT_SECONDS: Final = 5
_NAME_IN_USE: Final = 10058
_TOO_FEW_NODES: Final = "no suitable peers for placement"
_UNBOUNDED: Final = -1


def admin_bus(home: Home) -> Bus:
    identity = trust_versions.publisher(home)
    return Bus(home, lambda: identity, home.trust)


async def provision(admin: Bus, settings: Settings, trust: Trust, replicas: int = 1) -> str | None:
    """Create or update streams and consumers, and return a warning about the server's version, if there is one.

    This is admin-only: whoever can create consumers can read any stream.
    """
    client = await admin.connection()
    server = client.connected_server_version
    version = (server.major or 0, server.minor or 0, server.patch or 0)
    is_cluster = max(replicas, len(settings.urls)) > 1
    if is_cluster and version < DEPENDABLE_NATS:
        need = f"a cluster needs nats-server {dotted(max(CLUSTER_NATS, DEPENDABLE_NATS))} or later"
        raise Refused(Reason.NOT_PERMITTED, f"{need}; {dotted(version)} can lose or double writes")
    with bus_errors("making the streams"), _naming_what_the_bus_lacks(settings.bus_storage_bytes):
        _require_room(await client.jetstream().streams_info(), settings.bus_storage_bytes, replicas)
        for stream in subjects.STREAMS:
            await _provision_stream(client.jetstream(), stream, trust, replicas, settings.bus_storage_bytes)
    return nats_warning(version, is_cluster=is_cluster)


@contextmanager
def _naming_what_the_bus_lacks(storage: int | None) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        if error.description == _TOO_FEW_NODES:
            advice = "start every node. If all run, restart them all: a new cluster of 2.10 can leave one out"
            raise Unavailable(BUS, f"the bus has fewer nodes than the streams have replicas; {advice}") from None
        if not (storage and "insufficient storage" in (error.description or "")):
            raise
        cause = f"the bus cannot reserve bus_storage_bytes, which is {storage:,}"
        bound = "a server has its max_file_store for all tenants, by default three quarters of its free disk"
        raise Refused(Reason.INVALID_HOME, f"{cause}: {bound}. Lower the setting, and render again") from None


def _bytes_max(stream: subjects.Stream, storage: int | None, replicas: int) -> int:
    return int(storage * stream.storage_share / replicas) if storage and stream.storage_share else _UNBOUNDED


def _require_room(existing: list[api.StreamInfo], storage: int | None, replicas: int) -> None:
    """Refuse a lowered setting that the server would not take, or for which it would drop the oldest messages."""
    if storage and replicas * sum(max(each.config.max_bytes or 0, 0) for each in existing) > storage:
        advice = "to lower it this far, first make the streams once without the setting, by `up` or `provision`"
        raise Refused(Reason.INVALID_HOME, f"the streams still reserve more than bus_storage_bytes; {advice}")
    held = {each.config.name: each.state.bytes for each in existing}
    for stream in subjects.STREAMS:
        if _UNBOUNDED < (bound := _bytes_max(stream, storage, replicas)) < held.get(stream.name, 0):
            cause = f"{stream.name} holds {held[stream.name]:,} bytes, and its share would be {bound:,}"
            raise Refused(Reason.INVALID_HOME, f"bus_storage_bytes is too low until the streams have drained: {cause}")


async def _provision_stream(
    jetstream: JetStreamContext, stream: subjects.Stream, trust: Trust, replicas: int, storage: int | None
) -> None:
    config = api.StreamConfig(
        name=stream.name,
        subjects=[stream.subject],
        # Several receivers read one delivery, and one that is added later still gets the live bonds.
        retention=api.RetentionPolicy.LIMITS if stream is subjects.DELIVERIES else api.RetentionPolicy.WORK_QUEUE,
        max_age=stream.max_age_seconds,
        max_msgs=limits.STREAM_MESSAGES_MAX,
        max_bytes=_bytes_max(stream, storage, replicas),
        max_msgs_per_subject=stream.per_sender or -1,
        discard=api.DiscardPolicy.NEW,
        discard_new_per_subject=bool(stream.per_sender),
        num_replicas=replicas,
    )
    try:
        await jetstream.add_stream(config)
    except BadRequestError as error:
        if error.err_code != _NAME_IN_USE:
            raise
        await jetstream.update_stream(config)
    readers = {worker.name: worker for worker in trust.having(stream.reader)}
    for consumer in await jetstream.consumers_info(stream.name):
        if consumer.name not in readers:
            await jetstream.delete_consumer(stream.name, consumer.name)
    for name, worker in readers.items():
        await jetstream.add_consumer(
            stream.name,
            durable_name=name,
            filter_subject=stream.filter_for(worker),
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=ACK_WAIT_SECONDS,
        )
