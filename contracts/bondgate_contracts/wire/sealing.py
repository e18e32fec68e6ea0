"""Encrypt signed messages for their recipients, so that the bus sees no text (G12).

A message is encrypted with a content key (XChaCha20-Poly1305), and that key is wrapped for each recipient in a
libsodium sealed box. Sealing proves nothing about the sender; the signature inside does. See `docs/protocol.md`.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Final, Literal, Self

from msgspec import Meta
from nacl.exceptions import CryptoError
from nacl.public import PublicKey, SealedBox
from nacl.secret import Aead
from nacl.signing import SigningKey, VerifyKey

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import KeyId, Role, Trust, key_id
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.requests import Query

SealedBus = Literal["on", "required", "off"]

PREFIX: Final = b"bondgate-sealed/v1\n"
RECIPIENTS_MAX: Final = 255
_KEY_ID_BYTES: Final = 8
_BOX_BYTES: Final = 112
_ENTRY_BYTES: Final = _KEY_ID_BYTES + _BOX_BYTES
_FIXED_BYTES: Final = len(PREFIX) + 1 + Aead.NONCE_SIZE + Aead.MACBYTES
_NATS_HEADER_BYTES_MAX: Final = 512


class WrappedKey(Record, frozen=True):
    """A content key in a sealed box that only the private key of `key_id` opens."""

    key_id: KeyId
    box: Annotated[bytes, Meta(min_length=_BOX_BYTES, max_length=_BOX_BYTES)]


class RewrapKey(Query[list[WrappedKey]], frozen=True):
    """Ask the signer for the key of a delivery that was sealed before it knew the asker's key."""

    askers = frozenset({Role.RECEIVER})

    keys: Annotated[list[WrappedKey], Meta(max_length=RECIPIENTS_MAX)]


@dataclass(frozen=True)
class SealedMessage:
    keys: tuple[WrappedKey, ...]
    encrypted: bytes
    """The nonce, and then the ciphertext."""

    @classmethod
    def parse(cls, data: bytes) -> Self:
        first = len(PREFIX) + 1
        end = first + int.from_bytes(data[len(PREFIX) : first]) * _ENTRY_BYTES
        if not is_sealed(data) or len(data) < end + Aead.NONCE_SIZE + Aead.MACBYTES:
            raise Refused(Reason.INVALID_MESSAGE, "the sealed message is cut short")
        entries = (data[start : start + _ENTRY_BYTES] for start in range(first, end, _ENTRY_BYTES))
        return cls(tuple(WrappedKey(each[:_KEY_ID_BYTES].hex(), each[_KEY_ID_BYTES:]) for each in entries), data[end:])

    def encode(self) -> bytes:
        entries = (bytes.fromhex(each.key_id) + each.box for each in self.keys)
        return b"".join([PREFIX, bytes([len(self.keys)]), *entries, self.encrypted])


@dataclass(frozen=True)
class ContentKey:
    """The key for messages on one subject. It names the subject, so that nobody is given it for another."""

    secret: bytes = field(repr=False)
    subject_digest: bytes

    @classmethod
    def of(cls, secret: bytes, subject: str) -> Self:
        return cls(secret, _digest(subject))

    @classmethod
    def unwrap(cls, wrapped: WrappedKey, me: Identity) -> Self:
        private_key = SigningKey(me.key.private_bytes_raw()).to_curve25519_private_key()
        try:
            content = SealedBox(private_key).decrypt(wrapped.box)
        except CryptoError:
            raise _damaged() from None
        return cls(content[: Aead.KEY_SIZE], content[Aead.KEY_SIZE :])

    def wrap(self, public_keys: Iterable[bytes]) -> tuple[WrappedKey, ...]:
        return tuple(
            WrappedKey(key_id(each), _box_for(each).encrypt(self.secret + self.subject_digest)) for each in public_keys
        )

    def is_for(self, subject: str) -> bool:
        return self.subject_digest == _digest(subject)

    def seal(self, data: bytes, keys: tuple[WrappedKey, ...], nonce: bytes) -> bytes:
        """Recipients that would make the message too large for the bus are left out. They can use `RewrapKey`."""
        room = (limits.BUS_PAYLOAD_BYTES - _NATS_HEADER_BYTES_MAX - _FIXED_BYTES - len(data)) // _ENTRY_BYTES
        encrypted = Aead(self.secret).encrypt(data, self.subject_digest, nonce)
        return SealedMessage(keys[: max(1, min(room, RECIPIENTS_MAX))], encrypted).encode()

    def open(self, message: SealedMessage, subject: str) -> bytes:
        if not self.is_for(subject):
            raise Refused(Reason.NOT_PERMITTED, "the message was sealed for another subject")
        try:
            return Aead(self.secret).decrypt(message.encrypted, self.subject_digest)
        except CryptoError:
            raise _damaged() from None


def is_sealed(data: bytes) -> bool:
    return data.startswith(PREFIX)


def recipients_of(subject: str, trust: Trust) -> list[str]:
    """Return who reads a stream's subject. The signer can open its deliveries, for receivers that are added later."""
    stream = subjects.stream_of(subject)
    if stream is subjects.DELIVERIES:
        return [Role.SIGNER, *trust.receivers_of(subject.rpartition(".")[2])]
    return [stream.reader]


def sealing_keys(names: list[str], trust: Trust) -> tuple[bytes, ...]:
    """Return the participants' trusted keys, each one's newest first. The first participant must have one."""
    keys = [
        [key for key in reversed(each.keys) if key_id(key) in trust.keys] if each else []
        for each in map(trust.participants.get, names)
    ]
    if not keys[0]:
        advice = f"run `bondgate key rotate {names[0]}`, or bring this home's trust up to date"
        raise Unavailable(names[0], f"{names[0]} has no trusted key to seal to; {advice}")
    return tuple(key for each in keys for key in each)


def unsealed_refusal(what: str) -> Refused:
    return Refused(Reason.NOT_PERMITTED, f"this home requires sealing, and the {what} is not sealed; see `sealed_bus`")


def _box_for(public_key: bytes) -> SealedBox[PublicKey]:
    try:
        return SealedBox(VerifyKey(public_key).to_curve25519_public_key())
    except CryptoError:
        raise Unavailable("trust", f"the key {key_id(public_key)} in trust.yaml is no Ed25519 public key") from None


def _damaged() -> Refused:
    return Refused(Reason.INVALID_MESSAGE, "the sealed message is damaged")


def _digest(subject: str) -> bytes:
    return hashlib.sha256(subject.encode()).digest()
