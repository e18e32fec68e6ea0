"""The lock, its fence, and a database that has gone back in time, with workers in this process."""

import asyncio
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_contracts.audit.events import Dropped
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.wire.health import GetVersion
from bondgate_contracts.wire.requests import ReplayGuard, Request
from bondgate_workers.authorizer import Authorizer
from bondgate_workers.revocation import RevocationWorker
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.stream_messages import MessageHandler
from bondgate_workers.storage.database import DatabaseError
from bondgate_workers.storage.postgres.history import Position, State, loss_in
from bondgate_workers.storage.postgres.login import COPIES_LOCK
from chaos.simulation import start_alone
from support.commands import cli
from support.deployment import eventually
from support.postgres import Postgres
from support.samples import fails, word
from support.stores import as_worker, move_to_postgres, run_sql, without_table

END_SESSIONS = (
    "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks JOIN pg_stat_activity USING (pid)"
    f" WHERE classid = {COPIES_LOCK} AND usename = current_user"
)


@pytest.fixture
async def copy_of():
    """Make a copy of a worker, which has not tried to lead yet."""
    async with AsyncExitStack() as stack:

        async def make(home, kind=Authorizer, name="authorizer"):
            return await stack.enter_async_context(aclosing(kind(WorkerConfig(Home(home.path), name, None))))

        yield make


@pytest.fixture
def moved(home, postgres):
    move_to_postgres(home, postgres.url)
    return home


@pytest.fixture
def server(home):
    """A server of the home's own, for a test that fails it over."""
    with Postgres() as running:
        move_to_postgres(home, running.url)
        yield running


def commit(worker):
    return worker.store.record(None, Dropped("test", Reason.INVALID_MESSAGE, word()))


def events_in(home):
    return run_sql(home, "authorizer", "SELECT events FROM worker")[0][0]


async def leader(copy_of, home, *kind):
    await start_alone(worker := await copy_of(home, *kind))
    return worker


async def test_only_one_copy_leads_and_commits(moved, copy_of):
    first, second = await leader(copy_of, moved), await copy_of(moved)
    assert not await second.database.try_to_lead()
    with fails("store_invalid", "stands by"):
        await commit(second)
    await commit(first)
    await first.store.close()
    await start_alone(second)
    await commit(second)
    assert (events_in(moved), second.database.term) == (2, 2)


async def test_the_leader_warns_of_a_standby_that_lacks_its_new_key(moved, copy_of, tmp_path):
    first, second = await leader(copy_of, moved), await copy_of(Home(shutil.copytree(moved.path, tmp_path / "far")))
    cli("key", "rotate", "authorizer", "--home", moved.path).ok
    assert not await second.database.try_to_lead()
    assert ["has another key than its leader" in each for each in (await first.usage()).warnings] == [True]
    shutil.copytree(moved.keys_folder, second.home.keys_folder, dirs_exist_ok=True)
    shutil.copy(moved.trust_file, second.home.trust_file)
    assert not await second.database.try_to_lead()
    assert (await first.usage()).warnings == []


async def test_a_former_leader_commits_nothing_even_from_an_open_transaction(moved, copy_of):
    worker = await leader(copy_of, moved)
    with fails("store_invalid"):
        async with worker.store.transaction() as transaction:
            assert await transaction.count("INSERT INTO barred VALUES ('x')") == 1
            run_sql(moved, "authorizer", END_SESSIONS)  # This blocks the event loop, as a pause would.
    with fails("store_invalid"):
        await commit(worker)
    assert (run_sql(moved, "authorizer", "SELECT * FROM barred"), events_in(moved)) == ([], 0)


async def test_g5_a_former_leader_signs_no_status(moved, copy_of):
    worker = await leader(copy_of, moved, RevocationWorker, "revocation")
    worker.bus.publish = AsyncMock()
    await worker._announce()
    run_sql(moved, "revocation", END_SESSIONS)
    with fails("store_invalid"):
        await worker._announce()
    assert worker.bus.publish.call_count == 1


async def test_a_former_leader_asks_the_bus_for_no_more_messages(moved, copy_of):
    handler = MessageHandler(await leader(copy_of, moved, RevocationWorker, "revocation"), consumer := AsyncMock())
    await handler.pull()
    run_sql(moved, "revocation", END_SESSIONS)
    time.sleep(1.1)  # As in a pause: the event loop learns nothing meanwhile.
    with fails("store_invalid"):
        await handler.pull()
    consumer.pull.assert_awaited_once()


async def test_a_session_that_dies_while_the_loop_is_busy_does_not_disturb_the_next(moved, copy_of):
    await leader(copy_of, moved)
    run_sql(moved, "authorizer", END_SESSIONS)
    time.sleep(3)  # The heartbeat's thread finds the connection dead, and libpq closes its socket.
    await commit(await leader(copy_of, moved))
    assert events_in(moved) == 1


