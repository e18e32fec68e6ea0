"""Measure the disk space that a home uses, and what is left."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from bondgate.home.home import Home
from bondgate_contracts.wire.usage import FileSystem


def used_bytes(folder: Path) -> int:
    """Add up the files below a folder. Those that vanish meanwhile are left out."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total


def file_system(home: Home) -> FileSystem:
    """Measure the file system of the home's stores, which may be a volume of its own."""
    usage = shutil.disk_usage(home.state_folder if home.state_folder.exists() else home.path)
    return FileSystem(usage.free, usage.total)
