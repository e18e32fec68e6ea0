"""Write and unpack backups: one file with a home's configuration, a consistent copy of each store, and its archives."""

import shutil
import tarfile
import tempfile
import time
import zlib
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Final, Literal

import msgspec

from bondgate.home import Home
from bondgate.home.edits import locked_for_change
from bondgate.home.private_files import write_private
from bondgate.home.session_marks import receivers_marks
from bondgate_contracts.administration.changes import Change, Topic
from bondgate_contracts.base.encoding import Record, Seconds
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_deploy.homes.stores import snapshot, stores_of
from bondgate_policies.system.files import load_yaml

_INFO_FILE: Final = "backup.json"


class BackupInfo(Record, frozen=True):
    version: Literal["bondgate-backup/v1"]
    at: Seconds


def back_up(home: Home, out: Path) -> list[str]:
    """Write a backup, and return the stores in it. It has the private keys, but no streams or bearer tokens."""
    info = msgspec.json.encode(BackupInfo("bondgate-backup/v1", int(time.time())))
    with locked_for_change(home) as deeds, tempfile.TemporaryDirectory(dir=home.state_folder) as folder:
        copies = {worker.name: snapshot(home, worker.name, schema, Path(folder)) for worker, schema in stores_of(home)}
        (Path(folder) / _INFO_FILE).write_bytes(info)
        write_private(out, b"")
        try:
            with tarfile.open(out, "w:gz", compresslevel=6, dereference=True) as archive:
                archive.add(Path(folder) / _INFO_FILE, _INFO_FILE)
                for path in chain.from_iterable(map(tree_of, configuration_of(home))):
                    archive.add(path, str(path.relative_to(home.path)), recursive=False)
                for path in receivers_marks(home):  # A mark is empty, and may be merged into another at any time.
                    archive.addfile(tarfile.TarInfo(str(path.relative_to(home.path))))
                for name, copy in copies.items():
                    archive.add(copy, str(home.store_file(name).relative_to(home.path)))
                    for path in home.archive_files(name):  # Listed after the copy, so it has all that the copy names.
                        archive.add(path, str(path.relative_to(home.path)))
        except BaseException:
            out.unlink()
            raise
        deeds.append(Change.deed(Topic.BACKUP, out.name, "with the private keys"))
    return list(copies)


def tree_of(path: Path) -> list[Path]:
    """Return the path, if it is there, and all that is below it. Follow links, and refuse a broken one."""
    # Emacs keeps such a link beside a file that is being edited, and only root can read a volume's `lost+found`.
    if path.name.startswith(".#") or path.name == "lost+found":
        return []
    require_not_broken(path)
    if not path.is_dir():
        return [path] if path.exists() else []
    try:
        contents = sorted(path.iterdir())
    except OSError as error:
        raise Unavailable("home", f"{path} cannot be listed: {error.strerror}") from None
    return [path, *chain.from_iterable(map(tree_of, contents))]


def require_not_broken(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise Unavailable("home", f"{path} is a broken link; mount its volume, or remove the link")


def configuration_of(home: Home) -> list[Path]:
    return [
        home.keys_folder,
        home.policies_folder,
        home.rules_folder,
        home.collections_folder,
        home.tls_folder,
        home.hosts_folder,
        home.pins_folder,
        home.versions_folder,
        home.trust_file,
        home.settings_file,
    ]


def unpack(file: Path, draft: Home) -> BackupInfo:
    try:
        with tarfile.open(file, "r:gz") as archive:
            for member in archive:
                parts = PurePosixPath(member.name).parts
                if member.name.startswith("/") or ".." in parts or not (member.isfile() or member.isdir()):
                    raise tarfile.TarError("it holds a path that leads elsewhere")
                if content := archive.extractfile(member):
                    for folder in reversed(PurePosixPath(member.name).parents):
                        (draft.path / folder).mkdir(mode=0o700, exist_ok=True)
                    write_private(target := draft.path.joinpath(*parts), b"")
                    with target.open("wb") as stream:
                        shutil.copyfileobj(content, stream)
            archive.fileobj.read(tarfile.RECORDSIZE * 2)  # gzip checks its checksum at the very end.
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise Refused(Reason.INVALID_INPUT, f"{file} is not a whole Bondgate backup: {error}") from None
    if not (draft.path / _INFO_FILE).exists():
        raise Refused(Reason.INVALID_INPUT, f"{file} is not a Bondgate backup")
    return load_yaml(draft.path / _INFO_FILE, BackupInfo, Reason.INVALID_INPUT)
