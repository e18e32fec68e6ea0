"""Calls on the audit trail as a whole: its checkpoint, its archives, and whether it is intact."""

import gzip
import math
import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Final, NamedTuple

from bondgate.bus.courier import Courier
from bondgate.bus.retry import with_fallback
from bondgate.calls.caller import Caller
from bondgate.home.archive_files import archives_in, files_at
from bondgate.home.edits import file_errors
from bondgate.home.journal import queue_changes
from bondgate.home.private_files import write_private
from bondgate_contracts.administration.changes import Cause, Change, Topic
from bondgate_contracts.audit.archives import ArchiveHead, content_digest
from bondgate_contracts.audit.queries import (
    ArchiveTrail,
    GetCheckpoint,
    GetConsistency,
    GetRecords,
    ListArchives,
    ListedArchive,
    NoteCopied,
)
from bondgate_contracts.audit.trail import Checkpoint, Fault, StoredRecord, TrailCheck, edited_archive
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.base.merkle import is_prefix
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.signatures import Signed, unverified, verify
from bondgate_contracts.identity.trust import Role, Trust, TrustFile

_ARCHIVING_SECONDS: Final = 120


class TrailReport(Record, frozen=True):
    records: int
    faults: list[Fault]
    unchecked: int = 0
    """How many of the records are in archives that were not given. Only their signed heads were checked."""


class ArchiveReport(Record, frozen=True):
    records: int
    """How many records were saved. With none, no file is written."""
    left_out: int
    """How many records are in archives that were moved away before any call saved them."""


async def get_checkpoint(caller: Caller) -> Signed:
    signed = await caller._ask(Role.AUDITOR, GetCheckpoint())
    verify(signed, Checkpoint, caller.home.listed().history)
    return signed


class TrailCalls(Caller):
    async def checkpoint(self) -> Signed:
        """The trail's signed head. Kept elsewhere, it shows a later truncation or rewrite."""
        return await get_checkpoint(self)

    async def archive_trail(self, out: str | os.PathLike[str], *, before_seconds: float) -> ArchiveReport:
        """Have the auditor archive the records that are at least that old, and save the archives in `out`.

        `out` is a new file. It gets each archive that no earlier call has copied, also one that retention made.
        """
        if not 0 <= before_seconds < math.inf:
            raise Refused(Reason.INVALID_INPUT, "before_seconds must be 0 or more")
        write_private(out := Path(out), b"")
        try:
            size = verify(await self.checkpoint(), Checkpoint, self.home.listed().history).size
            while await self._ask(Role.AUDITOR, ArchiveTrail(before_seconds, size), _ARCHIVING_SECONDS):
                pass
            unsaved = [each for each in await self._archives() if not each.is_copied]
            heads = await self._copy([each.head for each in unsaved if each.is_there], out)
            if heads:
                await self._record_saving(out, _records_in(heads))
        except BaseException as error:
            out.unlink()
            if isinstance(error, OSError):
                raise Refused(Reason.INVALID_INPUT, f"{out} cannot be written: {error.strerror}") from None
            raise
        if not heads:
            out.unlink()
        for head in heads:  # An archive between two of them may be missing.
            await self._ask(Role.AUDITOR, NoteCopied(head.first, head.last))
        away = [unverified(each.head, ArchiveHead) for each in unsaved if not each.is_there]
        return ArchiveReport(_records_in(heads), _records_in(away))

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
        given, others, faults = _match_files(heads, files_at(map(Path, archives)), history)
        check = TrailCheck(history, named + others)
        _check_archives(check, heads, given, history)
        async for record in self._records_after(check.size):
            check.feed(record)
        faults += check.faults()
        for name, size, root in check.before_skips():
            proof = await self._ask(Role.AUDITOR, GetConsistency(size, current.size))
            if not is_prefix(size, root, current.size, bytes.fromhex(current.root), [*map(bytes.fromhex, proof)]):
                faults.append(Fault(None, f"the trail was rewritten: its first {size} records do not match {name}"))
        return TrailReport(check.size, faults, check.skipped)

    async def _record_saving(self, out: Path, records: int) -> None:
        with file_errors(self.home):
            deed = Change.deed(Topic.ARCHIVE, out.name, count(records, "record"))
            queue_changes(self.home, Cause.COMMAND, self.name, [deed])
        with suppress(BondgateError):  # It then stays queued.
            await Courier(self.home, self.name, self._bus).report()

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


class _Matched(NamedTuple):
    given: dict[int, Path]
    """The file that has each of the trail's archives, by its first record."""
    others: list[tuple[str, Checkpoint]]
    """A checkpoint for each archive that the trail lacks.

    A crash can leave such an archive behind, which then agrees with the trail. One from before a rewrite does not.
    """
    faults: list[Fault]


def _match_files(heads: Sequence[ArchiveHead], files: Sequence[Path], history: Trust) -> _Matched:
    """Check a second copy, and an archive that the trail lacks, against its own head."""
    known, matched = {each.first: each for each in heads}, _Matched({}, [], [])
    for file in files:
        for head, records in archives_in(file, history):
            if not (head.first in known and known[head.first].covers_same(head)):
                matched.others.append((str(file), Checkpoint(head.by, head.last, head.tree.root.hex(), head.at)))
            elif head.first not in matched.given:
                matched.given[head.first] = file
                continue
            if content_digest(records) != head.content:
                matched.faults.append(Fault(head.first, f"in {file}, {edited_archive(head).problem}"))
    return matched


def _check_archives(check: TrailCheck, heads: Sequence[ArchiveHead], given: Mapping[int, Path], history: Trust) -> None:
    for holder, run in groupby(heads, lambda head: given.get(head.first)):
        stored = archives_in(holder, history) if holder else iter(())
        for head in run:
            if found := next((each for each in stored if each.head.covers_same(head)), None):
                check.feed_archive(head, found.records)
            elif holder:
                raise Refused(Reason.TRAIL_BROKEN, f"{holder} was edited: its archives are out of order")
            else:
                check.skip(head)


def _records_in(heads: Iterable[ArchiveHead]) -> int:
    return sum(each.last - each.first + 1 for each in heads)


async def _none() -> list[ListedArchive]:
    return []
