"""The copy of the revocation log that every worker's store holds."""

from collections.abc import Iterable

import msgspec

from bondgate_contracts.bonds.revocation import Entry, RevocationLog
from bondgate_workers.storage.schema import store_fault
from bondgate_workers.storage.transaction import Transaction


async def load(transaction: Transaction, worker: str) -> RevocationLog:
    (epoch,) = await transaction.row("SELECT epoch FROM worker")
    log, entries = RevocationLog(epoch), await entries_after(transaction, 0)
    if log.following(entries) != entries:
        raise store_fault(worker, "its revocation log has a gap")
    log.mark_revoked(await transaction.column("SELECT target FROM barred"))
    log.extend(entries)
    return log


async def entries_after(transaction: Transaction, number: int) -> list[Entry]:
    rows = await transaction.column(
        "SELECT CAST(entry AS BLOB) FROM revocations WHERE number > ? ORDER BY number", number
    )
    return [transaction.decode(row, Entry) for row in rows]


async def restored_at(transaction: Transaction) -> int:
    """Return when this store was last restored, or 0."""
    return int((await transaction.row("SELECT restored_at FROM worker"))[0])


async def append(transaction: Transaction, entries: Iterable[Entry]) -> None:
    rows = [(entry.number, msgspec.json.encode(entry)) for entry in entries]
    await transaction.run_each(
        "INSERT INTO revocations VALUES (?1, ?2) ON CONFLICT (number) DO UPDATE SET entry = ?2", rows
    )


async def begin_epoch(
    transaction: Transaction, epoch: int, revoked_keys: Iterable[str], clean_up: Iterable[str]
) -> None:
    """Empty the log but keep its revoked keys, and run the worker's own `clean_up` statements."""
    for statement in clean_up:
        await transaction.erase(statement)
    await transaction.run_each("INSERT OR IGNORE INTO barred VALUES (?)", [(key,) for key in revoked_keys])
    await transaction.run("DELETE FROM revocations")
    await transaction.run("UPDATE worker SET epoch = ?", epoch)
