"""What a `Store` needs of a database. `sqlite.py` and `postgres/` each provide it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

Parameters = Sequence[object]


class DatabaseError(Exception):
    """A statement or a commit has failed, and the open transaction with it. The message holds no stored value."""


class DamagedDatabase(DatabaseError):
    """The file is no database, is corrupt, or lacks a table. Unlike after a full disk, trying again will not help."""


class ValueList(list[object]):
    """Many values as one parameter, which a statement reads with `json_each`."""

    def __conform__(self, _protocol: object) -> str:
        """sqlite3 calls this for a parameter of a type that it does not know."""
        return msgspec.json.encode(self).decode()


class Connection(ABC):
    """For one task at a time. Statements run in the order in which they are given."""

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @property
    @abstractmethod
    def changes(self) -> int:
        """A count that grows with every changed row. Call `flush` first."""

    @abstractmethod
    def begin(self) -> None:
        """Begin a transaction, or set a savepoint in the one that is open."""

    @abstractmethod
    def roll_back(self, *, to_savepoint: bool) -> None: ...

    @abstractmethod
    def write(self, sql: str, rows: Iterable[Parameters]) -> None:
        """Run a statement for each row of parameters. A failure may be raised only by a later call."""

    @abstractmethod
    async def flush(self) -> None:
        """Wait until all that was given has run."""

    @abstractmethod
    async def rows(self, sql: str, parameters: Parameters) -> list[Any]: ...

    @abstractmethod
    async def count(self, sql: str, parameters: Parameters) -> int:
        """Run a statement, and return the number of rows that it changed."""

    @abstractmethod
    async def scan(self, sql: str, parameters: Parameters) -> list[Any]:
        """Like `rows`, for a statement that may take long."""

    @abstractmethod
    async def commit(self, *, is_erasing: bool) -> None:
        """`is_erasing` says that `clear_log` will follow soon."""

    # PostgreSQL's autovacuum reuses space, and the server has no way to remove every trace of a row.

    async def clear_log(self) -> bool:
        """Empty the write-ahead log, where erased text would remain. Return False if that has to be tried again."""
        return True

    async def scrub(self) -> None:
        """Remove the stray copies of erased rows."""
        return

    async def allow_shrinking(self) -> None:
        return

    def can_shrink(self) -> bool:
        return False

    async def shrink(self) -> None:
        return


class Standby(NamedTuple):
    host: str
    pid: int
    key_id: str


class Database(ABC):
    """The defaults are those of a database that only one process can use, which therefore always leads."""

    is_durable = True
    has_standbys = False
    """Whether several copies of the worker may run. Call `try_to_lead` until it succeeds, before anything else."""
    term = 0
    """The number of this copy's turn as leader."""
    earlier_clock_ms = 0
    """What the last leader's clock showed at its last commit."""
    warnings: Sequence[str] = ()

    @abstractmethod
    def current(self) -> Connection | None:
        """Return the connection, unless it has to be opened first."""

    @abstractmethod
    async def open(self) -> Connection: ...

    async def reset(self) -> None:
        """Drop the open transaction after a `DatabaseError`, so that `open` is called next."""
        await self.close()

    @abstractmethod
    async def close(self) -> None: ...

    async def try_to_lead(self) -> bool:
        """Return False while another copy leads."""
        return True

    async def require_lead(self, since: float) -> None:
        """Require that this copy has led at or after the monotonic time `since`."""
        return

    def stand_down(self) -> None:
        """Give up the lead, or stop counting as a standby."""
        return

    async def until_deposed(self) -> str:
        """Return why this copy no longer leads."""
        return await asyncio.Future[str]()

    async def standbys(self) -> list[Standby]:
        return []
