"""Write files that only their owner can read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bondgate_contracts.base.errors import Reason, Refused


def write_private(path: Path, data: bytes) -> None:
    """Create a file with mode 0600 from the start. Refuse to overwrite an existing one."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise Refused(Reason.ALREADY_EXISTS, f"{path} exists, and is never overwritten") from None
    except OSError as error:
        raise Refused(Reason.INVALID_INPUT, f"{path} cannot be written: {error.strerror}") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
    except OSError:  # As on a full disk. Half a file, such as a staged key, would block the next try.
        path.unlink()
        raise


def replace_file(path: Path, data: bytes) -> None:
    """Replace a file atomically: a reader sees the old content or the new, never a partial write."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.unlink(missing_ok=True)
    write_private(draft, data)
    draft.replace(path)


def copy_file(source: Path, target: Path) -> None:
    replace_file(target, source.read_bytes())


@contextmanager
def removed_on_failure(*paths: Path) -> Iterator[None]:
    """Remove files that were just made if the next step fails, since they would block a second try."""
    try:
        yield
    except Exception:
        for path in paths:
            path.unlink(missing_ok=True)
        raise


def sync_folder(folder: Path) -> None:
    """Make a folder's new entries survive a power loss."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
