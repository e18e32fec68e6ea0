"""One agent's tasks at a service: propose items as a turn, follow the task, and cancel it."""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Final

from msgspec.structs import replace

from bondgate.bus.retry import Deadline, is_unavailable, poll, retry
from bondgate.calls.lineage import Derivation
from bondgate.calls.recall import RecallCalls
from bondgate.calls.service import checked_proposal, send_candidate
from bondgate.calls.status import get_status, with_comments
from bondgate_contracts.audit.events import Event, Submitted
from bondgate_contracts.audit.status import State
from bondgate_contracts.audit.tasks import CancelTask, GetTask, ListTasks, TaskState, TaskSummary, TaskView
from bondgate_contracts.base.encoding import canonical, validated
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.base.limits import LONG_POLL_SECONDS_MAX
from bondgate_contracts.bonds.candidate import Candidate, propose
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.turns import Turn
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.requests import ANSWER_SECONDS

_RECORD_SECONDS: Final = 5
_REPORT_SECONDS: Final = 2


class Tasks:
    """`session` is the agent's model session, whose reads become the sources of what it proposes (G10)."""

    def __init__(self, service: RecallCalls, agent: str, session: str | None = None) -> None:
        self._service, self._agent, self._session = service, agent, session

    async def get(self, task_id: str) -> TaskView:
        """Another agent's task is not found either."""
        view = None
        with suppress(ValueError):
            view = await self._find(str(uuid.UUID(task_id)))
        if view is None or view.summary.id != task_id:
            raise Refused(Reason.NOT_FOUND, "there is no such task")
        return view

    async def with_comments(self, view: TaskView) -> TaskView:
        return replace(view, status=await with_comments(self._service, view.status))

    async def summaries(self, context: str | None) -> list[TaskSummary]:
        return [row async for row in self._service._rows(Role.AUDITOR, lambda n: ListTasks(self._agent, context, n))]

    async def after_a_while(self, view: TaskView, seconds: float) -> TaskView:
        """Return a working task again, as soon as its bond has settled or the time is up."""
        await get_status(self._service, view.status.bond_id, min(seconds, LONG_POLL_SECONDS_MAX))
        return await self.get(view.summary.id)

    async def propose(
        self,
        message_id: str,
        items: Sequence[Item],
        policy: Policy,
        note: str,
        *,
        task: str | None,
        context: str | None,
    ) -> TaskView:
        """Start a task, or answer one that was returned with comments. A message counts once, whatever it holds.

        The turn is on record before any text is sent, so there is no bond that the agent's tasks do not show.
        """
        service = self._service
        key = str(
            uuid.UUID(
                bytes=service._identity.derive_lasting("task", canonical([self._agent, message_id]))[:16], version=4
            )
        )
        candidate = propose(service._identity, policy.policy_id, checked_proposal(items, policy, note), note, key)
        view = await self._find(key)
        if view and not _lacks_candidate(view, candidate):
            return view
        derivation = await Derivation.of(service, (), self._agent, self._session)
        view = view or await self._record(await self._next_turn(key, task, context), candidate)
        if _lacks_candidate(view, candidate):
            await send_candidate(service, candidate, derivation)
            view = await self._once_in_review(view, candidate)
        return view

    async def cancel(self, task_id: str) -> TaskView:
        """The bond is retired: a revocation would also end the standing approvals that other agents rely on.

        Canceling again changes nothing.
        """
        while (view := await self.get(task_id)).summary.state.is_open:
            if view.summary.state is TaskState.WORKING:
                await self._service.retire(view.status.bond_id, reason="its proposer canceled the task")
                if (await self.get(task_id)).status.bond_id != view.status.bond_id:
                    continue  # An operator has amended it meanwhile.
            await self._service._ask(Role.AUDITOR, CancelTask(view.turn))
        if view.summary.state is not TaskState.CANCELED:
            raise Refused(Reason.ALREADY_DECIDED, f"the task is already {view.summary.state}")
        return view

    async def _find(self, message: str) -> TaskView | None:
        async def ask() -> TaskView | None:
            return await self._service._ask(Role.AUDITOR, GetTask(self._agent, message), ANSWER_SECONDS)

        return await retry(ask, Deadline(_RECORD_SECONDS).pauses(), is_unavailable)

    async def _once_in_review(self, view: TaskView, candidate: Candidate) -> TaskView:
        """Wait a moment for the reviewer's report, which has the items' ids. The task is made, with or without it."""
        with suppress(Unavailable):
            found = await poll(
                lambda: self._find(view.turn.message),
                Deadline(_REPORT_SECONDS).pauses(),
                lambda now: now is None or not _lacks_candidate(now, candidate),
            )
            return found or view
        return view

    async def _next_turn(self, key: str, task: str | None, context: str | None) -> Turn:
        if task is None:
            try:
                return validated(Turn(self._agent, key, context or str(uuid.uuid4()), 1, key), Turn)
            except Refused:
                rule = "1 to 64 letters, digits or any of _ . : / @ -"
                raise Refused(Reason.INVALID_INPUT, f"a context's id has {rule}") from None
        view = await self.get(task)
        if context not in (None, view.turn.context):
            raise Refused(Reason.INVALID_INPUT, "the task belongs to another context")
        if view.summary.state is not TaskState.INPUT_REQUIRED:
            raise _takes_no_message(view)
        return replace(view.turn, number=view.turn.number + 1, message=key)

    async def _record(self, turn: Turn, candidate: Candidate) -> TaskView:
        service, bond_id = self._service, candidate.about
        await service._bus.send(
            Event(service.name, bond_id, 1, int(time.time()), bond_id, Submitted(candidate.manifest, turn))
        )
        if view := await poll(lambda: self._find(turn.message), Deadline(1).pauses(), bool):
            return view
        cause = "another answer or a cancellation came first, or its task has been pruned"
        raise Refused(Reason.ALREADY_DECIDED, f"this message is used up, since {cause}; give it a new id")


def _lacks_candidate(view: TaskView, candidate: Candidate) -> bool:
    """Return whether this is the turn's candidate, and the reviewer has not reported it. It may be sent twice."""
    status = view.status
    is_awaited = status.state is State.PENDING and status.waiting_on != Role.OPERATOR
    return status.bond_id == candidate.about and view.summary.state is TaskState.WORKING and is_awaited


def _takes_no_message(view: TaskView) -> Refused:
    rule = "it takes another message only when it is input-required"
    return Refused(Reason.ALREADY_DECIDED, f"the task is {view.summary.state}, and {rule}")
