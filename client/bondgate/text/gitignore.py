"""Decide which paths `.gitignore` files exclude, as git does."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

# The POSIX character classes, which git knows and pathspec does not, as far as a title can hold them.
_CLASSES: Final = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " ",
    "cntrl": "\x01-\x1f",
    "digit": "0-9",
    "graph": '"-.0-~!',
    "lower": "a-z",
    "print": " -.0-~",
    "punct": ":-@!-.[-`{-~",
    "space": " ",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


@dataclass(frozen=True)
class _Rule:
    line: int
    pattern: re.Pattern[str]
    negated: bool
    folders_only: bool


@dataclass(frozen=True)
class IgnoreFile:
    name: str
    """What to call the file in a message."""
    folder: str
    """The absolute path of the folder that it is in, with a slash at the end."""
    data: bytes


def ignored_by(files: Sequence[IgnoreFile], path: str, *, is_folder: bool) -> str | None:
    """Return the file and line that exclude an absolute path, if any do. `files` are those above it, outermost first.

    Only the path itself is judged. The caller must not enter an excluded folder.
    """
    for file in reversed(files):
        if rule := _last_match(file.data, path.removeprefix(file.folder), is_folder):
            return None if rule.negated else f"{file.name}, line {rule.line}"
    return None


@lru_cache(maxsize=16_384)  # A watched folder is asked the same every few seconds.
def _last_match(data: bytes, path: str, is_folder: bool) -> _Rule | None:
    subject = "root/" + _bytewise(os.fsencode(path))
    rules = (rule for rule in reversed(_rules_in(data)) if is_folder or not rule.folders_only)
    return next((rule for rule in rules if rule.pattern.fullmatch(subject)), None)


@lru_cache(maxsize=256)
def _rules_in(data: bytes) -> list[_Rule]:
    lines = re.split(r"\r?\n", _bytewise(data.removeprefix(b"\xef\xbb\xbf") + b"\n"))
    return [rule for number, line in enumerate(lines, 1) if not line.startswith("#") and (rule := _rule(number, line))]


def _rule(number: int, line: str) -> _Rule | None:
    trimmed = line.rstrip(" ")
    line = f"{trimmed} " if trimmed.endswith("\\") and trimmed != line else trimmed
    glob = line.removeprefix("!").removesuffix("/")
    if not glob.strip("/") or glob.endswith("/"):
        return None
    try:
        pattern = _compiled(glob.removeprefix("/") if "/" in glob else f"**/{glob}")
    except (ValueError, re.error):
        return None  # In git, too, an invalid pattern matches nothing.
    return _Rule(number, pattern, line.startswith("!"), line.endswith("/"))


def _compiled(glob: str) -> re.Pattern[str]:
    """Compile a glob to match a whole path under `root/`.

    By itself, pathspec also matches everything under a matching folder, so `!docs/` would bring back files that git
    still ignores. With a name at each end of the glob, `fullmatch` rules that out.
    """
    glob = re.sub(r"\*{3,}", "**", f"root/{glob}")
    glob = re.sub(r"\[:([a-z]+):\]", lambda named: _CLASSES.get(named[1], named[0]), glob)
    expression, _ = GitIgnoreSpecPattern.pattern_to_regex(f"{glob}/*" if glob.endswith("/**") else glob)
    if expression is None:
        raise ValueError("an unclosed bracket")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # About a `[` inside brackets.
        return re.compile(re.sub(r"\[\^(?!/\])", "(?!/)[^", expression))  # `[!x]` does not match a slash.


def _bytewise(data: bytes) -> str:
    """Decode to one character for each byte, which is what `?` matches in git."""
    return data.decode("ascii", "surrogateescape")
