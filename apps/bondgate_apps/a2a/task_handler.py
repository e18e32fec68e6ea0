"""A2A's methods for tasks. The caller is the agent that its bearer token names."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Final

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.utils import errors
from a2a.utils.task import validate_history_length

from bondgate.bus.retry import Deadline
from bondgate.calls.item_ids import with_private_ids
from bondgate.calls.tasks import Tasks
from bondgate.gate import Gate
from bondgate.text.documents import Defaults
from bondgate_apps.a2a.endpoint import BaseHandler, require_complete
from bondgate_apps.a2a.parts import items_of, note_of
from bondgate_apps.a2a.task_format import task_of, updates_for
from bondgate_apps.a2a.task_list import page_of
from bondgate_apps.shared import tokens
from bondgate_contracts.audit.tasks import TaskState, TaskView
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_workers.support.logs import log, log_bug

_PAUSE_SECONDS: Final = 1


class TaskHandler(BaseHandler):
    """It takes the tokens of `issuer`: the service itself, or a gateway, whose tokens' sessions may have read."""

    def __init__(self, service: Gate, issuer: str, policy_id: str, wait: float) -> None:
        self._service, self._issuer, self._policy_id, self._wait = service, issuer, policy_id, wait
        self._waiting = Counter[str]()
        self._listing = defaultdict[str, asyncio.Lock](asyncio.Lock)
        """A list is slow, so each agent gets one at a time."""

    def token_in(self, authorization: str) -> tokens.Token | None:
        found = tokens.look_up(self._service.home, tokens.secret_in(authorization))
        return found if found and found.server == self._issuer and self._vouches_for(found.agent) else None

    def _vouches_for(self, agent: str) -> bool:
        """A gateway's key is not used here, so nothing else would notice that it has been removed or revoked."""
        with suppress(Refused):
            issuer, trust = self._service.home.participant(self._issuer), self._service.home.trust()
            issuer.require_speaks_for(agent)
            return any(key in trust.keys for key in issuer.key_ids)
        return False

    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        """A review can take days, so even a blocking call returns the working task in the end."""
        with _as_a2a_errors():
            view = await self._propose(params, context)
            deadline = Deadline(0 if params.configuration.return_immediately else self._wait)
            try:
                with suppress(Unavailable), self._counted(context):  # The task is made, whatever happens now.
                    while view.summary.state is TaskState.WORKING and deadline.left:
                        view = await self._tasks(context).after_a_while(view, deadline.left)
            except asyncio.CancelledError:  # The server is stopping, and the caller still needs its task's id.
                return task_of(view)
            return await self._presented(view, context)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors(), self._counted(context):
            view = await self._propose(params, context)
            yield await self._presented(view, context)
            if view.summary.state is TaskState.WORKING:
                async with aclosing(self._updates(view, context)) as updates:
                    async for each in updates:
                        yield each

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors(), self._counted(context):
            view = await self._tasks(context).get(params.id)
            if not view.summary.state.is_open:
                raise Refused(Reason.ALREADY_DECIDED, f"the task is {view.summary.state}; get it instead")
            yield await self._presented(view, context)
            async with aclosing(self._updates(view, context)) as updates:
                async for each in updates:
                    yield each

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        validate_history_length(params)
        with _as_a2a_errors():
            return await self._presented(await self._tasks(context).get(params.id), context)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with _as_a2a_errors(decided=errors.TaskNotCancelableError):
            return await self._presented(await self._tasks(context).cancel(params.id), context)

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        with _as_a2a_errors():
            tasks, shown = self._tasks(context), []
            async with self._listing[self._token(context).agent]:
                page = page_of(await tasks.summaries(params.context_id or None), params)
                for task_id in page.ids:
                    with suppress(Refused):  # It has just been pruned.
                        view = await tasks.with_comments(await tasks.get(task_id))
                        shown.append(task_of(view, with_artifacts=params.include_artifacts))
        return types.ListTasksResponse(
            tasks=shown, next_page_token=page.next_token, page_size=page.size, total_size=page.total
        )

    async def _propose(self, params: types.SendMessageRequest, context: ServerCallContext) -> TaskView:
        require_complete(message := params.message)
        validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        tasks, policy = self._tasks(context), self._service.home.policy(self._policy_id)
        items = await asyncio.to_thread(items_of, message, policy, defaults := Defaults.of(policy))
        items = await with_private_ids(self._service, items, defaults.derived_ids, policy.policy_id)
        note, task_id, context_id = note_of(message, self._token(context).agent), message.task_id, message.context_id
        return await tasks.propose(
            message.message_id, items, policy, note, task=task_id or None, context=context_id or None
        )

    async def _updates(self, view: TaskView, context: ServerCallContext) -> AsyncGenerator[Event]:
        """Yield each change, through any outage, until one leaves the task in another state than working."""
        while True:
            last, tasks = view, self._tasks(context)
            try:
                if view.summary.state is TaskState.WORKING:
                    view = await tasks.after_a_while(view, limits.LONG_POLL_SECONDS_MAX)
                else:
                    await asyncio.sleep(_PAUSE_SECONDS)
                    view = await tasks.get(view.summary.id)
            except Unavailable:
                await asyncio.sleep(_PAUSE_SECONDS)
            if _stage(view) != _stage(last):
                for each in updates_for(await self._presented(view, context)):
                    yield each
                if view.summary.state is not TaskState.WORKING:
                    return

    async def _presented(self, view: TaskView, context: ServerCallContext) -> types.Task:
        return task_of(await self._tasks(context).with_comments(view))

    def _token(self, context: ServerCallContext) -> tokens.Token:
        """Look it up on each use, so that revoking it also ends a stream."""
        if token := self.token_in(context.state["headers"].get("authorization", "")):
            return token
        raise Refused(Reason.NOT_PERMITTED, "the bearer token has been revoked")

    def _tasks(self, context: ServerCallContext) -> Tasks:
        token = self._token(context)
        return Tasks(self._service, token.agent, token.session if self._issuer != self._service.name else None)

    @contextmanager
    def _counted(self, context: ServerCallContext) -> Iterator[None]:
        agent, most = self._token(context).agent, limits.A2A_WAITS_PER_CALLER_MAX
        if self._waiting[agent] >= most:
            raise Unavailable(
                "a2a", f"you have {most} streams and waiting calls open, which is the limit", Reason.RATE_LIMITED
            )
        self._waiting[agent] += 1
        try:
            yield
        finally:
            self._waiting[agent] -= 1


