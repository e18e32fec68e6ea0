"""A store of bare envelopes in Parabiont's own SQLite format, so that either program can open it.

Parabiont's table `bonds` is unchanged. Signatures and reads, which it lacks, are in extra tables.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Final

import msgspec

from bondgate.calls.caller import bond_prefix
from bondgate.home.private_files import write_private
from bondgate.text.suggestions import unknown_bond
from bondgate_contracts.base.encoding import decode
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.base.ids import BOND_ID_LENGTH, only_match
from bondgate_contracts.base.limits import PAGE_SIZE
from bondgate_contracts.bonds.capsule import Capsule, Envelope, verify_envelope
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.queries import Context, LiveBond
from bondgate_contracts.bonds.read_rules import (
    bond_revoked,
    context_of,
    count_fitting,
    lease_ended,
    page_of,
    place_of,
    require_untainted,
)
from bondgate_contracts.wire.requests import Page

_VERSION: Final = 1
_PARABIONT_TABLE: Final = """
CREATE TABLE bonds (id TEXT PRIMARY KEY, expires INTEGER, revoked INTEGER NOT NULL DEFAULT 0, capsule TEXT NOT NULL)
"""
_BONDGATE_TABLES: Final = (
    "CREATE TABLE bondgate_signatures (id TEXT PRIMARY KEY, signature TEXT NOT NULL, issuer BLOB NOT NULL)",
    "CREATE TABLE bondgate_reads (session TEXT NOT NULL, bond_id TEXT NOT NULL, agent TEXT NOT NULL, at INTEGER)",
    "CREATE INDEX bondgate_sessions ON bondgate_reads (session)",
    f"PRAGMA user_version = {_VERSION}",
)


class EnvelopeStore:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self._path = path.absolute()
        if create and not path.exists():
            with suppress(OSError):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private(path, b"")
            with closing(sqlite3.connect(path)) as db:
                db.execute(_PARABIONT_TABLE)
        with self.transaction():
            pass

    def add(self, envelope: Envelope, issuer: bytes) -> None:
        capsule = envelope.capsule
        with self.transaction() as db:
            if known := db.execute("SELECT revoked FROM bonds WHERE id = ?", [capsule.bond_id]).fetchone():
                raise Refused(Reason.REVOKED if known[0] else Reason.REPLAYED, "the store has seen this bond before")
            text = msgspec.json.encode(capsule).decode()
            db.execute(
                "INSERT INTO bonds (id, expires, capsule) VALUES (?, ?, ?)", [capsule.bond_id, capsule.expires_at, text]
            )
            db.execute(
                "REPLACE INTO bondgate_signatures VALUES (?, ?, ?)", [capsule.bond_id, envelope.signature, issuer]
            )

    def revoke(self, bond: str, *, force: bool = False) -> str:
        """With `force`, a whole id that the store has not seen is barred in advance."""
        prefix = bond_prefix(bond)
        with self.transaction() as db:
            bond_id = prefix if force and len(prefix) == BOND_ID_LENGTH else _find(db, prefix)
            if bond_id is None:
                newest = db.execute("SELECT id FROM bonds ORDER BY rowid DESC LIMIT ?", [PAGE_SIZE])
                raise unknown_bond(prefix, (row[0] for row in newest))
            db.execute("INSERT OR IGNORE INTO bonds (id, expires, capsule) VALUES (?, 0, '{}')", [bond_id])
            db.execute("UPDATE bonds SET revoked = 1, capsule = '{}' WHERE id = ?", [bond_id])
        return bond_id

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Open the existing file, and first erase the text of expired bonds that Bondgate stored."""
        try:
            with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True)) as db:
                db.execute("PRAGMA secure_delete = ON")
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    self._prepare(db)
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    yield db
        except sqlite3.Error as error:
            cause = str(error).partition(" with text")[0] if self._path.exists() else "there is no such file"
            raise Unavailable("store", f"{self._path} cannot be used: {cause}", Reason.STORE_INVALID) from None

    def _prepare(self, db: sqlite3.Connection) -> None:
        db.execute("SELECT id, expires, revoked, capsule FROM bonds LIMIT 0")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > _VERSION:
            raise sqlite3.DatabaseError(f"it has the schema version {version}; upgrade Bondgate")
        for statement in _BONDGATE_TABLES if version == 0 else ():
            db.execute(statement)
        db.execute(
            "UPDATE bonds SET capsule = '{}' WHERE expires <= ? AND capsule != '{}'"
            " AND id IN (SELECT id FROM bondgate_signatures)",
            [time.time()],
        )


