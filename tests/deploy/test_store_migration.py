"""Move, back up, restore and split a home whose stores are in PostgreSQL."""

import shutil
import sqlite3
from contextlib import aclosing, closing
from unittest.mock import patch

import pytest

from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate.home.store_url import connection_options, without_login
from bondgate_deploy.homes import store_migration
from bondgate_workers.authorizer import Authorizer
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.storage.database import DatabaseError
from bondgate_workers.storage.postgres import copies
from bondgate_workers.storage.postgres.login import role_of
from chaos.simulation import start_alone
from support.commands import cli
from support.deployment import People, eventually
from support.homes import at, up
from support.postgres import Postgres
from support.samples import fails, item, word
from support.stores import move_to_postgres, run_sql, store_file

WORKERS = ["reviewer", "revocation", "authorizer", "receiver-1", "auditor"]
ASK = {"policy_id": "ops", "approved_by": "x", "agent_id": "bot"}


def authorizer_of(path):
    return aclosing(Authorizer(WorkerConfig(Home(path), "authorizer", None)))


def rows_of(home):
    found = {}
    for name in WORKERS:
        with store_file(home, name) as path, closing(sqlite3.connect(path)) as db:
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                rows = db.execute(f"SELECT * FROM {table}")
                found[name, table] = {row for row in rows if table != "sqlite_sequence" or row[1]}
    return found


def refusal(ran):
    return ran.json["error"], ran.json["message"]


async def test_a_used_home_moves_there_and_back_with_every_row(home, postgres):
    run, text = at(home.path), item(text="Quotes ' \" and \\x41, 100% %s ?1 $1 {é} 日本語 \U0001f600.")
    with up(home.path):
        async with aclosing(People(home)) as people:
            await people.operator.put_policy({"policy_id": "ops", "allow_actions": ["restart"]})
            kept, recalled = await people.live(text, title="a.md"), await people.live()
            await people.gateway.read(recalled, session="tainted")
            await people.operator.revoke(recalled)
            block = await people.gateway.authorize("restart", session=False, **ASK)
            await people.executor.redeem(block, "restart", agent_id="bot")
        assert refusal(run("deploy", "migrate-store", postgres.url))[1].startswith("this home, which must be down")
    before = rows_of(home)
    moved = run("deploy", "migrate-store", postgres.url).ok.json
    assert (list(moved["rows"]), moved["to"]) == (WORKERS, without_login(postgres.url))
    assert rows_of(Home(home.path)) == before == rows_of(home)
    with up(home.path):
        async with aclosing(People(home)) as people:
            assert (await people.gateway.read(kept)).items[0].text == text.text
            assert [each.bond_id for each in await people.operator.find("100% %s ?1")] == [kept]
            with fails("session_tainted"):
                await people.gateway.read(kept, session="tainted")
            with fails("already_redeemed"):
                await people.executor.redeem(block, "restart", agent_id="bot")
            await people.operator.revoke(kept)
    before = rows_of(Home(home.path))
    assert len(run("deploy", "migrate-store", "sqlite").ok.json["left"]) == len(WORKERS) + 1
    assert rows_of(Home(home.path)) == before
    with up(home.path):
        assert run("read", kept, "--session", word()).failure == (1, "revoked")
        run("audit", "verify").ok


async def test_neither_store_that_was_left_behind_is_used_again(home, postgres, tmp_path):
    at(home.path)("deploy", "migrate-store", postgres.url).ok
    at(home.path)("backup", "--out", backup := tmp_path / "before").ok
    standby = shutil.copytree(home.path, tmp_path / "standby")
    change_settings(home, store_url=None)
    async with authorizer_of(home.path) as worker:
        with fails("store_invalid", "it is in PostgreSQL, and bondgate.yaml has no `store_url`"):
            await worker.start()
    assert "it is in PostgreSQL" in refusal(at(home.path)("backup", "--out", tmp_path / "backup"))[1]
    change_settings(home, store_url=postgres.url)
    async with authorizer_of(standby) as worker:
        await start_alone(worker)
        assert "a copy of authorizer is running" in refusal(at(home.path)("deploy", "migrate-store", "sqlite"))[1]
    at(home.path)("deploy", "migrate-store", "sqlite").ok
    async with authorizer_of(standby) as worker:
        with pytest.raises(DatabaseError, match="it was moved to sqlite"):
            await start_alone(worker)
    for command in (["deploy", "migrate-store", "sqlite"], ["backup", "--out", tmp_path / "b"], ["restore", backup]):
        assert "it was moved to sqlite" in refusal(at(standby)(*command))[1]
    at(home.path)("deploy", "migrate-store", postgres.url).ok
    async with authorizer_of(standby) as worker:
        await start_alone(worker)


