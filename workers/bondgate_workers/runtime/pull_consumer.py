"""A worker's durable pull consumer on one stream.

nats-py's `fetch` either waits to fill its batch or takes one message a round trip. So the pull request is made
here: the server then sends each message the moment that it has one, up to the room that the worker has.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import Final

import msgspec
from nats.aio.msg import Msg

from bondgate.bus.connection import Bus, bus_errors, retry_during_reload
from bondgate_contracts.base import limits
from bondgate_contracts.wire import subjects
from bondgate_workers.support.changes import Changes

_MESSAGES_IN_FLIGHT: Final = 64
_BYTES_IN_FLIGHT: Final = 2 * limits.BUS_PAYLOAD_BYTES
_RETRY_SECONDS: Final = 0.5
_CATCH_UP_SECONDS: Final = 2


class PullConsumer:
    def __init__(self, bus: Bus, stream: str, worker: str, pull_seconds: int) -> None:
        self._bus, self._stream, self._consumer, self._pull_seconds = bus, stream, worker, pull_seconds
        self._inbox = f"{subjects.inbox(worker)}.{secrets.token_hex(8)}"
        self._changes = Changes()
        self._in_flight: dict[int, int] = {}
        """The size of each message that is being handled, by its delivery number."""
        self._newest = self._expected = self._pulls = 0

    def listen(self, take: Callable[[Msg], None]) -> None:
        async def arrived(message: Msg) -> None:
            if message.reply:
                self._newest = _delivery_number(message)
                self._in_flight[self._newest] = len(message.data)
                self._expected -= 1
                take(message)
                if self._expected <= 0:
                    self._end_pull()
            elif message.subject != self._reply or self._expected <= 0:
                pass  # An earlier pull has ended. Starting a new one for each would multiply them.
            elif (message.headers or {}).get("Status") == "408" or "MaxBytes" in str(message.headers):
                self._end_pull()
            else:  # The consumer is gone, or its cluster is electing a leader.
                asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._end_pull)

        self._bus.listen(f"{self._inbox}.*", arrived)
        self._bus.on_loss.append(self._end_pull)

    async def pull(self) -> None:
        """Request as many messages as there is room for. Return when they have arrived or the request has expired."""
        if not await self._changes.until(self._room, self._pull_seconds):
            return
        self._expected, self._pulls = self._room(), self._pulls + 1
        request = {"batch": self._expected, "max_bytes": _BYTES_IN_FLIGHT, "expires": self._pull_seconds * 10**9}
        subject = f"{subjects.JETSTREAM_PREFIX}.CONSUMER.MSG.NEXT.{self._stream}.{self._consumer}"
        await self._bus.publish(subject, msgspec.json.encode(request), self._reply)
        if not await self._changes.until(lambda: self._expected <= 0, self._pull_seconds + 0.2):
            await self._bus.ping()  # Waits for a message that is still in transit. Another pull would fetch it again.

    def mark_handled(self, message: Msg) -> None:
        self._in_flight.pop(_delivery_number(message), None)
        self._changes.notify()

    async def backlog(self) -> tuple[int, int]:
        """Return how many messages wait, and the delivery number of the last. Fail if the consumer is gone."""
        stream = await self._bus.jetstream()
        with bus_errors(f"looking at the stream {self._stream}"):
            info = await retry_during_reload(lambda: stream.consumer_info(self._stream, self._consumer))
        undelivered, unacknowledged = info.num_pending or 0, info.num_ack_pending or 0
        if not info.delivered or not (undelivered or unacknowledged):
            return 0, 0
        return undelivered + unacknowledged, info.delivered.consumer_seq + undelivered

    async def catch_up(self) -> None:
        """Wait for what is in the stream now, so that an id that one command returned is known to the next."""
        _, last = await self.backlog()
        await self._changes.until(
            lambda: self._newest >= last and min(self._in_flight, default=last + 1) > last, _CATCH_UP_SECONDS
        )

    async def wait_until_drained(self, seconds: float = _CATCH_UP_SECONDS, *, last: int | None = None) -> bool:
        """Wait until every message now in the stream, or up to `last`, is acknowledged. Return False on a timeout.

        This is slower than `catch_up`, which can miss a message that was sent to a connection since lost, or one that a
        cluster's consumer has not seen yet. A work queue keeps both until they are acknowledged.
        """
        stream, deadline = await self._bus.jetstream(), time.monotonic() + seconds
        while time.monotonic() < deadline:
            with bus_errors(f"looking at the stream {self._stream}"):
                state = (await retry_during_reload(lambda: stream.stream_info(self._stream))).state
            last = state.last_seq if last is None else last
            if not state.messages or state.first_seq > last or await self._acknowledged_up_to() >= last:
                return True
            await asyncio.sleep(0.02)
        return False

    async def _acknowledged_up_to(self) -> int:
        """A server whose disk was full keeps the messages that were acknowledged meanwhile, and never sends them."""
        stream = await self._bus.jetstream()
        with bus_errors(f"looking at the stream {self._stream}"):
            info = await retry_during_reload(lambda: stream.consumer_info(self._stream, self._consumer))
        return info.ack_floor.stream_seq if info.ack_floor else 0

    @property
    def _reply(self) -> str:
        return f"{self._inbox}.{self._pulls}"

    def _end_pull(self) -> None:
        self._expected = 0
        self._changes.notify()

    def _room(self) -> int:
        room = _MESSAGES_IN_FLIGHT - len(self._in_flight)
        return room if room >= _MESSAGES_IN_FLIGHT // 4 and sum(self._in_flight.values()) < _BYTES_IN_FLIGHT // 2 else 0


def _delivery_number(message: Msg) -> int:
    return int(message.metadata.sequence.consumer)
