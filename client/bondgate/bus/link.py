"""A NATS client whose timeouts allow for a slow link.

One connection carries everything in order, so a large message delays whatever is behind it, pings included. The time
that a message spends in transit therefore does not count towards any timeout.
"""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Final, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.protocol.parser import AWAITING_MSG_PAYLOAD, Parser

from bondgate_contracts.base.limits import LINK_BYTES_PER_SECOND_MIN, TRANSIT_SECONDS_MAX

R = TypeVar("R")
# A message that is partly received is in transit until nothing more has come for this long.
_STALL_SECONDS: Final = 5


class TransitClock:
    """A clock that stands still while a message is being sent or received."""

    def __init__(self) -> None:
        self._counted_to, self._seconds = time.monotonic(), 0.0
        self._sending_until = self._receiving_until = 0.0

    @property
    def is_stopped(self) -> bool:
        return time.monotonic() < max(self._sending_until, self._receiving_until)

    def read(self) -> float:
        now = time.monotonic()
        self._seconds += max(0, now - max(self._counted_to, self._sending_until, self._receiving_until))
        self._counted_to = now
        return self._seconds

    def sending(self, size: int) -> None:
        """Allow for `size` bytes that the server has yet to read. Buffers on the way hide how far they have come."""
        self.read()
        self._sending_until = self._counted_to + min(size / LINK_BYTES_PER_SECOND_MIN, TRANSIT_SECONDS_MAX)

    def received(self, *, is_partial: bool) -> None:
        self.read()
        self._receiving_until = self._counted_to + _STALL_SECONDS * is_partial


class _WatchedParser(Parser):
    def __init__(self, client: "Link") -> None:
        super().__init__(client)
        self._clock = client.clock

    async def parse(self, data: bytes = b"") -> None:
        await super().parse(data)
        self._clock.received(is_partial=self.state == AWAITING_MSG_PAYLOAD)


class Link(Client):
    """nats-py has no public way to see a transfer's progress, so this uses its parser and its ping count."""

    def __init__(self) -> None:
        super().__init__()
        self.clock = TransitClock()
        self._ps = _WatchedParser(self)
        self._unconfirmed_bytes = 0
        self._confirming: asyncio.Task[None] | None = None

    async def publish(
        self, subject: str, payload: bytes = b"", reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        self._unconfirmed_bytes += len(payload)
        if self._unconfirmed_bytes > LINK_BYTES_PER_SECOND_MIN and not self._confirming:
            self._confirming = asyncio.create_task(self._confirm_sent())
        elif self._confirming and len(payload) > LINK_BYTES_PER_SECOND_MIN:
            self.clock.sending(self._unconfirmed_bytes)
        await super().publish(subject, payload, reply, headers)

    async def request(
        self,
        subject: str,
        payload: bytes = b"",
        timeout: float = 0.5,
        old_style: bool = False,
        headers: dict[str, Any] | None = None,
    ) -> Msg:
        longest = timeout + 2 * TRANSIT_SECONDS_MAX
        return await self.within(timeout, super().request(subject, payload, longest, old_style, headers))

    async def flush(self, timeout: int = 10) -> None:
        await self.within(timeout, super().flush(timeout + TRANSIT_SECONDS_MAX))

    async def within(self, seconds: float, call: Coroutine[None, None, R]) -> R:
        """Time a call by the transit clock, in a task of its own: nats-py swallows a cancellation while it sends."""
        task, deadline = asyncio.create_task(call), self.clock.read() + seconds
        try:
            while not task.done():
                if (left := deadline - self.clock.read()) <= 0:
                    raise nats.errors.TimeoutError
                await asyncio.wait([task], timeout=max(left, 0.01))
            return task.result()
        finally:
            _abandon(task)

    async def _confirm_sent(self) -> None:
        """Stop the clock until the server has read what was sent, which its answer to a ping shows."""
        with suppress(nats.errors.Error, OSError, TimeoutError):
            while (size := self._unconfirmed_bytes) > LINK_BYTES_PER_SECOND_MIN:
                self.clock.sending(size)
                async with asyncio.timeout(TRANSIT_SECONDS_MAX):
                    await self._flush_pending(force_flush=True)  # A ping would overtake what is still queued.
                    await super().flush(TRANSIT_SECONDS_MAX)
                self._unconfirmed_bytes -= size
        self.clock.sending(0)
        self._confirming = None

    async def _send_ping(self, future: asyncio.Future[Any] | None = None) -> None:
        if self.clock.is_stopped:  # Otherwise nats-py would close the connection as stale.
            self._pings_outstanding = 0
        await super()._send_ping(future)

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        if self._confirming:
            _abandon(self._confirming)
        if self._status == Client.DISCONNECTED:  # nats-py would fail to send this, and never finish closing.
            self._pending, self._pending_data_size = [], 0
        await super()._close(status, do_cbs)


def _abandon(task: asyncio.Task[Any]) -> None:
    """Cancel a task until it has ended, and discard its error."""
    if task.cancel():
        asyncio.get_running_loop().call_later(0.01, _abandon, task)
    elif not task.cancelled():
        task.exception()
