"""Backing up a running home, and restoring one so that nothing from before is revived."""

import math
import shutil
import sqlite3
import tarfile
import tempfile
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path, PurePosixPath
from typing import Final, Literal

import msgspec

from bondgate.home import Home
from bondgate.keys import write_private
from bondgate.locks import exclusive
from bondgate_contracts.encoding import Record, Seconds
from bondgate_contracts.errors import BondgateError, Reason, Refused
from bondgate_contracts.events import Event, Restored
from bondgate_contracts.trust import Participant, Role, TrustFile
from bondgate_deploy.editing import changing, copy_file, file_errors
from bondgate_deploy.running import lock_file
from bondgate_policies.files import load_yaml
from bondgate_workers.catalog import schema_of
from bondgate_workers.database import Schema, sqlite_fault, store_fault, upgrade_script

_ABOUT: Final = "backup.json"
# These stores only ever grow, so one that is still sound knows all that the backup knows, and more.
_APPEND_ONLY: Final = (Role.AUDITOR, Role.REVOCATION)


class About(Record, frozen=True):
    version: Literal["bondgate-backup/v1"]
    at: Seconds


class Restoration(Record, frozen=True):
    epoch: int
    backup_at: int
    kept: list[str]
    """What was sound in the home already, and so was not replaced."""


def back_up(home: Home, out: Path) -> list[str]:
    """Holds the private keys, and leaves out the bus's streams and bearer tokens. Returns the stores in it."""
    about = msgspec.json.encode(About("bondgate-backup/v1", int(time.time())))
    with changing(home), tempfile.TemporaryDirectory(dir=home.state_folder) as folder:
        copies = {worker.name: _snapshot(home, worker.name, Path(folder)) for worker, _ in _stores(home)}
        (Path(folder) / _ABOUT).write_bytes(about)
        write_private(out, b"")
        try:
            with tarfile.open(out, "w:gz", compresslevel=6, dereference=True) as archive:
                archive.add(Path(folder) / _ABOUT, _ABOUT)
                for path in filter(Path.exists, _configuration(home)):
                    archive.add(path, path.name)
                for name, copy in copies.items():
                    archive.add(copy, str(home.store_file(name).relative_to(home.path)))
        except BaseException:
            out.unlink()
            raise
    return list(copies)


def restore(home: Home, file: Path) -> Restoration:
    """All is made ready aside, so a bad backup changes nothing. Sound trust, keys and policies in the home stay."""
    with file_errors(home), ExitStack() as stack:
        stack.enter_context(exclusive(lock_file(home), "this home, which must be down for a restore,"))
        draft = Home(stack.enter_context(tempfile.TemporaryDirectory(dir=home.path, prefix=".restore-")))
        backup_at = _unpack(file, draft).at
        if _loads(lambda: home.settings) and home.settings.tenant != draft.settings.tenant:
            raise Refused(Reason.ALREADY_EXISTS, f"{home.path} is the home of another pipeline; choose another --home")
        kept = _keep_sound_parts(home, draft)
        epoch = (
            max(math.floor(time.time()), *(_epoch_in(draft.store_file(each.name)) for each, _ in _stores(draft)), 0) + 1
        )
        for worker, schema in _stores(draft):
            stack.enter_context(exclusive(home.run_folder / f"{worker.name}.lock", worker.name))
            _begin_epoch(draft, worker, schema, Restored(epoch, backup_at), keeps_outbox=worker.name in kept)
        _move_in(draft, home)
    time.sleep(min(1, max(0, epoch - time.time())))  # What is approved from now on belongs to the new epoch.
    return Restoration(epoch, backup_at, kept)


def _configuration(home: Home) -> list[Path]:
    return [
        home.keys_folder,
        home.policies_folder,
        home.rules_folder,
        home.tls_folder,
        home.trust_file,
        home.settings_file,
    ]


def _stores(home: Home) -> Iterator[tuple[Participant, Schema]]:
    """The auditor comes last, so that its copy has the events that the others' copies count as sent."""
    remote = home.remote()
    for each in sorted(home.trust().participants.values(), key=lambda each: each.role is Role.AUDITOR):
        if each.name not in remote and (schema := schema_of(each.role)):
            yield each, schema


def _snapshot(home: Home, name: str, folder: Path) -> Path:
    source, copy = home.store_file(name), folder / f"{name}.copy"
    if not source.exists():
        raise store_fault(name, f"{source} is missing")
    try:
        with (
            closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", uri=True)) as db,
            closing(sqlite3.connect(copy)) as into,
        ):
            db.backup(into)
            if (
                into.execute("PRAGMA quick_check").fetchall() != [("ok",)]
                or not into.execute("SELECT 1 FROM worker").fetchone()
            ):
                raise store_fault(name, "it is damaged")
    except sqlite3.Error as error:
        raise sqlite_fault(name, error) from None
    return copy


