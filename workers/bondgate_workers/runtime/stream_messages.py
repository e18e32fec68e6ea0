"""Handle a stream message: verify, decide, commit, publish, and only then acknowledge."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, Final

from nats.aio.msg import Msg

from bondgate.bus.connection import bus_errors
from bondgate.bus.login import BUS
from bondgate_contracts.audit.events import Denied, Waiting
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_workers.runtime.pull_consumer import PullConsumer
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.support.logs import log, log_bug

RETRY_SECONDS: Final = 0.5
PUBLISH_SECONDS: Final = 3


class MessageHandler:
    def __init__(self, worker: StreamWorker[Any], consumer: PullConsumer) -> None:
        self._worker, self._consumer = worker, consumer
        self._waiting: dict[str, str] = {}

    def listen(self, take: Callable[[Coroutine[None, None, None]], None]) -> None:
        self._consumer.listen(lambda message: take(self._consume(message)))

    async def pull(self) -> None:
        self._worker.require_own_key()
        await self._require_durable()
        await self._consumer.pull()

    async def _consume(self, message: Msg) -> None:
        try:
            done = await self._worker.scheduler.run_message(self._try_message(message))
        finally:
            self._consumer.mark_handled(message)
        with bus_errors("acknowledging"):
            await (message.ack() if done else message.nak(delay=RETRY_SECONDS))

    async def _try_message(self, message: Msg) -> bool:
        try:
            worker, stored_at = self._worker, message.metadata.timestamp.timestamp()
            if worker.waits_for_revocations:
                await worker.revocations.wait_for_status()
            await asyncio.gather(
                *(self._process(message.subject, each, stored_at) for each in worker.unpack(message.data))
            )
            await self._require_durable()
        except Exception as error:
            if not isinstance(error, Unavailable):
                log_bug(error)
            return False
        return True

    async def _require_durable(self) -> None:
        """A worker without a store file must publish its output before it acknowledges the input."""
        if self._worker.schema is None and not await self._worker.store.outbox.sent(PUBLISH_SECONDS):
            raise Unavailable(BUS, "the bus has not taken the outbox")

    async def _process(self, subject: str, data: bytes, stored_at: float) -> None:
        """Record a refusal, which is final. Re-raise `Unavailable`, so that the message is delivered again."""
        worker, bond_id, started, outcome = self._worker, None, time.perf_counter(), "ok"
        try:
            received = worker.receive(data, stored_at)
            if received.message.subject != subject:
                raise Refused(Reason.NOT_PERMITTED, "the message came under a subject that is not its own")
            bond_id = received.message.about
            if worker.waits_for_revocations:
                worker.revocations.require_current()
            await worker.handle(received)
            if bond_id:
                log.info("handled", bond_id=bond_id)
        except Refused as refusal:
            outcome = refusal.reason
            await self._record_refusal(subject, bond_id, refusal)
        except Unavailable as error:
            outcome = error.reason
            await self._record_wait(bond_id, error)
            raise
        finally:
            worker.observe(worker.consumes.kind, outcome, time.perf_counter() - started)
        self._waiting.pop(bond_id or "", None)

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
