"""The sealed format, against the vector and the steps on the protocol page."""

import base64
import hashlib
import re
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from nacl import bindings as sodium

from bondgate_contracts.base import limits
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.sealing import ContentKey, SealedMessage, recipients_of, sealing_keys
from support.samples import fails

PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
VECTOR = base64.b64decode(re.search(r"```base64\n(.*?)```", PAGE, re.DOTALL)[1])
SEED, SUBJECT, MESSAGE = bytes(range(32)), "bondgate.candidate.service-1", b"a signed message"
READER = Identity("reviewer", Ed25519PrivateKey.from_private_bytes(SEED))
KEY, NONCE = ContentKey.of(b"\x01" * 32, SUBJECT), b"\x02" * 24


def read(data, subject=SUBJECT, me=READER):
    message = SealedMessage.parse(data)
    return ContentKey.unwrap(message.keys[0], me).open(message, subject)


def test_the_vector_opens_and_is_what_sealing_gives():
    assert read(VECTOR) == MESSAGE
    assert KEY.seal(MESSAGE, SealedMessage.parse(VECTOR).keys, NONCE) == VECTOR


def test_a_message_that_is_sealed_by_the_pages_steps_opens():
    digest, key, nonce = hashlib.sha256(SUBJECT.encode()).digest(), b"k" * 32, b"n" * 24
    box = sodium.crypto_box_seal(key + digest, sodium.crypto_sign_ed25519_pk_to_curve25519(READER.public_key))
    encrypted = sodium.crypto_aead_xchacha20poly1305_ietf_encrypt(MESSAGE, digest, nonce, key)
    entry = hashlib.sha256(READER.public_key).digest()[:8] + box
    assert read(b"bondgate-sealed/v1\n\x01" + entry + nonce + encrypted) == MESSAGE


def test_g12_no_other_key_or_subject_opens_it():
    with fails("invalid_message", "damaged"):
        read(VECTOR, me=Identity("reviewer", Ed25519PrivateKey.generate()))
    with fails("not_permitted", "sealed for another subject"):
        read(VECTOR, "bondgate.candidate.service-2")


@pytest.mark.parametrize("at", [30, 139, 140, 170, len(VECTOR) - 1])
def test_a_changed_byte_is_refused(at):
    with fails("invalid_message", "damaged"):
        read(VECTOR[:at] + bytes([VECTOR[at] ^ 1]) + VECTOR[at + 1 :])


@pytest.mark.parametrize("length", [19, 20, 139, 179])
def test_a_message_that_is_cut_short_is_refused(length):
    with fails("invalid_message", "cut short"):
        read(VECTOR[:length])


def test_the_largest_message_fits_the_bus_however_many_recipients_it_has():
    wrapped = KEY.wrap([READER.public_key]) * 300
    assert len(SealedMessage.parse(KEY.seal(MESSAGE, wrapped, NONCE)).keys) == 255
    sealed = KEY.seal(bytes(limits.LARGE_MESSAGE_BYTES_MAX), wrapped, NONCE)
    assert len(sealed) <= limits.BUS_PAYLOAD_BYTES - 512
    assert read(sealed) == bytes(limits.LARGE_MESSAGE_BYTES_MAX)


def test_g12_each_subject_is_sealed_to_its_readers_alone(home):
    readers = {
        subjects.candidate("service-1"): ["reviewer"],
        subjects.REVIEWED: ["policy-filter"],
        subjects.CLEARED: ["signer"],
        subjects.delivery("agents"): ["signer", "receiver-1"],
        subjects.delivery("vendor"): ["signer"],
        subjects.revoke("operator-1"): ["revocation"],
        subjects.event("signer"): ["auditor"],
        subjects.submitted("service-1"): ["auditor"],
    }
    assert {subject: recipients_of(subject, home.trust()) for subject in readers} == readers


def test_g12_nothing_is_sealed_to_a_revoked_key(home):
    signer, receiver = home.identity("signer"), home.identity("receiver-1")
    assert sealing_keys(["signer", "receiver-1"], home.trust().without([receiver.key_id])) == (signer.public_key,)
    with fails("unavailable", "signer has no trusted key to seal to"):
        sealing_keys(["signer", "receiver-1"], home.trust().without([signer.key_id]))


def test_a_listed_key_that_is_no_point_of_the_curve_is_named():
    with fails("unavailable", "in trust.yaml is no Ed25519 public key"):
        KEY.wrap([bytes(32)])
