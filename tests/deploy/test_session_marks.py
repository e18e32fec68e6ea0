"""A home's record of the receivers that each model session has used, as it ages and when the home is split."""

import secrets
import time
from unittest.mock import patch

import pytest

from bondgate.home import Home
from bondgate.home.session_marks import SessionMarks
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.epochs import session_id
from bondgate_deploy.homes.participants import add_participant
from support.commands import cli

DAY = 86_400


@pytest.fixture
def home(home):
    for name in ("receiver-2", "receiver-3"):
        add_participant(home, Role.RECEIVER, name, audience="vendor")
    return home


def session_of(home, at):
    return SessionMarks(home, session_id(at, secrets.token_bytes(10)))


def test_the_first_mark_of_a_day_merges_old_ones_and_no_session_forgets_a_receiver(home):
    now, named = time.time(), SessionMarks(home, "named")
    old, recent = [session_of(home, now) for _ in range(20)], session_of(home, now + 5 * DAY)
    for marks in (*old, recent, named):
        marks.add_start()
        marks.add_receiver("receiver-2")
    with patch("time.time", lambda: now + 9 * DAY):
        session_of(home, now + 9 * DAY).add_start()
    assert len(list(home.sessions_folder.glob("*/*"))) == 6
    assert (recent.receivers(), named.receivers(), recent.is_known_from_start()) == (["receiver-2"],) * 2 + (True,)
    assert (old[0].receivers(), old[0].is_known_from_start()) == (["receiver-1", "receiver-2"], False)
    old[0].add_receiver("receiver-3")
    assert old[0].receivers() == ["receiver-1", "receiver-2", "receiver-3"]


def test_a_moved_gateway_takes_the_marks_and_a_moved_service_asks_every_receiver(home, tmp_path):
    (marks := SessionMarks(home, "talk")).add_start()
    marks.add_receiver("receiver-2")
    gateway, service = Home(tmp_path / "gateway"), Home(tmp_path / "service")
    cli("deploy", "split", "gateway-1", "--out", gateway.path, "--home", home.path).ok
    cli("deploy", "split", "service-1", "--out", service.path, "--home", home.path).ok
    assert SessionMarks(gateway, "talk").receivers() == ["receiver-2"]
    assert not SessionMarks(gateway, "talk").is_known_from_start()
    for without_gateway in (service, home):  # The session may go on reading, and leave no mark here.
        assert SessionMarks(without_gateway, "talk").receivers() == ["receiver-1", "receiver-2", "receiver-3"]


def test_a_restored_home_knows_which_receivers_a_named_session_has_used(home, tmp_path):
    SessionMarks(home, "talk").add_receiver("receiver-2")
    cli("backup", "--out", tmp_path / "backup", "--home", home.path).ok
    cli("restore", tmp_path / "backup", "--home", tmp_path / "new").ok
    assert SessionMarks(Home(tmp_path / "new"), "talk").receivers() == ["receiver-2"]
