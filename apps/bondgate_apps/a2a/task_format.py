"""Present a task in A2A's types. Nothing here quotes an item, but an operator's comment may."""

from typing import Final

import msgspec
from a2a import types
from a2a.helpers import new_data_part
from google.protobuf.timestamp_pb2 import Timestamp

from bondgate_contracts.audit.status import State
from bondgate_contracts.audit.tasks import TaskState, TaskView
from bondgate_contracts.identity.trust import Role

STATES: Final = {
    TaskState.WORKING: types.TaskState.TASK_STATE_WORKING,
    TaskState.INPUT_REQUIRED: types.TaskState.TASK_STATE_INPUT_REQUIRED,
    TaskState.COMPLETED: types.TaskState.TASK_STATE_COMPLETED,
    TaskState.REJECTED: types.TaskState.TASK_STATE_REJECTED,
    TaskState.CANCELED: types.TaskState.TASK_STATE_CANCELED,
    TaskState.FAILED: types.TaskState.TASK_STATE_FAILED,
    TaskState.UNKNOWN: types.TaskState.TASK_STATE_UNSPECIFIED,
}


def task_of(view: TaskView, *, with_artifacts: bool = True) -> types.Task:
    """It has no history, since that would be a second copy of the text."""
    summary, details = view.summary, _details(view)
    message = types.Message(
        message_id=f"{view.status.bond_id}-{summary.state}-{view.status.state}",
        task_id=summary.id,
        context_id=view.turn.context,
        role=types.Role.ROLE_AGENT,
        parts=[types.Part(text=_explanation(view)), new_data_part(details)],
    )
    status = types.TaskStatus(
        state=STATES[summary.state], message=message, timestamp=Timestamp(seconds=summary.changed_at)
    )
    task = types.Task(id=summary.id, context_id=view.turn.context, status=status)
    task.metadata.update({"bondId": view.status.bond_id, "bondState": view.status.state.value})
    if with_artifacts and summary.state is TaskState.COMPLETED:
        task.artifacts.append(types.Artifact(artifact_id="receipt", name="Receipt", parts=[new_data_part(details)]))
    return task


def updates_for(task: types.Task) -> list[types.TaskArtifactUpdateEvent | types.TaskStatusUpdateEvent]:
    """Return the events that bring a subscriber up to this task. The status comes last, as it may end the stream."""
    return [
        *(
            types.TaskArtifactUpdateEvent(task_id=task.id, context_id=task.context_id, artifact=each, last_chunk=True)
            for each in task.artifacts
        ),
        types.TaskStatusUpdateEvent(
            task_id=task.id, context_id=task.context_id, status=task.status, metadata=task.metadata
        ),
    ]


def _details(view: TaskView) -> dict[str, object]:
    """A worker's own reason for waiting or failing can name its files, so a caller gets only the code."""
    status = view.status
    return {
        "bondId": status.bond_id,
        "state": status.state.value,
        "code": status.code and status.code.value,
        "amends": status.amends,
        "revokedWith": status.revoked_with,
        "expiresAt": status.expires_at,
        "items": msgspec.to_builtins(status.items),
    }


def _explanation(view: TaskView) -> str:
    status = view.status
    match view.summary.state:
        case TaskState.WORKING if status.waiting_on == Role.REVIEWER:
            return "It has not reached review yet. If sending it failed, send the same message again."
        case TaskState.WORKING:
            return "It waits for operators' review." if status.state is State.PENDING else "It is being released."
        case TaskState.INPUT_REQUIRED:
            comments = [
                f"Item {n} ({each.id}): {each.comment}" for n, each in enumerate(status.items, 1) if each.comment
            ]
            missing = ["Its comments cannot be read just now, or have been erased."]
            advice = "Send the whole revised proposal with this task's id."
            return "\n".join([f"An operator returned it: {status.reason}", *(comments or missing), advice])
        case TaskState.COMPLETED:
            kept = f"{sum(bool(each.kept) for each in status.items)} of {len(status.items)} items were released"
            amended = ", as operators amended them" if status.amends else ""
            return f"{kept}{amended}." + ("" if status.state is State.LIVE else f" The bond is now {status.state}.")
        case TaskState.CANCELED if status.state is State.REVOKED:
            return f"The bond was revoked: {status.reason}"
        case TaskState.CANCELED:
            return f"It was withdrawn: {status.reason}" if status.state is State.RETIRED else "You canceled it."
        case TaskState.REJECTED if status.state is State.REJECTED:
            return f"An operator rejected it: {status.reason}"
        case TaskState.UNKNOWN:
            return "Its records are in an archive that has been moved away."
    return f"It was not released: {status.code}."