def _unpack(file: Path, draft: Home) -> About:
    try:
        with tarfile.open(file, "r:gz") as archive:
            for member in archive:
                parts = PurePosixPath(member.name).parts
                if member.name.startswith("/") or ".." in parts or not (member.isfile() or member.isdir()):
                    raise tarfile.TarError("it holds a path that leads elsewhere")
                if content := archive.extractfile(member):
                    (target := draft.path.joinpath(*parts)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    write_private(target, b"")
                    with target.open("wb") as stream:
                        shutil.copyfileobj(content, stream)
            archive.fileobj.read(tarfile.RECORDSIZE * 2)  # gzip checks its checksum at the very end.
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise Refused(Reason.INVALID_INPUT, f"{file} is not a whole Bondgate backup: {error}") from None
    if not (draft.path / _ABOUT).exists():
        raise Refused(Reason.INVALID_INPUT, f"{file} is not a Bondgate backup")
    return load_yaml(draft.path / _ABOUT, About, Reason.INVALID_INPUT)


def _keep_sound_parts(home: Home, draft: Home) -> list[str]:
    """An old trust file would bring back revoked keys, so the backup fills only what is missing or broken."""
    sound = {
        home.settings_file: _loads(lambda: home.settings),
        home.trust_file: _loads(lambda: load_yaml(home.trust_file, TrustFile, Reason.INVALID_HOME)),
        home.policies_folder: _loads(home.policies),
    }
    kept = []
    for path in filter(Path.exists, _configuration(home)):
        if sound.get(path, True):
            if path == home.policies_folder:
                shutil.rmtree(draft.policies_folder)
            for source in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
                if not (path == home.keys_folder and source.stat().st_size == 0):
                    copy_file(source, draft.path / source.relative_to(home.path))
            kept.append(path.name)
    for worker, _ in _stores(draft):
        if worker.role in _APPEND_ONLY or not draft.store_file(worker.name).exists():
            with suppress(BondgateError):
                _snapshot(home, worker.name, draft.path).replace(draft.store_file(worker.name))
                kept.append(worker.name)
    return kept


def _loads(load: Callable[[], object]) -> bool:
    try:
        return bool(load())
    except BondgateError:
        return False


def _epoch_in(path: Path) -> int:
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as db:
        return int(db.execute("SELECT MAX(epoch, restored_at) FROM worker").fetchone()[0])
    return 0


def _begin_epoch(home: Home, worker: Participant, schema: Schema, fact: Restored, *, keeps_outbox: bool) -> None:
    """Its events start a new series, since the trail may hold numbers that the backup has not reached."""
    series, uri = str(uuid.uuid4()), f"{home.store_file(worker.name).as_uri()}?mode=rw"
    event = Event(worker.name, series, 1, fact.epoch, None, fact)
    try:
        with closing(sqlite3.connect(uri, uri=True)) as db, db:
            db.executescript(
                "PRAGMA secure_delete = ON;"
                + upgrade_script(worker.name, db.execute("PRAGMA user_version").fetchone()[0], schema)
            )
            for statement in (*schema.on_new_epoch, f"DELETE FROM outbox WHERE event IS NULL OR NOT {keeps_outbox}"):
                db.execute(statement)
            db.execute("UPDATE worker SET series = ?, restored_at = ?", [series, fact.epoch])
            if worker.role is Role.REVOCATION:
                db.execute("UPDATE worker SET epoch = ?", [fact.epoch])
            db.execute(
                "INSERT INTO outbox VALUES (NULL, 1, ?, ?)", [event.subject, home.identity(worker.name).encode(event)]
            )
    except sqlite3.Error as error:
        raise sqlite_fault(worker.name, error) from None


def _move_in(draft: Home, home: Home) -> None:
    """What is replaced is set aside under `state/`, since it may hold what the backup lacks."""
    aside = Path(tempfile.mkdtemp(dir=home.state_folder, prefix="before-restore-"))
    stores = [worker.name for worker, _ in _stores(draft)]
    shutil.rmtree(home.tokens_folder, ignore_errors=True)
    for name in stores:
        for old in home.state_folder.glob(f"{name}.sqlite*"):
            old.rename(aside / old.name)
        draft.store_file(name).rename(home.store_file(name))
    for new in filter(Path.exists, _configuration(draft)):
        if (old := home.path / new.name).exists():
            old.rename(aside / old.name)
        new.rename(old)
    if not any(aside.iterdir()):
        aside.rmdir()
