"""A worker in this process, with a damaged store, an old store or a clock that jumps."""

from contextlib import aclosing

import pytest

from bondgate_workers.authorizer import Authorizer
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.storage.database import DatabaseError
from bondgate_workers.storage.schema import Schema
from bondgate_workers.storage.sqlite import SqliteDatabase, create_database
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