async def test_a_store_that_is_in_use_is_never_overwritten(home, postgres):
    at(home.path)("deploy", "migrate-store", postgres.url).ok
    async with authorizer_of(home.path) as worker:
        await start_alone(worker)
    for same in (postgres.url, f"{postgres.url}?connect_timeout=5"):
        assert "edit `store_url`" in refusal(at(home.path)("deploy", "migrate-store", same))[1]
    for name in WORKERS:
        home.store_position_file(name).unlink()
    code, message = refusal(at(home.path)("deploy", "migrate-store", postgres.url))
    assert (code, "never overwritten" in message) == ("already_exists", True)


def test_a_copy_that_differs_changes_nothing_and_the_move_can_be_repeated(home, postgres):
    rows = copies.RemoteStore._rows

    def lose_the_auditors(store, table, columns):
        return list(rows(store, table, columns))[table == "checkpoint" :]

    with patch.object(copies.RemoteStore, "_rows", lose_the_auditors):
        assert "table checkpoint differs" in refusal(at(home.path)("deploy", "migrate-store", postgres.url))[1]
    assert (Home(home.path).settings.store_url, list(home.state_folder.glob("*.position"))) == (None, [])
    cli("deploy", "migrate-store", "-", "--home", home.path, stdin=f"{postgres.url}\n".encode()).ok


def test_a_move_back_that_was_cut_short_can_be_repeated(home, postgres):
    move_to_postgres(home, postgres.url)
    with patch.object(store_migration, "_move_in", side_effect=OSError(28, "No space left on device")):
        assert "No space" in refusal(at(home.path)("deploy", "migrate-store", "sqlite"))[1]
    at(home.path)("deploy", "migrate-store", "sqlite").ok


@pytest.mark.parametrize("damage", ["DROP TABLE marks", "DROP TABLE terms", "ALTER TABLE marks DROP COLUMN action"])
def test_g11_a_damaged_store_is_not_backed_up_and_is_replaced_by_a_restore(home, postgres, tmp_path, damage):
    move_to_postgres(home, postgres.url)
    run = at(home.path)
    run_sql(home, "authorizer", "INSERT INTO marks VALUES ('session', 'fetch', 1)")
    run("backup", "--out", tmp_path / "good").ok
    run_sql(home, "authorizer", damage)
    assert "the store of authorizer cannot be used" in refusal(run("backup", "--out", tmp_path / "bad"))[1]
    kept = run("restore", tmp_path / "good").ok.json["kept"]
    assert ("reviewer" in kept, "authorizer" in kept) == (True, False)
    assert run_sql(home, "authorizer", "SELECT session FROM marks") == [("session",)]


