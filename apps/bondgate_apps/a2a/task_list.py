"""Choose a page of a caller's tasks, newest change first."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from a2a.types import ListTasksRequest
from a2a.utils.errors import InvalidParamsError
from a2a.utils.task import validate_history_length, validate_page_size

from bondgate_apps.a2a.task_format import STATES
from bondgate_contracts.audit.tasks import TaskSummary

_PAGE_SIZE: Final = 50


class TaskPage(NamedTuple):
    ids: list[str]
    next_token: str
    size: int
    total: int


def page_of(tasks: Sequence[TaskSummary], asked: ListTasksRequest) -> TaskPage:
    """A token is a place in the order, so a task that changes meanwhile shifts no other."""
    validate_history_length(asked)
    validate_page_size(size := asked.page_size if asked.HasField("page_size") else _PAGE_SIZE)
    since = asked.status_timestamp_after.seconds
    matching = [each for each in tasks if each.changed_at >= since and asked.status in (0, STATES[each.state])]
    start = _place_in(asked.page_token) if asked.page_token else None
    rest = sorted((each for each in matching if start is None or _place(each) < start), key=_place, reverse=True)
    next_token = "{}.{}".format(*_place(rest[size - 1])) if len(rest) > size else ""
    return TaskPage([each.id for each in rest[:size]], next_token, size, len(matching))


def _place(task: TaskSummary) -> tuple[int, int]:
    return task.changed_at, task.number


def _place_in(token: str) -> tuple[int, int]:
    try:
        changed_at, number = map(int, token.split("."))
    except ValueError:
        raise InvalidParamsError(message="that is not a pageToken; give the nextPageToken of the page before") from None
    return changed_at, number
