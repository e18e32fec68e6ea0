"""Handle a stream message: verify, decide, commit, publish, and only then acknowledge."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Final

from nats.aio.msg import Msg

from bondgate.bus.connection import bus_errors
from bondgate.bus.login import BUS
from bondgate_contracts.audit.events import Denied, Waiting
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.sealing import is_sealed, unsealed_refusal
from bondgate_workers.runtime.pull_consumer import PullConsumer
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.support.logs import log, log_bug

RETRY_SECONDS: Final = 0.5
PUBLISH_SECONDS: Final = 3
_LEAD_AGE_SECONDS_MAX: Final = 1


class MessageHandler:
    def __init__(self, worker: StreamWorker[Any], consumer: PullConsumer) -> None:
        self._worker, self._consumer = worker, consumer
        self._waiting: dict[str, str] = {}

    def listen(self, take: Callable[[Coroutine[None, None, None]], None]) -> None:
        self._consumer.listen(lambda message: take(self._consume(message)))

    async def pull(self) -> None:
        self._worker.require_own_key()
        await self._require_durable()
        # A former leader is about to disconnect, and the bus would send messages its way all the same.
        await self._worker.store.require_lead(time.monotonic() - _LEAD_AGE_SECONDS_MAX)
        await self._consumer.pull()

    async def _consume(self, message: Msg) -> None:
        try:
            done = await self._worker.scheduler.run_message(self._try_message(message))
        finally:
            self._consumer.mark_handled(message)
        with bus_errors("acknowledging"):
            await (message.ack() if done else message.nak(delay=RETRY_SECONDS))

    async def _try_message(self, message: Msg) -> bool:
        started = time.monotonic()
        try:
            if self._worker.waits_for_revocations:
                await self._worker.revocations.wait_for_status()
            tasks: list[Awaitable[None]] = []
            for data in await self._open(message):
                tasks.append(asyncio.create_task(self._process(message, data, earlier=tasks.copy())))
            await asyncio.gather(*tasks)
            await self._require_durable()
            await self._worker.store.require_lead(started)
        except Exception as error:
            if not isinstance(error, Unavailable):
                log_bug(error)
            return False
        return True

    async def _open(self, message: Msg) -> list[bytes]:
        """Return the signed messages in a bus message: none, if it can never be opened."""
        worker = self._worker
        try:
            return worker.unpack(await worker.open(message.subject, message.data))
        except Refused as refusal:
            await worker.record_refused_message(message.subject, refusal)
            return []
        except Unavailable as error:
            log.warning("waiting", subject=message.subject, on=error.waiting_on, reason=str(error))
            raise

    async def _require_durable(self) -> None:
        """A worker without a store file must publish its output before it acknowledges the input."""
        if self._worker.schema is None and not await self._worker.store.outbox.sent(PUBLISH_SECONDS):
            raise Unavailable(BUS, "the bus has not taken the outbox")

    async def _process(self, message: Msg, data: bytes, earlier: list[Awaitable[None]]) -> None:
        """Record a refusal, which is final. Re-raise `Unavailable`, so that the message is delivered again."""
        worker, bond_id, started, outcome = self._worker, None, time.perf_counter(), "ok"
        subject, stored_at = message.subject, message.metadata.timestamp.timestamp()
        behind: Unavailable | None = None
        try:
            behind = self._outdated_trust()
            received = worker.receive(data, stored_at)
            if received.message.subject != subject:
                raise Refused(Reason.NOT_PERMITTED, "the message came under a subject that is not its own")
            bond_id = received.message.about
            if worker.bus.sealer.is_required and not (is_sealed(message.data) or worker.always_takes_unsealed):
                raise unsealed_refusal(received.message.kind)
            if worker.waits_for_revocations:
                worker.revocations.require_current()
            if worker.follows_earlier_messages(received.message):
                await asyncio.gather(*earlier)  # Those that came in the same bus message.
                await self._require_earlier_handled(message)
                received = worker.receive(data, stored_at)  # An earlier message may have revoked its key.
            await worker.handle(received)
            if bond_id:
                log.info("handled", bond_id=bond_id)
        except Refused as refusal:
            if refusal.reason is Reason.INVALID_HOME:  # The fault is in this worker's files, not in the message.
                outcome = Reason.UNAVAILABLE
                raise Unavailable("trust", str(refusal)) from None
            if behind:  # The key that it refuses may be the news.
                outcome = behind.reason
                raise behind from None
            outcome = refusal.reason
            await self._record_refusal(subject, bond_id, refusal)
        except Unavailable as error:
            outcome = error.reason
            await self._record_wait(bond_id, error)
            raise
        finally:
            worker.observe(worker.consumes.kind, outcome, time.perf_counter() - started)
        self._waiting.pop(bond_id or "", None)

    async def _require_earlier_handled(self, message: Msg) -> None:
        for each in self._worker.consumers:
            last = message.metadata.sequence.stream - 1 if each is self._consumer else None
            if not await each.wait_until_drained(last=last):
                raise Unavailable(self._worker.name, "earlier messages are still to be handled")

    def _outdated_trust(self) -> Unavailable | None:
        """A follower that may be behind waits. Only the auditor goes on, with the events that it can verify."""
        try:
            self._worker.revocations.require_current_trust()
        except Unavailable as error:
            if self._worker.me.role is not Role.AUDITOR:
                raise
            return error
        return None

    async def _record_refusal(self, subject: str, bond_id: str | None, refusal: Refused) -> None:
        if bond_id:
            log.warning("refused", bond_id=bond_id, code=refusal.reason.value, reason=str(refusal))
            await self._worker.store.record(bond_id, Denied(refusal.reason, str(refusal)))
        else:
            await self._worker.record_refused_message(subject, refusal)

    async def _record_wait(self, bond_id: str | None, error: Unavailable) -> None:
        if bond_id and self._waiting.get(bond_id) != error.waiting_on:
            log.warning("waiting", bond_id=bond_id, on=error.waiting_on, reason=str(error))
            await self._worker.store.record(bond_id, Waiting(error.waiting_on, str(error)))
            self._waiting[bond_id] = error.waiting_on
