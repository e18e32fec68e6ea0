"""Read a PostgreSQL URL. It can hold a password, so no message here quotes it."""

import os
from importlib.util import find_spec
from typing import Any, Final
from urllib.parse import unquote

from bondgate.home.addresses import is_loopback
from bondgate_contracts.base.errors import Reason, Refused

SCHEMES: Final = ("postgresql://", "postgres://")
_LOGIN: Final = ("user", "password", "sslpassword")
# A server that has gone silent is given up on in about ten seconds.
_DEFAULTS: Final = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "keepalives_count": 5,
    "tcp_user_timeout": 10_000,
    "target_session_attrs": "read-write",
}


def require_driver() -> None:
    if not find_spec("psycopg"):
        raise Refused(Reason.INVALID_HOME, "PostgreSQL needs the extra `postgres`: pip install '.[postgres]'")


def connection_options(url: str) -> dict[str, Any]:
    """Return libpq's options. Off loopback, the server's certificate is verified unless the URL has an `sslmode`."""
    require_driver()
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    advice = "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any @ / ? % or space in a part"
    malformed = Refused(Reason.INVALID_INPUT, f"the PostgreSQL URL is malformed; {advice}")
    try:
        options: dict[str, Any] = conninfo_to_dict(url)
    except (ProgrammingError, UnicodeError):
        raise malformed from None
    # After a null, or an unencoded @ or /, libpq takes a part of the password for another part, and would quote it.
    is_misread = "\0" in url or any("@" in options.get(part, "") for part in ("host", "port", "dbname"))
    if is_misread or not url.startswith(SCHEMES):
        raise malformed
    verified = {} if _is_local(options) else {"sslmode": "verify-full"}
    return _DEFAULTS | verified | options | {"client_encoding": "UTF8"}


def _is_local(options: dict[str, Any]) -> bool:
    """libpq takes what the URL leaves out from the environment, or from a service file, which could name any host."""
    host, address, service = (
        options.get(name) or os.environ.get(f"PG{name.upper()}", "") for name in ("host", "hostaddr", "service")
    )
    hosts = f"{host},{address}".split(",")
    return not service and all(not each or each.startswith("/") or is_loopback(each) for each in hosts)


def without_login(url: str) -> str:
    """Return the URL with no user and no password."""
    scheme, _, rest = url.partition("://")
    place, _, query = rest.split("@", 1)[-1].partition("?") if "@" in rest.partition("/")[0] else rest.partition("?")
    kept = "&".join(each for each in query.split("&") if unquote(each.partition("=")[0]).strip() not in _LOGIN)
    return f"{scheme}://{place}" + f"?{kept}" * bool(kept)


def cause_of(error: Exception) -> str:
    """Describe a psycopg error in one line. The server's text for a bad value would quote the value."""
    if str(getattr(error, "sqlstate", "")).startswith(("22", "23")):
        return f"PostgreSQL refused a value ({type(error).__name__})"
    return " ".join(str(error).strip().partition("\n")[0].split())
