"""Sign and verify messages as DSSE envelopes (Dead Simple Signing Envelope) with Ed25519 or a passkey.

Only the signature authenticates a sender. The bus subject that a message arrived on proves nothing.
"""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, ClassVar, Generic, Self, TypeVar

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import UNSET, UnsetType
from nacl.bindings import crypto_sign
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from bondgate_contracts.base.encoding import Record, decode, sha256
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.limits import SMALL_MESSAGE_BYTES_MAX
from bondgate_contracts.identity.passkeys import Assertion, challenge_for, is_asserted_by
from bondgate_contracts.identity.trust import Name, Participant, Right, Role, Trust, key_id


class Signature(Record, frozen=True):
    keyid: str
    sig: bytes
    webauthn: Assertion | UnsetType = UNSET
    """Set if, and only if, the key is a passkey."""


class Signed(Record, frozen=True, rename="camel"):
    """A DSSE envelope with at most one signature."""

    payload_type: str
    payload: bytes
    signatures: Annotated[list[Signature], msgspec.Meta(max_length=1)]

    @property
    def digest(self) -> str:
        """Identifies the message. The envelope's bytes do not: anyone can respell a passkey's ECDSA signature."""
        return sha256(self.payload)

    @property
    def key_id(self) -> str:
        return self.signatures[0].keyid if self.signatures else ""

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


class Message(Record, frozen=True):
    """A payload signed by the participant `by`. Each subclass sets the roles that may sign it and its size limit."""

    kind: ClassVar[str]
    signers: ClassVar[frozenset[Role]]
    bytes_max: ClassVar[int] = SMALL_MESSAGE_BYTES_MAX
    malformed: ClassVar[Reason] = Reason.INVALID_MESSAGE
    right: ClassVar[Right] = Right.READ
    """The right that an operator needs in order to sign it."""

    by: Name

    @classmethod
    def payload_type(cls) -> str:
        return f"application/vnd.bondgate.{cls.kind}.v1+json"

    @classmethod
    def parse(cls, payload: bytes) -> Self:
        return decode(payload, cls, cls.malformed)

    def require_right_of(self, signer: Participant) -> None:
        signer.require_right(self.right)


class StreamMessage(Message, frozen=True):
    """A message that is queued in a JetStream stream until its worker has handled it."""

    @property
    def subject(self) -> str:
        raise TypeError(f"{type(self).__name__} names no subject")

    @property
    def about(self) -> str | None:
        """The id of the bond under which a refusal of this message is recorded, if any."""
        return None


M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class Verified(Generic[M]):
    """A message together with the envelope that proves who sent it."""

    message: M
    signed: Signed


@dataclass(frozen=True)
class Identity:
    """A participant's own name and private key."""

    name: str
    key: Ed25519PrivateKey = field(repr=False)
    id_key: "Identity | None" = field(default=None, repr=False)
    """A service's first key, which it keeps through rotations to derive the same ids. It never signs."""

    @cached_property
    def public_key(self) -> bytes:
        return self.key.public_key().public_bytes_raw()

    @cached_property
    def key_id(self) -> str:
        return key_id(self.public_key)

    @cached_property
    def _sodium_secret_key(self) -> bytes:
        return self.key.private_bytes_raw() + self.public_key

    def signature(self, data: bytes) -> bytes:
        return crypto_sign(data, self._sodium_secret_key)[:64]

    def sign(self, message: Message) -> Signed:
        payload_type, payload = message.payload_type(), msgspec.json.encode(message)
        signature = self.signature(signing_input(payload_type, payload))
        return Signed(payload_type, payload, [Signature(self.key_id, signature)])

    def encode(self, message: Message) -> bytes:
        """Sign and serialize a message. Refuse an oversized one, since the bus would disconnect its sender."""
        data = self.sign(message).encode()
        if len(data) > message.bytes_max:
            raise Refused(Reason.TOO_LARGE, f"the {message.kind} is over {message.bytes_max:,} bytes")
        return data

    def derive(self, label: str, data: bytes = b"") -> bytes:
        """Derive a secret from the private key with HMAC. Each label gives an independent secret."""
        return hmac.digest(self.key.private_bytes_raw(), f"bondgate/v1/{label}\0".encode() + data, "sha256")

    def derive_lasting(self, label: str, data: bytes) -> bytes:
        """Like `derive`, but the secret stays the same when the key is rotated."""
        return (self.id_key or self).derive(label, data)


