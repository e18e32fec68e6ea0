"""Load and save the JSON files in which a home keeps its own records."""

from pathlib import Path
from typing import TypeVar

import msgspec

from bondgate.home.private_files import replace_file
from bondgate_contracts.base.errors import Reason, Refused

T = TypeVar("T")


class DamagedRecord(Refused):
    """The file was read, and is no such record. Unlike after a failed read, trying again will not help."""


def load_record(path: Path, expected: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=expected)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(Reason.INVALID_HOME, f"{path} cannot be read: {error.strerror}") from None
    except ValueError:
        raise DamagedRecord(Reason.INVALID_HOME, f"{path} is damaged; put back a copy of it, or delete it") from None


def save_record(path: Path, value: object) -> None:
    replace_file(path, msgspec.json.encode(value))
