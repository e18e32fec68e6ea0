"""Read and write a participant's Ed25519 key file, and derive its NATS login (an NKey) from the key."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Final

import nkeys
from cryptography.exceptions import InternalError, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from bondgate.home.private_files import write_private
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import Identity
from bondgate_policies.system.files import InputFile

# A key that is too short for the curve that it names gives an `InternalError`.
_NOT_A_KEY: Final = (ValueError, TypeError, UnsupportedAlgorithm, InternalError)
# A second block in a key file, under a label that other readers of PEM skip.
_KEY_LABEL, _ID_KEY_LABEL = b" PRIVATE KEY-----", b" BONDGATE ID SECRET-----"
PASSPHRASE_VARIABLE: Final = "BONDGATE_PASSPHRASE"
Passphrase = Callable[[str], str]
"""A callback that takes a participant's name and returns the passphrase of its key."""


def private_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def key_bytes(identity: Identity, passphrase: str | None = None) -> bytes:
    """Serialize a private key. With a passphrase use OpenSSH's format, which is slower to brute-force than PKCS#8."""
    if not passphrase:
        id_key = private_pem(identity.id_key.key).replace(_KEY_LABEL, _ID_KEY_LABEL) if identity.id_key else b""
        return private_pem(identity.key) + id_key
    encryption = serialization.BestAvailableEncryption(passphrase.encode())
    return identity.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, encryption)


def save_key(path: Path, identity: Identity, passphrase: str | None = None) -> None:
    write_private(path, key_bytes(identity, passphrase))


def passphrase_from_environment(name: str) -> str:
    if passphrase := os.environ.get(PASSPHRASE_VARIABLE):
        return passphrase
    raise Unavailable("key", f"the key of {name} needs its passphrase: use a terminal, or set {PASSPHRASE_VARIABLE}")


def is_protected(data: bytes) -> bool:
    return b"OPENSSH" in data.partition(b"\n")[0]


class UnreadableKey(Unavailable):
    """The file is there, and may hold the key."""


def load_key(path: Path, name: str, passphrase: Passphrase = passphrase_from_environment) -> Identity:
    try:
        data = path.read_bytes()
    except OSError as error:
        kind = Unavailable if isinstance(error, FileNotFoundError) else UnreadableKey
        raise kind("key", f"the key of {name} cannot be read from {path}: {error.strerror}") from None
    key: object = None
    id_key: object = None
    with suppress(*_NOT_A_KEY):
        if is_protected(data):
            key = serialization.load_ssh_private_key(data, passphrase(name).encode())
        else:
            own, label, rest = data.partition(b"-----BEGIN" + _ID_KEY_LABEL)
            if label:
                id_key = serialization.load_pem_private_key((label + rest).replace(_ID_KEY_LABEL, _KEY_LABEL), None)
            key = serialization.load_pem_private_key(own, password=None)
    if isinstance(key, Ed25519PrivateKey):
        return Identity(name, key, Identity(name, id_key) if isinstance(id_key, Ed25519PrivateKey) else None)
    if is_protected(data):
        raise Refused(Reason.NOT_PERMITTED, f"that is not the passphrase of {name}")
    raise Unavailable("key", f"{path} is not an Ed25519 private key")


def login_seed(identity: Identity) -> str:
    """Derive a separate key for the bus login, because a server can make a client sign any bytes as a challenge."""
    seed: bytes = nkeys.encode_seed(identity.derive("bus-login"), nkeys.PREFIX_BYTE_USER)
    return seed.decode()


def login_of(identity: Identity) -> str:
    public: bytes = nkeys.from_seed(bytearray(login_seed(identity).encode())).public_key
    return public.decode()


def public_pem(public_key: bytes) -> bytes:
    layout = serialization.PublicFormat.SubjectPublicKeyInfo
    return Ed25519PublicKey.from_public_bytes(public_key).public_bytes(serialization.Encoding.PEM, layout)


def load_public_key(path: Path) -> bytes:
    source = InputFile.read(path, Reason.INVALID_INPUT)
    with suppress(*_NOT_A_KEY):
        if isinstance(key := serialization.load_pem_public_key(source.data), Ed25519PublicKey):
            return key.public_bytes_raw()
    raise source.fault("not an Ed25519 public key in PEM")
