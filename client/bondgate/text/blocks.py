"""Find the top-level blocks of Markdown or plain text, with a bounded amount of work."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Final

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

_YAML_KEY: Final = re.compile(r"""\s*(\{\s*)?("[^"]*"|'[^']*'|[\w$@][\w$@.:/ -]*?) ?:(\s|$)""")
_YAML_OTHER: Final = re.compile(r"$|[\s#{}\]]|-(\s|$)")
_TABLE_PARTS: Final = {"thead", "tbody", "tr", "th", "td"}
# A key may hold blank lines: PGP's armor and an encrypted PEM file have one after their headers.
_PRIVATE_KEY: Final = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----[ \t]*+"
    r"(?:\n[\s>]*+(?:(?:Version|Comment|Charset|Hash|MessageID|Proc-Type|DEK-Info):.*|[A-Za-z0-9+/=]++[ \t]*+$))*+"
    r"(?:\n[\s>]*+-----END )?",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    line: int
    text: str
    kind: str = "other"
    """The type of the block's first token in markdown-it, such as `fence`."""
    level: int = 0
    """From 1 to 6 for a heading, else 0."""
    inner_starts: Sequence[Sequence[int]] = ()
    """For each depth of nesting, the lines on which inner blocks start. The block's first line is 0."""


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def text_blocks(text: str) -> Iterator[Block]:
    """Yield each run of lines that are not blank."""
    lines = lines_of(text)
    in_keys = _lines_in_keys(lines)
    for filled, run in groupby(range(len(lines)), key=lambda index: bool(lines[index].strip()) or index in in_keys):
        if filled:
            indexes = list(run)
            yield Block(indexes[0] + 1, "\n".join(lines[index] for index in indexes).rstrip())


def markdown_blocks(text: str) -> Iterator[Block]:
    """Yield the front matter, the top-level blocks, and anything between them, such as link definitions."""
    lines = lines_of(text)
    skipped = _front_matter_end(lines)
    tokens = _parse("\n" * skipped + "\n".join(lines[skipped:]))
    by_start = {token.map[0]: token for token in tokens if token.map}
    edges = {0, skipped, len(lines), *(edge for token in tokens for edge in token.map or ())}
    for start, end in pairwise(sorted(edges - _lines_in_keys(lines))):
        first = next((index for index in range(start, end) if lines[index].strip()), None)
        if first is None:
            continue
        body = "\n".join(lines[first:end]).rstrip()
        if (token := by_start.get(start)) and token.map == [start, end]:
            level = int(token.tag[1]) if token.type == "heading_open" else 0
            inner = [[line - first for line in starts] for starts in tokens.inner_starts.get(start, {}).values()]
            yield Block(first + 1, body, token.type, level, inner)
        else:
            yield Block(first + 1, body)


def _lines_in_keys(lines: list[str]) -> set[int]:
    """Return the indexes of the lines that continue a private key. Detectors would pass a part of one."""
    text, found, line, counted = "\n".join(lines), set[int](), 0, 0
    for key in _PRIVATE_KEY.finditer(text):
        line, counted = line + text.count("\n", counted, key.start()), key.start()
        found.update(range(line + 1, line + 1 + key[0].count("\n")))
    return found


def _front_matter_end(lines: list[str]) -> int:
    """Return the number of lines up to the end of the YAML or TOML front matter, or 0 if there is none."""
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    opening = lines[first].rstrip(" \t")
    closings = {"---": ("---", "..."), "+++": ("+++",)}.get(opening)
    if not closings:
        return 0
    last = next((index for index in range(first + 1, len(lines)) if lines[index].rstrip(" \t") in closings), None)
    if last is None:
        return 0
    starts_at_once = first == 0 and re.match(r"\w", lines[1])
    return last + 1 if opening == "+++" or starts_at_once or _looks_like_yaml(lines[first + 1 : last]) else 0


def _looks_like_yaml(lines: list[str]) -> bool:
    """Tell front matter from prose between two horizontal rules."""
    return any(map(_YAML_KEY.match, lines)) and all(_YAML_OTHER.match(line) or _YAML_KEY.match(line) for line in lines)


class _Tokens(list["Token"]):
    """The parser's output. It keeps top-level tokens, only the first line of inner ones, and a count of the work."""

    def __init__(self) -> None:
        self.inner_starts: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._latest: Token | None = None
        self._steps = 0

    def append(self, token: "Token") -> None:
        self._spend(1)
        # The parser sets a token's lines after it appends the token, so look at the one before.
        latest, self._latest = self._latest, token
        if latest and latest.level and latest.map and latest.type != "inline" and latest.tag not in _TABLE_PARTS:
            self.inner_starts[(self[-1].map or [0])[0]][latest.level].append(latest.map[0])
        if token.level == 0 and token.nesting >= 0:
            super().append(token)
            if len(self) > 2 * limits.DOCUMENT_ITEMS_MAX:  # Each item may have a heading.
                raise Refused(Reason.TOO_MANY_ITEMS, f"more than {2 * limits.DOCUMENT_ITEMS_MAX:,} blocks; split it")

    def guard(self, state: "StateBlock", start: int, end: int, silent: bool) -> bool:
        """The parser's first rule. It counts the lines visited, and reads what is nested too deeply as a paragraph.

        At its own limit of nesting, the parser would take the whole rest of the file into the list.
        """
        quote_scanned = not silent and self._latest and self._latest.type == "blockquote_open"
        self._spend(end - start if quote_scanned else 1)
        if silent or state.level < limits.NESTING_MAX:
            return False
        from markdown_it.rules_block import paragraph

        return paragraph(state, start, end, silent)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > limits.MARKDOWN_STEPS_MAX:
            raise Refused(Reason.TOO_LARGE, "too many lines, list entries and table cells to parse; split it")


def _parse(text: str) -> _Tokens:
    from markdown_it import MarkdownIt  # Imported late, since most commands never parse Markdown.

    tokens = _Tokens()
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * limits.NESTING_MAX}).enable("table")
    parser.block.ruler.before("table", "guard", tokens.guard, {"alt": ["paragraph", "reference", "blockquote"]})
    parser.block.parse(text, parser, {}, tokens)
    return tokens
