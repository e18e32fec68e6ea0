"""How full a worker's disk and the bus's streams are, and when that is worth a warning."""

from typing import Final

from bondgate_contracts.base.encoding import Count, Record
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.requests import Query

_GIB: Final = 2**30
_STREAM_WARNING_FILL: Final = 0.8


class FileSystem(Record, frozen=True):
    free_bytes: Count
    total_bytes: Count

    @property
    def warning_bytes(self) -> int:
        """Less free space than this is low: a tenth of the disk, but at most 10 GiB."""
        return min(self.total_bytes // 10, 10 * _GIB)


class StreamUsage(Record, frozen=True):
    name: str
    used_bytes: Count
    fill: float
    """The fraction that is used of its limit in bytes or in messages, whichever is nearer."""


class Usage(Record, frozen=True):
    disk: FileSystem
    streams: list[StreamUsage]
    """Only the auditor may look at every stream."""
    warnings: list[str]


class GetUsage(Query[Usage], frozen=True):
    askers = frozenset(Role) - {Role.CONSOLE}


def disk_warnings(owner: str, disk: FileSystem) -> list[str]:
    if disk.free_bytes >= disk.warning_bytes:
        return []
    return [f"the disk of {owner} has {size_text(disk.free_bytes)} free; when it is full, nothing is released or read"]


def stream_warnings(streams: list[StreamUsage]) -> list[str]:
    return [
        f"the stream {each.name} is {each.fill:.0%} full, with {size_text(each.used_bytes)}; when it is full, it"
        " refuses new messages. Check that its worker runs, or raise bus_storage_bytes"
        for each in streams
        if each.fill >= _STREAM_WARNING_FILL
    ]


def size_text(size: int) -> str:
    unit, name = next(((unit, name) for unit, name in ((10**9, "GB"), (10**6, "MB")) if size >= unit), (10**3, "kB"))
    return f"{size / unit:,.1f} {name}"
