"""Which files a backup saves and a restore replaces, also behind links and across file systems."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from bondgate.home import Home
from bondgate.home.edits import note_edits
from bondgate.home.trust_versions import published
from bondgate_contracts.audit.events import Event
from bondgate_contracts.identity.signatures import receive
from support.file_faults import failing_at, unreadable
from support.homes import at


@pytest.mark.parametrize(("is_lost", "elsewhere"), [(True, ["receiver-1"]), (False, [])])
def test_a_trail_from_the_backup_names_the_workers_whose_numbering_goes_on(home, tmp_path, is_lost, elsewhere):
    run = at(home.path)
    run("deploy", "split", "receiver-1", "--out", tmp_path / "far").ok
    run("backup", "--out", tmp_path / "backup").ok
    if is_lost:
        home.store_file("auditor").unlink()
    run("restore", tmp_path / "backup").ok
    with closing(sqlite3.connect(home.store_file("auditor"))) as db:
        (data,) = db.execute("SELECT data FROM outbox WHERE event = 1").fetchone()
    assert receive(data, Event, home.trust()).message.fact.elsewhere == elsewhere


def test_a_restore_takes_the_newer_of_two_stores(home, tmp_path):
    run, old, new = at(home.path), tmp_path / "old", tmp_path / "new"
    run("backup", "--out", old).ok
    with closing(sqlite3.connect(home.store_file("reviewer"))) as db, db:
        db.execute("UPDATE worker SET events = 5")
    run("backup", "--out", new).ok
    home.store_file("reviewer").unlink()
    kept = ["reviewer" in run("restore", each).ok.json["kept"] for each in (old, new, new, old)]
    assert kept == [False, False, True, True]


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("")], ids=["removed", "emptied"])
def test_a_restore_keeps_later_edits_of_wrapped_servers(home, tmp_path, lose):
    (edited := home.hosts_folder / "cursor-1/servers.json").parent.mkdir(parents=True)
    lost = edited.with_name("policy.yaml")
    edited.write_text("old")
    lost.write_text("saved")
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    edited.write_text("new")
    lose(lost)
    at(home.path)("restore", tmp_path / "backup").ok
    assert (edited.read_text(), lost.read_text()) == ("new", "saved")


@pytest.mark.parametrize("name", ["keys/elsewhere.pem", "hosts"])
def test_a_backup_skips_an_editors_lock_and_names_any_other_broken_link(home, tmp_path, name):
    (home.policies_folder / ".#starter.yaml").symlink_to("user@host.123")
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    (link := home.path / name).symlink_to(tmp_path / "gone")
    failed = at(home.path)("backup", "--out", tmp_path / "second")
    assert (failed.failure, str(link) in failed.json["message"]) == ((3, "unavailable"), True)
    assert not (tmp_path / "second").exists()


@pytest.mark.parametrize("linked", ["hosts", "hosts/cursor-1", "hosts/cursor-1/servers.json"])
def test_a_restore_keeps_what_is_behind_a_link_and_names_a_broken_one(home, tmp_path, linked):
    (servers := home.hosts_folder / "cursor-1/servers.json").parent.mkdir(parents=True)
    servers.write_text("old")
    (link := home.path / linked).rename(volume := tmp_path / "volume")
    link.symlink_to(volume)
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    servers.write_text("new")
    servers.chmod(0o644)
    at(home.path)("restore", tmp_path / "backup").ok
    assert (servers.read_text(), link.is_symlink()) == ("new", True)
    assert servers.stat().st_mode & 0o777 == 0o644
    volume.rename(tmp_path / "lost")
    assert f"{link} is a broken link" in at(home.path)("restore", tmp_path / "backup").json["message"]
    link.unlink()
    at(home.path)("restore", tmp_path / "backup").ok
    assert servers.read_text() == "old"


@pytest.mark.parametrize("folder", ["tls", "rules", "collections"])
def test_a_restore_fills_in_an_emptied_file(home, tmp_path, folder):
    (file := home.path / folder / "notes.txt").parent.mkdir(exist_ok=True)
    file.write_text("saved")
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    file.write_text("")
    at(home.path)("restore", tmp_path / "backup").ok
    assert file.read_text() == "saved"


def test_a_store_is_restored_though_its_worker_is_named_like_a_folder(home, tmp_path):
    at(home.path)("add", "receiver", "keys", "--audience", "other").ok
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    home.store_file("keys").unlink()
    at(home.path)("restore", tmp_path / "backup").ok
    assert home.store_file("keys").stat().st_size > 0


@pytest.mark.parametrize("volume", ["state", "state/archive"])
def test_a_home_is_restored_with_its_state_on_another_file_system(home, tmp_path, volume):
    def within_one_file_system(source, target, move=os.replace):
        if Path(source).is_relative_to(home.path / volume) != Path(target).is_relative_to(home.path / volume):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        move(source, target)

    (archive := home.archive_folder("auditor") / "1.jsonl.gz").parent.mkdir(parents=True)
    archive.write_text("saved")
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    archive.write_text("damaged")
    shutil.rmtree(home.keys_folder)
    home.trust_file.write_text("damaged")
    home.store_file("reviewer").unlink()
    with patch.multiple(os, rename=within_one_file_system, replace=within_one_file_system):
        aside = Path(at(home.path)("restore", tmp_path / "backup").ok.json["set_aside"])
    assert ((aside / "trust.yaml").read_text(), Home(home.path).identity("signer").name) == ("damaged", "signer")
    assert (home.key_file("signer").stat().st_mode & 0o777, archive.read_text()) == (0o600, "saved")


def test_a_restore_leaves_a_mount_point_that_it_cannot_replace(home, tmp_path):
    def busy(source, target, move=os.rename):
        if Path(source) == home.policies_folder:
            raise OSError(errno.EBUSY, "Device or resource busy")
        move(source, target)

    at(home.path)("backup", "--out", tmp_path / "backup").ok
    (damaged := home.policies_folder / "damaged.yaml").write_text("{")
    with patch("os.rename", busy):
        assert at(home.path)("restore", tmp_path / "backup").failure == (3, "unavailable")
    assert damaged.exists()


def test_a_broken_link_that_the_backup_lacks_stops_a_restore_too(home, tmp_path):
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    (link := home.policies_folder / "second.yaml").symlink_to(tmp_path / "volume")
    assert f"{link} is a broken link" in at(home.path)("restore", tmp_path / "backup").json["message"]


def test_g13_a_second_try_knows_what_a_stopped_restore_took_from_the_backup(home, tmp_path):
    note_edits(home)
    saved = home.published_file.read_bytes()
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    home.published_file.unlink()
    home.store_file("revocation").write_text("damaged")
    with failing_at("rename", "versions", OSError(errno.EBUSY, "Device or resource busy")):
        assert at(home.path)("restore", tmp_path / "backup").failure == (3, "unavailable")
    home.published_file.write_bytes(saved)
    done = at(home.path)("restore", tmp_path / "backup").ok.json
    assert {"revocation", "versions", "reviewer", "keys"} & set(done["kept"]) == {"reviewer", "keys"}
    assert [each.read_text() for each in home.state_folder.glob("before-restore-*/revocation.sqlite")] == ["damaged"]
    assert published(home).version >= done["epoch"]
    assert "versions" in at(home.path)("restore", tmp_path / "backup").ok.json["kept"]


@pytest.mark.parametrize(
    "name",
    [
        "trust.yaml",
        "bondgate.yaml",
        "policies/starter.yaml",
        "versions/published.json",
        "state/archive/auditor/1.jsonl.gz",
    ],
)
def test_a_restore_does_not_take_a_file_that_it_cannot_read_for_a_damaged_one(home, tmp_path, name):
    note_edits(home)
    home.archive_folder("auditor").mkdir(parents=True)
    (home.archive_folder("auditor") / "1.jsonl.gz").write_text("saved")
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    with unreadable(str(home.path / name)):
        failed = at(home.path)("restore", tmp_path / "backup")
    assert failed.failure == (3, "unavailable")
    assert f"{home.path / name} cannot be read" in failed.json["message"]


def test_restored_stores_stay_private(home, tmp_path):
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    home.store_file("auditor").unlink()
    at(home.path)("restore", tmp_path / "backup").ok
    assert [home.store_file(name).stat().st_mode & 0o777 for name in ("auditor", "reviewer")] == [0o600, 0o600]


def test_a_backup_from_before_the_first_policy_is_restored(home, tmp_path):
    (policy := home.policies_folder / "starter.yaml").rename(later := tmp_path / "starter.yaml")
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    later.rename(policy)
    assert "policies" in at(home.path)("restore", tmp_path / "backup").ok.json["kept"]
    assert policy.exists()
    policy.write_text("{")
    at(home.path)("restore", tmp_path / "backup").ok
    assert Home(home.path).policies() == {}


def test_a_restore_leaves_an_empty_policies_folder_if_the_backup_has_none_either(home, tmp_path):
    shutil.rmtree(home.policies_folder)
    (volume := tmp_path / "volume").mkdir()
    home.policies_folder.symlink_to(volume)
    at(home.path)("backup", "--out", tmp_path / "backup").ok
    at(home.path)("restore", tmp_path / "backup").ok
    assert home.policies_folder.is_symlink()
