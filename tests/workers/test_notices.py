"""Posting notices to a webhook that cannot be reached."""

from unittest.mock import Mock

import pytest

from bondgate_contracts.audit import events
from bondgate_workers.auditor import notices
from support.deployment import eventually
from support.programs import free_port
from support.samples import word


@pytest.mark.parametrize("port", ["closed", "99999", "http"])
async def test_a_bad_port_is_logged_without_the_url_and_the_next_notice_is_tried(port, monkeypatch):
    monkeypatch.setattr(notices, "log", log := Mock())
    monkeypatch.setattr(notices, "_PAUSE_SECONDS", 0)
    secret = word()
    webhook = notices.Webhook(f"http://127.0.0.1:{free_port() if port == 'closed' else port}/{secret}")
    for tries in (1, 2):
        webhook.notify(events.Event("reviewer", "", tries, 0, "bond", events.Rejected("ann", "No", None)))
        await eventually(lambda tries=tries: log.warning.call_count == tries)
    await webhook.aclose()
    assert [call.args for call in log.warning.call_args_list] == [("notice not sent",)] * 2
    assert secret not in str(log.mock_calls)
