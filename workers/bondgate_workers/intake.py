"""A worker's durable pull consumer, which `up` has made for it."""

from typing import Final

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext

from bondgate.bus import Bus, bus_errors
from bondgate_workers.changes import Changes

_PULL_SECONDS: Final = 2
_CATCH_UP_SECONDS: Final = 2


class Intake:
    def __init__(self, bus: Bus, stream: str) -> None:
        self._bus, self._stream, self._consumer = bus, stream, bus.identity.name
        self._bound: tuple[Client, JetStreamContext.PullSubscription] | None = None
        self._handled = 0
        self._changes = Changes()

    async def next(self) -> Msg | None:
        """A pull waits at the server and returns the moment a message is there. None means an idle spell."""
        with bus_errors(f"reading the stream {self._stream}"):
            subscription = await self._subscription()
            try:
                return next(iter(await subscription.fetch(1, timeout=_PULL_SECONDS)), None)
            except TimeoutError:
                return None

    def mark_handled(self, message: Msg) -> None:
        self._handled = message.metadata.sequence.consumer
        self._changes.notify()

    async def backlog_end(self) -> int:
        """The delivery number of the last message that waits now, or 0. Fails when the consumer is gone."""
        stream = await self._bus.jetstream()
        with bus_errors(f"looking at the stream {self._stream}"):
            info = await stream.consumer_info(self._stream, self._consumer)
        if not info.delivered or not (info.num_pending or info.num_ack_pending):
            return 0
        return int(info.delivered.consumer_seq) + (info.num_pending or 0)

    async def catch_up(self) -> bool:
        """Wait for what is in the stream now, so that an id that one command returned is known to the next."""
        end = await self.backlog_end()
        return await self._changes.until(lambda: self._handled >= end, _CATCH_UP_SECONDS)

    async def _subscription(self) -> JetStreamContext.PullSubscription:
        client = await self._bus.connection()
        if self._bound is None or self._bound[0] is not client:
            stream = await self._bus.jetstream()
            self._bound = client, await stream.pull_subscribe_bind(durable=self._consumer, stream=self._stream)
        return self._bound[1]
