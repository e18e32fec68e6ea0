"""What both A2A servers share: the agent card, JSON-RPC for protocols 0.3 and 1.0, and the checks of a request."""

import logging
from collections.abc import Awaitable, Callable
from importlib import metadata
from itertools import chain
from typing import Any, Final, NoReturn

from a2a.server.jsonrpc_models import JSONRPCError
from a2a.server.request_handlers import RequestHandler
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_agent_card_routes
from a2a.types import AgentCard, AgentInterface, Message
from a2a.utils.errors import (
    A2AError,
    ContentTypeNotSupportedError,
    InvalidParamsError,
    PushNotificationNotSupportedError,
    UnsupportedOperationError,
)
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.types import Message as AsgiMessage

from bondgate_apps.shared.web import LOOPBACK_NAMES, Listener, host_name
from bondgate_contracts.base.limits import A2A_BODY_BYTES_MAX

RpcHandler = Callable[[Request], Awaitable[Response]]

_CARD_PATHS: Final = ("/.well-known/agent-card.json", "/.well-known/agent.json", "/")
_CARD_CACHE_CONTROL: Final = "public, max-age=300"


class BaseHandler(RequestHandler):
    """Neither server has push notifications or an extended card."""

    async def on_get_extended_agent_card(self, params: object, context: object) -> NoReturn:
        raise UnsupportedOperationError

    async def on_create_task_push_notification_config(self, params: object, context: object) -> NoReturn:
        raise PushNotificationNotSupportedError

    on_get_task_push_notification_config = on_create_task_push_notification_config
    on_list_task_push_notification_configs = on_create_task_push_notification_config
    on_delete_task_push_notification_config = on_create_task_push_notification_config


def require_complete(message: Message) -> None:
    """The SDK checks this for protocol 0.3 only."""
    if not (message.message_id and message.role):
        raise InvalidParamsError(message="the request needs a message, with a messageId and a role")


def rpc_error(request_id: Any, error: A2AError | JSONRPCError) -> Response:
    return JSONResponse(build_error_response(request_id, error))


class A2AEndpoint:
    """The ASGI app. Like Parabiont's, it refuses browsers and foreign Host headers, and limits the body's size."""

    def __init__(self, handle: RpcHandler, names: list[str]) -> None:
        self._handle, self._names = handle, {*LOOPBACK_NAMES, *names}
        self._app: ASGIApp = Starlette()

    def open_at(self, url: str, card: AgentCard) -> None:
        card.version = metadata.version("bondgate")
        card.supported_interfaces.extend(
            AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=each) for each in ("1.0", "0.3.0")
        )
        cards = [
            create_agent_card_routes(card, card_url=path, cache_control=_CARD_CACHE_CONTROL) for path in _CARD_PATHS
        ]
        self._app = Starlette(routes=[*chain(*cards), Route("/", self._post, methods=["POST"])])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, received = self._app, 0

        async def capped() -> AsgiMessage:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > A2A_BODY_BYTES_MAX:
                raise HTTPException(413)  # The SDK answers this with -32600, as Parabiont does.
            return message

        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            if "origin" in headers or host_name(headers.get("host", "")) not in self._names:
                app = JSONResponse({"error": "local_boundary"}, 403)
        await app(scope, capped, send)

    async def _post(self, request: Request) -> Response:
        media_type = request.headers.get("content-type", "application/json").partition(";")[0].strip().lower()
        if media_type != "application/json" and not media_type.endswith("+json"):
            return rpc_error(None, ContentTypeNotSupportedError(message="send Content-Type: application/json"))
        return await self._handle(request)


async def serve_endpoint(
    handle: RpcHandler, card: AgentCard, listener: Listener, announce: Callable[[str], None]
) -> None:
    """Call `announce` with the URL once the socket is listening."""
    logging.getLogger("a2a").setLevel(logging.CRITICAL)  # Its error logs quote the request, item text included.
    endpoint = A2AEndpoint(handle, [listener.host, *listener.names])

    def opened(address: str) -> None:
        port = "" if listener.behind_proxy else f":{address.rpartition(':')[2]}"
        public = listener.names and (listener.tls_cert or listener.behind_proxy)
        endpoint.open_at(f"https://{listener.names[0]}{port}/" if public else f"{address}/", card)
        announce(f"{address}/")

    await listener.serve(endpoint, opened)
