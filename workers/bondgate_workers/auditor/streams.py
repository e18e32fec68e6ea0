"""Measure how full the bus's streams are."""

import asyncio
from contextlib import aclosing
from typing import Final

from nats.js.api import StreamInfo

from bondgate.bus.connection import Bus, bus_errors
from bondgate_contracts.base import limits
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.usage import StreamUsage
from bondgate_workers.runtime.worker import Worker

_ANSWER_SECONDS: Final = 1
_UNSHARED: Final = 1 - sum(each.storage_share or 0 for each in subjects.STREAMS)


async def stream_usage(auditor: Worker) -> list[StreamUsage]:
    """Use a connection of its own: a bus configured by release 0.1.0 forbids this, which would mark the worker's."""
    async with aclosing(Bus(auditor.home, auditor.identity, auditor.trust)) as bus:
        jetstream = await bus.jetstream()
        with bus_errors("looking at the streams"):
            async with asyncio.timeout(_ANSWER_SECONDS):
                infos = [await jetstream.stream_info(each.name) for each in subjects.STREAMS]
    shared = sum(max(each.config.max_bytes or 0, 0) for each in infos)
    return [_usage_of(each, remainder=shared / (1 - _UNSHARED) * _UNSHARED) for each in infos]


def _usage_of(info: StreamInfo, remainder: float) -> StreamUsage:
    """A stream without a share of its own can count on what the shares leave."""
    state, bytes_max = info.state, max(info.config.max_bytes or 0, 0) or remainder
    fill = max(state.messages / limits.STREAM_MESSAGES_MAX, state.bytes / bytes_max if bytes_max else 0)
    return StreamUsage(str(info.config.name), state.bytes, min(fill, 1))
