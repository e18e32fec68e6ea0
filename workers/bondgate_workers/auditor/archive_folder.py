"""The auditor's archive files. Each is written once, as one gzip member for its head and one for each chunk."""

import gzip
import hashlib
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Final, NamedTuple

from bondgate.home.private_files import replace_file, sync_folder
from bondgate_contracts.audit.archives import ArchiveHead
from bondgate_contracts.audit.events import Event
from bondgate_contracts.base.encoding import decode
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import Signed, Verified
from bondgate_workers.auditor.saved_archives import SavedArchives
from bondgate_workers.auditor.tables.archives import Archive, Chunk
from bondgate_workers.auditor.tables.tree import CHUNK_RECORDS

_CHUNKS_CACHED: Final = 8
_CHUNK_BYTES_MAX: Final = 2**28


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
        self._path, self._saved = path, SavedArchives(path)
        self._parsed = lru_cache(_CHUNKS_CACHED)(_parse)

    def write(self, head: Verified[ArchiveHead], records: Sequence[ArchivedRecord]) -> list[Chunk]:
        """The name has a part of the root, since a restored trail may use the same positions for other records.

        A former leader may write the same file again, so the chunks' places depend on nothing but the records.
        """
        about = head.message
        name = f"trail-{about.first:012}-{about.last:012}-{about.tree.root.hex()[:8]}.jsonl.gz"
        content, chunks = bytearray(gzip.compress(head.signed.encode() + b"\n", compresslevel=0, mtime=0)), []
        for _, group in groupby(records, lambda each: (each.position - 1) // CHUNK_RECORDS):
            run = list(group)
            member = gzip.compress(lines := b"".join(each.data + b"\n" for each in run), compresslevel=3, mtime=0)
            chunks.append(Chunk(run[0].position, run[-1].position, name, len(content), len(member), _digest(lines)))
            content += member
        replace_file(self._path / name, bytes(content))
        for folder in (self._path, *self._path.parents[:2]):
            sync_folder(folder)
        return chunks

    def read(self, chunk: Chunk) -> list[ArchivedRecord]:
        try:
            lines = self._at_its_place(chunk)
        except OSError as error:
            with suppress(Refused, OSError):
                return self._parsed(chunk.first, self._from_a_copy(chunk))
            raise Unavailable("store", f"the archive {chunk.file} cannot be read: {error.strerror}") from None
        return self._parsed(chunk.first, lines if _digest(lines) == chunk.digest else self._from_a_copy(chunk))

    def present(self, archives: Sequence[Archive]) -> list[bool]:
        """Return for each archive whether its file, or a saved copy, is in the folder."""
        own = [(self._path / each.file).exists() for each in archives]
        saved = set() if all(own) else {span.first for span in self._saved.spans()}
        return [is_there or each.first in saved for is_there, each in zip(own, archives, strict=True)]

    def _at_its_place(self, chunk: Chunk) -> bytes:
        try:
            with (self._path / chunk.file).open("rb") as file:
                file.seek(chunk.start)
                return zlib.decompressobj(wbits=31).decompress(file.read(chunk.size), _CHUNK_BYTES_MAX)
        except (FileNotFoundError, zlib.error):
            return b""

    def _from_a_copy(self, chunk: Chunk) -> bytes:
        own, spans = self._path / chunk.file, self._saved.spans(also=chunk.file)
        covering = [each for each in spans if each.first <= chunk.first and chunk.last <= each.last]
        for span in covering:
            if _digest(lines := self._saved.records(span, chunk.first, chunk.last)) == chunk.digest:
                return lines
        holds_others = own in {each.file for each in spans} - {each.file for each in covering}
        problem = "has been altered" if own.exists() and not holds_others else "is not there"
        raise Refused(
            Reason.ARCHIVED,
            f"that needs the archive {chunk.file}, which {problem}; put it, or the .gz file in which `audit archive`"
            f" saved it, back in state/archive/{self._path.name}",
        )


def _parse(first: int, lines: bytes) -> list[ArchivedRecord]:
    return [ArchivedRecord.of(*each) for each in enumerate(lines.splitlines(), first)]


def _digest(lines: bytes) -> bytes:
    return hashlib.sha256(lines).digest()[:16]