def _stage(view: TaskView) -> tuple[object, ...]:
    return view.summary.state, view.status.bond_id, view.status.state


@contextmanager
def _as_a2a_errors(decided: type[errors.A2AError] = errors.UnsupportedOperationError) -> Iterator[None]:
    """The SDK would send any other exception's text to the caller. Ours can name this home's files."""
    try:
        yield
    except errors.A2AError:
        raise
    except BondgateError as error:
        is_ours = error.reason in (Reason.INVALID_HOME, Reason.INVALID_POLICY, Reason.UNKNOWN_POLICY)
        if is_ours or (isinstance(error, Unavailable) and error.reason is not Reason.RATE_LIMITED):
            log.warning("unavailable", code=error.reason.value, reason=str(error))
            advice = "Bondgate cannot answer just now; send the same request again later"
            raise errors.InternalError(message=f"{advice} [{error.reason}]") from None
        by_reason: dict[Reason, type[errors.A2AError]] = {
            Reason.NOT_FOUND: errors.TaskNotFoundError,
            Reason.ALREADY_DECIDED: decided,
        }
        otherwise = errors.InternalError if isinstance(error, Unavailable) else errors.InvalidParamsError
        raise by_reason.get(error.reason, otherwise)(message=f"{error} [{error.reason}]") from None
    except Exception as error:
        log_bug(error)
        raise errors.InternalError from None
