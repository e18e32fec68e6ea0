"""Bearer tokens for MCP and A2A. The home stores one file per token, named by its hash, and never the token."""

import secrets
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from bondgate.home import Home
from bondgate.home.edits import locked_for_change
from bondgate.home.private_files import write_private
from bondgate.home.records import DamagedRecord, load_record
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.base.encoding import Record, sha256
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.queries import ModelSession
from bondgate_policies.system.files import files_in


class Token(Record, frozen=True):
    """A token's record. `server` is the participant whose server accepts it."""

    id: str
    server: str
    agent: str
    session: str
    issued_at: int


def issue(home: Home, server: str, session: ModelSession) -> tuple[str, Token]:
    home.participant(server).require_speaks_for(session.agent)
    secret = "bgt_" + secrets.token_urlsafe(32)
    path = _file_of(home, secret)
    token = Token(path.stem[:12], server, session.agent, session.id, int(time.time()))
    with locked_for_change(home, server):
        home.tokens_folder.mkdir(mode=0o700, exist_ok=True)
        write_private(path, msgspec.json.encode(token))
    return secret, token


def secret_in(authorization: str) -> str:
    """Return the bearer token of an Authorization header. Any other header gives an empty one, which is never valid."""
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def look_up(home: Home, secret: str) -> Token | None:
    """Read the token's file on every request, so that revoking it takes effect at once."""
    return load(_file_of(home, secret))


def issued(home: Home) -> list[Token]:
    return sorted(_by_file(home).values(), key=lambda token: token.issued_at)


def revoke(home: Home, token_id: str) -> None:
    """The files' names give the ids, so that a token can be revoked whichever of them can be read."""
    home.require_exists()
    files = {path.stem[:12]: path for path in files_in(home.tokens_folder, "*.json")}
    if token_id not in files:
        raise Refused(Reason.NOT_FOUND, f"no token has that id; {did_you_mean(token_id, files)}")
    with locked_for_change(home):
        files[token_id].unlink(missing_ok=True)


def _file_of(home: Home, secret: str) -> Path:
    return home.tokens_folder / f"{sha256(secret.encode())}.json"


def _by_file(home: Home) -> dict[Path, Token]:
    home.require_exists()
    found = {}
    for path in files_in(home.tokens_folder, "*.json"):
        with suppress(DamagedRecord):  # That is no valid token. One that cannot be read just now may be.
            if token := load_record(path, Token):
                found[path] = token
    return found


def load(path: Path) -> Token | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Token)
    except (OSError, ValueError):
        return None
