"""A request as it came from the bus, for whoever answers it: open it, verify it, and reply in kind."""

from typing import Any

from nats.aio.msg import Msg

from bondgate.bus.connection import Bus
from bondgate_contracts.identity.signatures import Identity, Verified, receive
from bondgate_contracts.identity.trust import Trust
from bondgate_contracts.wire.requests import Query, Reply, Request
from bondgate_contracts.wire.sealing import is_sealed, unsealed_refusal


class IncomingRequest:
    def __init__(self, bus: Bus, message: Msg) -> None:
        self.message, self._bus = message, bus
        self._seal_to: bytes | None = None

    def verify(self, trust: Trust) -> Verified[Request]:
        """The reply to a sealed request is sealed to the key that signed it, since anyone can seal."""
        received = receive(self._bus.sealer.open(self.message.subject, self.message.data), Request, trust)
        if is_sealed(self.message.data):
            self._seal_to = trust.keys[received.signed.key_id][1]
        return received

    def require_sealing(self, kind: type[Query[Any]]) -> None:
        is_required = self._bus.sealer.is_required and kind.is_sealed and not kind.is_taken_unsealed
        if is_required and not is_sealed(self.message.data):
            raise unsealed_refusal("request")

    async def reply(self, outcome: object, me: Identity) -> None:
        """Before the request is verified, the outcome can only be an error, which holds no text."""
        if self.message.reply:
            data = me.encode(Reply.to(self.message.data, outcome, by=me.name))
            if self._seal_to:
                data = self._bus.sealer.seal(self.message.subject, data, (self._seal_to,))
            await self._bus.publish(self.message.reply, data)
