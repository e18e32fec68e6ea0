"""The A2A server for proposals: its card, authentication, and `tasks/list` for protocol 0.3."""

import json
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import suppress
from typing import Any, Final

from a2a import types
from a2a.compat.v0_3.conversions import to_compat_task, to_core_message
from a2a.compat.v0_3.types import MessageSendParams
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.errors import A2AError, InvalidParamsError, InvalidRequestError
from google.protobuf.json_format import ParseDict, ParseError
from sse_starlette import EventSourceResponse
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from bondgate_apps.a2a.endpoint import rpc_error, serve_endpoint
from bondgate_apps.a2a.parts import FORMATS
from bondgate_apps.a2a.task_handler import TaskHandler
from bondgate_apps.shared.web import Listener

_STATE_NAMES: Final = frozenset(types.TaskState.keys())
_TOKEN_ADVICE: Final = "send a token that was issued with --as this server's service, or its gateway if it has one"
_PING_SECONDS: Final = 3
"""The Python SDK's client gives up on a stream that is silent for 5 s."""


async def serve_tasks(handler: TaskHandler, listener: Listener, announce: Callable[[str], None]) -> None:
    dispatcher = JsonRpcDispatcher(handler, enable_v0_3_compat=True)

    async def handle(request: Request) -> Response:
        if handler.token_in(request.headers.get("authorization", "")) is None:
            refusal = {"error": "invalid_token", "error_description": _TOKEN_ADVICE}
            return JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})
        try:
            await request.body()
        except HTTPException:
            return rpc_error(None, InvalidRequestError(message="Payload too large"))
        with suppress(ValueError, RecursionError):  # The dispatcher reports those.
            match await request.json():
                case {"jsonrpc": "2.0", "method": "tasks/list", "id": str() | int() as request_id} as body:
                    return await _list_in_0_3(handler, request, request_id, body.get("params"))
                case {"method": "ListTasks", "params": {"status": str(status)}} as body if status not in _STATE_NAMES:
                    # The SDK would take it for no filter at all.
                    return rpc_error(body.get("id"), InvalidParamsError(message="status is not a task's state"))
                case {"method": "message/send" | "message/stream", "params": params} as body if _is_malformed(params):
                    # The SDK would quote the text in its error, or report bad base64 as an internal error.
                    cause = "the message does not fit protocol 0.3, or a file's bytes are not base64"
                    return rpc_error(body.get("id"), InvalidParamsError(message=cause))
        response = await dispatcher.handle_requests(request)
        if isinstance(response, EventSourceResponse):
            response.body_iterator = _with_last_marked(response.body_iterator)
            response.ping_interval = _PING_SECONDS
        return response

    await serve_endpoint(handle, _agent_card(), listener, lambda url: announce(f"Taking proposals over A2A at {url}"))


def _is_malformed(params: object) -> bool:
    try:
        to_core_message(MessageSendParams.model_validate(params).message)
    except (ValueError, OverflowError, ParseError):
        return True
    return False


async def _with_last_marked(events: AsyncIterable[Any]) -> AsyncIterator[Any]:
    """Protocol 0.3 marks a stream's last update as `final`. The SDK does not for a task that needs input."""
    async for event in events:
        match data := json.loads(event["data"]):
            case {"result": {"final": False, "status": {"state": "input-required"}} as update}:
                event = {**event, "data": json.dumps(data | {"result": update | {"final": True}})}
        yield event


async def _list_in_0_3(handler: TaskHandler, request: Request, request_id: str | int, params: Any) -> Response:
    """Protocol 0.3 lists tasks only over REST and gRPC. This takes the parameters of 1.0, and either's state names."""
    try:
        page = await handler.on_list_tasks(_list_request(params), DefaultServerCallContextBuilder().build(request))
    except A2AError as error:
        return rpc_error(request_id, error)
    result = {
        "tasks": [
            to_compat_task(each).model_dump(mode="json", by_alias=True, exclude_none=True) for each in page.tasks
        ],
        "nextPageToken": page.next_page_token,
        "pageSize": page.page_size,
        "totalSize": page.total_size,
    }
    return JSONResponse({"jsonrpc": "2.0", "id": request_id, "result": result})


def _list_request(params: Any) -> types.ListTasksRequest:
    try:
        fields = dict(params or {})
        if (status := fields.get("status")) and status not in _STATE_NAMES:
            fields["status"] = types.TaskState.Value(f"TASK_STATE_{status.upper().replace('-', '_')}")
        return ParseDict(fields, types.ListTasksRequest(), ignore_unknown_fields=True)
    except (ParseError, ValueError, TypeError, AttributeError):
        raise InvalidParamsError from None


def _agent_card() -> types.AgentCard:
    """It reveals nothing about the home's policies or participants."""
    about = (
        "Proposes context for another agent. Operators review it, and nothing is shared until they approve."
        " Each text part is one self-contained statement. The task is input-required if they return it with comments."
    )
    bearer = types.SecurityScheme(http_auth_security_scheme=types.HTTPAuthSecurityScheme(scheme="Bearer"))
    return types.AgentCard(
        name="Bondgate",
        description=about,
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"bearer": bearer},
        security_requirements=[types.SecurityRequirement(schemes={"bearer": types.StringList()})],
        default_input_modes=list(FORMATS),
        default_output_modes=["text/plain", "application/json"],
        skills=[types.AgentSkill(id="context-propose", name="Propose context", description=about, tags=["context"])],
    )