async def test_a_failed_statement_loses_its_own_commit_but_not_the_lead(moved, copy_of):
    worker = await leader(copy_of, moved)
    with without_table(moved, "authorizer", "outbox"), fails("store_invalid", "outbox"):
        await commit(worker)
    with fails("store_invalid", "refused a value") as caught:
        async with worker.store.transaction() as transaction:
            await transaction.row("SELECT 1 FROM worker WHERE name = ?", f"{(secret := word())}\0")
    await commit(worker)
    assert (events_in(moved), worker.database.term, secret in str(caught.value)) == (1, 1, False)


async def test_g7_a_cancelled_transaction_does_not_undo_those_that_share_its_commit(moved, copy_of):
    worker, is_running = await leader(copy_of, moved), asyncio.Event()

    async def slow():
        async with worker.store.transaction() as transaction:
            await transaction.run("INSERT INTO barred VALUES ('cancelled')")
            is_running.set()
            await transaction.scan("SELECT CAST(pg_sleep(0.2) AS TEXT)")

    before, cancelled, after = (asyncio.create_task(each) for each in (commit(worker), slow(), commit(worker)))
    await is_running.wait()
    cancelled.cancel()
    await asyncio.gather(before, after)
    assert (run_sql(moved, "authorizer", "SELECT * FROM barred"), events_in(moved)) == ([], 2)


async def test_g7_a_cancelled_transaction_does_not_hide_a_failure_before_it(moved, copy_of):
    worker = await leader(copy_of, moved)

    async def bar(key, then=None):
        async with worker.store.transaction() as transaction:
            await transaction.run("INSERT INTO barred VALUES (?)", key)
            transaction.record(None, Dropped("test", Reason.INVALID_MESSAGE, key))
            if then:
                asyncio.get_running_loop().call_soon(then, asyncio.current_task())
                await transaction.rows("SELECT 1 FROM worker")

    def cancel(task):
        task.cancel()

    # The first round prepares every statement, since the server skips that too after a failure.
    await asyncio.gather(bar("a"), bar("b"), bar("c", cancel), return_exceptions=True)
    _, failed, _ = await asyncio.gather(bar("d"), bar("a"), bar("e", cancel), return_exceptions=True)
    assert failed.reason == "store_invalid"
    assert (sorted(run_sql(moved, "authorizer", "SELECT * FROM barred")), events_in(moved)) == ([("a",), ("b",)], 2)


async def test_g7_a_probe_that_times_out_has_no_slow_commit_reported_as_done(moved, copy_of):
    worker = await leader(copy_of, moved)

    async def add(target):
        async with worker.store.transaction() as transaction:
            await transaction.run("INSERT INTO barred VALUES (?)", target)
            transaction.erases_text = True

    await add("first")
    with as_worker(moved, "authorizer") as blocker, blocker.transaction():
        blocker.execute("SELECT 1 FROM terms FOR UPDATE")
        async with worker.store._lock:  # The probe then comes between the write and its commit.
            writing, probe = asyncio.create_task(add("second")), asyncio.create_task(worker.store._truncate_wal())
            await asyncio.sleep(0)
        await eventually(lambda: run_sql(moved, "authorizer", "SELECT 1 FROM pg_locks WHERE NOT granted"))
        probe.cancel()
        with fails("store_invalid"):
            await writing


async def test_a_leader_that_is_only_busy_keeps_the_lead(moved, copy_of):
    worker = await leader(copy_of, moved)

    async def watch():
        async with aclosing(Authorizer(WorkerConfig(Home(moved.path), "authorizer", None))) as standby:
            for _ in range(24):
                assert not await standby.database.try_to_lead()
                await asyncio.sleep(0.25)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, watch()).result()  # The leader's event loop does not run meanwhile.
    await commit(worker)


async def test_thousands_of_transactions_and_a_large_value_can_share_a_commit(moved, copy_of):
    worker = await leader(copy_of, moved)

    async def add(number, size):
        async with worker.store.transaction() as transaction:
            await transaction.run("INSERT INTO revocations VALUES (?, ?)", number, bytes(size))

    await asyncio.gather(add(0, 20_000_000), *(add(number, 1) for number in range(1, 10_000)))
    async with worker.store.transaction() as transaction:
        assert sum(map(len, await transaction.column("SELECT entry FROM revocations"))) == 20_009_999


async def test_a_store_is_migrated_whole_by_its_next_leader_and_a_newer_one_is_refused(moved, copy_of):
    def with_migration(sql):
        schema = replace(Authorizer.schema, migrations=[*Authorizer.schema.migrations, sql])
        return type("Newer", (Authorizer,), {"schema": schema})

    add = "ALTER TABLE worker ADD later BLOB; UPDATE worker SET later = CAST('x' AS BLOB)"
    with pytest.raises(DatabaseError, match="syntax"):
        await leader(copy_of, moved, with_migration(f"{add}; nonsense"))
    await (await leader(copy_of, moved, with_migration(add))).store.close()
    assert run_sql(moved, "authorizer", "SELECT later, version FROM worker, store") == [(b"x", 3)]
    with fails("store_invalid", "schema version 3"):
        await leader(copy_of, moved)


async def test_g6_a_missing_store_is_never_made_anew(moved, copy_of):
    with as_worker(moved, "authorizer") as db:
        db.execute("DROP OWNED BY CURRENT_USER")
    with pytest.raises(DatabaseError, match="does not have it; restore it"):
        await leader(copy_of, moved)


