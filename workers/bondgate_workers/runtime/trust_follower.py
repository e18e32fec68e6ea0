"""Keep a following home's worker at the version of trust and policies that the revocation status names (G13)."""

from typing import Final

from bondgate.bus.courier import ROUND_SECONDS, Courier
from bondgate.bus.retry import Deadline
from bondgate.home.trust_updates import following
from bondgate_contracts.base.errors import BondgateError
from bondgate_contracts.identity.trust import Role
from bondgate_workers.runtime.pace import Pace
from bondgate_workers.runtime.worker import Worker

# A follower that is up to date still says so this often, for a revocation worker whose store was restored.
_REPORT_SECONDS: Final = 10


class TrustFollower:
    def __init__(self, worker: Worker, courier: Courier, pace: Pace) -> None:
        self._worker, self._courier, self._pace = worker, courier, pace
        self._next_report = Deadline(0)

    async def follow(self) -> None:
        """Fetch an update at once when the status names one. Without a status, its signer's key may be the news."""
        worker, revocations = self._worker, self._worker.revocations
        if not following(worker.home):
            await self._pace.next_round()
            return
        is_behind = await revocations.announcements.until(revocations.trust_problem, ROUND_SECONDS)
        if not is_behind and self._next_report.left:
            return
        try:
            worker.require_own_key()
            await self._courier.follow()
            revocations.update_failure = None
            if worker.name != Role.REVOCATION:  # It hears no status, and so asks every round.
                self._next_report = Deadline(_REPORT_SECONDS)
        except BondgateError as error:
            revocations.update_failure = str(error)
            raise
        finally:
            worker.store.changes.notify()
        await revocations.announcements.until(lambda: not revocations.trust_problem(), ROUND_SECONDS)
