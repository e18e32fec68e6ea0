"""Follow the turns that services report, and answer queries about tasks."""

from typing import Final

from bondgate_contracts.audit.events import Event, TaskCanceled
from bondgate_contracts.audit.tasks import (
    CancelTask,
    GetTask,
    ListTasks,
    TaskSummary,
    TaskView,
    as_revoked,
    changed_at,
    task_state,
)
from bondgate_contracts.bonds.candidate import Manifest, Origin
from bondgate_contracts.bonds.turns import Turn
from bondgate_contracts.identity.signatures import unverified
from bondgate_contracts.identity.trust import Participant
from bondgate_contracts.wire.requests import Page
from bondgate_workers.auditor.statuses import Statuses
from bondgate_workers.auditor.tables import tasks
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers
from bondgate_workers.storage.transaction import Transaction

_TASKS_PER_PAGE: Final = 50


async def take_turn(transaction: Transaction, service: str, turn: Turn, bond_id: str) -> None:
    """Of two turns with one message or one number, the first counts. The sender sees which before it sends any text."""
    if await tasks.find(transaction, service, turn.message):
        return
    if turn.number == 1 and turn.task == turn.message:
        await tasks.add(transaction, service, turn, bond_id)
    elif (task := await tasks.find(transaction, service, turn.task)) and not task.canceled_at:
        last = task.turn
        if (turn.agent, turn.task, turn.context, turn.number) == (last.agent, last.task, last.context, last.number + 1):
            await tasks.advance(transaction, service, task.number, turn, bond_id)


async def follow_amendment(transaction: Transaction, origin: Origin) -> None:
    """The renewal of an amended document names the original too, and is no amendment."""
    manifest = origin.manifest and unverified(origin.manifest, Manifest)
    if manifest and manifest.amends and not manifest.renews:
        await tasks.follow_amendment(transaction, manifest.amends.bond_id, origin.bond_id)


class TaskHandlers:
    """An auditor that is behind answers nothing, since it could call a recalled task completed."""

    def __init__(self, auditor: StreamWorker[Event], statuses: Statuses) -> None:
        self._auditor, self._statuses = auditor, statuses

    def handlers(self) -> Handlers:
        return {GetTask: self.get, ListTasks: self.list, CancelTask: self.cancel}

    async def get(self, query: GetTask, service: Participant) -> TaskView | None:
        await self._auditor.require_drained()
        async with self._auditor.store.transaction() as transaction:
            task = await tasks.find(transaction, service.name, query.message)
        return await self._view(task) if task and task.turn.agent == query.agent else None

    async def list(self, query: ListTasks, service: Participant) -> Page[TaskSummary]:
        await self._auditor.require_drained()
        async with self._auditor.store.transaction() as transaction:
            found = await tasks.page(
                transaction, service.name, query.agent, query.context, query.after, _TASKS_PER_PAGE
            )
        rows = [view.summary for each in found if (view := await self._view(each))]
        return Page.of(rows, [each.number for each in found], query.after, _TASKS_PER_PAGE)

    async def cancel(self, query: CancelTask, service: Participant) -> None:
        async with self._auditor.store.transaction() as transaction:
            task = await tasks.find(transaction, service.name, query.turn.task)
            if task and task.turn == query.turn and not task.canceled_at:
                await tasks.cancel(transaction, task.number, now=self._auditor.now())
                transaction.record(task.bond_id, TaskCanceled(task.turn.agent, task.turn.task))
        await self._auditor.flush_outbox()

    async def _view(self, task: tasks.StoredTask) -> TaskView | None:
        """Return None only for a task that has just been pruned."""
        if (found := await self._statuses.listed(task.bond_id)) is None:
            return None
        status, now, log = found.status, self._auditor.now(), self._auditor.revocations.log
        at = max(changed_at(status, found.steps, now=now, epoch=log.epoch), task.canceled_at)
        if task.bond_id in log.targets and (status := as_revoked(status)) is not found.status:
            at = now  # Its time is not known, and a caller that asks for recent changes must not miss it.
        state = task_state(status, found.steps, is_canceled=bool(task.canceled_at))
        return TaskView(TaskSummary(task.turn.task, task.number, state, at), task.turn, status)
