"""The ids of pruned bonds, which a worker keeps so that it never takes one for a new bond.

A worker that prunes bonds has a table `pruned`, whose column `id` holds the result of `compact`.
"""

import re
import uuid
from typing import Final

from bondgate_contracts.base.ids import BOND_ID_LENGTH
from bondgate_workers.storage.transaction import Transaction

_UUID: Final = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LOWEST, _HIGHEST = str(uuid.UUID(int=0)), str(uuid.UUID(int=2**128 - 1))


def compact(bond_id: str) -> bytes:
    """Return a UUID's 16 bytes. An outside issuer's id may be spelled otherwise, and is then kept as text."""
    return bytes.fromhex(bond_id.replace("-", "")) if _UUID.fullmatch(bond_id) else bond_id.encode()


def expand(stored: bytes) -> str:
    return stored.decode() if len(stored) == BOND_ID_LENGTH else str(uuid.UUID(bytes=stored))


async def contains(transaction: Transaction, bond_id: str) -> bool:
    return bool(await transaction.row("SELECT 1 FROM pruned WHERE id = ? LIMIT 1", compact(bond_id)))


async def ids_starting_with(transaction: Transaction, prefix: str) -> list[str]:
    """Return at most two ids, which is enough to detect an ambiguous prefix."""
    lowest, highest = (compact(prefix + filler[len(prefix) :]) for filler in (_LOWEST, _HIGHEST))
    found = await transaction.column("SELECT DISTINCT id FROM pruned WHERE id BETWEEN ? AND ? LIMIT 2", lowest, highest)
    return [bond_id for bond_id in map(expand, found) if bond_id.startswith(prefix)]


async def service_of(transaction: Transaction, bond_id: str) -> str | None:
    """For the reviewer and the auditor, whose tables have the column `service`."""
    row = await transaction.row("SELECT service FROM pruned WHERE id = ? AND service IS NOT NULL", compact(bond_id))
    return row[0] if row else None
