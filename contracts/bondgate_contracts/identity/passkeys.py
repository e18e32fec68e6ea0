"""Passkeys as operators' keys: what a WebAuthn assertion must cover, and how it is verified.

The challenge for one message is the SHA-256 of its DSSE signing input. When one touch signs several, it is the root
of a Merkle tree over those digests, so that each envelope carries a short proof rather than the whole list.

The `webauthn` library is imported on first use, so that a home without passkeys never loads it.
"""

import hashlib
from collections.abc import Sequence
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from bondgate_contracts.base import limits, merkle
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Passkey, relying_party

_Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
_Field = Annotated[bytes, Meta(max_length=limits.ASSERTION_FIELD_BYTES_MAX)]


class BatchProof(Record, frozen=True):
    """Proves that a message is number `index`, from 0, of the `size` messages that one touch signed."""

    index: Annotated[int, Meta(ge=0, lt=limits.MESSAGES_PER_TOUCH_MAX)]
    size: Annotated[int, Meta(ge=2, le=limits.MESSAGES_PER_TOUCH_MAX)]
    path: Annotated[list[_Hash], Meta(max_length=limits.MESSAGES_PER_TOUCH_MAX.bit_length())]


class Assertion(Record, frozen=True, rename="camel"):
    """What an authenticator signed. `client_data` is the browser's `clientDataJSON`, which has the challenge."""

    authenticator_data: _Field
    client_data: _Field
    batch: BatchProof | UnsetType = UNSET


def challenge_for(signing_inputs: Sequence[bytes]) -> tuple[bytes, list[BatchProof | UnsetType]]:
    """Return the challenge that signs all of these, and the proof that each one's envelope needs."""
    digests, size = [_hash(each) for each in signing_inputs], len(signing_inputs)
    if size > limits.MESSAGES_PER_TOUCH_MAX:
        raise Refused(Reason.TOO_LARGE, f"one touch signs {limits.MESSAGES_PER_TOUCH_MAX:,} messages at most")
    if size == 1:
        return digests[0], [UNSET]
    root, paths = merkle.root_and_proofs(digests)
    return root, [BatchProof(index, size, path) for index, path in enumerate(paths)]


def sign_in_challenge(nonce: bytes) -> bytes:
    """The label keeps a sign-in from passing as a decision, whose challenge hashes `DSSEv1` or a tree's node."""
    return _hash(b"bondgate/v1/sign-in\0" + nonce)


def is_asserted_by(passkey: Passkey, signature: bytes, assertion: Assertion, signing_input: bytes) -> bool:
    challenge: bytes | None = _hash(signing_input)
    if (batch := assertion.batch) is not UNSET:
        challenge = merkle.root_from_proof(_hash(signing_input), batch.index, batch.size, batch.path)
    return challenge is not None and answers_challenge(passkey, signature, assertion, challenge)


def answers_challenge(passkey: Passkey, signature: bytes, assertion: Assertion, challenge: bytes) -> bool:
    """Check the signature, challenge, origin, relying party and user verification, and that no other site framed it.

    The signature counter is not checked: one assertion is verified many times, by many workers and in any order.
    """
    from webauthn import verify_authentication_response
    from webauthn.helpers import bytes_to_base64url, parse_client_data_json
    from webauthn.helpers.structs import AuthenticationCredential, AuthenticatorAssertionResponse

    response = AuthenticatorAssertionResponse(assertion.client_data, assertion.authenticator_data, signature)
    try:
        verify_authentication_response(
            credential=AuthenticationCredential(
                bytes_to_base64url(passkey.credential_id), passkey.credential_id, response
            ),
            expected_challenge=challenge,
            expected_rp_id=relying_party(passkey.origin),
            expected_origin=passkey.origin,
            credential_public_key=passkey.public_key,
            credential_current_sign_count=0,
            require_user_verification=True,
        )
    except Exception:  # Malformed input also raises the errors of the library's JSON, CBOR and key parsers.
        return False
    return not parse_client_data_json(assertion.client_data).cross_origin


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
