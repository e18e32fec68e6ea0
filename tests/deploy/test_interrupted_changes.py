"""A change of a home that fails halfway loses nothing, and a second run finishes it."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import AsyncMock, patch

import pytest

from bondgate.bus.courier import Courier
from bondgate.home import Home, edits, journal, watched_file
from bondgate.home.key_ring import staged_key_file
from bondgate.home.session_marks import SessionMarks
from bondgate_deploy.config.home_policies import add_policy, replace_policy
from bondgate_deploy.homes import restore
from bondgate_workers.storage.postgres.copies import RemoteStore
from support.file_faults import NO_SPACE, disk_full_at, failing_at, unreadable
from support.homes import at
from support.samples import fails, write_policy
from support.stores import move_to_postgres, run_sql

MARK = "INSERT INTO marks VALUES ('later', 'fetch', 1)"


@pytest.fixture
def backup(home, tmp_path):
    at(home.path)("backup", "--out", path := tmp_path / "backup").ok
    return path


def marks_in(home):
    with closing(sqlite3.connect(home.store_file("authorizer"))) as db:
        return db.execute("SELECT session FROM marks").fetchall()


def test_g9_no_restore_brings_back_a_worker_that_was_split_off(home, backup, tmp_path):
    at(home.path)("deploy", "split", "authorizer", "--out", tmp_path / "apart").ok
    for _ in range(2):
        at(home.path)("restore", backup).ok
        assert list(home.path.glob("*/authorizer.*[!k]")) == [home.moved_mark("authorizer")]


def test_g9_a_restore_waits_for_the_volume_with_the_keys_which_says_who_was_split_off(home, backup, tmp_path):
    at(home.path)("deploy", "split", "authorizer", "--out", tmp_path / "apart").ok
    home.keys_folder.rename(tmp_path / "unmounted")
    home.keys_folder.symlink_to(tmp_path / "volume")
    ran = at(home.path)("restore", backup)
    assert (ran.failure, "remove the link" in ran.json["message"]) == ((3, "unavailable"), True)
    assert not home.store_file("authorizer").exists()


def test_a_volumes_lost_and_found_is_skipped_and_any_other_unreadable_folder_is_named(home, backup, tmp_path):
    (home.keys_folder / "lost+found").mkdir()
    home.key_file("signer").chmod(0o644)
    with failing_at("iterdir", "lost+found", PermissionError(13, "Permission denied")):
        at(home.path)("backup", "--out", tmp_path / "second").ok
        at(home.path)("restore", backup).ok
    assert home.key_file("signer").stat().st_mode & 0o777 == 0o600
    (closed := home.keys_folder / "closed").mkdir()
    with failing_at("iterdir", "closed", PermissionError(13, "Permission denied")):
        ran = at(home.path)("restore", backup)
    assert (ran.failure, f"{closed} cannot be listed" in ran.json["message"]) == ((3, "unavailable"), True)


def test_g11_a_store_that_cannot_be_copied_is_not_taken_for_a_damaged_one(home, backup):
    with closing(sqlite3.connect(home.store_file("authorizer"))) as db, db:
        db.execute(MARK)
    connect = sqlite3.connect

    def with_no_room_for_the_copy(path, **options):
        return connect(home.path if str(path).endswith("authorizer.copy") else path, **options)

    with patch("sqlite3.connect", with_no_room_for_the_copy):
        ran = at(home.path)("restore", backup)
    assert (ran.failure, marks_in(home)) == ((3, "store_invalid"), [("later",)])


def test_g11_nor_is_one_in_postgresql(home, postgres, tmp_path):
    move_to_postgres(home, postgres.url)
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    run_sql(home, "authorizer", MARK)

    def timed_out(store, _table, _columns):
        store._server.execute("SET statement_timeout = 1")
        return store._server.execute("SELECT pg_sleep(60)")

    export = RemoteStore.export

    def failing_export(store, path):
        with patch.object(RemoteStore, "_rows", timed_out):
            return export(store, path)

    with patch.object(RemoteStore, "export", failing_export):
        assert at(home.path)("restore", tmp_path / "backup").failure == (3, "store_invalid")
    assert run_sql(home, "authorizer", "SELECT session FROM marks") == [("later",)]


def test_g11_a_restore_gives_up_no_sound_store_in_postgresql(home, postgres, tmp_path):
    move_to_postgres(home, postgres.url)
    run, url = at(home.path), Home(home.path).settings.store_url
    run("backup", "--out", tmp_path / "backup").ok
    run_sql(home, "authorizer", MARK)
    edits.change_settings(home, store_url=None)
    assert "put `store_url` back" in run("restore", tmp_path / "backup").json["message"]
    edits.change_settings(home, store_url=url)
    run_sql(home, "authorizer", "CREATE TABLE marks_copy AS SELECT * FROM marks")
    assert "marks_copy" in run("restore", tmp_path / "backup").json["message"]
    assert run_sql(home, "authorizer", "SELECT session FROM marks") == [("later",)]


def test_a_store_with_a_garbled_schema_is_replaced_and_a_users_copy_of_another_stays(home, backup):
    store, copy = home.store_file("authorizer"), home.store_file("reviewer").with_suffix(".sqlite.bak")
    store.write_bytes(store.read_bytes().replace(b"CREATE TABLE marks", b"CREATE T\xc1BLE marks"))
    shutil.copy(home.store_file("reviewer"), copy)
    kept = at(home.path)("restore", backup).ok.json["kept"]
    assert ("authorizer" in kept, "reviewer" in kept, copy.exists()) == (False, True, True)


@pytest.mark.parametrize("stops_at", ["bondgate.yaml", "keys", "state/authorizer.sqlite"])
def test_a_restore_that_stops_halfway_keeps_what_was_newer(home, backup, stops_at):
    at(home.path)("add", "service", "later").ok
    home.key_file("signer").unlink()
    home.settings_file.unlink()
    with closing(sqlite3.connect(home.store_file("authorizer"))) as db, db:
        db.execute(MARK)
    move = os.replace

    def stopping(source, target):
        if Path(target).is_relative_to(home.path / stops_at):
            raise NO_SPACE
        move(source, target)

    with patch.multiple(os, rename=stopping, replace=stopping):
        assert at(home.path)("restore", backup).failure == (3, "unavailable")
    at(home.path)("restore", backup).ok
    assert (Home(home.path).identity("later").name, marks_in(home)) == ("later", [("later",)])


def test_g13_a_follower_with_its_backups_trust_never_claims_the_newer_version(home, tmp_path):
    split = ("deploy", "split", "receiver-1", "--out", far := tmp_path / "far", "--follow")
    at(home.path)(*split).ok
    at(far)("backup", "--out", tmp_path / "backup").ok
    at(home.path)("add", "service", "later").ok
    at(home.path)(*split).ok
    newest = Home(far).membership().newest
    Home(far).trust_file.write_text("[")
    with patch.object(restore, "queue_changes", side_effect=NO_SPACE):
        assert at(far)("restore", tmp_path / "backup").failure == (3, "unavailable")
    at(far)("restore", tmp_path / "backup").ok
    assert Home(far).membership().newest < newest


def test_a_key_that_was_staged_in_the_backup_is_not_staged_again(home, tmp_path):
    run, staged = at(home.path), staged_key_file(home, "signer")
    run("deploy", "split", "executor-1", "--out", tmp_path / "apart").ok
    key_id = run("key", "rotate", "signer").ok.json["key_id"]
    run("backup", "--out", tmp_path / "backup").ok
    run("key", "rotate", "signer").ok
    run("restore", tmp_path / "backup").ok
    assert not staged.exists()
    shutil.copy(home.key_file("signer"), staged)
    edits.end_key(Home(home.path), key_id)
    assert "signer.next" in run("key", "rotate", "signer", "--now").json["message"]


@pytest.mark.parametrize("command", [("key", "rotate", "signer"), ("add", "receiver", "second")])
def test_a_command_that_cannot_write_the_trust_can_be_repeated(home, command):
    with patch.object(edits, "replace_file", side_effect=NO_SPACE):
        assert at(home.path)(*command).failure == (3, "unavailable")
    at(home.path)(*command).ok


def test_another_homes_new_key_is_listed_and_its_old_one_ended_in_one_write(home, tmp_path):
    at(home.path)("deploy", "split", "signer", "--out", far := tmp_path / "far").ok
    at(far)("key", "rotate", "signer", "--out", card := tmp_path / "card").ok
    [old] = home.participant("signer").key_ids
    with patch.object(edits, "replace_file", wraps=edits.replace_file) as writes:
        at(home.path)("key", "rotate", "signer", "--public-key", card).ok
    assert (writes.call_count, list(Home(home.path).listed().ended_keys)) == (1, [old])


def test_a_move_back_that_lost_its_url_says_what_to_do(home):
    home.store_position_file("reviewer").write_text("{}")
    assert "put `store_url` back" in at(home.path)("deploy", "migrate-store", "sqlite").json["message"]


@pytest.mark.parametrize("stops_at", ["ferries.yaml", "policy-changes.json"])
def test_a_replaced_policy_is_counted_even_if_the_first_run_stopped(home, tmp_path, stops_at):
    old = add_policy(home, write_policy(tmp_path, audience="vendor"))
    new = write_policy(tmp_path, audience="vendor", purpose="other")
    with failing_at("replace", stops_at), fails("unavailable", "No space"):
        replace_policy(home, new)
    replace_policy(home, new)
    assert home.policy_changes()[old.digest] >= 1


def test_a_token_that_cannot_be_read_is_not_said_to_be_gone(home):
    token_id = at(home.path)("token", "issue", "bot").ok.json["id"]
    with unreadable(f"{home.tokens_folder.name}/*"):
        assert "Too many open files" in at(home.path)("token", "list").json["message"]
        at(home.path)("token", "revoke", token_id).ok
    assert at(home.path)("token", "list").ok.json == []


async def test_the_journal_keeps_what_it_cannot_read_just_now_and_sends_the_rest(home):
    at(home.path)("add", "service", "later").ok
    first, *others = journal.queued_files(home)
    with unreadable(first.name), fails("invalid_home", "Too many open files"):
        await Courier(home, "service-1", bus := AsyncMock()).report()
    assert (journal.queued_files(home), bus.ask.await_count) == ([first], len(others) or None)
    with unreadable("seen.json"), fails("invalid_home", "Too many open files"):
        edits.note_edits(home)
    with unreadable("seen.json"), patch("os.access", return_value=False):
        edits.note_edits(home)


def test_an_authority_that_could_not_be_written_can_be_made_again(home):
    command = ("deploy", "tls", "tls://localhost:4222")
    with disk_full_at("fsync", 2):
        assert at(home.path)(*command).failure == (3, "unavailable")
    at(home.path)(*command).ok


def test_g9_a_session_that_cannot_be_marked_uses_no_further_receiver(home):
    at(home.path)("add", "receiver", "receiver-2").ok
    at(home.path)("add", "gateway", "gateway-2", "--receiver", "receiver-2").ok
    (marks := SessionMarks(Home(home.path), "plan")).add_receiver("receiver-1")
    assert marks.receivers() == ["receiver-1"]
    with patch("os.access", return_value=False):
        with fails("unavailable", "cannot be written"):
            marks.add_receiver("receiver-2")
        assert marks.receivers() == ["receiver-1", "receiver-2"]


@pytest.mark.parametrize("folder", ["policies", "rules/receiver-1"])
def test_g6_a_folder_that_cannot_be_listed_is_not_taken_for_an_empty_one(home, folder):
    shutil.rmtree(path := home.path / folder, ignore_errors=True)
    path.parent.mkdir(exist_ok=True)
    path.touch()
    with fails("invalid_home", "cannot be listed"):
        home.policies() if folder == "policies" else home.local_rules("receiver-1")


def test_a_policy_is_replaced_right_after_it_was_written(home, tmp_path, monkeypatch):
    monkeypatch.setattr(watched_file, "_SETTLED_NS", 10**12)  # So new a file is loaded anew at each use.
    add_policy(home, write_policy(tmp_path, audience="vendor"))
    replace_policy(home, write_policy(tmp_path, audience="vendor", lease_seconds=300))
    assert home.policy("ferries").lease_seconds == 300
