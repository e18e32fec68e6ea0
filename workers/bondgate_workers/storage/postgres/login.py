"""A worker's own role and schema, the settings of its session, and its two advisory locks."""

from typing import Any, Final

from bondgate.home import Home
from bondgate.home.store_url import connection_options
from bondgate_contracts.base.encoding import sha256
from bondgate_workers.storage.database import DatabaseError

# Each lock's second key is the schema's id. The leader holds the first. Every running copy shares the second.
LEADER_LOCK: Final = 0x626F6E64
COPIES_LOCK: Final = LEADER_LOCK + 1
SCHEMA_ID: Final = "(SELECT oid FROM pg_namespace WHERE nspname = current_user)"
_NAME_BYTES_MAX: Final = 63
_SETTINGS: Final = {
    "search_path": '"$user"',
    "statement_timeout": "0",
    # The server ends the session of a machine that has died, and so frees its locks.
    "tcp_keepalives_idle": "5",
    "tcp_keepalives_interval": "1",
    "tcp_keepalives_count": "5",
    "tcp_user_timeout": "10000",
}
# The statements are written for nested loops over indexes, in the order of their joins, as SQLite runs them.
# A plan is often made while a table is still empty, and is kept until autovacuum next analyzes that table.
PLANNER_SETTINGS: Final = {
    **dict.fromkeys(("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"), "off"),
    "join_collapse_limit": "1",
    "plan_cache_mode": "force_generic_plan",
}


def role_of(home: Home, name: str) -> str:
    """Return the name of the worker's role, and of its schema. The server would cut a long one short."""
    role = f"{home.settings.tenant}_{name}"
    return role if len(role) <= _NAME_BYTES_MAX else f"{role[:46]}_{sha256(role.encode())[:16]}"


def options_for(home: Home, name: str, url: str) -> dict[str, Any]:
    """Log in as the worker's role: with the URL's own password if it names that role, or else with the home's."""
    options, role, path = connection_options(url), role_of(home, name), home.store_password_file(name)
    if options.get("user") == role:
        return options
    try:
        return options | {"user": role, "password": path.read_text().strip()}
    except FileNotFoundError:
        advice = "run `bondgate deploy migrate-store` to move it there"
        raise DatabaseError(f"{path} is missing; if the store is not in PostgreSQL yet, {advice}") from None
    except (OSError, UnicodeError):
        raise DatabaseError(f"{path} cannot be read") from None


def set_up(more: dict[str, str] | None = None) -> str:
    """Return a statement that applies a session's settings. It raises `synchronous_commit`, and never lowers it."""
    settings = [f"set_config('{name}', '{value}', false)" for name, value in (_SETTINGS | (more or {})).items()]
    durable = "CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END"
    return f"SELECT {', '.join(settings)}, set_config('synchronous_commit', {durable}, false)"