class PasskeyRequest:
    """Messages for a passkey to sign with one touch, which must answer `challenge`."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        self._payloads = [(each.payload_type(), msgspec.json.encode(each)) for each in messages]
        self.challenge, self._proofs = challenge_for([signing_input(*each) for each in self._payloads])

    def envelopes(self, key: str, signature: bytes, assertion: Assertion) -> list[Signed]:
        return [
            Signed(*payload, [Signature(key, signature, msgspec.structs.replace(assertion, batch=proof))])
            for payload, proof in zip(self._payloads, self._proofs, strict=True)
        ]


def payload_digest(message: Message) -> str:
    """Return the digest that a message will have once signed, so that one touch can also sign a reference to it."""
    return sha256(msgspec.json.encode(message))


def is_signed_by(public_key: bytes, signature: bytes, data: bytes) -> bool:
    """Verify with libsodium, which the bus login needs anyway and which takes half of OpenSSL's time."""
    try:
        VerifyKey(public_key).verify(data, signature)
    except (BadSignatureError, ValueError):
        return False
    return True


def receive(data: bytes, expected: type[M], trust: Trust) -> Verified[M]:
    """Decode bytes from the bus, and verify that a trusted participant signed them."""
    if len(data) > expected.bytes_max:
        raise Refused(Reason.TOO_LARGE, f"{len(data):,} bytes, but a {expected.kind} may take {expected.bytes_max:,}")
    signed = decode(data, Signed, expected.malformed)
    return Verified(verify(signed, expected, trust), signed)


def receive_one_of(data: bytes, expected: Sequence[type[M]], trust: Trust) -> Verified[M]:
    """Like `receive`, for a subject that carries several kinds of message. An unknown kind is refused as the first."""
    if len(data) > (most := max(kind.bytes_max for kind in expected)):
        raise Refused(Reason.TOO_LARGE, f"{len(data):,} bytes, but a message on this subject may take {most:,}")
    payload_type = decode(data, Signed, expected[0].malformed).payload_type
    return receive(data, next((kind for kind in expected if kind.payload_type() == payload_type), expected[0]), trust)


class UntrustedKey(Refused):
    def __init__(self, key_id: str, message: str) -> None:
        super().__init__(Reason.BAD_SIGNATURE, message)
        self.key_id = key_id


def verify(signed: Signed, expected: type[M], trust: Trust) -> M:
    """Check the key, signature, role, name and right. The payload is parsed only after its signature verifies."""
    if signed.payload_type != expected.payload_type():
        raise Refused(expected.malformed, f"the message is no {expected.kind}")
    if signed.key_id in trust.ended:
        raise Refused(
            Reason.BAD_SIGNATURE, f"the {expected.kind} is signed by the key {signed.key_id}, which has ended"
        )
    if signed.key_id not in trust.keys:
        raise UntrustedKey(signed.key_id, f"the {expected.kind} is not signed by a trusted key")
    signer = trust.keys[signed.key_id][0]
    if not _has_valid_signature(signed, trust):
        raise Refused(Reason.BAD_SIGNATURE, f"the signature on the {expected.kind} does not match it")
    if signer.role not in expected.signers:
        raise Refused(Reason.NOT_PERMITTED, f"{signer.name} has no role that may sign this {expected.kind}")
    message = expected.parse(signed.payload)
    if message.by != signer.name:
        raise Refused(Reason.BAD_SIGNATURE, f"{signer.name} signed the {expected.kind} in another's name")
    message.require_right_of(signer)
    return message


def _has_valid_signature(signed: Signed, trust: Trust) -> bool:
    """The trust file, and not the envelope, says which kind of key it is."""
    signature, data = signed.signatures[0], signing_input(signed.payload_type, signed.payload)
    if passkey := trust.passkeys.get(signature.keyid):
        return signature.webauthn is not UNSET and is_asserted_by(passkey, signature.sig, signature.webauthn, data)
    return signature.webauthn is UNSET and is_signed_by(trust.keys[signature.keyid][1], signature.sig, data)


def unverified(signed: Signed, expected: type[M]) -> M:
    """Parse a message whose signature was checked before it was stored."""
    return expected.parse(signed.payload)


def signing_input(payload_type: str, payload: bytes) -> bytes:
    """The bytes that a signature covers: DSSE's pre-authentication encoding (PAE)."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
