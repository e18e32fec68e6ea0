"""The auditor's archive files. Each is written once, as one gzip member for its head and one for each chunk."""

import gzip
import hashlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Final, NamedTuple

from bondgate.home.private_files import replace_file, sync_folder
from bondgate_contracts.audit.archives import ArchiveHead
from bondgate_contracts.audit.events import Event
from bondgate_contracts.base.encoding import decode
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.signatures import Signed, Verified
from bondgate_workers.auditor.tables.archives import Chunk
from bondgate_workers.auditor.tables.tree import CHUNK_RECORDS

_CHUNKS_CACHED: Final = 8


class ArchivedRecord(NamedTuple):
    position: int
    data: bytes
    signed: Signed
    event: Event

    @classmethod
    def of(cls, position: int, data: bytes) -> "ArchivedRecord":
        signed = decode(data, Signed, Reason.TRAIL_BROKEN)
        return cls(position, data, signed, Event.parse(signed.payload))


class ArchiveFolder:
    """Its methods read and write files, so call them in a thread."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parsed = lru_cache(_CHUNKS_CACHED)(_parse)

    def write(self, head: Verified[ArchiveHead], records: Sequence[ArchivedRecord]) -> list[Chunk]:
        """The name has a part of the root, since a restored trail may use the same positions for other records."""
        about = head.message
        name = f"trail-{about.first:012}-{about.last:012}-{about.tree.root.hex()[:8]}.jsonl.gz"
        content, chunks = bytearray(gzip.compress(head.signed.encode() + b"\n")), []
        for _, group in groupby(records, lambda each: (each.position - 1) // CHUNK_RECORDS):
            run = list(group)
            member = gzip.compress(b"".join(each.data + b"\n" for each in run), compresslevel=3)
            chunks.append(Chunk(run[0].position, run[-1].position, name, len(content), len(member), _digest(member)))
            content += member
        replace_file(self._path / name, bytes(content))
        for folder in (self._path, *self._path.parents[:2]):
            sync_folder(folder)
        return chunks

    def read(self, chunk: Chunk) -> list[ArchivedRecord]:
        try:
            with (self._path / chunk.file).open("rb") as file:
                file.seek(chunk.start)
                member = file.read(chunk.size)
        except OSError:
            raise self._unreadable(chunk, "is not there") from None
        if _digest(member) != chunk.digest:
            raise self._unreadable(chunk, "has been altered")
        return self._parsed(chunk.first, member)

    def has(self, file: str) -> bool:
        return (self._path / file).exists()

    def _unreadable(self, chunk: Chunk, problem: str) -> Refused:
        return Refused(
            Reason.ARCHIVED,
            f"that needs the archive {chunk.file}, which {problem}; put it back in state/archive/{self._path.name}",
        )


def _parse(first: int, member: bytes) -> list[ArchivedRecord]:
    return [ArchivedRecord.of(*each) for each in enumerate(gzip.decompress(member).splitlines(), first)]


def _digest(member: bytes) -> bytes:
    return hashlib.sha256(member).digest()[:16]
