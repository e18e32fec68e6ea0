"""Remember which receivers each model session has used, for all the processes that share a home.

A mark is an empty file, named by a hash of the session's id. A reader writes its mark before it looks for others, and
so does a process that asks for a block. Of two that run at once, at least one therefore sees the other.

A generated id tells the day on which its session began, and each day has a folder. After a week, a day's marks are
merged into one for each receiver. A session that still lives then asks more receivers than it must, but never fewer.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from bondgate.home.edits import file_errors
from bondgate.home.home import Home
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.epochs import session_start
from bondgate_policies.system.files import files_in

# No receiver has this name, since names have no underscore.
_STARTED: Final = "_started"
_MERGED: Final = "merged"
_DAY_SECONDS: Final = 86_400
_DAYS_KEPT: Final = 7


class SessionMarks:
    def __init__(self, home: Home, session: str) -> None:
        self._home, self._stem, start = home, sha256(session.encode())[:32], session_start(session)
        self._folder = home.sessions_folder / ("named" if start is None else str(int(start // _DAY_SECONDS)))

    def add_start(self) -> None:
        """Note that the session begins here, so that having no receiver's mark means that it has read nothing."""
        self.add_receiver(_STARTED)

    def is_known_from_start(self) -> bool:
        return self._path(_STARTED).exists()

    def receivers(self) -> list[str]:
        """Return the receivers that the session has used. If the marks cannot tell, return all that it could use."""
        home = self._home
        if not (local := local_receivers(home)):  # Any marks here are from before its gateways moved away.
            return [each.name for each in home.trust().having(Role.RECEIVER)]
        everyone = [each.name for each in home.listed().history.having(Role.RECEIVER)]
        marked = [name for name in everyone if self._path(name).exists()]
        # Look at these second, since a merge writes them before it removes the session's own.
        merged = [name for name in everyone if (self._folder / f"{_MERGED}.{name}").exists()]
        return sorted({*marked, *merged, *local}) if merged or not self._can_mark() else marked

    def add_receiver(self, receiver: str) -> None:
        """A home that nobody writes needs no marks. In any other, a later call would trust their absence."""
        if (path := self._path(receiver)).exists():
            return
        if not self._can_mark():
            folder = self._home.sessions_folder
            if receiver != _STARTED and folder.exists() and len(local_receivers(self._home)) > 1:
                raise Unavailable("home", f"{folder} cannot be written, so a recall could miss this model session")
            return
        with file_errors(self._home):
            if not self._folder.exists():
                merge_old_marks(self._home, now=time.time())
            _write_mark(path)

    def _can_mark(self) -> bool:
        home = self._home
        return os.access(
            next(each for each in (home.sessions_folder, home.state_folder, home.path) if each.exists()), os.W_OK
        )

    def _path(self, receiver: str) -> Path:
        return self._folder / f"{self._stem}.{receiver}"


def merge_old_marks(home: Home, *, now: float) -> None:
    for path in _old_marks(home, before_day=int(now // _DAY_SECONDS) - _DAYS_KEPT):
        if not _is_start(path) and not (merged := path.with_stem(_MERGED)).exists():
            _write_mark(merged)
        path.unlink(missing_ok=True)


def receivers_marks(home: Home) -> list[Path]:
    """These hold in a copy too. Only the home in which a session began can know that it has read nothing."""
    return [
        path
        for folder in filter(Path.is_dir, files_in(home.sessions_folder, "*"))
        for path in files_in(folder, "*")
        if not _is_start(path)
    ]


def copy_marks(home: Home, target: Home) -> None:
    for path in receivers_marks(home):
        _write_mark(target.sessions_folder / path.relative_to(home.sessions_folder))


def local_receivers(home: Home) -> list[str]:
    """Return the receivers of the gateways whose keys are in this home."""
    return sorted(
        {str(each.receiver) for each in home.trust().having(Role.GATEWAY) if home.key_file(each.name).exists()}
    )


def _old_marks(home: Home, before_day: int) -> Iterator[Path]:
    for folder in home.sessions_folder.glob("*"):
        if folder.name.isdecimal() and int(folder.name) < before_day:
            yield from (path for path in folder.glob("*.*") if path.stem != _MERGED)


def _is_start(path: Path) -> bool:
    return path.suffix == f".{_STARTED}"


def _write_mark(path: Path) -> None:
    """A mark is synced, because a session can outlive a power loss, and must not forget a receiver."""
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
