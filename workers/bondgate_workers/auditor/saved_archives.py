"""Find records in the files that `audit archive` saved, once they are put into the auditor's folder."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Final, NamedTuple

from bondgate_contracts.audit.archives import ArchiveHead
from bondgate_contracts.base.encoding import decode
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.limits import LARGE_MESSAGE_BYTES_MAX
from bondgate_contracts.identity.signatures import Signed, unverified

_OWN_NAME: Final = re.compile(r"trail-\d{12}-\d{12}-[0-9a-f]{8}\.jsonl\.gz")
_UNREADABLE: Final = (OSError, EOFError, zlib.error, Refused)


class Span(NamedTuple):
    """One archive in a file. `offset` is where its records start, once the file is decompressed."""

    file: Path
    version: tuple[int, int]
    first: int
    last: int
    offset: int


class SavedArchives:
    """Nothing here is verified: the caller compares the records with its own digest. Call the methods in a thread."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spans, self._lines = lru_cache(4096)(_spans_in), lru_cache(1)(_lines_of)

    def spans(self, *, also: str | None = None) -> list[Span]:
        """Return the archives in the files that the auditor did not name, and in the file `also`."""
        found: list[Span] = []
        for file in sorted(self._folder.glob("[!.]*.gz")):
            if file.name == also or not _OWN_NAME.fullmatch(file.name):
                with suppress(OSError):
                    found += self._spans(file, ((stat := file.stat()).st_size, stat.st_ctime_ns))
        return found

    def records(self, span: Span, first: int, last: int) -> bytes:
        """Return the lines of these records, or nothing if the file cannot be read."""
        with suppress(*_UNREADABLE):
            return b"".join(self._lines(span)[first - span.first : last - span.first + 1])
        return b""


def _spans_in(file: Path, version: tuple[int, int]) -> list[Span]:
    """Of a damaged file, return the archives before the damage."""
    found = []
    with gzip.open(file) as stream, suppress(gzip.BadGzipFile, EOFError, zlib.error, Refused):
        for line in (lines := _lines_in(stream)):
            head = unverified(decode(line, Signed, Reason.TRAIL_BROKEN), ArchiveHead)
            found.append(Span(file, version, head.first, head.last, stream.tell()))
            for _ in islice(lines, head.last - head.first + 1):
                pass
    return found


def _lines_of(span: Span) -> list[bytes]:
    with gzip.open(span.file) as stream:
        stream.seek(span.offset)
        return list(islice(_lines_in(stream), span.last - span.first + 1))


def _lines_in(stream: gzip.GzipFile) -> Iterator[bytes]:
    return iter(partial(stream.readline, LARGE_MESSAGE_BYTES_MAX + 1), b"")
