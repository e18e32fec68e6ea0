"""Read the files that hold archives of the audit trail."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Final, NamedTuple

from bondgate_contracts.audit.archives import ArchiveHead
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.limits import LARGE_MESSAGE_BYTES_MAX
from bondgate_contracts.identity.signatures import receive
from bondgate_contracts.identity.trust import Trust

_OF_THE_REVIEWER: Final = re.compile(r"items-\d{4}-\d\d-\d\d-\d{6}\.jsonl\.gz")


class StoredArchive(NamedTuple):
    head: ArchiveHead
    records: Iterator[bytes]


def files_at(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the trail's archives in it, and in its folder `auditor`."""
    files: list[Path] = []
    for path in paths:
        files += (found := _files_in(path) if path.is_dir() else [path])
        if not found:
            raise Refused(Reason.INVALID_INPUT, f"{path} holds no archive")
    return files


def _files_in(folder: Path) -> list[Path]:
    files = [*folder.glob("*.gz"), *folder.glob("auditor/*.gz")]
    return sorted(each for each in files if not _OF_THE_REVIEWER.fullmatch(each.name))


def archives_in(file: Path, history: Trust) -> Iterator[StoredArchive]:
    """Yield each archive with its verified head. Its records can be read only until the next one is yielded."""
    lines = _lines_of(file)
    for line in lines:
        try:
            head = receive(line, ArchiveHead, history).message
        except Refused as refusal:
            raise Refused(Reason.TRAIL_BROKEN, f"{file} was edited, or is no archive: {refusal}") from None
        yield StoredArchive(head, records := islice(lines, head.last - head.first + 1))
        for _ in records:
            pass


def _lines_of(file: Path) -> Iterator[bytes]:
    try:
        with gzip.open(file) as stream:
            while line := stream.readline(LARGE_MESSAGE_BYTES_MAX + 1):
                yield line.removesuffix(b"\n")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Refused(Reason.TRAIL_BROKEN, f"{file} is damaged, or is no archive") from None
    except OSError as error:
        raise Refused(Reason.INVALID_INPUT, f"{file} cannot be read: {error.strerror}") from None
