"""Split Markdown or plain text into passages, each of which becomes an item."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from bondgate.text.blocks import Block, markdown_blocks, text_blocks
from bondgate.text.pieces import pieces_of


@dataclass(frozen=True)
class Passage:
    line: int
    text: str
    identity: str
    """The part of `text` from which the item's id is derived."""
    headings: str = ""
    """The headings that `identity` starts with."""


@dataclass(frozen=True)
class _Section:
    path: tuple[Block, ...]
    """The section's heading, after those of its parents. Empty for the text before the first heading."""
    blocks: list[Block] = field(default_factory=list)


def split_text(text: str, chars_max: int) -> Iterator[Passage]:
    """Yield one passage for each run of lines that are not blank, or several if the run is over `chars_max`."""
    return _passages((), text_blocks(text), chars_max)


def split_titled_markdown(text: str, chars_max: int) -> Iterator[Passage]:
    """Yield the passages of a document, each under its whole heading path.

    A heading with neither text nor subsections is a passage itself.
    """
    for section, following in pairwise([*_sections(text), _Section(())]):
        if section.blocks:
            yield from _passages(section.path, section.blocks, chars_max)
        elif len(following.path) <= len(section.path):
            yield from _passages(section.path[:-1], section.path[-1:], chars_max)


def split_markdown(text: str, chars_max: int) -> Iterator[Passage]:
    """Yield a passage for each paragraph, list, table, quotation or code block, or several if it is over `chars_max`.

    Each starts with its section's heading, so that it makes sense when its neighbours are dropped, and with the parent
    headings too if that heading is ambiguous. A heading with no text under it is prepended to the next passage, but
    does not affect that passage's id.
    """
    sections = _sections(text)
    ambiguous = _ambiguous_names(sections)
    unplaced: list[Block] = []
    for section in sections:
        unplaced += section.path[-1:]
        if section.blocks:
            shown = section.path if section.path and _name(section.path[-1]) in ambiguous else section.path[-1:]
            passages = _passages(shown, section.blocks, chars_max)
            yield from _prepended([each for each in unplaced if each not in shown], next(passages), chars_max)
            yield from passages
            unplaced = []
    yield from _headings_alone(unplaced, chars_max)


def _sections(text: str) -> list[_Section]:
    sections = [_Section(())]
    for block in markdown_blocks(text):
        if block.level:
            sections.append(_Section((*(each for each in sections[-1].path if each.level < block.level), block)))
        elif block.kind != "hr":
            sections[-1].blocks.append(block)
    return sections


def _ambiguous_names(sections: Sequence[_Section]) -> set[str]:
    """Return the names of the headings that occur under different parents."""
    names = {section.path[-1].line: _name(section.path[-1]) for section in sections if section.path}
    parents = defaultdict(set)
    for section in sections[1:]:
        *above, name = (names[heading.line] for heading in section.path)
        parents[name].add(tuple(above))
    return {name for name, found in parents.items() if len(found) > 1}


def _name(heading: Block) -> str:
    """Return a heading's words, without its `#` marks or its underline."""
    words = heading.text.rpartition("\n")[0] or heading.text.strip().lstrip("#")
    return " ".join(word for word in unicodedata.normalize("NFC", words).split() if word.strip("#"))


def _passages(path: Sequence[Block], blocks: Iterable[Block], chars_max: int) -> Iterator[Passage]:
    """Put the headings before each block. If they leave it next to no room, a block stays whole and too long."""
    headings = "".join(f"{heading.text}\n\n" for heading in path)
    room = chars_max - len(headings)
    for block in blocks:
        for line, piece in pieces_of(block, room if room > chars_max // 10 else len(block.text)):
            text = headings + piece
            yield Passage(line, text, text, headings)


def _prepended(headings: Sequence[Block], passage: Passage, chars_max: int) -> Iterator[Passage]:
    text = "\n\n".join([*(heading.text for heading in headings), passage.text])
    if len(text) <= chars_max:
        yield Passage(passage.line, text, passage.identity, passage.headings)
    else:
        yield from _headings_alone(headings, chars_max)
        yield passage


def _headings_alone(headings: Sequence[Block], chars_max: int) -> Iterator[Passage]:
    if headings:
        yield from _passages((), [Block(headings[0].line, "\n\n".join(each.text for each in headings))], chars_max)
