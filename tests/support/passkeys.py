"""A passkey in software, for tests without a browser. It can also produce the assertions that must not count."""

import hashlib
import json
import secrets

import cbor2
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from msgspec.structs import replace
from webauthn.helpers import bytes_to_base64url

from bondgate_contracts.identity.passkeys import Assertion
from bondgate_contracts.identity.signatures import PasskeyRequest
from bondgate_contracts.identity.trust import Participant, Passkey, Role, relying_party

ORIGIN = "https://review.example.org"
PRESENT, VERIFIED, ATTESTED = 0x01, 0x04, 0x40
# What `Authenticator.assertion` takes in order to make an assertion that a real passkey could give, but not for us.
WRONG = {
    "another origin": {"origin": "https://evil.review.example.org"},
    "another port": {"origin": ORIGIN + ":8443"},
    "another relying party": {"party": "example.org"},
    "no user verification": {"flags": PRESENT},
    "no user presence": {"flags": VERIFIED},
    "a registration": {"type": "webauthn.create"},
    "inside another site's frame": {"crossOrigin": True},
}


class Authenticator:
    def __init__(self, origin=ORIGIN):
        self._key, self.touches = ec.generate_private_key(ec.SECP256R1()), 0
        point = self._key.public_key().public_numbers()
        cose = cbor2.dumps({1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)})
        self.passkey = Passkey(secrets.token_bytes(16), cose, origin)
        self.key_id = self.passkey.key_id

    def operator(self, name, may=None):
        return Participant(name, Role.OPERATOR, [], may=may, passkeys=[self.passkey])

    def assertion(self, challenge, *, party=None, flags=PRESENT | VERIFIED, **client):
        """Return a signature and what it covers."""
        self.touches += 1
        client_data, data = self._client_data("webauthn.get", challenge, client), self._data(party, flags)
        signature = self._key.sign(data + hashlib.sha256(client_data).digest(), ec.ECDSA(hashes.SHA256()))
        return signature, Assertion(data, client_data)

    def registration(self, challenge, *, party=None, flags=PRESENT | VERIFIED, **client):
        """Return the attestation object and the client data of a new credential."""
        key = self.passkey
        credential = bytes(16) + len(key.credential_id).to_bytes(2) + key.credential_id + key.public_key
        attestation = {"fmt": "none", "attStmt": {}, "authData": self._data(party, flags | ATTESTED) + credential}
        return cbor2.dumps(attestation), self._client_data("webauthn.create", challenge, client)

    def sign_all(self, messages, **wrong):
        request = PasskeyRequest(messages)
        return request.envelopes(self.key_id, *self.assertion(request.challenge, **wrong))

    def sign(self, message, **wrong):
        return self.sign_all([message], **wrong)[0]

    async def touch(self, messages):
        return self.sign_all(messages)

    def _client_data(self, kind, challenge, changes):
        fields = {"type": kind, "challenge": bytes_to_base64url(challenge), "origin": self.passkey.origin}
        return json.dumps(fields | changes).encode()

    def _data(self, party, flags):
        party_hash = hashlib.sha256((party or relying_party(self.passkey.origin)).encode()).digest()
        return party_hash + bytes([flags]) + self.touches.to_bytes(4)


def with_signature(signed, **changes):
    return replace(signed, signatures=[replace(signed.signatures[0], **changes)])


def respelled(signed):
    """The same envelope with the other valid spelling of its ECDSA signature, which needs no key to make."""
    r, s = decode_dss_signature(signed.signatures[0].sig)
    return with_signature(signed, sig=encode_dss_signature(r, ec.SECP256R1.group_order - s))
