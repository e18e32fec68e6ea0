"""What each model session has read, and whether it is tainted."""

from bondgate_contracts.actions.queries import SessionState
from bondgate_contracts.audit import events
from bondgate_contracts.base import limits
from bondgate_contracts.bonds.lineage import Provenance
from bondgate_contracts.bonds.revocation import KEY_PREFIX
from bondgate_workers.storage.transaction import Transaction


async def record_read(transaction: Transaction, bond_id: str, served: events.Served, *, now: int) -> None:
    await transaction.run("INSERT OR IGNORE INTO sessions VALUES (?, ?)", served.session, now)
    await transaction.run("INSERT OR IGNORE INTO reads VALUES (?, ?)", served.session, bond_id)
    agent = "" if served.agent == served.gateway else served.agent  # The gateway's name means that none was given.
    await transaction.run("INSERT OR IGNORE INTO readers VALUES (?, ?)", served.session, agent)
    transaction.record(bond_id, served)


async def session_state(transaction: Transaction, session: str, as_of: int) -> SessionState:
    newest = await transaction.column(
        "SELECT bond_id FROM reads WHERE session = ? ORDER BY rowid DESC LIMIT ?", session, limits.PAGE_SIZE
    )
    (count,) = await transaction.row("SELECT COUNT(*) FROM reads WHERE session = ?", session)
    return SessionState(newest[::-1], count, as_of)


async def has_read(transaction: Transaction, session: str, agent: str) -> bool:
    return bool(await transaction.row("SELECT 1 FROM readers WHERE session = ? AND agent IN (?, '')", session, agent))


async def provenance(transaction: Transaction, session: str) -> Provenance:
    """Return the bonds that a session has read, with the keys and earlier bonds that those rest on.

    An edition of a document counts once, by its first bond, however many of its renewals were read.
    """
    read = await transaction.scan(
        "SELECT COALESCE(edition, bond_id), keys FROM reads JOIN bonds ON id = bond_id WHERE session = ?"
        " GROUP BY 1, 2 ORDER BY MIN(reads.rowid)",
        session,
    )
    origins = await transaction.scan(
        "SELECT DISTINCT origin FROM reads JOIN rests USING (bond_id) WHERE session = ?", session
    )
    keys = [KEY_PREFIX + key for listed in {row[1] for row in read} for key in listed.split()]
    return Provenance.of((row[0] for row in read), [*keys, *(row[0] for row in origins)])


async def tainted_by(transaction: Transaction, session: str) -> str | None:
    return next(iter(await transaction.column("SELECT bond_id FROM tainted WHERE session = ?", session)), None)
