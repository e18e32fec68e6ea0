"""Which failures end a stream message, and which have it delivered again."""

from unittest.mock import AsyncMock, Mock

import pytest

from bondgate_contracts.base.errors import Reason, Refused
from bondgate_workers.runtime.stream_messages import MessageHandler


@pytest.mark.parametrize(("reason", "is_final"), [(Reason.INVALID_HOME, False), (Reason.BAD_SIGNATURE, True)])
async def test_g7_a_home_that_becomes_unreadable_during_a_message_does_not_lose_it(reason, is_final):
    worker = Mock(waits_for_revocations=False, open=AsyncMock(), record_refused_message=AsyncMock(), store=AsyncMock())
    worker.unpack.return_value, worker.receive.side_effect = [b"{}"], Refused(reason, "trust.yaml cannot be read")
    assert await MessageHandler(worker, Mock())._try_message(Mock()) is is_final
    assert worker.record_refused_message.await_count == is_final
