"""Find the values that a label announces, as in `Phone: ...`, `<ssn>...`, "her card is ..." or a table's column."""

import re
from collections.abc import Iterator
from typing import Final

from bondgate_policies.detectors.tables import cells

# A label starts a word, or a part of one in camelCase or snake_case.
WORD_START: Final = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
WORD_END: Final = r"(?:(?![a-zà-öø-ÿ])|(?-i:(?<=[a-z])(?=[A-Z])))"
_HUMP: Final = re.compile(r"[A-Z](?<=[a-z].)")

_NUMBER_WORD: Final = r"(?:numbers?|num|nummer|n[uú]m[eé]ro|nbr|nr|no|n[°º]|号码|号|番号|번호)"
# What may stand between a label and its number: punctuation, markup, and a few words.
_GAP: Final = re.compile(
    r"(?:[\s\"'`*_:=#|>.,\[\]\\是は-]++|</?[a-z][^<>]{0,40}+>|\([a-z .]{1,20}\)|\)|\((?=[\"'])"
    rf"|(?:{_NUMBER_WORD}|is|was|are|reads|now|on file|(?:changed|set|updated) to|ist|lautet|est|es|é|è|value)(?![a-z])"
    r"|(?:for|of) (?:[^\W\d]{1,20}+ ){0,2}[^\W\d]{1,20}+(?=:| is | was )){0,8}+",
    re.IGNORECASE,
)
_HEADER_REST: Final = re.compile(rf"(?:\([^()]*\)|[\W_]|{_NUMBER_WORD}|s\b)*+\Z", re.IGNORECASE)
_HEADER_CHARS_MAX: Final = 48
# A number behind one of these words identifies a thing, whatever checksum it happens to pass.
ID_WORDS: Final = (
    r"[gu]?u?id|order|ticket|build|version|serial|part|ref|reference|trace|span|seed|hash|offset|inode|job|block|blk"
    r"|request|transaction|txn|invoice|tracking|shipment|parcel|imei|iccid|isbn|ean|gtin|sku|barcode|batch|lot|model"
    r"|item|message|tweet|event|session|run|task|snapshot|timestamp|nonce|checksum|sequence|seq|case|sim card"
)
ID_WORD_BEFORE: Final = re.compile(
    rf"{WORD_START}(?:{ID_WORDS})s?(?:[ _-]?(?:number|num|no\.?|code))?(?: is| was)?[ \t\"'`*:=#(_-]{{1,6}}\Z",
    re.IGNORECASE,
)


class Label:
    """Words that name a value. They are given as a pattern in lower case, and match in any case."""

    def __init__(self, words: str) -> None:
        self.pattern = re.compile(f"{WORD_START}(?:{words}){WORD_END}", re.IGNORECASE)
        self._in_lower_case = re.compile(f"[^a-z](?:{words})(?![a-z])")

    def may_be_in(self, text: str) -> bool:
        """A prefilter. It is several times faster than `pattern`, which has to try every position."""
        split, humps = _HUMP.subn(r" \g<0>", text)
        return bool(self._in_lower_case.search(f" {text} {split if humps else ''}".lower()))


def labelled(label: Label, text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each label with the position at which its value would start."""
    if not label.may_be_in(text):
        return
    for found in label.pattern.finditer(text):
        if gap := _GAP.match(text, found.end()):
            yield found, gap.end()
    yield from ((found, start) for found, start, _ in in_columns(label.pattern, text))


def in_columns(words: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], int, int]]:
    """Yield the label, start and end of each table cell whose column's name ends with a label."""
    labels: dict[str, re.Match[str] | None] = {}
    for header, start, end in cells(text):
        if header not in labels:
            labels[header] = _label_of(header, words)
        if found := labels[header]:
            yield found, start, end


def _label_of(header: str, words: re.Pattern[str]) -> re.Match[str] | None:
    found = words.finditer(header) if len(header) <= _HEADER_CHARS_MAX else ()
    return next((each for each in found if _HEADER_REST.match(header, each.end())), None)
