"""Which failures end a stream message, and which have it delivered again."""

import asyncio
import time
import uuid
from contextlib import aclosing
from datetime import UTC, datetime
from unittest.mock import AsyncMock, Mock

import pytest

from bondgate_contracts.audit.events import Event, Revoked
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_workers.auditor import Auditor
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.stream_messages import MessageHandler


@pytest.mark.parametrize(("reason", "is_final"), [(Reason.INVALID_HOME, False), (Reason.BAD_SIGNATURE, True)])
async def test_g7_a_home_that_becomes_unreadable_during_a_message_does_not_lose_it(reason, is_final):
    worker = Mock(waits_for_revocations=False, open=AsyncMock(), record_refused_message=AsyncMock(), store=AsyncMock())
    worker.unpack.return_value, worker.receive.side_effect = [b"{}"], Refused(reason, "trust.yaml cannot be read")
    assert await MessageHandler(worker, Mock())._try_message(Mock()) is is_final
    assert worker.record_refused_message.await_count == is_final


def key_revocation(home, by, key_id):
    signed = home.identity("operator-1").sign(Revocation("operator-1", f"key-{key_id}", ""))
    return Event(by, str(uuid.uuid4()), 1, int(time.time()), None, Revoked(f"key-{key_id}", "operator-1", "", signed))


async def test_g8_an_event_is_refused_if_its_key_was_revoked_while_it_waited_for_earlier_ones(home):
    stolen = home.identity("revocation")
    first, second = key_revocation(home, "revocation", stolen.key_id), key_revocation(home, "revocation", "0" * 16)
    async with aclosing(Auditor(WorkerConfig(home, "auditor", None))) as auditor:
        await auditor.start()

        async def record_the_first(_message):
            await auditor.handle(auditor.receive(stolen.encode(first), time.time()))

        handler = MessageHandler(auditor, Mock())
        handler._require_earlier_handled, auditor.record_refused_message = record_the_first, AsyncMock()
        auditor.open = AsyncMock(return_value=stolen.encode(second))
        message = Mock(subject=second.subject, data=b"")
        message.metadata.timestamp = datetime.now(UTC)
        assert await handler._try_message(message)
    assert auditor.record_refused_message.await_args.args[1].reason is Reason.BAD_SIGNATURE


@pytest.mark.parametrize(("by", "waits"), [("revocation", True), ("receiver-1", False)])
async def test_g8_only_the_revocation_worker_can_make_the_auditor_wait(home, by, waits):
    async with aclosing(Auditor(WorkerConfig(home, "auditor", None))) as auditor:
        assert auditor.follows_earlier_messages(key_revocation(home, by, "0" * 16)) is waits


async def test_g8_the_events_of_one_message_keep_their_order_while_they_wait():
    handled, message = [], Mock(subject="events")
    worker = Mock(waits_for_revocations=False, open=AsyncMock(), store=AsyncMock(), handle=AsyncMock())
    worker.unpack.return_value = [b"first", b"second"]
    worker.receive.side_effect = lambda data, _: Mock(data=data, message=Mock(subject="events", about=None))
    worker.handle.side_effect = lambda received: handled.append(received.data)
    handler, delays = MessageHandler(worker, Mock()), iter([0.05, 0])
    handler._require_earlier_handled = lambda _: asyncio.sleep(next(delays))
    assert await handler._try_message(message)
    assert handled == [b"first", b"second"]
