"""The ids of the change sets that the trail has recorded, so that a home can safely report one again."""

from typing import Final

from bondgate_workers.storage.transaction import Transaction

V2: Final = "CREATE TABLE change_sets (id TEXT PRIMARY KEY) WITHOUT ROWID;"


async def add(transaction: Transaction, change_set_id: str) -> bool:
    """Return False if the id has been here before."""
    return bool(await transaction.count("INSERT OR IGNORE INTO change_sets VALUES (?)", change_set_id))
