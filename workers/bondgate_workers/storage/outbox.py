"""Transactional outbox: messages that are committed but not yet published."""

import asyncio
from collections.abc import Iterable
from itertools import islice
from typing import Final, NamedTuple

from bondgate.bus.connection import Bus
from bondgate_contracts.base import limits
from bondgate_workers.support.changes import Changes

_BATCH_SIZE: Final = 64


class OutboxMessage(NamedTuple):
    id: int
    event: int | None
    """An event's number in its series."""
    subject: str
    data: bytes


class Outbox:
    """Each subject has its own queue, so that one full stream does not hold up the messages for another."""

    def __init__(self) -> None:
        self.changes = Changes()
        self.newest = 0
        self.failure: BaseException | None = None
        """Why the last batch was not published."""
        self._events: dict[int, OutboxMessage] = {}
        self._messages: dict[str, dict[int, OutboxMessage]] = {}

    def __len__(self) -> int:
        return len(self._events) + sum(map(len, self._messages.values()))

    @property
    def sent_up_to(self) -> int:
        return min(next(iter(queue), self.newest + 1) for queue in (self._events, *self._messages.values())) - 1

    def add(self, messages: Iterable[OutboxMessage]) -> None:
        for message in messages:
            self._queue_of(message)[message.id] = message
            self.newest = max(self.newest, message.id)
        self.changes.notify()

    def replace(self, messages: Iterable[OutboxMessage]) -> None:
        self._events, self._messages = {}, {}
        self.add(messages)

    async def sent(self, seconds: float) -> bool:
        """Wait until the bus has everything that was committed before this call."""
        newest = self.newest
        return await self.changes.until(lambda: self.sent_up_to >= newest, seconds)

    async def publish(self, bus: Bus) -> None:
        """Publish one batch. Events go first, so that the trail records a step before the next worker gets the bond."""
        await self.changes.until(lambda: len(self), 60)
        messages = (each for queue in self._messages.values() for each in islice(queue.values(), _BATCH_SIZE))
        batches = [self._events_that_fit(), *([each] for each in messages)]
        outcomes = await asyncio.gather(
            *(self._publish_batch(bus, each) for each in batches if each), return_exceptions=True
        )
        self.failure = next(filter(None, outcomes), None)
        if self.failure:
            raise self.failure

    def _queue_of(self, message: OutboxMessage) -> dict[int, OutboxMessage]:
        return self._events if message.event else self._messages.setdefault(message.subject, {})

    def _events_that_fit(self) -> list[OutboxMessage]:
        fitting, size = list[OutboxMessage](), 0
        for message in islice(self._events.values(), limits.EVENTS_PER_MESSAGE_MAX):
            if (size := size + len(message.data) + 1) > limits.SMALL_MESSAGE_BYTES_MAX and fitting:
                break
            fitting.append(message)
        return fitting

    async def _publish_batch(self, bus: Bus, messages: list[OutboxMessage]) -> None:
        """Several events travel as one JSON array."""
        data = messages[0].data if len(messages) == 1 else b"[%b]" % b",".join(each.data for each in messages)
        await bus.store(messages[0].subject, data)
        for message in messages:
            self._queue_of(message).pop(message.id, None)
        self.changes.notify()
