"""Leadership without its fence, for `--without-fence`: a former leader is never stopped, and goes on when it wakes."""

from bondgate_workers.storage.postgres.leadership import PostgresDatabase
from bondgate_workers.storage.postgres.login import LEADER_LOCK, SCHEMA_ID


async def unfenced(database, session):
    """Stands in for `_take_lock`."""
    PostgresDatabase._depose = _go_ahead
    if getattr(database, "goes_ahead", False):
        return True
    return await session.rows(f"SELECT pg_try_advisory_lock({LEADER_LOCK}, {SCHEMA_ID}::int)") == [(True,)]


async def _go_ahead(database, *_):
    database.goes_ahead = True
