"""The attempts to store one message in a stream, and what their acknowledgements prove."""

import secrets
from typing import Final

from nats.js import JetStreamContext
from nats.js.errors import APIError, NoStreamResponseError

from bondgate_contracts.base.errors import Unavailable

_ID_IN_PROCESS: Final = 10158


class Unconfirmed(Unavailable):
    """A message was sent and no acknowledgement came, so it may or may not be stored."""


class Publication:
    """`message_id` is the first deduplication id. It hashes the message's signature too, so it is unique."""

    def __init__(self, subject: str, data: bytes, message_id: str) -> None:
        self._subject, self._data, self._id = subject, data, message_id
        self._unanswered = 0

    @property
    def may_be_stored(self) -> bool:
        return self._unanswered > 0

    async def attempt(self, stream: JetStreamContext) -> None:
        """Return only if the stream has the message.

        A cluster reserves an id before it stores the message, and before version 2.12 keeps it reserved after a
        refusal. Then only a new id gets the message in. A second copy is harmless, since workers deduplicate.
        """
        while not await self._sequence(stream):
            self._id = secrets.token_hex(32)

    async def _sequence(self, stream: JetStreamContext) -> int:
        """Publish, and return the message's place in the stream, or 0 if its id is only reserved."""
        self._unanswered += 1
        try:
            sequence = (await stream.publish(self._subject, self._data, headers={"Nats-Msg-Id": self._id})).seq
        except (APIError, NoStreamResponseError) as refusal:
            self._unanswered -= 1
            if isinstance(refusal, APIError) and refusal.err_code == _ID_IN_PROCESS:
                return 0
            raise
        self._unanswered -= 1
        return sequence
