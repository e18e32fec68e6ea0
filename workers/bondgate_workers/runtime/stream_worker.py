"""The base class of workers that also consume JetStream streams."""

import asyncio
from abc import ABC, abstractmethod
from typing import ClassVar, Final, Generic, TypeVar

from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.identity.signatures import StreamMessage, Verified, receive
from bondgate_contracts.identity.trust import Trust
from bondgate_contracts.wire import subjects
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.pull_consumer import PullConsumer
from bondgate_workers.runtime.worker import Worker, trust_without

M = TypeVar("M", bound=StreamMessage)
_PULL_SECONDS: Final = 6
# A paused leader's last pull has then expired when a standby takes over, so that no more messages go its way.
_PULL_SECONDS_WITH_STANDBYS: Final = 2


class StreamWorker(Worker, ABC, Generic[M]):
    consumes: type[M]
    always_takes_unsealed: ClassVar[bool] = False
    """Whether it does so even where sealing is required, because losing a revocation or an event would be worse."""
    waits_for_revocations: ClassVar[bool] = True
    """Whether its messages wait while the revocation status is stale, or seems so by a clock that is wrong."""

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        seconds = _PULL_SECONDS_WITH_STANDBYS if self.database.has_standbys else _PULL_SECONDS
        self.consumers = [
            PullConsumer(self.bus, stream.name, self.name, seconds) for stream in subjects.read_by(self.me.role)
        ]

    @abstractmethod
    async def handle(self, received: Verified[M]) -> None:
        """Handle one verified message. It may arrive more than once, and others are handled concurrently."""

    async def open(self, subject: str, data: bytes) -> bytes:
        return self.bus.sealer.open(subject, data)

    def unpack(self, data: bytes) -> list[bytes]:
        """Split a bus message into the signed messages that it holds."""
        return [data]

    def receive(self, data: bytes, stored_at: float) -> Verified[M]:
        return receive(data, self.consumes, self.senders(stored_at))

    def follows_earlier_messages(self, _message: M) -> bool:
        """Whether this one must wait for all that the bus took before it, which a redelivery can put behind it."""
        return False

    def senders(self, stored_at: float) -> Trust:
        """Return the keys that counted when the bus took a message, less those that have been revoked since.

        So a rotation while this worker is away loses nothing that the bus has acknowledged. The bus may lie about the
        time, so it is believed only as far back as the stream keeps messages.
        """
        self.trust()  # A broken trust file is `Unavailable`.
        listed, now = self.home.listed(), self.now()
        max_age = max(stream.max_age_seconds or now for stream in subjects.read_by(self.me.role))
        ended = listed.ended_before(min(max(stored_at, now - max_age), now))
        return trust_without(listed.members, ended | self.revocations.log.keys)

    async def backlog(self) -> int:
        return sum([(await consumer.backlog())[0] for consumer in self.consumers])

    async def catch_up(self) -> None:
        await asyncio.gather(*(consumer.catch_up() for consumer in self.consumers))

    async def require_drained(self) -> None:
        """Require that every message now in the worker's streams has been handled. Slower than `catch_up`, and sure."""
        if not all(await asyncio.gather(*(consumer.wait_until_drained() for consumer in self.consumers))):
            raise Unavailable(self.name, f"{self.name} is still catching up; try again")

    async def require_ready(self) -> None:
        await super().require_ready()
        await self.backlog()
