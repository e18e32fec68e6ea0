"""Which failures end a stream message, and which have it delivered again."""

import asyncio
import time
import uuid
from contextlib import aclosing
from datetime import UTC, datetime
from unittest.mock import AsyncMock, Mock, patch

import pytest
from msgspec.structs import replace

from bondgate_contracts.audit.events import Denied, Event, Revoked
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_workers.auditor import Auditor
from bondgate_workers.auditor.tables import records
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.stream_messages import MessageHandler
from support.samples import fails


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


@pytest.mark.parametrize("failing", [1, 2])
async def test_g7_a_failed_write_loses_no_event_that_comes_with_the_revocation_of_its_own_key(home, failing):
    own = home.identity("revocation")
    second = replace(key_revocation(home, "revocation", own.key_id), number=2)
    first = replace(second, number=1, fact=Denied(Reason.NOT_PERMITTED, "no"))
    message = Mock(subject=first.subject, data=b"")
    message.metadata.timestamp = datetime.now(UTC)
    append = records.append

    async def append_or_fail(transaction, received):
        if received.message.number == failing:
            raise Unavailable("store", "the disk is full")
        return await append(transaction, received)

    async with aclosing(Auditor(WorkerConfig(home, "auditor", None))) as auditor:
        await auditor.start()
        handler = MessageHandler(auditor, Mock())
        handler._require_earlier_handled, auditor.record_refused_message = AsyncMock(), AsyncMock()
        auditor.open = AsyncMock(return_value=b"[" + own.encode(first) + b"," + own.encode(second) + b"]")
        with patch.object(records, "append", append_or_fail):
            assert not await handler._try_message(message)
        assert await handler._try_message(message)
        auditor.record_refused_message.assert_not_awaited()
        async with auditor.store.transaction() as transaction:
            assert await records.key_and_approval_revocations(transaction) == [second]
        with fails("bad_signature"):
            auditor.receive(own.encode(replace(first, number=3)), time.time())