async def test_a_url_that_was_only_written_by_hand_says_what_to_run(home, postgres):
    change_settings(home, store_url=postgres.url)
    async with authorizer_of(home.path) as worker:
        with pytest.raises(DatabaseError, match="run `bondgate deploy migrate-store`"):
            await start_alone(worker)
    at(home.path)("deploy", "migrate-store", postgres.url).ok
    async with authorizer_of(home.path) as worker:
        await start_alone(worker)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("postgresql://keeper:{secret}@127.0.0.1:{port}/bonds", "password authentication failed"),
        ("postgresql://keeper:a@{secret}@127.0.0.1:{port}/bonds", "malformed"),
        ("postgresql://keeper:a/{secret}@127.0.0.1:{port}/bonds", "malformed"),
        ("postgresql://keeper:%zz{secret}@127.0.0.1:{port}/bonds", "malformed"),
        ("postgresql://keeper:a {secret}@127.0.0.1:{port}/bonds", "malformed"),
        ("postgresql://keeper:{secret}@127.0.0.1:{port}/bonds?sslrootcert=ca.crt", "absolute path"),
        ("mysql://keeper:{secret}@127.0.0.1:{port}/bonds", "malformed"),
        ("host=127.0.0.1 port={port} password={secret}", "malformed"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(home, postgres, form, cause):
    url = form.format(secret=(secret := word()), port=postgres.port)
    ran = at(home.path)("deploy", "migrate-store", url)
    assert (cause in refusal(ran)[1], secret in ran.out + ran.err) == (True, False)
    home.settings_file.write_text(f"{home.settings_file.read_text()}store_url: '{url}'\n")
    ran = at(home.path)("add", "receiver", "another")
    assert (ran.code > 0, secret in ran.out + ran.err) == (True, False)


@pytest.mark.parametrize(
    ("url", "sslmode"),
    [
        ("postgresql://u@db.example/b", "verify-full"),
        ("postgresql://u@127.0.0.1:1,db.example:2/b", "verify-full"),
        ("postgresql:///b?hostaddr=192.0.2.1", "verify-full"),
        ("postgresql:///b?service=stores", "verify-full"),
        ("postgresql://u@db.example/b?sslmode=disable", "disable"),
        ("postgres://u@localhost/b", None),
        ("postgresql:///b?host=/run/postgresql", None),
    ],
)
def test_off_loopback_the_servers_certificate_is_verified(url, sslmode):
    assert connection_options(url).get("sslmode") == sslmode


@pytest.mark.parametrize("variable", ["PGHOST", "PGHOSTADDR", "PGSERVICE"])
def test_a_server_that_the_environment_names_is_verified_too(variable, monkeypatch):
    monkeypatch.setenv(variable, "192.0.2.1")
    assert connection_options("postgresql:///b")["sslmode"] == "verify-full"


@pytest.mark.parametrize("login", ["u:p@h/b?sslmode=require", "h/b?user=u&sslmode=require&password=p&sslpassword=q"])
def test_a_url_can_be_shown_without_its_login(login):
    assert without_login(f"postgresql://{login}") == "postgresql://h/b?sslmode=require"


def test_an_administrator_can_prepare_the_role_instead(home, postgres, tmp_path):
    at(home.path)("deploy", "split", "authorizer", "--out", apart := tmp_path / "apart").ok
    role, other, password = role_of(home, "authorizer"), word(), word()
    with postgres.superuser() as db:
        for name in (role, other):
            db.execute(f"""CREATE ROLE "{name}" LOGIN PASSWORD '{password}'""")
        db.execute(f'CREATE SCHEMA AUTHORIZATION "{role}"')
    url = f"postgresql://{{}}:{password}@127.0.0.1:{postgres.port}/bonds"
    assert "needs CREATEROLE" in refusal(at(home.path)("deploy", "migrate-store", url.format(other)))[1]
    at(apart)("deploy", "migrate-store", url.format(role)).ok
    assert run_sql(Home(apart), "authorizer", "SELECT name FROM worker") == [("authorizer",)]


async def test_a_new_receiver_gets_a_store_and_a_split_off_worker_only_its_own_login(home, postgres, tmp_path):
    run, long_name = at(home.path), "r" * 64
    run("deploy", "migrate-store", postgres.url).ok
    home = Home(home.path)
    run("add", "receiver", long_name).ok
    assert run_sql(home, long_name, "SELECT name FROM worker") == [(long_name,)]
    for _ in range(2):
        run("deploy", "split", "authorizer", "--out", apart := tmp_path / "apart").ok
    files = [path for path in apart.rglob("*") if path.is_file()]
    assert [path.name for path in files if "password" in path.name] == ["authorizer.store-password"]
    assert not any(postgres.password.encode() in path.read_bytes() for path in files)
    async with authorizer_of(apart) as worker:
        await start_alone(worker)
    assert not home.store_password_file("authorizer").exists()
    assert (home.store_file("authorizer").exists(), home.remote()) == (True, ["authorizer"])
    assert "authorizer" not in run("backup", "--out", tmp_path / "backup").ok.json["stores"]


@pytest.mark.parametrize("lost", ["commits", "the database", "the home"])
@pytest.mark.home
async def test_nothing_revoked_or_redeemed_comes_back_with_an_older_database(home, tmp_path, lost):
    run, backup = at(home.path), tmp_path / "backup.tar.gz"
    with Postgres() as server:
        empty = server.base_backup()
        move_to_postgres(home, server.url)
        with up(home.path):
            async with aclosing(People(home)) as people:
                await people.operator.put_policy({"policy_id": "ops", "allow_actions": ["restart"]})
                bond, block = await people.live(), await people.gateway.authorize("restart", session=False, **ASK)
                run("backup", "--out", backup).ok
                behind = server.base_backup()
                await people.executor.redeem(block, "restart", agent_id="bot")
                await people.operator.revoke(bond)
                if lost == "commits":
                    server.go_back_to(behind, promote=False)

                    async def is_noticed():
                        parts = await people.operator.health()
                        names = ("revocation", "receiver-1", "authorizer")
                        return all("gone back in time" in (parts[name].reason or "") for name in names)

                    await eventually(is_noticed, 60)
                    with fails("store_invalid", "gone back in time"):
                        await people.gateway.read(bond, session=word())
        if lost == "commits":
            assert "gone back in time" in refusal(run("deploy", "migrate-store", "sqlite"))[1]
            run("backup", "--out", backup := tmp_path / "as it is.tar.gz").ok
        else:
            server.go_back_to(empty, promote=False) if lost == "the database" else shutil.rmtree(home.path)
        assert ("revocation" in run("restore", backup).ok.json["kept"]) == (lost == "the home")
        assert not list(home.state_folder.glob("*.sqlite"))
        with up(home.path):
            async with aclosing(People(Home(home.path))) as people:
                with fails("revoked" if lost == "the home" else "expired"):
                    await people.gateway.read(bond, session=word())
                with fails("expired", "restore"):
                    await people.executor.redeem(block, "restart", agent_id="bot")
                await people.gateway.read(await people.live(), session=word())
            run("audit", "verify").ok
