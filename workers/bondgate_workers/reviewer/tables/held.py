"""Decided bonds whose edges the revocation worker has not yet acknowledged."""

from typing import Final

import msgspec

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.bonds.lineage import RegisterOrigins
from bondgate_contracts.bonds.quorum import Grounds
from bondgate_workers.storage.transaction import Transaction

V2: Final = """
CREATE TABLE held (bond_id TEXT NOT NULL UNIQUE, bond BLOB NOT NULL, reported BOOLEAN NOT NULL DEFAULT FALSE);
"""


class HeldBond(Record, frozen=True):
    edges: RegisterOrigins
    grounds: Grounds

    @property
    def bond_id(self) -> str:
        return self.edges.bond_id


async def add(transaction: Transaction, bond: HeldBond) -> None:
    await transaction.run("INSERT INTO held (bond_id, bond) VALUES (?, ?)", bond.bond_id, msgspec.json.encode(bond))


async def oldest(transaction: Transaction, bond_id: str | None) -> list[HeldBond]:
    """A `bond_id` of None means any."""
    rows = await (
        transaction.column("SELECT bond FROM held WHERE bond_id = ?", bond_id)
        if bond_id
        else transaction.column("SELECT bond FROM held ORDER BY rowid LIMIT ?", limits.PAGE_SIZE)
    )
    return [transaction.decode(row, HeldBond) for row in rows]


async def mark_reported(transaction: Transaction, bond_id: str) -> bool:
    """Return False if the trail already says that the bond waits."""
    return bool(await transaction.count("UPDATE held SET reported = TRUE WHERE bond_id = ? AND NOT reported", bond_id))


async def remove(transaction: Transaction, bond_id: str) -> bool:
    return bool(await transaction.count("DELETE FROM held WHERE bond_id = ?", bond_id))
