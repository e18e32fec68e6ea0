"""A participant's key file, and the bus login that follows from it."""

import os
from pathlib import Path

import nkeys
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from bondgate_contracts.errors import Reason, Refused, Unavailable
from bondgate_contracts.signing import Identity


def write_private(path: Path, data: bytes) -> None:
    """Never overwrites, and is never readable by others, even for a moment."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise Refused(Reason.ALREADY_EXISTS, f"{path} exists, and is never overwritten") from None
    except OSError as error:
        raise Refused(Reason.INVALID_INPUT, f"{path} cannot be written: {error.strerror}") from None
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(descriptor)


def replace_file(path: Path, data: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.unlink(missing_ok=True)
    write_private(draft, data)
    draft.replace(path)


def private_pem(key: PrivateKeyTypes, passphrase: str | None = None) -> bytes:
    lock = serialization.BestAvailableEncryption(passphrase.encode()) if passphrase else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)


def save_key(path: Path, identity: Identity) -> None:
    write_private(path, private_pem(identity.key))


def load_key(path: Path, name: str) -> Identity:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except OSError as error:
        raise Unavailable("key", f"the key of {name} cannot be read from {path}: {error.strerror}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Unavailable("key", f"{path} is not an unencrypted Ed25519 private key")
    return Identity(name, key)


def login_seed(identity: Identity) -> str:
    """The login is a separate key, because a bus may have it sign any bytes that it likes."""
    seed: bytes = nkeys.encode_seed(identity.derive("bus-login"), nkeys.PREFIX_BYTE_USER)
    return seed.decode()


def login_of(identity: Identity) -> str:
    public: bytes = nkeys.from_seed(bytearray(login_seed(identity).encode())).public_key
    return public.decode()
