"""Where a `Kernel` keeps its action policies."""

import os
import sqlite3
import threading
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Final, Protocol

import msgspec

from bondgate.home.store_url import cause_of, connection_options
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base.errors import Reason, Unavailable

if TYPE_CHECKING:
    import psycopg

# `IF NOT EXISTS` fails for a role that may only read, and for one of two processes that start together.
_CREATE_ONCE: Final = """
DO $$ BEGIN
    IF to_regclass('action_policies_v1') IS NULL THEN
        CREATE TABLE action_policies_v1 (id bytea PRIMARY KEY, policy bytea NOT NULL);
    END IF;
EXCEPTION WHEN unique_violation OR duplicate_table OR duplicate_object THEN NULL;
END $$
"""


class PolicyStore(Protocol):
    def put(self, policy: ActionPolicy) -> None: ...

    def get(self, policy_id: str) -> ActionPolicy | None: ...

    def all(self) -> list[ActionPolicy]: ...

    def delete(self, policy_id: str) -> None: ...


class MemoryStore:
    def __init__(self) -> None:
        self._policies: dict[str, ActionPolicy] = {}

    def put(self, policy: ActionPolicy) -> None:
        self._policies[policy.policy_id] = policy

    def get(self, policy_id: str) -> ActionPolicy | None:
        return self._policies.get(policy_id)

    def all(self) -> list[ActionPolicy]:
        return list(self._policies.values())

    def delete(self, policy_id: str) -> None:
        self._policies.pop(policy_id, None)


class SqliteStore:
    """A file that threads and processes can share. It is made if it is missing: empty, it allows nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        self._run("CREATE TABLE IF NOT EXISTS action_policies_v1 (id TEXT PRIMARY KEY, policy BLOB NOT NULL)")

    def put(self, policy: ActionPolicy) -> None:
        self._run("REPLACE INTO action_policies_v1 VALUES (?, ?)", policy.policy_id, msgspec.json.encode(policy))

    def get(self, policy_id: str) -> ActionPolicy | None:
        return next(iter(self._run("SELECT policy FROM action_policies_v1 WHERE id = ?", policy_id)), None)

    def all(self) -> list[ActionPolicy]:
        return self._run("SELECT policy FROM action_policies_v1 ORDER BY id")

    def delete(self, policy_id: str) -> None:
        self._run("DELETE FROM action_policies_v1 WHERE id = ?", policy_id)

    def _run(self, sql: str, *parameters: object) -> list[ActionPolicy]:
        try:
            with closing(sqlite3.connect(self._path)) as db, db:
                return [msgspec.json.decode(data, type=ActionPolicy) for (data,) in db.execute(sql, parameters)]
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise Unavailable("store", f"{self._path} cannot be used: {error}", Reason.STORE_INVALID) from None


class PostgresStore:
    """A table that processes on many machines can share. It is made if it is missing, in the role's first schema.

    It needs the extra `postgres`. Threads can share one store, and `close` ends its connection.
    """

    def __init__(self, url: str) -> None:
        self._options, self._lock = connection_options(url), threading.Lock()
        self._connection: psycopg.Connection[Any] | None = None
        self._run(_CREATE_ONCE)

    def put(self, policy: ActionPolicy) -> None:
        self._run(
            "INSERT INTO action_policies_v1 VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET policy = excluded.policy",
            *(policy.policy_id.encode(), msgspec.json.encode(policy)),
        )

    def get(self, policy_id: str) -> ActionPolicy | None:
        return next(iter(self._run("SELECT policy FROM action_policies_v1 WHERE id = %s", policy_id.encode())), None)

    def all(self) -> list[ActionPolicy]:
        return self._run("SELECT policy FROM action_policies_v1 ORDER BY id")

    def delete(self, policy_id: str) -> None:
        self._run("DELETE FROM action_policies_v1 WHERE id = %s", policy_id.encode())

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()

    def _run(self, sql: str, *parameters: bytes) -> list[ActionPolicy]:
        import psycopg

        try:
            with self._lock:
                rows = self._rows(sql, parameters)
            return [msgspec.json.decode(data, type=ActionPolicy) for (data,) in rows]
        except (psycopg.Error, msgspec.DecodeError) as error:
            raise Unavailable("store", f"PostgreSQL cannot be used: {cause_of(error)}", Reason.STORE_INVALID) from None

    def _rows(self, sql: str, parameters: tuple[bytes, ...]) -> list[Any]:
        """Every statement can be repeated, so one that finds its connection lost is sent on a new one."""
        import psycopg

        if self._connection:
            with suppress(psycopg.OperationalError):
                return _fetched(self._connection.execute(sql, parameters))
            self._connection.close()
        self._connection = psycopg.connect(autocommit=True, **self._options)
        return _fetched(self._connection.execute(sql, parameters))


def _fetched(cursor: "psycopg.Cursor[Any]") -> list[Any]:
    return cursor.fetchall() if cursor.description else []
