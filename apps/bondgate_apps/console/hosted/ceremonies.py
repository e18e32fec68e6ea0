"""WebAuthn's two ceremonies as HTML forms: the options that `passkey.js` gets, and the fields that it posts back."""

import hashlib
from collections.abc import Iterable
from typing import Final, NamedTuple

from webauthn import (
    generate_authentication_options,
    generate_registration_options,
    options_to_json,
    verify_registration_response,
)
from webauthn.helpers import base64url_to_bytes, bytes_to_base64url
from webauthn.helpers.cose import COSEAlgorithmIdentifier
from webauthn.helpers.structs import (
    AuthenticatorAttestationResponse,
    AuthenticatorSelectionCriteria,
    PublicKeyCredentialDescriptor,
    RegistrationCredential,
    ResidentKeyRequirement,
    UserVerificationRequirement,
)

from bondgate_apps.console.security import Form
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Refused
from bondgate_contracts.identity.passkeys import Assertion, answers_challenge
from bondgate_contracts.identity.trust import Passkey, relying_party

_ALGORITHMS: Final = [
    COSEAlgorithmIdentifier.ECDSA_SHA_256,
    COSEAlgorithmIdentifier.EDDSA,
    COSEAlgorithmIdentifier.RSASSA_PKCS1_v1_5_SHA_256,
]


class Answer(NamedTuple):
    """A verified answer to a challenge."""

    passkey: Passkey
    signature: bytes
    assertion: Assertion


def creation_options(origin: str, operator: str, token: str) -> str:
    """Ask for a discoverable credential, so that signing in needs no name.

    The user id is random, because a device would replace an earlier passkey with the same id before this one counts.
    """
    selection = AuthenticatorSelectionCriteria(
        resident_key=ResidentKeyRequirement.REQUIRED, user_verification=UserVerificationRequirement.REQUIRED
    )
    options = generate_registration_options(
        rp_id=relying_party(origin),
        rp_name="Bondgate",
        user_name=operator,
        challenge=_enrolment_challenge(token),
        timeout=limits.TOUCH_SECONDS * 1000,
        authenticator_selection=selection,
        supported_pub_key_algs=_ALGORITHMS,
    )
    return options_to_json(options)


def created_passkey(form: Form, origin: str, token: str) -> Passkey | None:
    try:
        credential_id = binary_field(form, "id")
        response = AuthenticatorAttestationResponse(
            binary_field(form, "clientDataJSON"), binary_field(form, "attestationObject")
        )
        created = verify_registration_response(
            credential=RegistrationCredential(bytes_to_base64url(credential_id), credential_id, response),
            expected_challenge=_enrolment_challenge(token),
            expected_rp_id=relying_party(origin),
            expected_origin=origin,
            require_user_verification=True,
            supported_pub_key_algs=_ALGORITHMS,
        )
        return validated(Passkey(created.credential_id, created.credential_public_key, origin), Passkey)
    except Exception:  # Malformed input also raises the errors of the library's JSON, CBOR and key parsers.
        return None


def request_options(origin: str, challenge: bytes, only: Passkey | None = None) -> str:
    options = generate_authentication_options(
        rp_id=relying_party(origin),
        challenge=challenge,
        timeout=limits.TOUCH_SECONDS * 1000,
        allow_credentials=[PublicKeyCredentialDescriptor(only.credential_id)] if only else None,
        user_verification=UserVerificationRequirement.REQUIRED,
    )
    return options_to_json(options)


def verified_answer(form: Form, challenge: bytes, passkeys: Iterable[Passkey]) -> Answer | None:
    """Return the form's assertion if one of `passkeys` made it for this challenge."""
    credential_id, signature = binary_field(form, "id"), binary_field(form, "signature")
    try:
        posted = Assertion(binary_field(form, "authenticatorData"), binary_field(form, "clientDataJSON"))
        assertion = validated(posted, Assertion)
    except Refused:
        return None
    for passkey in passkeys:
        if passkey.credential_id == credential_id and answers_challenge(passkey, signature, assertion, challenge):
            return Answer(passkey, signature, assertion)
    return None


def binary_field(form: Form, name: str) -> bytes:
    """Decode a base64url field. One that is missing or malformed is empty, which no check accepts."""
    try:
        return base64url_to_bytes(form.get(name, ""))
    except ValueError:
        return b""


def _enrolment_challenge(token: str) -> bytes:
    return hashlib.sha256(b"bondgate/v1/enrolment\0" + token.encode()).digest()