class EnvelopeReader:
    """Reads as a gateway does. Without `issuer`, each bond is checked against the key that `serve` stored with it."""

    def __init__(self, store: EnvelopeStore, policy: Callable[[], Policy], issuer: bytes | None) -> None:
        self._store, self._policy, self._issuer = store, policy, issuer

    async def bonds(self, *, agent: str | None = None, session: str | None = None) -> list[LiveBond]:
        live, policy = [], self._policy()
        with self._store.transaction() as db:
            require_untainted(_tainted_by(db, session))
            rows = db.execute("SELECT id FROM bonds WHERE NOT revoked AND expires > ? ORDER BY rowid", [time.time()])
            for (bond_id,) in rows.fetchall():
                with suppress(BondgateError):
                    capsule = self._verified(db, bond_id, policy)
                    live.append(LiveBond(bond_id, capsule.purpose, capsule.expires_at, len(capsule.state), False))
        return live

    async def bonds_page(
        self, after: int = 0, *, limit: int, max_chars: int, agent: str | None = None, session: str | None = None
    ) -> Page[LiveBond]:
        rest = (await self.bonds(agent=agent, session=session))[after:]
        rows = rest[: min(limit, count_fitting(rest, max_chars))]
        return Page(rows, after + len(rows), more=len(rows) < len(rest))

    async def read(
        self,
        bond: str | None = None,
        *,
        title: str | None = None,
        cursor: str | None = None,
        max_chars: int | None = None,
        agent: str | None = None,
        session: str | None = None,
    ) -> Context:
        bond, start = place_of(cursor) if cursor is not None else (bond, 0)
        if title is not None or bond is None:
            raise Refused(Reason.UNKNOWN_BOND, "an envelope has no title; give a bond's id")
        policy = self._policy()
        with self._store.transaction() as db:
            if (bond_id := _find(db, prefix := bond_prefix(bond))) is None:
                raise unknown_bond(prefix, known=())  # A suggestion would tell a model of ended bonds.
            capsule = self._verified(db, bond_id, policy)
            require_untainted(_tainted_by(db, session))
            context = page_of(context_of(capsule, policy, operator_evidence=False), start, max_chars)
            db.execute("INSERT INTO bondgate_reads VALUES (?, ?, ?, ?)", [session, bond_id, agent, int(time.time())])
        return context

    def _verified(self, db: sqlite3.Connection, bond_id: str, policy: Policy) -> Capsule:
        revoked, expires, text, signature, issuer = db.execute(
            "SELECT revoked, CAST(expires AS INTEGER), CAST(capsule AS BLOB), CAST(signature AS TEXT),"
            " CAST(issuer AS BLOB) FROM bonds LEFT JOIN bondgate_signatures USING (id) WHERE id = ?",
            [bond_id],
        ).fetchone()
        if revoked:
            raise bond_revoked()
        if (expires or 0) <= time.time():
            raise lease_ended()
        if signature is None:
            raise Refused(
                Reason.BAD_SIGNATURE, "Parabiont stored this bond without its signature; pack and send it anew"
            )
        try:
            envelope = Envelope(decode(text, Capsule, Reason.BAD_SIGNATURE), signature)
            if envelope.capsule.bond_id != bond_id:
                raise Refused(Reason.BAD_SIGNATURE, "it is another bond's")
            verify_envelope(envelope, [self._issuer or issuer], policy.audience, [policy], now=int(time.time()))
        except Refused as refusal:
            if refusal.reason is not Reason.BAD_SIGNATURE:
                raise
            raise Unavailable("store", f"the stored bond does not verify: {refusal}", Reason.STORE_INVALID) from None
        return envelope.capsule


def _find(db: sqlite3.Connection, prefix: str) -> str | None:
    rows = db.execute("SELECT id FROM bonds WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2", [prefix])
    return only_match(prefix, [str(row[0]) for row in rows])


def _tainted_by(db: sqlite3.Connection, session: str | None) -> str | None:
    row = db.execute(
        "SELECT id FROM bondgate_reads JOIN bonds ON id = bond_id WHERE session = ? AND revoked", [session]
    ).fetchone()
    return str(row[0]) if row else None
