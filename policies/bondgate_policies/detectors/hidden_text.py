"""Detect invisible and control characters, which a model reads but which hide or alter what an operator sees."""

from collections.abc import Iterator
from typing import Final

import regex

from bondgate_policies.detectors.normalization import CONTROL, INVISIBLE, TERMINAL_SEQUENCE, is_plain
from bondgate_policies.detectors.spans import Span

# Pasted text often has a stray invisible character or two. That is too few to hide a message, so they are allowed.
_STRAYS_MAX: Final = 2


def _tags(letters: str) -> str:
    return "".join(chr(0xE0000 + ord(letter)) for letter in letters)


_JOINING: Final = (
    r"[\p{Arabic}\p{Syriac}\p{Nko}\p{Hebrew}\p{Mongolian}\p{Tibetan}\p{Myanmar}\p{Khmer}\u064b-\u065f\u0640"
    r"\p{Thaana}\p{Adlam}\p{Hanifi_Rohingya}\p{Tifinagh}\p{Javanese}\p{Balinese}\p{Sundanese}\p{Buginese}\p{Chakma}"
    r"\u0900-\u0dff]"  # The Indic scripts, from Devanagari to Sinhala.
)
# Scripts that are written without spaces, and mark the ends of words with a zero-width space.
_UNSPACED: Final = (
    r"[\p{Line_Break=Complex_Context}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Javanese}\p{Balinese}"
    r"\p{Sundanese}\p{Buginese}\p{Batak}\p{Cham}\p{Tai_Tham}\p{Yi}]"
)
# Urdu is often typed with one between words too, and line breakers put them into Indic, Chinese and Japanese text.
_SOMETIMES_UNSPACED: Final = r"[\p{Script_Extensions=Arabic}\u0900-\u0dff\p{Han}\p{Hiragana}\p{Katakana}]"
_BETWEEN_WORDS: Final = r"[\p{Space_Separator}\p{Punctuation}\p{Number}]"
# Legitimate uses of invisible characters: emoji sequences, and scripts that need them. Each matches a whole run.
_LEGITIMATE: Final = regex.compile(
    "|".join(
        [
            rf"(?<=\U0001f3f4)(?:{_tags('gbeng')}|{_tags('gbsct')}|{_tags('gbwls')})\U000e007f",
            r"(?<=\p{Extended_Pictographic}|\p{Emoji_Modifier})\ufe0f?\u200d(?=\p{Extended_Pictographic})",
            r"(?<=\p{Emoji})(?<![#*0-9])[\ufe0e\ufe0f]",
            r"(?<=[#*0-9])\ufe0f(?=\u20e3)",
            # Registered variants use only the low selectors. The whole range would carry a byte for each ideograph.
            r"(?<=\p{Ideographic})[\ufe00-\ufe02\U000e0100-\U000e011f]",
            r"(?<=[\p{Math_Symbol}\p{Myanmar}])(?<!\p{ASCII})\ufe00",
            r"(?<=\p{Mongolian})[\u180b-\u180f]",
            rf"(?<={_JOINING})[\u200e\u200f]?[\u200c\u200d\u034f]{{1,2}}",
            rf"[\u200c\u200d](?={_JOINING})",
            rf"(?<={_JOINING}{_BETWEEN_WORDS}{{1,4}})\u200c|\u200c(?={_BETWEEN_WORDS}{{1,4}}{_JOINING})",
            r"(?<=\p{Khmer})[\u17b4\u17b5]",
            rf"(?<={_UNSPACED}{_BETWEEN_WORDS}{{0,2}})(?:\u200b{{1,3}}|\u2060)",
            rf"\u200b{{1,3}}(?={_BETWEEN_WORDS}{{0,2}}{_UNSPACED})",
            rf"(?<={_SOMETIMES_UNSPACED}{{2}}{_BETWEEN_WORDS}{{0,2}})\u200b",
            r"(?<=\p{Letter})\u00ad(?=\p{Letter})",
        ]
    )
)
_DIRECTION_MARKS: Final = regex.compile(r"[\u200e\u200f\u061c]{0,2}")
_RIGHT_TO_LEFT: Final = regex.compile(r"[[\p{Bidi_Class=R}\p{Bidi_Class=AL}]&&\p{Letter}]", regex.VERSION1)
# A closed embedding or isolate with no other inside it. Right-to-left writing wraps a Latin name or a number in one.
_EMBEDDED: Final = regex.compile(
    r"[\u202a\u202b]([^\u202a-\u202e\u2066-\u2069\n]++)\u202c|[\u2066-\u2068]([^\u202a-\u202e\u2066-\u2069\n]++)\u2069"
)
_LEFT_TO_RIGHT: Final = regex.compile(r"\p{Bidi_Class=L}")
_NEAREST_LETTER_BEFORE: Final = regex.compile(r"(?r)\p{Letter}")
_NEAREST_LETTER: Final = regex.compile(r"\p{Letter}")
_NEARBY_CHARS: Final = 12

