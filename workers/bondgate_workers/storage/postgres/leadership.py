"""One copy of a worker leads, and the others stand by.

The leader holds an advisory lock on the very session through which it reads and commits. That is the fence: the server
frees the lock only by ending the session, so a former leader has nothing left to commit with. A standby ends the
session of a leader that has gone silent.
"""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from bondgate.home import Home
from bondgate_workers.storage.database import Connection, Database, DatabaseError, Standby
from bondgate_workers.storage.postgres import dialect, history, login
from bondgate_workers.storage.postgres.connection import LONG_SECONDS, PostgresConnection
from bondgate_workers.storage.postgres.history import Position, State
from bondgate_workers.storage.postgres.login import COPIES_LOCK, LEADER_LOCK, SCHEMA_ID
from bondgate_workers.storage.postgres.session import Session
from bondgate_workers.storage.schema import Schema

# In calls of `try_to_lead`, four a second. Counted in seconds, a pause of this process would look like the leader's.
_SILENT_LOOKS: Final = 10
_STUCK_LOOKS: Final = 40
_HOLDERS: Final = (
    "FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND granted AND objsubid = 2"
    f" AND database = datid AND datname = current_database() AND objid = {SCHEMA_ID} AND pid != pg_backend_pid()"
)
_LEADER: Final = f"{_HOLDERS} AND classid = {LEADER_LOCK}"
_RECOVERY: Final = "stop every copy of it, and run `bondgate backup --out FILE` and then `bondgate restore FILE`"


