"""Seal one participant's messages and open those that it receives, with the keys in its home.

A content key serves all messages on one subject for the same recipients, so most messages need no public-key operation.
"""

import secrets
from collections.abc import Callable
from functools import lru_cache
from typing import Final

from nacl.secret import Aead

from bondgate.home import Home
from bondgate.home.key_ring import held_key
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import Trust
from bondgate_contracts.wire.sealing import ContentKey, SealedMessage, WrappedKey, is_sealed

_CACHED_KEYS: Final = 1_024


class NotSealedToMe(Refused):
    """None of the message's wrapped keys is for a private key that this participant has."""


class Sealer:
    def __init__(self, home: Home, identity: Callable[[], Identity]) -> None:
        self.is_on, self.is_required = home.settings.sealed_bus != "off", home.settings.sealed_bus == "required"
        self._home, self._identity = home, identity
        self._key_for = lru_cache(_CACHED_KEYS)(_new_key)
        self._trust: Trust | None = None
        self.content_key = lru_cache(_CACHED_KEYS)(self._unwrap)

    def note_trust(self, trust: Trust) -> None:
        """Start new content keys if it has changed: a receiver that has come and gone may have got the earlier ones."""
        if trust is not self._trust:
            self._trust = trust
            self._key_for.cache_clear()

    def seal(self, subject: str, data: bytes, public_keys: tuple[bytes, ...]) -> bytes:
        key, wrapped = self._key_for(subject, public_keys)
        return key.seal(data, wrapped, secrets.token_bytes(Aead.NONCE_SIZE))

    def open(self, subject: str, data: bytes) -> bytes:
        """Return the signed message inside, or `data` itself if it is not sealed."""
        if not is_sealed(data):
            return data
        message = SealedMessage.parse(data)
        return self.content_key(message.keys).open(message, subject)

    def _unwrap(self, keys: tuple[WrappedKey, ...]) -> ContentKey:
        me, by_id = self._identity(), {each.key_id: each for each in keys}
        if me.key_id in by_id:
            return ContentKey.unwrap(by_id[me.key_id], me)
        try:
            listed = self._home.listed().history.participants.get(me.name)
        except Refused as refusal:
            raise Unavailable("trust", str(refusal)) from None
        mine = listed.key_ids if listed else []
        for each in (each for each in mine if each in by_id):
            if identity := held_key(self._home, me.name, each):
                return ContentKey.unwrap(by_id[each], identity)
        if me.key_id in mine and (newer := by_id.keys() & mine[mine.index(me.key_id) :]):
            raise Unavailable("key", f"the message is sealed to the key {min(newer)}, which {me.name} has yet to get")
        raise NotSealedToMe(
            Reason.INVALID_MESSAGE, f"the message is sealed to no key that {me.name} has; compare the trust files"
        )


def _new_key(subject: str, public_keys: tuple[bytes, ...]) -> tuple[ContentKey, tuple[WrappedKey, ...]]:
    key = ContentKey.of(secrets.token_bytes(Aead.KEY_SIZE), subject)
    return key, key.wrap(public_keys)
