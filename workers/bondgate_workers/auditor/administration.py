"""Record the changes of configuration that homes report."""

from typing import Final

from bondgate_contracts.administration.queries import ReportChanges
from bondgate_contracts.audit.administration import Administered
from bondgate_contracts.identity.trust import Participant
from bondgate_contracts.wire.rate_limit import RateLimiter
from bondgate_workers.auditor.tables import change_sets
from bondgate_workers.runtime.worker import Worker

# Any participant may report, so this bounds how fast one can grow the trail. A home sends the rest later.
_REPORTS_PER_SECOND: Final = 10


class ChangeRecorder:
    def __init__(self, auditor: Worker) -> None:
        self._auditor, self._limiter = auditor, RateLimiter(auditor.name, _REPORTS_PER_SECOND)

    async def record(self, query: ReportChanges, reporter: Participant) -> None:
        auditor, noted = self._auditor, query.change_set
        auditor.require_own_key()  # Otherwise the trail would refuse the event, and the change would be lost.
        self._limiter.take(reporter.name, now=auditor.clock())
        async with auditor.store.transaction() as transaction:
            if await change_sets.add(transaction, noted.id):
                fact = Administered(reporter.name, noted.at, noted.cause, noted.actor, noted.account, noted.changes)
                transaction.record(None, fact)
        await auditor.flush_outbox()
