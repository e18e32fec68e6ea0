"""Prepare a Python regular expression for the `regex` module, which can stop a match that takes too long."""

import re
from functools import lru_cache
from typing import Final

from bondgate_contracts.base import limits

_TOKEN: Final = re.compile(
    r"""
      \\N\{[^}]*+\}? | \\.                        # an escape
    | \[\^?+\]?+(?:\\.|[^\]\\])*+\]?              # a set of characters
    | \{(?=[0-9,])(?P<least>[0-9]*+),?+[0-9]*+\}  # a counted repeat
    | (?P<comment>\(\?\#(?:\\.|[^)\\])*+\)?)
    | .
    """,
    re.DOTALL | re.VERBOSE,
)


@lru_cache
def escape_braces(pattern: str) -> str:
    """A brace that starts no repeat is plain text in Python. To `regex`, `{e}` would allow any number of errors."""
    return _TOKEN.sub(lambda token: r"\{" if token[0] == "{" else token[0], pattern)


@lru_cache
def is_too_large_to_compile(pattern: str) -> bool:
    """`regex` writes out each `{n}` and `+` when it compiles a pattern, and its time limit does not cover that."""
    size, last_part, group_starts = 0, 1, list[int]()
    for token in _TOKEN.finditer(pattern):
        if token["least"] or token[0] == "+":
            size += last_part * int(token["least"] or 1)
        elif token[0] == "(":
            group_starts.append(size)
        size += len(token[0])
        if not (token["comment"] or token[0].isspace()):  # These may stand between a group and its repeat.
            last_part = size - group_starts.pop() if token[0] == ")" and group_starts else 1
        if size > limits.PATTERN_EXPANDED_CHARS_MAX:
            return True
    return False


def require_pattern(pattern: str) -> None:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"`matches` is not a regular expression: {error}") from None
    if is_too_large_to_compile(pattern):
        raise ValueError(
            f"`matches` is over {limits.PATTERN_EXPANDED_CHARS_MAX:,} characters with each {{n}} written out"
        )
