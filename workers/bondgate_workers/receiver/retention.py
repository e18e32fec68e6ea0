"""Decide when a receiver's bonds are pruned and its sessions are closed."""

from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.read_rules import FRESH_SESSION
from bondgate_workers.receiver.tables import retention
from bondgate_workers.runtime.retention import BONDS_PER_STEP, DAY_SECONDS
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction


async def prune(receiver: Worker, ended_before: int) -> bool:
    if receiver.home.settings.history_days is None:
        return False
    now, (idle, lag) = receiver.confirmed_now(), _idle_seconds(receiver)
    async with receiver.store.transaction() as transaction:
        more_sessions = await retention.close_idle_sessions(transaction, now - idle - lag, BONDS_PER_STEP)
        return await retention.prune_bonds(transaction, ended_before, BONDS_PER_STEP, now=now) or more_sessions


async def keep_open(receiver: Worker, transaction: Transaction, session: str) -> None:
    """Note that a session is in use. Refuse a closed one: its reads are gone, so a recall could not reach it."""
    if await retention.is_closed(transaction, session):
        raise Refused(
            Reason.SESSION_TAINTED,
            f"this model session was closed after session_idle_days without use; {FRESH_SESSION}",
        )
    await retention.note_use(transaction, session, now=receiver.now(), within=_idle_seconds(receiver)[1])


def _idle_seconds(receiver: Worker) -> tuple[float, float]:
    """Return how long a session may be idle, and by how much its recorded time of use may lag."""
    idle = receiver.home.settings.session_idle_days * DAY_SECONDS
    return idle, idle / 100
