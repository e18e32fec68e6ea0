"""The carrier: take Parabiont's envelopes over A2A. It replies with a message, and has no tasks."""

import json
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Final, NoReturn

from a2a.helpers import new_text_message
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentExtension,
    AgentSkill,
    ListTasksResponse,
    Message,
    SendMessageRequest,
)
from a2a.utils.errors import TaskNotFoundError
from google.protobuf.json_format import MessageToDict

from bondgate_apps.a2a import EXTENSION
from bondgate_apps.a2a.endpoint import BaseHandler, require_complete, serve_endpoint
from bondgate_apps.shared.web import Listener
from bondgate_contracts.base.encoding import canonical, decode
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.bonds.capsule import Envelope
from bondgate_workers.support.logs import log, log_bug

Accept = Callable[[Envelope], Awaitable[None]]
_REFUSED: Final = {"accepted": False, "reason": "invalid_or_denied_carrier"}


class EnvelopeHandler(BaseHandler):
    def __init__(self, accept: Accept) -> None:
        self._accept = accept

    async def on_message_send(self, params: SendMessageRequest, context: object) -> Message:
        """Accept or refuse an envelope. As in Parabiont, a refusal gives no cause and the JSON has spaces."""
        require_complete(params.message)
        if params.message.task_id:
            raise TaskNotFoundError
        outcome: dict[str, object] = _REFUSED
        try:
            await self._accept(envelope := extract_envelope(params.message))
            outcome = {"accepted": True, "bond_id": envelope.capsule.bond_id, "items": len(envelope.capsule.state)}
            log.info("accepted", bond_id=envelope.capsule.bond_id)
        except BondgateError as error:
            log.warning("refused", code=error.reason.value, reason=str(error))
        except Exception as error:  # Otherwise the SDK would send the exception's text to the caller.
            log_bug(error)
        return new_text_message(json.dumps(outcome), context_id=params.message.context_id or str(uuid.uuid4()))

    async def on_list_tasks(self, params: object, context: object) -> ListTasksResponse:
        return ListTasksResponse()

    async def on_get_task(self, params: object, context: object) -> NoReturn:
        raise TaskNotFoundError

    async def on_message_send_stream(self, params: object, context: object) -> AsyncGenerator[Message]:
        yield await self.on_get_extended_agent_card(params, context)

    async def on_subscribe_to_task(self, params: object, context: object) -> AsyncGenerator[Message]:
        yield await self.on_get_task(params, context)

    on_cancel_task = on_get_task
    on_get_task_push_notification_config = on_get_task
    on_list_task_push_notification_configs = on_get_task
    on_delete_task_push_notification_config = on_get_task


async def serve_carrier(accept: Accept, listener: Listener, announce: Callable[[str], None]) -> None:
    handle = JsonRpcDispatcher(EnvelopeHandler(accept), enable_v0_3_compat=True).handle_requests
    await serve_endpoint(handle, _agent_card(), listener, lambda url: announce(f"Taking capsules over A2A at {url}"))


def _agent_card() -> AgentCard:
    """Like Parabiont's, it reveals no audience, purpose or policy digest."""
    about = "Verifies a signed Parabiont capsule, and keeps it for its lease."
    return AgentCard(
        name="Bondgate receiver",
        description=about,
        capabilities=AgentCapabilities(
            streaming=False, push_notifications=False, extensions=[AgentExtension(uri=EXTENSION, required=True)]
        ),
        default_input_modes=["application/json"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="context-receive", name="Receive context", description=about, tags=["context"])],
    )


def extract_envelope(message: Message) -> Envelope:
    match [part.WhichOneof("content") for part in message.parts]:
        case ["data"]:
            return decode(
                canonical(_with_integers(MessageToDict(message.parts[0].data))), Envelope, Reason.INVALID_ENVELOPE
            )
        case ["raw"]:
            return decode(message.parts[0].raw, Envelope, Reason.INVALID_ENVELOPE)
    raise Refused(Reason.INVALID_ENVELOPE, "the message must have exactly one part, with the envelope as its data")


def _with_integers(value: Any) -> Any:
    """Restore the integers that the SDK turned into floats. A real fraction stays a float, and is refused later."""
    if isinstance(value, dict):
        return {key: _with_integers(each) for key, each in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
