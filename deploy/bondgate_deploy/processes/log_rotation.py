"""Keep `up.log` from growing without end."""

import os
import shutil
from pathlib import Path
from typing import Final

LOG_BYTES_MAX: Final = 4 * 2**20


def rotate_if_large(log: Path) -> None:
    """Move its lines to `up.log.1`, in place of the earlier ones.

    Every process of the home appends to it through a descriptor that it inherited, so the file is copied and emptied
    rather than renamed. A line that is written between those two steps is lost.
    """
    if log.exists() and log.stat().st_size > LOG_BYTES_MAX:
        (earlier := log.with_name(f"{log.name}.1")).touch(mode=0o600)
        try:
            shutil.copyfile(log, earlier)
        finally:  # On a full disk, the room matters more than the lines.
            os.truncate(log, 0)
