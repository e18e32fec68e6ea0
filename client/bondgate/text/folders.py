"""List the documents in a folder and open them, without following any symbolic link inside it."""

import os
import re
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Final

from bondgate.text.gitignore import IgnoreFile, ignored_by
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_policies.system.files import InputFile

SUFFIXES: Final = (".md", ".markdown", ".mdx", ".txt")
_TEMPORARY: Final = re.compile(r"(~\$|\.#|\.~).*|#.*#|.*(~|\.sw[a-p]|\.tmp|\.bak)")
_CONTROL: Final = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_NOT_UTF8: Final = re.compile(r"[\ud800-\udfff]")
_FOLDER: Final = os.O_RDONLY | os.O_DIRECTORY
_FILE: Final = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


@dataclass(frozen=True)
class FileVersion:
    path: str
    """Relative to the folder, and spelled as on disk."""
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> "FileVersion":
        return cls(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True, order=True)
class Skipped:
    path: str
    """Spelled as a title is, with escapes for what cannot be printed."""
    reason: str
    keeps: bool = False
    """The path exists but could not be looked at, so documents at or under it must not be retired."""


@dataclass(frozen=True)
class Listing:
    files: dict[str, FileVersion]
    """By title, in order. A title is the POSIX path relative to the folder, in NFC."""
    skipped: list[Skipped]


def scan(folder: Path) -> Listing:
    """List the folder's Markdown and text files, and what is skipped. It reads only `.gitignore` files."""
    try:
        with _opened(folder, _FOLDER) as descriptor:
            root = folder.resolve()
            found = list(_Walk(root).entries(descriptor, "", _ignore_files_above(root)))
    except OSError as error:
        raise Refused(Reason.INVALID_INPUT, f"{folder}: {_cause(error)}") from None
    skipped = [each for each in found if isinstance(each, Skipped)]
    by_title = defaultdict(list)
    for each in found:
        if isinstance(each, FileVersion):
            by_title[_title(each.path)].append(each)
    for title, versions in by_title.items():
        if len(versions) > 1:
            skipped.append(Skipped(title, f"{len(versions)} files have this name, in different Unicode forms", True))
    return Listing({title: each[0] for title, each in sorted(by_title.items()) if len(each) == 1}, sorted(skipped))


def open_file(folder: Path, version: FileVersion) -> InputFile:
    """Read a file that `scan` listed, and name it by its title. Refuse it if it is no longer that version."""
    title, (*parents, name) = _title(version.path), version.path.split("/")
    try:
        with ExitStack() as stack:
            descriptor = stack.enter_context(_opened(folder, _FOLDER))
            for parent in parents:
                descriptor = stack.enter_context(_opened(parent, _FOLDER | os.O_NOFOLLOW, descriptor))
            descriptor = stack.enter_context(_opened(name, _FILE, descriptor))
            _require_version(descriptor, version)
            source = _read(descriptor, title, Reason.INVALID_CANDIDATE, limits.INPUT_FILE_BYTES_MAX)
            _require_version(descriptor, version)
    except OSError as error:
        cause = "a symbolic link has taken its place" if _has_link(folder, version.path) else _cause(error)
        raise Refused(Reason.INVALID_CANDIDATE, f"{title}: {cause}") from None
    return source


class _Walk:
    """Each folder is opened through its parent's descriptor, so that a link which appears meanwhile is not followed."""

    def __init__(self, root: Path) -> None:
        self._root = os.path.join(root, "")  # noqa: PTH118

    def entries(self, folder: int, prefix: str, ignores: list[IgnoreFile] | str) -> Iterator[FileVersion | Skipped]:
        """`ignores` is the `.gitignore` files above this folder, or the place in one that excludes all of it."""
        names = os.listdir(folder)
        if ".git" in names:
            names.remove(".git")
            ignores = []  # A repository is not subject to the rules of one around it.
        if ".gitignore" in names and isinstance(ignores, list):
            ignores = ignores + _ignore_file(".gitignore", f"{_title(prefix)}.gitignore", self._root + prefix, folder)
        for name in names:
            try:
                yield from self._entry(folder, prefix, name, ignores)
            except FileNotFoundError:
                continue
            except (OSError, Refused) as error:
                yield Skipped(_title(prefix + name), _cause(error), keeps=True)

    def _entry(
        self, folder: int, prefix: str, name: str, ignores: list[IgnoreFile] | str
    ) -> Iterator[FileVersion | Skipped]:
        path, status = prefix + name, os.stat(name, dir_fd=folder, follow_symlinks=False)
        is_folder = stat.S_ISDIR(status.st_mode)
        if reason := _unfit(path, name, status.st_mode):
            yield Skipped(_title(path), reason)
        elif (
            place := ignores
            if isinstance(ignores, str)
            else ignored_by(ignores, self._root + path, is_folder=is_folder)
        ):
            yield Skipped(_title(path), f"ignored by {place}")
        elif is_folder:
            with _opened(name, _FOLDER | os.O_NOFOLLOW, folder) as inner:
                yield from self.entries(inner, f"{path}/", ignores)
        else:
            yield FileVersion.of(path, status)


