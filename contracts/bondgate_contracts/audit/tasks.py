"""Tasks: views of the bonds that one agent has proposed through a service. They hold no text."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec.structs import replace

from bondgate_contracts.audit import events
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.base.encoding import BondId, Count, Record, Seconds
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.bonds.turns import ContextId, Turn
from bondgate_contracts.identity.trust import Label, Role
from bondgate_contracts.wire.requests import Page, Query


class TaskState(StrEnum):
    """A2A's states, as version 0.3 spells them."""

    WORKING = "working"
    INPUT_REQUIRED = "input-required"
    COMPLETED = "completed"
    REJECTED = "rejected"
    CANCELED = "canceled"
    FAILED = "failed"
    UNKNOWN = "unknown"

    @property
    def is_open(self) -> bool:
        return self in (TaskState.WORKING, TaskState.INPUT_REQUIRED)


class TaskSummary(Record, frozen=True):
    id: BondId
    number: Count
    """Tasks are numbered in the order in which they were made."""
    state: TaskState
    changed_at: Seconds


class TaskView(Record, frozen=True):
    """`turn` is the newest. `status` is that of its bond, or of that bond's last amendment."""

    summary: TaskSummary
    turn: Turn
    status: BondStatus


class GetTask(Query[TaskView | None], frozen=True):
    """Find an agent's task by the `message` of any of its turns."""

    askers = frozenset({Role.SERVICE})

    agent: Label
    message: BondId


class ListTasks(Query[Page[TaskSummary]], frozen=True):
    askers = frozenset({Role.SERVICE})

    agent: Label
    context: ContextId | None
    after: Count


class CancelTask(Query[None], frozen=True):
    """Take no more turns, unless one after `turn` has come meanwhile. The service ends that turn's bond first."""

    askers = frozenset({Role.SERVICE})

    turn: Turn


def as_revoked(status: BondStatus) -> BondStatus:
    """For a bond that is in the revocation log, whose event the trail lacks. A rejection's veto is in that log too."""
    if status.state in (State.REVOKED, State.REJECTED):
        return status
    return replace(status, state=State.REVOKED, code=Reason.REVOKED, reason="it is in the revocation log")


def task_state(status: BondStatus, steps: Sequence[Event], *, is_canceled: bool) -> TaskState:
    """A completed task stays so when its lease ends, and becomes canceled when its bond is revoked."""
    if is_canceled or status.state is State.REVOKED:
        return TaskState.CANCELED
    if status.state is State.ARCHIVED:
        return TaskState.UNKNOWN
    if status.state in (State.PENDING, State.RELEASING, State.AMENDED):
        return TaskState.WORKING
    if status.state is State.REJECTED:
        return TaskState.INPUT_REQUIRED if status.has_comments else TaskState.REJECTED
    if any(isinstance(each.fact, events.Admitted) for each in steps):
        return TaskState.COMPLETED
    if status.state is State.RETIRED:
        return TaskState.CANCELED
    return TaskState.REJECTED if status.code in (Reason.NOTHING_KEPT, Reason.POLICY_REJECTED) else TaskState.FAILED


def changed_at(status: BondStatus, steps: Sequence[Event], *, now: int, epoch: int = 0) -> int:
    """Return the time of the bond's last step, or of the deadline or the restore that has ended it."""
    times = [*(each.at for each in steps), *([epoch] if status.state is State.EXPIRED else [])]
    if status.code in (Reason.EXPIRED, Reason.REVIEW_EXPIRED):
        deadlines = [deadline for each in steps if (deadline := events.deadline_in(each.fact))]
        times += [deadline for deadline in deadlines[-1:] if deadline <= now]
    return max(times, default=0)
