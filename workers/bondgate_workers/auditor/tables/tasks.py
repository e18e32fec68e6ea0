"""The auditor's index of tasks: which bond is each one's newest, and which messages have been taken."""

from typing import Final, NamedTuple

import msgspec

from bondgate_contracts.bonds.turns import Turn
from bondgate_workers.storage.transaction import Transaction

V2: Final = """
CREATE TABLE tasks (
    number INTEGER PRIMARY KEY AUTOINCREMENT, service TEXT NOT NULL, agent TEXT NOT NULL, context TEXT NOT NULL,
    bond_id TEXT NOT NULL, turn BLOB NOT NULL, canceled_at INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX tasks_of_agent ON tasks (service, agent, number);
CREATE INDEX task_of_bond ON tasks (bond_id);
CREATE TABLE task_messages (
    service TEXT NOT NULL, message TEXT NOT NULL, task INTEGER NOT NULL, PRIMARY KEY (service, message)
) WITHOUT ROWID;
CREATE INDEX messages_of_task ON task_messages (task);
"""


class StoredTask(NamedTuple):
    number: int
    bond_id: str
    canceled_at: int
    turn: Turn


async def find(transaction: Transaction, service: str, message: str) -> StoredTask | None:
    row = await transaction.row(
        "SELECT number, bond_id, canceled_at, turn FROM tasks"
        " WHERE number = (SELECT task FROM task_messages WHERE service = ? AND message = ?)",
        *(service, message),
    )
    return StoredTask(row[0], row[1], row[2], transaction.decode(row[3], Turn)) if row else None


async def page(
    transaction: Transaction, service: str, agent: str, context: str | None, after: int, size: int
) -> list[StoredTask]:
    rows = await transaction.rows(
        "SELECT number, bond_id, canceled_at, turn FROM tasks WHERE service = ? AND agent = ?"
        " AND COALESCE(context = ?, TRUE) AND number > ? ORDER BY number LIMIT ?",
        *(service, agent, context, after, size),
    )
    return [StoredTask(row[0], row[1], row[2], transaction.decode(row[3], Turn)) for row in rows]


async def add(transaction: Transaction, service: str, turn: Turn, bond_id: str) -> None:
    (number,) = await transaction.row(
        "INSERT INTO tasks (service, agent, context, bond_id, turn) VALUES (?, ?, ?, ?, ?) RETURNING number",
        *(service, turn.agent, turn.context, bond_id, msgspec.json.encode(turn)),
    )
    await transaction.run("INSERT INTO task_messages VALUES (?, ?, ?)", service, turn.message, number)


async def advance(transaction: Transaction, service: str, number: int, turn: Turn, bond_id: str) -> None:
    await transaction.run(
        "UPDATE tasks SET bond_id = ?, turn = ? WHERE number = ?", bond_id, msgspec.json.encode(turn), number
    )
    await transaction.run("INSERT INTO task_messages VALUES (?, ?, ?)", service, turn.message, number)


async def follow_amendment(transaction: Transaction, original: str, amendment: str) -> None:
    await transaction.run("UPDATE tasks SET bond_id = ? WHERE bond_id = ?", amendment, original)


async def cancel(transaction: Transaction, number: int, *, now: int) -> None:
    await transaction.run("UPDATE tasks SET canceled_at = ? WHERE number = ?", now, number)


async def prune(transaction: Transaction, bond_id: str) -> None:
    """A task goes with its newest bond."""
    await transaction.run(
        "DELETE FROM task_messages WHERE task IN (SELECT number FROM tasks WHERE bond_id = ?)", bond_id
    )
    await transaction.run("DELETE FROM tasks WHERE bond_id = ?", bond_id)
