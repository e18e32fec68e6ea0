"""The reviewer's archive files. A file grows by one gzip member at a time, which can be read alone from its offset.

Each file has one writer, since copies of the reviewer may share the folder, and a former leader may still write.
"""

import gzip
import os
import zlib
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Final

from bondgate.home.private_files import removed_on_failure, sync_folder
from bondgate_workers.reviewer.tables.retention import Place
from bondgate_workers.runtime.retention import DAY_SECONDS

_MEMBER_BYTES_MAX: Final = 2**20


class ItemFolder:
    """A file is named by the second at which it was started. The methods do I/O, so call them in a thread."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._end: Place | None = None
        """Where this object left the file that it writes."""
        self._day = 0

    def path_of(self, file: int) -> Path:
        return self._path / f"items-{datetime.fromtimestamp(file, UTC):%Y-%m-%d-%H%M%S}.jsonl.gz"

    def read(self, place: Place) -> bytes:
        with self.path_of(place.file).open("rb") as file:
            file.seek(place.offset)
            return zlib.decompressobj(wbits=31).decompress(file.read(_MEMBER_BYTES_MAX))

    def append(self, lines: bytes, *, now: int) -> Place | None:
        """Return None, and write nothing, unless today's file is still as this object left it."""
        if (end := self._end) is None or now // DAY_SECONDS != self._day:
            return None
        try:
            with self.path_of(end.file).open("r+b") as file:
                if file.seek(0, os.SEEK_END) != end.offset:
                    return None
                file.write(_member_of(lines))
                file.flush()
                os.fsync(file.fileno())
                self._end = Place(end.file, file.tell())
        except FileNotFoundError:
            return None
        return end

    def start_file(self, lines: bytes, *, now: int, newest: int) -> Place:
        """`newest` is the last file that the store names. It may have been moved away, and its name stays taken."""
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for second in count(max(now, newest + 1)):
            try:
                descriptor = os.open(self.path_of(second), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                break
            except FileExistsError:
                continue
        with removed_on_failure(self.path_of(second)), os.fdopen(descriptor, "wb") as file:
            file.write(member := _member_of(lines))
            file.flush()
            os.fsync(descriptor)
        for folder in (self._path, *self._path.parents[:2]):
            sync_folder(folder)
        self._end, self._day = Place(second, len(member)), now // DAY_SECONDS
        return Place(second, 0)


def _member_of(lines: bytes) -> bytes:
    return gzip.compress(lines, compresslevel=4)