_RUN: Final = regex.compile(f"{INVISIBLE}+")
_CONTROLS: Final = regex.compile(rf"(?P<escape>(?:{TERMINAL_SEQUENCE}|[\x1b\x90\x9b\x9d])+)|(?:(?!\x1b){CONTROL})+")
# Text that was decoded as Latin-1 has these for an apostrophe: the first from Windows-1252, the second from UTF-8.
_MISREAD_APOSTROPHE: Final = regex.compile(r"(?<=\p{Letter}\p{Mark}?)\x92|(?<=\xe2)\x80\x99")
_NEVER_STRAY: Final = {
    "tag_characters": regex.compile(r"\p{Block=Tags}"),
    "direction_override": regex.compile(r"[\u202a-\u202e\u2066-\u2069]"),
}
_SELECTOR: Final = regex.compile(r"\p{Variation_Selector}")


def find(text: str) -> Iterator[Span]:
    if is_plain(text):
        return
    for found in _CONTROLS.finditer(text):
        if not _MISREAD_APOSTROPHE.fullmatch(text, *found.span()):
            yield Span("terminal_escape" if found["escape"] else "control_character", *found.span())
    runs = [Span(_kind(text[start:end]), start, end) for start, end in _suspicious_runs(text)]
    many = sum(run.end - run.start for run in runs) > _STRAYS_MAX
    yield from (run for run in runs if many or run.kind in _NEVER_STRAY)


def _suspicious_runs(text: str) -> Iterator[tuple[int, int]]:
    needs_marks = bool(_RUN.search(text) and _RIGHT_TO_LEFT.search(text))
    if needs_marks:
        text = _EMBEDDED.sub(lambda found: f" {found[0][1:-1]} " if _is_ordinary(found) else found[0], text)
    for start, end in (found.span() for found in _RUN.finditer(text)):
        rest = allowed.end() if (allowed := _LEGITIMATE.match(text, start)) else start
        if rest < end and not (needs_marks and _DIRECTION_MARKS.fullmatch(text, rest, end)):
            yield rest, end


def _is_ordinary(embedded: "regex.Match[str]") -> bool:
    """Whether it holds right-to-left writing, or stands next to some. Elsewhere it would reorder Latin text."""
    text, (start, end) = embedded.string, embedded.span()
    if _RIGHT_TO_LEFT.search(embedded[0]):
        return len(_RIGHT_TO_LEFT.findall(embedded[0])) >= len(_LEFT_TO_RIGHT.findall(embedded[0]))
    neighbours = (
        _NEAREST_LETTER_BEFORE.search(text, max(0, start - _NEARBY_CHARS), start),
        _NEAREST_LETTER.search(text, end, end + _NEARBY_CHARS),
    )
    return embedded[0][0] not in "\u202b\u2067" and any(each and _RIGHT_TO_LEFT.match(each[0]) for each in neighbours)


def _kind(run: str) -> str:
    for kind, pattern in _NEVER_STRAY.items():
        if pattern.search(run):
            return kind
    return "variation_selectors" if _SELECTOR.match(run) else "zero_width"
