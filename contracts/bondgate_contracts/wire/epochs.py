"""Refuse model sessions and approvals from before the last restore.

Restoring a backup starts a new epoch, identified by the time of the restore. The backup may lack later revocations,
so nothing from an earlier epoch is accepted.
"""

import uuid
from contextlib import suppress

from bondgate_contracts.base.errors import Reason, Refused


def session_id(now: float, random: bytes) -> str:
    """Make a UUIDv7, which starts with its creation time."""
    bits = bytearray(int(now * 1000).to_bytes(6) + random[:10])
    bits[6], bits[8] = bits[6] & 0x0F | 0x70, bits[8] & 0x3F | 0x80
    return str(uuid.UUID(bytes=bytes(bits)))


def session_start(session: str) -> float | None:
    """Return when a model session began. Only UUIDv7 ids carry a timestamp."""
    with suppress(ValueError):
        if (parsed := uuid.UUID(session)).version == 7:
            return int.from_bytes(parsed.bytes[:6]) / 1000
    return None


def require_session_within(epoch: int, session: str) -> None:
    """Refuse a model session that began before the epoch.

    A session whose id has no timestamp is checked only against the store's record of its reads.
    """
    if epoch and (start := session_start(session)) is not None and start < epoch:
        raise Refused(Reason.SESSION_TAINTED, "this model session began before a restore; start a fresh model session")


def require_approved_within(epoch: int, approved_at: int) -> None:
    if approved_at < epoch:
        raise Refused(Reason.EXPIRED, "it was approved before a restore; submit it again")
