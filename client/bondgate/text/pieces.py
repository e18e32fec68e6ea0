"""Cut a block that is too long for one item into pieces, at the most natural places that make them fit."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Final

import regex

from bondgate.text.blocks import Block
from bondgate.text.partition import partition, priorities
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused

Breaks = Callable[[int, int], Iterable[int]]
"""Gives the offsets between a start and an end at which a piece may begin."""

# A piece may begin where a match ends. Each pattern is used only on what those before it left too long.
_BREAKS: Final = (
    r"\n[ \t]*+\n(?=[ \t]*+\S)",
    r"\n(?=[ \t]*+\S)",
    r"""[.!?\u061f\u0964]["')\u201d\u2019]?[ \t]++|[\u3002\uff01\uff1f][\u300d\u300f\u201d\uff09]?""",
    r"(?<=\p{L}) (?=\p{L})",  # Leaves `key: value` and groups of digits whole, for the detectors.
    r"(?<=\S)\s++",
    r"[,;\u3001\uff0c]",
    r"(?=[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}])(?!\p{M})",  # Scripts without spaces.
)
# Detectors know a private key by its first line, so they would pass a piece with only the rest.
_PRIVATE_KEY: Final = re.compile(r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?s:.*?)(?:-----END [A-Z0-9 ]*-*|\Z)")
_KEY_CHARS_MIN: Final = 32


def pieces_of(block: Block, room: int) -> Iterator[tuple[int, str]]:
    """Yield (line, text) for pieces of at most `room` characters, each with the table's header or the code's fences.

    A word or a private key that is longer than that stays whole, in a piece of its own.
    """
    if len(block.text) <= room:
        yield block.line, block.text
        return
    before, body, after = _framed(block, room)
    line = block.line + before.count("\n")
    for start, end in _Cutter(body, room - len(before) - len(after)).spans(0, len(body), _breaks_in(body, block)):
        if piece := body[start:end].rstrip():
            yield line, before + piece + after
        line += body.count("\n", start, end)


def _framed(block: Block, room: int) -> tuple[str, str, str]:
    """Return what each piece starts with, the text to cut, and what each piece ends with."""
    before, body, after = "", block.text, ""
    if block.kind == "table_open":
        body = "".join(block.text.split("\n", 2)[2:])
        before = block.text.removesuffix(body)
    elif block.kind == "fence" and (opening := re.match(r"( *(`+|~+)).*\n", block.text)):
        before, body, after = opening[0], block.text[opening.end() :], f"\n{opening[1]}"
        code, _, last = body.rpartition("\n")
        if re.fullmatch(f" {{0,3}}{opening[2]}+", last):
            body = code
    leaves_room = len(before) + len(after) <= room * 3 // 4
    return (before, body, after) if leaves_room and body.strip() else ("", block.text, "")


def _breaks_in(body: str, block: Block) -> list[Breaks]:
    """The starts of list entries and other inner blocks, outermost first, and then the breaks of any text."""
    offsets = [0, *accumulate(len(line) + 1 for line in body.split("\n"))] if block.inner_starts else []
    inner = [[offsets[line] for line in lines if 0 <= line < len(offsets)] for lines in block.inner_starts]
    return [*(partial(_between, each) for each in inner), *(partial(_match_ends, each, body) for each in _BREAKS)]


def _between(offsets: list[int], start: int, end: int) -> list[int]:
    return offsets[bisect_right(offsets, start) : bisect_left(offsets, end)]


def _match_ends(pattern: str, text: str, start: int, end: int) -> Iterator[int]:
    return (match.end() for match in regex.finditer(pattern, text, pos=start, endpos=end))


class _Cutter:
    def __init__(self, text: str, room: int) -> None:
        self._text, self._room = text, room
        self._key_edges = [edge for key in _PRIVATE_KEY.finditer(text) for edge in (key.start() + 1, key.end())]

    def spans(self, start: int, end: int, breaks: Sequence[Breaks]) -> Iterator[tuple[int, int]]:
        """Divide a span at the first kind of break, and whatever is still too long at the next kinds."""
        if end - start <= self._room or not breaks:
            yield start, end
            return
        edges = [start, *self._usable(breaks[0], start, end), end]
        keys = (self._text[left : max(right, left + _KEY_CHARS_MIN)] for left, right in pairwise(edges))
        for first, last in partition(priorities(keys), lambda first, last: edges[last] - edges[first] <= self._room):
            yield from self.spans(edges[first], edges[last], breaks[1:])

    def _usable(self, breaks: Breaks, start: int, end: int) -> list[int]:
        found = list(islice(breaks(start, end), limits.TEXT_LINES_MAX + 1))
        if len(found) > limits.TEXT_LINES_MAX:
            raise Refused(Reason.TOO_LARGE, f"a line has more than {limits.TEXT_LINES_MAX:,} words; split it")
        return [each for each in found if start < each < end and bisect_right(self._key_edges, each) % 2 == 0]
