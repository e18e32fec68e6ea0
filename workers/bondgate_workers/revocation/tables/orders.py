"""Recall orders, and what each has ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import msgspec

from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.wire.requests import Failure
from bondgate_workers.storage.transaction import Transaction

# `recall` is the signed message until the order is done. `bonds` is set once they are revoked or retired.
V2: Final = """
CREATE TABLE orders (
    digest TEXT PRIMARY KEY, signer TEXT NOT NULL, recall BLOB, bonds BLOB, to_erase BLOB, failure BLOB, at INTEGER
);
CREATE INDEX orders_with_bonds ON orders (at) WHERE at IS NOT NULL;
CREATE INDEX open_orders ON orders (digest) WHERE recall IS NOT NULL;
"""


@dataclass(frozen=True)
class StoredOrder:
    signer: str
    recall: Signed | None
    """None once the order is done."""
    bonds: list[str] | None
    to_erase: list[str]
    failure: Failure | None


async def forget_order_results(transaction: Transaction, given_before: int, most: int) -> bool:
    """A finished order keeps only its digest, so that it is not carried out again. Return whether more may be due."""
    due = await transaction.column(
        "SELECT digest FROM orders WHERE at < ? AND recall IS NULL LIMIT ?", given_before, most
    )
    await transaction.run_each(
        "UPDATE orders SET bonds = '[]', to_erase = NULL, at = NULL WHERE digest = ?", [(each,) for each in due]
    )
    return len(due) == most


async def add_order(transaction: Transaction, digest: str, signer: str, recall: Signed, *, now: int) -> bool:
    """Store a new order, or return False if it has been here before."""
    return bool(
        await transaction.count(
            "INSERT OR IGNORE INTO orders (digest, signer, recall, at) VALUES (?, ?, ?, ?)",
            digest,
            signer,
            recall.encode(),
            now,
        )
    )


async def find_order(transaction: Transaction, digest: str) -> StoredOrder | None:
    row = await transaction.row("SELECT signer, recall, bonds, to_erase, failure FROM orders WHERE digest = ?", digest)
    if row is None:
        return None
    signer, recall, bonds, to_erase, failure = row
    return StoredOrder(
        signer,
        recall and transaction.decode(recall, Signed),
        bonds and transaction.decode(bonds, list[str]),
        transaction.decode(to_erase or b"[]", list[str]),
        failure and transaction.decode(failure, Failure),
    )


async def open_orders(transaction: Transaction) -> list[str]:
    return await transaction.column("SELECT digest FROM orders WHERE recall IS NOT NULL")


async def set_order_bonds(transaction: Transaction, digest: str, bonds: Sequence[str], to_erase: Sequence[str]) -> None:
    await transaction.run(
        "UPDATE orders SET bonds = ?, to_erase = ? WHERE digest = ?",
        *map(msgspec.json.encode, (bonds, to_erase)),
        digest,
    )


async def finish_order(transaction: Transaction, digest: str, failure: Failure | None = None) -> None:
    """Erase the signed message, whose item digest or phrase hash could confirm a guess at the text."""
    await transaction.erase(
        "UPDATE orders SET recall = NULL, failure = ? WHERE digest = ?",
        failure and msgspec.json.encode(failure),
        digest,
    )