def _unfit(path: str, name: str, mode: int) -> str | None:
    """Return why an entry is neither a document nor a folder to enter."""
    name = os.fsencode(name).decode(errors="surrogateescape")  # As UTF-8, whatever the locale.
    if _NOT_UTF8.search(name):
        return "its name is not valid UTF-8"
    if _CONTROL.search(name):
        return "its name holds a control character"
    if stat.S_ISREG(mode) and _TEMPORARY.fullmatch(name):
        return "an editor's temporary file"
    if name.startswith("."):
        return "hidden"
    if stat.S_ISLNK(mode):
        return "a symbolic link, which is not followed"
    if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
        return "not a regular file"
    if stat.S_ISREG(mode) and not name.lower().endswith(SUFFIXES):
        return f"not Markdown or text ({', '.join(SUFFIXES)})"
    if len(_title(path)) > limits.DOCUMENT_PATH_CHARS_MAX:
        return f"its path is longer than {limits.DOCUMENT_PATH_CHARS_MAX} characters"
    return None


def _ignore_files_above(root: Path) -> list[IgnoreFile] | str:
    """Return the `.gitignore` files from the repository's top down to `root`, or the place that excludes `root`."""
    way = [root, *root.parents]
    top = next((index for index, each in enumerate(way) if os.path.lexists(each / ".git")), 0)
    files: list[IgnoreFile] = []
    for index in range(top, 0, -1):
        folder = str(way[index]).rstrip("/") + "/"
        files += _ignore_file(f"{folder}.gitignore", "../" * index + ".gitignore", folder)
        if place := ignored_by(files, str(way[index - 1]), is_folder=True):
            return place
    return files


def _ignore_file(path: str, name: str, folder: str, parent: int | None = None) -> list[IgnoreFile]:
    """Read a `.gitignore`, if there is one. Like git, pass over one that is a link."""
    try:
        if not stat.S_ISREG(os.stat(path, dir_fd=parent, follow_symlinks=False).st_mode):
            return []
        with _opened(path, _FILE, parent) as descriptor:
            source = _read(descriptor, name, Reason.INVALID_INPUT, limits.CONFIG_FILE_BYTES_MAX)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Refused(Reason.INVALID_INPUT, f"{name}: {_cause(error)}") from None
    if source.data.count(b"\n") > limits.IGNORE_FILE_LINES_MAX:
        raise Refused(Reason.TOO_LARGE, f"{name}: more than the limit of {limits.IGNORE_FILE_LINES_MAX:,} lines")
    return [IgnoreFile(name, folder, source.data)]


@contextmanager
def _opened(path: Path | str, flags: int, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, flags, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _read(descriptor: int, name: str, reason: Reason, bytes_max: int) -> InputFile:
    with open(descriptor, "rb", closefd=False) as stream:
        return InputFile.of_stream(name, stream, reason, bytes_max)


def _require_version(descriptor: int, version: FileVersion) -> None:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or FileVersion.of(version.path, status) != version:
        raise Refused(Reason.INVALID_CANDIDATE, f"{_title(version.path)}: changed since the folder was listed")


def _has_link(folder: Path, path: str) -> bool:
    steps = [PurePosixPath(path), *PurePosixPath(path).parents[:-1]]
    return any(os.path.islink(folder / step) for step in steps)  # noqa: PTH114 - This one never raises.


def _cause(error: OSError | Refused) -> str:
    return f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)


def _title(path: str) -> str:
    decoded = unicodedata.normalize("NFC", os.fsencode(path).decode(errors="backslashreplace"))
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), decoded)
