"""The constraint `under`: whether a path lies in a folder, however the program that gets it may read it."""

import posixpath
import re
import unicodedata
from typing import Final
from urllib.parse import unquote

from bondgate_contracts.base import limits
from bondgate_policies.constraints.outcome import Outcome, unanimous

_FILE_URI: Final = "file://"
# What some programs trim from the ends of a path or of one of its parts.
_PADDING: Final = re.compile(r"""(?:^|(?<=/))[\s\ufeff"']++|(?<![\s\ufeff"'])[\s\ufeff"']++(?=/|\Z)""")
# `~`, `$VAR` and the like stand for a place that the text does not show. Braces can hide `..` from a check.
_EXPANDS: Final = re.compile(r"[\x00-\x1f\x7f]|\$[\w{(]|`|\{[^{}.]*+\.[^{}]*+\}")
_DECODINGS_MAX: Final = 4


def is_under(path: str, folder: str) -> Outcome:
    """Only an absolute path can be judged. A folder that is written as a `file://` URI takes such URIs instead."""
    if len(path) > limits.PATH_CHARS_MAX:
        return None
    if folder.startswith(_FILE_URI):
        if not path.startswith(_FILE_URI) or "?" in path or "#" in path:
            return None
        path, folder = path.removeprefix(_FILE_URI), folder.removeprefix(_FILE_URI)
    loose = _loosely_read(path)
    if loose is None or not path.startswith("/") or _EXPANDS.search(path) or _EXPANDS.search(loose):
        return None
    # A program may apply any mix of the loose readings, and each mix can make `..` climb from somewhere else.
    if loose != path and ".." in loose.split("/"):
        return None
    loose_folder = _loosely_read(folder) or folder
    return unanimous([_contains(folder, path), _contains(loose_folder.casefold(), loose.casefold())])


def _loosely_read(path: str) -> str | None:
    """Undo what servers and file systems commonly undo: percent-encoding, Unicode forms, backslashes and padding."""
    for _ in range(_DECODINGS_MAX):
        decoded = _PADDING.sub("", unicodedata.normalize("NFKC", unquote(path)).replace("\\", "/"))
        if decoded == path:
            return path
        path = decoded
    return None


def _contains(folder: str, path: str) -> bool:
    folder, path = (posixpath.normpath("/" + each.lstrip("/")) for each in (folder, path))
    return path == folder or path.startswith(folder.rstrip("/") + "/")