class PostgresDatabase(Database):
    """It leads for one term at most. Another leader may follow, so all that the worker has in memory is then stale."""

    has_standbys = True

    def __init__(
        self, home: Home, name: str, schema: Schema, clock: Callable[[], float], key_id: Callable[[], str]
    ) -> None:
        self._home, self._name, self._schema, self._clock = home, name, schema, clock
        self._key_id = key_id
        self._seen_file = home.store_position_file(name)
        self._session: Session | None = None
        self._connection: PostgresConnection | None = None
        self._position: Position | None = None
        """Set from the start of its term on."""
        self._last_activity, self._silent_looks, self._needs_recovery = "", 0, False

    async def try_to_lead(self) -> bool:
        try:
            session = self._session = self._session or await self._join()
            name = f"bondgate {os.getpid()} {self._key_id()} {socket.gethostname()}"
            session.send("SELECT set_config('application_name', $1, false)", [name])
            await self._checked_state(session)
            if await self._take_lock(session):
                await self._begin_term(session, await self._checked_state(session))
                return True
            stuck_on = await self._watch_leader(session)
        except BaseException:
            self.stand_down()
            raise
        if stuck_on:
            raise DatabaseError(f"its leader has long been waiting for PostgreSQL, on {stuck_on}")
        return False

    def stand_down(self) -> None:
        if self._session:
            self._session.close()
        if self._position is None:
            self._session = None

    async def require_lead(self, since: float) -> None:
        if (session := self._leading_session()).confirmed_at < since or session.ended.done():
            await session.ping()

    async def until_deposed(self) -> str:
        return await asyncio.shield(self._leading_session().ended)

    async def standbys(self) -> list[Standby]:
        """This may run inside an open transaction, for which the server would keep its first view of the sessions."""
        session = self._leading_session()
        session.send("SELECT CAST(pg_stat_clear_snapshot() AS text)")
        rows = await session.rows(
            f"SELECT application_name {_HOLDERS} AND classid = {COPIES_LOCK}"
            " AND state_change > clock_timestamp() - interval '3 s' ORDER BY backend_start"
        )
        named = (name.split(" ", 3) for (name,) in rows if name.count(" ") >= 3)
        return [Standby(host, int(pid), key_id) for _, pid, key_id, host in named if pid.isdecimal()]

    def current(self) -> Connection | None:
        return self._connection

    async def open(self) -> Connection:
        if (session := self._leading_session()).failure or self._needs_recovery:
            await session.recover()
        self._connection, self._needs_recovery = PostgresConnection(session, self._commit), False
        return self._connection

    async def reset(self) -> None:
        """Keep the session, and so the lead: a full disk or a bad row would stop a standby too."""
        self._connection, self._needs_recovery = None, True

    async def close(self) -> None:
        """Mark the term as complete, so that the server can be replaced while no copy runs."""
        if self._position and self._session and not self._session.ended.done():
            with suppress(DatabaseError, TimeoutError):
                async with asyncio.timeout(1):
                    await self._session.recover()
                    await self._session.rows("UPDATE terms SET is_safe = true WHERE number = $1", [self.term])
        self.stand_down()

    def _leading_session(self) -> Session:
        if not (self._position and self._session):
            raise DatabaseError("this copy of the worker stands by")
        return self._session

    async def _join(self) -> Session:
        options = login.options_for(self._home, self._name, self._home.settings.store_url or "")
        self._session = session = await Session.open(options)
        session.send(login.set_up(login.PLANNER_SETTINGS))
        ((has_store, fsync),) = await session.rows(f"SELECT {history.HAS_STORE}, current_setting('fsync')")
        if not has_store:
            raise DatabaseError("PostgreSQL does not have it; restore it, since an empty store would lose its records")
        if await session.rows(f"SELECT pg_try_advisory_lock_shared({COPIES_LOCK}, {SCHEMA_ID}::int)") != [(True,)]:
            raise DatabaseError("it is being restored or moved")
        self.warnings = ["PostgreSQL runs with fsync off, so a power loss can destroy the stores"] * (fsync != "on")
        return session

    async def _take_lock(self, session: Session) -> bool:
        return await session.rows(f"SELECT pg_try_advisory_lock({LEADER_LOCK}, {SCHEMA_ID}::int)") == [(True,)]

    async def _checked_state(self, session: Session) -> State:
        """Whichever copy notices a loss records it, and stops the leader, who may have no way to see it."""
        seen = history.seen_in(self._seen_file)
        if not (rows := await session.rows(history.READ_STATE, [seen.term, seen.nonce])):
            raise DatabaseError("it is damaged; restore it")
        if (state := State(*rows[0])).moved_to:
            raise DatabaseError(f"it was moved to {state.moved_to}")
        if loss := history.loss_in(state, seen):
            if not state.loss:
                await session.rows("UPDATE store SET loss = $1", [loss])
            await session.rows(f"SELECT pg_terminate_backend(pid) {_LEADER}")
            raise DatabaseError(f"{loss}; {_RECOVERY}")
        self._schema.migrations_from(state.version, self._name)  # It refuses the store of a newer release.
        history.note_seen(self._seen_file, state.position)
        return state

    async def _begin_term(self, session: Session, state: State) -> None:
        """Migrate in the term's first commit. That also waits until a synchronous replica has all earlier ones."""
        self._position = Position(state.generation, state.term + 1, secrets.randbits(63))
        try:
            session.send("BEGIN")
            for sql in dialect.script(self._schema.migrations_from(state.version, self._name)):
                await session.rows(sql, seconds=LONG_SECONDS)
            session.send("UPDATE store SET version = $1 WHERE version != $1", [self._schema.version])
            session.send(f"INSERT INTO terms VALUES ($1, $2, 0, 0, {history.TIMELINE}, false)", self._position[1:3])
            await self._commit()
        except BaseException:
            self._position = None
            raise
        self.term, self.earlier_clock_ms = self._position.term, state.at_ms

    async def _commit(self) -> None:
        session, position = self._leading_session(), self._position or Position()
        position = position._replace(commits=position.commits + 1)
        session.send(
            f"UPDATE terms SET commits = $1, at_ms = $2, is_safe = {history.IS_REPLICATED} WHERE number = $3",
            [position.commits, int(self._clock() * 1000), position.term],
        )
        await session.rows("COMMIT")
        self._position = position
        history.note_seen(self._seen_file, position)

    async def _watch_leader(self, session: Session) -> str | None:
        """End the leader's session once it has long been silent. If it waits for the server, return on what."""
        for activity, waits_for, event in await session.rows(
            f"SELECT pid || ' ' || state_change, wait_event_type, wait_event {_LEADER}"
        ):
            self._silent_looks = self._silent_looks + 1 if activity == self._last_activity else 0
            self._last_activity = activity
            if waits_for == "Client" and self._silent_looks >= _SILENT_LOOKS:
                await self._depose(session, activity)
            elif self._silent_looks >= _STUCK_LOOKS:
                return str(event or "a statement")
        return None

    async def _depose(self, session: Session, activity: str) -> None:
        await session.rows(
            f"SELECT pg_terminate_backend(pid) {_LEADER} AND pid || ' ' || state_change = $1", [activity]
        )
