"""Look up bonds by id in a table `bonds` with the columns `id` and `service`. The reviewer and auditor have one."""

from bondgate_contracts.base.limits import PAGE_SIZE
from bondgate_workers.storage import pruned
from bondgate_workers.storage.transaction import Transaction


async def service_of(transaction: Transaction, bond_id: str) -> str | None:
    row = await transaction.row("SELECT service FROM bonds WHERE id = ?", bond_id)
    return row[0] if row else await pruned.service_of(transaction, bond_id)


async def ids_starting_with(transaction: Transaction, prefix: str, service: str | None) -> list[str]:
    """Return at most two ids, which is enough to detect an ambiguous prefix. A `service` of None means any."""
    found = await transaction.column(
        "SELECT id FROM bonds WHERE id >= ?1 AND id < ?1 || '~' AND COALESCE(service = ?2, TRUE) LIMIT 2",
        prefix,
        service,
    )
    for bond_id in await pruned.ids_starting_with(transaction, prefix):
        if (
            bond_id not in found
            and (owner := await pruned.service_of(transaction, bond_id))
            and service in (None, owner)
        ):
            found.append(bond_id)
    return found[:2]


async def newest_ids(transaction: Transaction, service: str | None) -> list[str]:
    return await transaction.column(
        "SELECT id FROM (SELECT * FROM bonds ORDER BY number DESC LIMIT ?) newest WHERE COALESCE(service = ?, TRUE)",
        PAGE_SIZE,
        service,
    )
