"""Make one step of a command fail, as on a full disk or with too many open files."""

import errno
import itertools
import os
from pathlib import Path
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


def failing_at(method, name, error=NO_SPACE):
    """Let a method of `Path` fail for the files whose name, or whose destination's, matches."""
    real = getattr(Path, method)

    def call(path, *arguments, **options):
        if any(isinstance(each, Path) and each.match(name) for each in (path, *arguments)):
            raise error
        return real(path, *arguments, **options)

    return patch.object(Path, method, call)


def unreadable(name):
    return failing_at("open", name, OSError(errno.EMFILE, "Too many open files"))
