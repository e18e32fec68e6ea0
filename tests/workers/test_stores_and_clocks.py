"""A worker in this process, with a damaged store, an old store or a clock that jumps."""

import time
import uuid
from contextlib import aclosing
from unittest.mock import Mock, patch

import pytest

from bondgate.calls.caller import new_session
from bondgate.home import Home
from bondgate_contracts.actions.queries import Ask, Authorize
from bondgate_contracts.audit.events import Restored
from bondgate_contracts.base.limits import UNKNOWN_KEY_WAITING_MAX
from bondgate_contracts.bonds.approvals import Rejection
from bondgate_contracts.bonds.queries import GetRevocations
from bondgate_contracts.bonds.revocation import Revocation, Veto
from bondgate_contracts.identity.signatures import Verified
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.homes.split import split
from bondgate_workers.authorizer import Authorizer
from bondgate_workers.revocation import RevocationWorker
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.storage import snapshots
from bondgate_workers.storage.database import DatabaseError
from bondgate_workers.storage.schema import Schema
from bondgate_workers.storage.sqlite import SqliteDatabase, create_database
from bondgate_workers.storage.sqlite_connection import SqliteConnection
from support.samples import fails


@pytest.mark.parametrize(
    ("damage", "cause"), [(b"not a store" * 500, "not a database"), (b"", "empty or damaged")], ids=["junk", "empty"]
)
async def test_a_damaged_store_is_named(home, damage, cause):
    home.store_file("authorizer").write_bytes(damage)
    async with aclosing(Authorizer(WorkerConfig(home, "authorizer", None))) as worker:
        with fails("store_invalid", cause):
            await worker.start()


@pytest.mark.parametrize(("step", "cause"), [(-60, "compare the clocks"), (60, "60 s old")])
async def test_a_clock_step_fails_closed(home, step, cause):
    now = [1_800_000_000]
    async with aclosing(Authorizer(WorkerConfig(home, "authorizer", None, lambda: now[0], status_wait=0))) as worker:
        await worker.start()
        await worker.revocations.apply(worker.revocations.log.describe("revocation", after=0, now=now[0]))
        await worker.revocations.await_current()
        now[0] += step
        with fails("revocation_stale", cause):
            await worker.revocations.await_current()


async def test_a_store_is_migrated_whole_and_a_newer_one_is_refused(tmp_path):
    old = Schema("CREATE TABLE t (a); INSERT INTO t VALUES (1);")
    create_database(tmp_path / "s", "w", old)
    with pytest.raises(DatabaseError, match="syntax"):
        await SqliteDatabase(
            tmp_path / "s", "w", Schema("", migrations=["ALTER TABLE t ADD b DEFAULT 2", "nonsense"])
        ).open()
    database = SqliteDatabase(tmp_path / "s", "w", Schema("", migrations=["ALTER TABLE t ADD b DEFAULT 2"]))
    assert (await database.open()).direct.execute("SELECT * FROM t").fetchall() == [(1, 2)]
    await database.close()
    with fails("store_invalid", "schema version 2"):
        await SqliteDatabase(tmp_path / "s", "w", old).open()


async def test_g7_a_revocation_whose_commit_held_despite_an_error_is_in_the_next_status(home, monkeypatch):
    operator, commit = home.identity("operator-1"), SqliteConnection.commit
    revocation = Revocation(operator.name, str(uuid.uuid4()), "")

    async def commit_and_fail(connection, **options):
        monkeypatch.undo()
        await commit(connection, **options)
        raise DatabaseError("disk I/O error")

    async with aclosing(RevocationWorker(WorkerConfig(home, "revocation", None))) as worker:
        await worker.start()
        monkeypatch.setattr(SqliteConnection, "commit", commit_and_fail)
        with fails("store_invalid", "I/O"):
            await worker.handle(Verified(revocation, operator.sign(revocation)))
        status = await worker.get_revocations(GetRevocations(0), None)
    assert [each.target for each in status.entries] == [revocation.target]


async def test_g9_an_authorizer_decides_nothing_once_its_status_went_stale_while_it_asked_the_receivers(home):
    now = [time.time()]

    async def slow_receiver(*_):
        now[0] += 60
        return Mock(newest=[], keys=[])

    async with aclosing(Authorizer(WorkerConfig(home, "authorizer", None, lambda: now[0], status_wait=0))) as worker:
        await worker.start()
        await worker.revocations.apply(worker.revocations.log.describe("revocation", after=0, now=now[0]))
        with patch.object(worker._sessions, "_ask", slow_receiver), fails("revocation_stale"):
            await worker.authorize(Authorize(Ask("a", "p", "bot", "x"), "{}", "plan"), home.participant("gateway-1"))


async def test_g11_an_authorizer_that_was_restored_alone_refuses_earlier_sessions(home):
    session = new_session()
    store, restored = home.store_file("authorizer"), Restored(int(time.time()) + 1, 0, 0)
    snapshots.begin_epoch(home.identity("authorizer"), store, Authorizer.schema, restored, from_backup=True)
    async with aclosing(Authorizer(WorkerConfig(home, "authorizer", None))) as worker:
        await worker.start()
        await worker.revocations.apply(worker.revocations.log.describe("revocation", after=0, now=time.time()))
        with fails("session_tainted", "before a restore"):
            await worker.authorize(Authorize(Ask("a", "p", "bot", "x"), "{}", session), home.participant("gateway-1"))


async def test_g5_only_a_few_revocations_wait_for_an_unknown_key_and_only_for_a_day(home, tmp_path):
    split(home, ["revocation"], far := Home(tmp_path / "far"))
    add_participant(home, Role.OPERATOR, "newcomer")
    rejection = home.identity("newcomer").sign(Rejection("newcomer", "0" * 64, int(now := time.time()), "no"))
    veto = home.identity("reviewer").encode(Veto("reviewer", rejection))
    async with aclosing(RevocationWorker(WorkerConfig(Home(far.path), "revocation", None))) as worker:
        for stored_at in (*range(UNKNOWN_KEY_WAITING_MAX), 0):
            with fails("unavailable", "not signed by a trusted key"):
                worker.receive(veto, now - stored_at)
        for stored_at in (now + 1, now - 86_401):
            with fails("bad_signature"):
                worker.receive(veto, stored_at)
        split(home, ["revocation"], Home(far.path))
        assert worker.receive(veto, now).message.rejection == rejection
