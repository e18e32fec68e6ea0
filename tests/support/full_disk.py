"""Make one step of a command fail, as on a full disk."""

import errno
import itertools
import os
from unittest.mock import patch

NO_SPACE = OSError(errno.ENOSPC, "No space left on device")


def disk_full_at(function, number):
    """Let the call of this number to a function of `os` fail."""
    real, calls = getattr(os, function), itertools.count(1)

    def call(*arguments, **options):
        if next(calls) == number:
            raise NO_SPACE
        return real(*arguments, **options)

    return patch.object(os, function, call)
