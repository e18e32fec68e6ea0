"""Calls on the audit trail as a whole: its checkpoint, its archives, and whether it is intact."""

import gzip
import math
import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Final

from bondgate.bus.retry import with_fallback
from bondgate.calls.caller import Caller
from bondgate.home.archive_files import archives_in, files_at
from bondgate.home.private_files import write_private
from bondgate_contracts.audit.archives import ArchiveHead
from bondgate_contracts.audit.queries import (
    ArchiveTrail,
    GetCheckpoint,
    GetConsistency,
    GetRecords,
    ListArchives,
    ListedArchive,
    NoteCopied,
)
from bondgate_contracts.audit.trail import Checkpoint, Fault, StoredRecord, TrailCheck
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.merkle import is_prefix
from bondgate_contracts.identity.signatures import Signed, verify
from bondgate_contracts.identity.trust import Role, Trust, TrustFile

_ARCHIVING_SECONDS: Final = 120


class TrailReport(Record, frozen=True):
    records: int
    faults: list[Fault]
    unchecked: int = 0
    """How many of the records are in archives that were not given. Only their signed heads were checked."""


class TrailCalls(Caller):
    async def checkpoint(self) -> Signed:
        """The trail's signed head. Kept elsewhere, it shows a later truncation or rewrite."""
        signed = await self._ask(Role.AUDITOR, GetCheckpoint())
        verify(signed, Checkpoint, self.home.listed().history)
        return signed

    async def archive_trail(self, out: str | os.PathLike[str], *, before_seconds: float) -> int:
        """Have the auditor archive the records that are at least that old, and return how many `out` holds.

        `out` is a new file. It gets each archive that no earlier call has copied, also one that retention made.
        """
        if not 0 <= before_seconds < math.inf:
            raise Refused(Reason.INVALID_INPUT, "before_seconds must be 0 or more")
        write_private(out := Path(out), b"")
        try:
            size = verify(await self.checkpoint(), Checkpoint, self.home.listed().history).size
            while await self._ask(Role.AUDITOR, ArchiveTrail(before_seconds, size), _ARCHIVING_SECONDS):
                pass
            heads = await self._copy([each.head for each in await self._archives() if each.awaits_copy], out)
        except BaseException as error:
            out.unlink()
            if isinstance(error, OSError):
                raise Refused(Reason.INVALID_INPUT, f"{out} cannot be written: {error.strerror}") from None
            raise
        for head in heads:  # An archive between two of them may be missing.
            await self._ask(Role.AUDITOR, NoteCopied(head.first, head.last))
        return sum(each.last - each.first + 1 for each in heads)

    async def verify_trail(
        self,
        checkpoint: Signed | None = None,
        trust: TrustFile | None = None,
        *,
        archives: Iterable[str | os.PathLike[str]] = (),
    ) -> TrailReport:
        """Check each signature, each worker's numbering and the tree here, for the live records and `archives`."""
        history = (trust or self.home.listed()).history
        heads = [verify(each.head, ArchiveHead, history) for each in await with_fallback(self._archives(), _none)]
        current = verify(await self.checkpoint(), Checkpoint, history)
        named = [("the auditor's checkpoint", current)]
        named += [("the checkpoint given", verify(checkpoint, Checkpoint, history))] if checkpoint else []
        given, others = _match_files(heads, files_at(map(Path, archives)), history)
        check = TrailCheck(history, named + others)
        _check_archives(check, heads, given, history)
        async for record in self._records_after(check.size):
            check.feed(record)
        faults = check.faults()
        for name, size, root in check.before_skips():
            proof = await self._ask(Role.AUDITOR, GetConsistency(size, current.size))
            if not is_prefix(size, root, current.size, bytes.fromhex(current.root), [*map(bytes.fromhex, proof)]):
                faults.append(Fault(None, f"the trail was rewritten: its first {size} records do not match {name}"))
        return TrailReport(check.size, faults, check.skipped)

    async def _archives(self) -> list[ListedArchive]:
        return [each async for each in self._rows(Role.AUDITOR, ListArchives)]

    def _records_after(self, start: int) -> AsyncIterator[StoredRecord]:
        return self._rows(Role.AUDITOR, lambda after: GetRecords(max(after, start)))

    async def _copy(self, signed_heads: Sequence[Signed], out: Path) -> list[ArchiveHead]:
        heads = [verify(each, ArchiveHead, self.home.listed().history) for each in signed_heads]
        with out.open("wb") as file:
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file) as stream:
                for signed, head in zip(signed_heads, heads, strict=True):
                    stream.write(signed.encode() + b"\n")
                    async for record in self._records_after(head.first - 1):
                        stream.write(record.data + b"\n")
                        if record.index >= head.last:
                            break
            file.flush()
            os.fsync(file.fileno())
        return heads


def _match_files(
    heads: Sequence[ArchiveHead], files: Sequence[Path], history: Trust
) -> tuple[dict[int, Path], list[tuple[str, Checkpoint]]]:
    """Return the file that has each archive, by its first record, and a checkpoint for each that the trail lacks.

    A crash can leave such an archive behind, which then agrees with the trail. One from before a rewrite does not.
    """
    known, given, others = {each.first: each for each in heads}, dict[int, Path](), []
    for file in files:
        for head in (each.head for each in archives_in(file, history)):
            if known.get(head.first) != head:
                others.append((str(file), Checkpoint(head.by, head.last, head.tree.root.hex(), head.at)))
            elif given.setdefault(head.first, file) != file:
                raise Refused(Reason.INVALID_INPUT, f"{given[head.first]} and {file} both have record {head.first}")
    return given, others


def _check_archives(check: TrailCheck, heads: Sequence[ArchiveHead], given: Mapping[int, Path], history: Trust) -> None:
    for holder, run in groupby(heads, lambda head: given.get(head.first)):
        stored = archives_in(holder, history) if holder else iter(())
        for head in run:
            if found := next((each for each in stored if each.head == head), None):
                check.feed_archive(head, found.records)
            elif holder:
                raise Refused(Reason.TRAIL_BROKEN, f"{holder} was edited: its archives are out of order")
            else:
                check.skip(head)


async def _none() -> list[ListedArchive]:
    return []
