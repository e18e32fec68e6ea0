"""Open deliveries, also those that were sealed before the signer knew this receiver's key."""

import asyncio

from bondgate.bus.connection import Bus
from bondgate.bus.sealer import NotSealedToMe
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.sealing import ContentKey, RewrapKey, SealedMessage, WrappedKey


class DeliveryOpener:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._lock = bus, asyncio.Lock()
        self._last: tuple[tuple[WrappedKey, ...], ContentKey] | None = None
        """The last key that the signer gave. Deliveries that follow each other mostly share it."""

    async def open(self, subject: str, data: bytes) -> bytes:
        try:
            return self._bus.sealer.open(subject, data)
        except NotSealedToMe:
            message = SealedMessage.parse(data)
        async with self._lock:
            if self._last is None or self._last[0] != message.keys:
                self._last = message.keys, await self._key_from_signer(message.keys)
            return self._last[1].open(message, subject)

    async def _key_from_signer(self, keys: tuple[WrappedKey, ...]) -> ContentKey:
        try:
            return self._bus.sealer.content_key(tuple(await self._bus.ask(Role.SIGNER, RewrapKey(list(keys)))))
        except Refused as refusal:
            if refusal.reason in (Reason.BAD_SIGNATURE, Reason.EXPIRED):  # Its trust file or its clock is behind.
                raise Unavailable(Role.SIGNER, f"the signer does not give a delivery's key yet: {refusal}") from None
            raise
