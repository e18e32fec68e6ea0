"""Give a worker a role and a schema of its own, so that no worker can read or change another's store."""

import secrets
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier, Literal

from bondgate.home import Home
from bondgate.home.private_files import write_private
from bondgate.home.store_url import cause_of, connection_options
from bondgate_workers.storage.database import DatabaseError
from bondgate_workers.storage.postgres import login
from bondgate_workers.storage.postgres.copies import Server, connected, server_errors


def ensure_role(home: Home, name: str, url: str) -> None:
    """Create what is missing, with the URL's login. An existing role's password is never changed: others may use it."""
    role, options = login.role_of(home, name), connection_options(url)
    if is_new := options.get("user") != role and not home.store_password_file(name).exists():
        write_private(home.store_password_file(name), secrets.token_hex(32).encode())
    with server_errors(name):
        own = login.options_for(home, name, url)
        if not is_new and _is_set_up(own, role):
            return
        with _as_administrator(options, role) as server, server.transaction():
            try:
                _create(server, role, own.get("password", ""))
            except psycopg.errors.InsufficientPrivilege:
                need = "the URL's user needs CREATEROLE, and CREATE on the database"
                raise DatabaseError(f"the role and schema {role} cannot be created; {need}") from None


def _is_set_up(own: dict[str, Any], role: str) -> bool:
    with suppress(psycopg.OperationalError), connected(own) as server:
        return _has_schema(server, role)
    return False


def _as_administrator(options: dict[str, Any], role: str) -> Server:
    try:
        return connected(options)
    except psycopg.OperationalError as error:
        advice = f"; to create the role {role}, set PGUSER and PGPASSWORD" * ("user" not in options)
        raise DatabaseError(cause_of(error) + advice) from None


def _has_schema(server: Server, role: str) -> bool:
    if (encoding := server.info.parameter_status("server_encoding")) != "UTF8":
        raise DatabaseError(f"the database has the encoding {encoding}, and needs UTF8")
    return bool(server.execute("SELECT 1 FROM pg_namespace WHERE nspname = $1", [role]).fetchone())


def _create(server: Server, role: str, password: str) -> None:
    name = Identifier(role)
    if not server.execute("SELECT 1 FROM pg_roles WHERE rolname = $1", [role]).fetchone():
        # Only the hash is sent, since the server may log the statement.
        verifier = server.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256").decode()
        server.execute(SQL("CREATE ROLE {} LOGIN PASSWORD {}").format(name, Literal(verifier)))
        server.execute(SQL("GRANT {} TO CURRENT_USER").format(name))  # Only a member can give it a schema.
        server.execute(SQL("GRANT CONNECT ON DATABASE {} TO {}").format(Identifier(server.info.dbname), name))
    if not _has_schema(server, role):
        server.execute(SQL("CREATE SCHEMA {0} AUTHORIZATION {0}").format(name))
