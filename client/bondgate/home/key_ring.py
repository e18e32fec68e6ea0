"""A worker's private keys around a rotation: the staged one, and earlier ones that still open waiting messages."""

from contextlib import suppress
from pathlib import Path
from typing import Final

from bondgate.home.home import Home
from bondgate.home.keys import UnreadableKey, load_key
from bondgate.home.private_files import copy_file
from bondgate_contracts.base.errors import BondgateError
from bondgate_contracts.identity.signatures import Identity

_KEPT_SECONDS: Final = 30 * 86_400


def staged_key_file(home: Home, name: str) -> Path:
    return home.keys_folder / f"{name}.next"


def earlier_key_files(home: Home, name: str) -> list[Path]:
    return sorted(home.keys_folder.glob(f"{name}.*.old"))


def held_key(home: Home, name: str, key_id: str) -> Identity | None:
    for path in (_earlier_key_file(home, name, key_id), staged_key_file(home, name), home.key_file(name)):
        try:
            identity = load_key(path, name)
        except UnreadableKey:
            raise
        except BondgateError:
            continue
        if identity.key_id == key_id:
            return identity
    return None


def keep_outgoing_key(home: Home, name: str, *, now: float) -> None:
    """Copy the key that is about to be replaced, if it is readable, and delete those that ended long ago."""
    ended = home.listed().ended_keys
    for path in earlier_key_files(home, name):
        ended_at = ended.get(path.suffixes[0][1:], now) or path.stat().st_mtime  # A revoked key's end is 0.
        if ended_at + _KEPT_SECONDS < now:
            path.unlink()
    with suppress(BondgateError):
        outgoing = load_key(home.key_file(name), name)
        copy_file(home.key_file(name), _earlier_key_file(home, name, outgoing.key_id))


def _earlier_key_file(home: Home, name: str, key_id: str) -> Path:
    return home.keys_folder / f"{name}.{key_id}.old"