async def test_a_commit_waits_for_the_disk_whatever_the_role_is_set_to(moved, copy_of):
    run_sql(moved, "authorizer", "ALTER ROLE CURRENT_USER SET synchronous_commit = off")
    async with (await leader(copy_of, moved)).store.transaction() as transaction:
        assert await transaction.column("SELECT current_setting('synchronous_commit')") == ["on"]


async def test_a_pooler_is_refused(moved, postgres, copy_of):
    """The relay does what a pooler does: it gives the client a process id of its own making."""

    async def pump(reader, writer):
        while data := await reader.read(2**16):
            before, key_data, after = data.partition(b"K\0\0\0\x0c")
            writer.write(before + key_data + (b"\0\0\0\1" + after[4:] if key_data else b""))
        writer.close()

    async def relay(client_reader, client_writer):
        reader, writer = await asyncio.open_connection("127.0.0.1", postgres.port)
        await asyncio.gather(pump(client_reader, writer), pump(reader, client_writer))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as pooler:
        change_settings(moved, store_url=postgres.url_at(pooler.sockets[0].getsockname()[1]))
        with pytest.raises(DatabaseError, match="connection pooler"):
            await leader(copy_of, moved)


@pytest.mark.parametrize("witness", ["its file", "the timeline"])
@pytest.mark.home
async def test_a_database_that_has_lost_commits_is_refused_from_then_on(home, server, copy_of, witness):
    worker = await leader(copy_of, home)
    behind = server.base_backup()
    await commit(worker)
    server.go_back_to(behind, promote=witness == "the timeline")
    if witness == "the timeline":  # The leader's machine went down with the server's.
        home.store_position_file("authorizer").unlink()
    for _ in range(2):  # The second copy has seen nothing.
        with pytest.raises(DatabaseError, match=r"gone back in time.*bondgate restore"):
            await leader(copy_of, home)
        home.store_position_file("authorizer").unlink(missing_ok=True)


@pytest.mark.home
async def test_a_copy_that_returns_with_proof_of_a_loss_stops_the_leader(home, server, copy_of):
    await (await leader(copy_of, home)).store.close()
    behind, path = server.base_backup(), home.store_position_file("authorizer")
    await commit(await leader(copy_of, home))
    proof = path.read_bytes()
    path.unlink()
    server.go_back_to(behind, promote=False)
    unaware = await leader(copy_of, home)
    for _ in range(5):  # More than were lost.
        await commit(unaware)
    path.write_bytes(proof)
    with pytest.raises(DatabaseError, match="lacks commits"):
        await leader(copy_of, home)
    await asyncio.wait_for(unaware.database.until_deposed(), 30)


@pytest.mark.home
async def test_a_failover_to_a_synchronous_replica_needs_no_help(home, server, copy_of):
    replica = server.synchronous_replica()
    try:
        change_settings(home, store_url=server.url.replace("/bonds", f",127.0.0.1:{replica.port}/bonds"))
        await commit(await leader(copy_of, home))
        server.kill()
        replica.promote()
        await commit(await leader(copy_of, home))
        assert events_in(home) == 2
    finally:
        replica.stop()


@pytest.mark.home
async def test_a_server_can_be_replaced_while_the_workers_are_stopped(home, server, copy_of):
    await commit(worker := await leader(copy_of, home))
    await worker.store.close()
    server.go_back_to(server.base_backup(), promote=True)
    await commit(await leader(copy_of, home))
    assert events_in(home) == 2


@pytest.mark.parametrize(
    ("seen", "commits_in_seen_term", "loss"),
    [
        (Position(), None, None),
        (Position(5, 3, 7, 10), 10, None),
        (Position(4, 9, 1, 99), None, None),
        (Position(5, 3, 7, 11), 10, "lacks commits"),
        (Position(5, 3, 8, 1), None, "lacks commits"),
        (Position(6, 0, 1, 0), None, "before the last restore"),
    ],
)
def test_a_store_has_gone_back_if_it_lacks_what_a_copy_has_seen(seen, commits_in_seen_term, loss):
    found = loss_in(State(2, 5, None, None, 3, 7, 10, 0, True, commits_in_seen_term), seen)
    assert found is None if loss is None else loss in found


@pytest.mark.parametrize(("ahead", "refused_up_to"), [(-3, 0), (3, 3), (86_400, 5)])
def test_a_new_leader_takes_no_request_that_the_last_one_may_have(ahead, refused_up_to):
    """`ahead` is how far the last leader's clock was ahead of this one."""
    now = int(time.time())
    guard = ReplayGuard("authorizer", now=now - 60)
    guard.take_over((now + ahead) * 1000, now=now)

    def ask(at):
        request = Request.of(GetVersion(), by="gateway-1", to="authorizer", nonce=f"{at:032x}", now=at)
        guard.require_new(request, now=now + 10)

    with fails("unavailable", "has restarted"):
        ask(now + refused_up_to)
    ask(now + refused_up_to + 1)
