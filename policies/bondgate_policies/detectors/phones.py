"""Detect phone numbers. Most digit runs are valid somewhere, so a match also needs a phone format or a label."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Final

from bondgate_policies.detectors.labels import Label, labelled
from bondgate_policies.detectors.spans import Span, before

# The regions tried for a number with no country code, each with the format that matches without a label such as
# "phone". Outside North America that is the format of mobile numbers, whose ranges are narrow.
_REGIONS: Final = {
    "US": re.compile(r"(?:1[ .-])?(?:\([0-9]{3}\) ?[0-9]{3}[ .-]|[0-9]{3}([.-])[0-9]{3}\1)[0-9]{4}\b"),
    "GB": re.compile(r"07[0-9]{3} [0-9]{6}\b"),
    "DE": re.compile(r"01[5-7][0-9]{1,3} [0-9]{6,8}\b"),
    "FR": re.compile(r"0[67](?: [0-9]{2}){4}(?! ?[0-9])"),
    "IN": re.compile(r"0[6-9][0-9]{4} [0-9]{5}\b"),
    "AU": re.compile(r"04[0-9]{2} [0-9]{3} [0-9]{3}\b"),
}

# Each pattern looks behind after its first character, which lets `re` skip quickly to the next candidate.
_INTERNATIONAL: Final = re.compile(r"\+(?<![0-9A-Za-z+]\+)[1-9](?:(?:[./]|\)? ?-? ?\(?)[0-9]){7,16}(?![0-9A-Za-z])")
_NATIONAL: Final = re.compile(
    r"[0-9(](?<![\w+/-].)(?<![0-9]\..)(?:(?<!\()|(?=[0-9]{2,5}\)))"
    r"(?:(?:[./]|\)?[ -]?\(?)[0-9]){8,14}(?!\w|[.:-][0-9A-Za-z])"
)
_DATE_OR_ADDRESS: Final = re.compile(
    r"(?:[0-9]{4}([./-])[0-9]{2}\1[0-9]{2}|[0-9]{2}([./-])[0-9]{2}\2[0-9]{4})\b"
    r"|(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?!\.?[0-9])"
)
_DECIMAL: Final = re.compile(r"\+?[0-9]{1,3}\.[0-9]+")
_ID_WORD: Final = re.compile(r"(?:\b|_)(?:id|order|ticket|build|version|serial|part|ref)[\s\"':=#]{1,4}\Z", re.I)

# Behind a label, a number need not be valid in any plan that we know. The `vague` labels have other meanings too.
_LABEL: Final = Label(
    r"(?:tele|cell|home|work)?phones?(?:number)?|tel|telefon[eo]?(?:nummer)?|t[ée]l[ée]phone|tél|teléfono|telefoon|tlf"
    r"|(?:tele)?fax|whatsapp|msisdn|landline|hotline|helpline|celular|cellulare|móvil|тел(?:ефон)?|电话|電話|手机|전화"
    r"|(?:mobile|cell|contact|callback|my|his|her|their)[ _-]?(?:number|no)"
    r"|(?:call|ring|dial|text|reach|contact|phone|message)(?:s|ed|ing)?(?: (?:me|us|him|her|them))?"
    r"(?: \w{1,20})? (?:on|at)"
    r"|(?:call|ring|text) (?:me|us|him|her|them)"
    r"|(?P<vague>mobile?|mob|cell|handy|portable|office|desk|home|work|direct|contact|sms|call(?:ed|ing)?|dial|ring|ph"
    r"|(?:calls?|messages?|texts?|sms) (?:to|from)|answering(?: at| on)?)"
)
_LABEL_AFTER: Final = re.compile(
    r"(?: ?[-(] ?| )(?:phone|tel|fax|mobile|cell|office|home|work|desk)(?=[ \t]*+(?:[\r\n,;)|\\]|\.(?!\w)|\Z))", re.I
)
_DIGIT_AND_LABEL: Final = re.compile(f"[0-9](?![0-9])(?i:{_LABEL_AFTER.pattern})")
_ANY_NUMBER: Final = re.compile(
    r"(?<![\w+.)/-])(?:\(?\+ ?|\((?=[0-9]{1,5}\)))?[0-9](?:(?:[./]|\)? ?-? ?\(?)[0-9]){5,16}"
    r"(?: ?(?:x|ext\.?) ?[0-9]{1,6})?(?![0-9A-Za-z_%]|[.:,][0-9])"
)
_NEXT_IN_LIST: Final = re.compile(r"[\"']?(?: ?[,;/] ?| or | and )[\"']?")
_LISTED_MAX: Final = 10
_QUANTITY: Final = re.compile(
    r"[0-9]+\.[0-9]+|[0-9]{1,3}(?:[ .]000)+|(?:19|20)[0-9]{2} ?[-/] ?(?:19|20)?[0-9]{2}|[0-9]{1,2}(?:\.[0-9]{1,2}){2}"
    r"|[0-9]{1,2}([./-])[0-9]{1,2}\1(?:19|20)[0-9]{2}.*|[0-9]{1,2}\.[0-9]{2} ?- ?[0-9]{1,2}\.[0-9]{2}|[0 .()+-]+"
)
_UNIT_AFTER: Final = re.compile(r" (?:[kmgt]i?b|bytes|ms|ns|users|times|rows|records|units|devices|requests)\b", re.I)


def warm() -> None:
    for region in _REGIONS:
        _is_valid("0123456789", region)


def find(text: str) -> Iterator[Span]:
    yield from _labelled(text)
    for found in _INTERNATIONAL.finditer(text):
        if not _DECIMAL.fullmatch(found[0]):
            yield from _valid_part(found, [None])
    for found in _NATIONAL.finditer(text):
        if not _DATE_OR_ADDRESS.match(found[0]):
            yield from _valid_part(found, _regions_of(found[0], before(text, found.start())))


def _labelled(text: str) -> Iterator[Span]:
    for words, start in labelled(_LABEL, text):
        yield from islice(_listed(text, start, is_vague=bool(words["vague"])), _LISTED_MAX)
    for found in _ANY_NUMBER.finditer(text) if _DIGIT_AND_LABEL.search(text) else ():
        if _LABEL_AFTER.match(text, found.end()) and _could_be_phone(found, is_vague=False):
            yield Span("phone", *found.span())


def _listed(text: str, start: int, *, is_vague: bool) -> Iterator[Span]:
    while (found := _ANY_NUMBER.match(text, start)) and _could_be_phone(found, is_vague=is_vague):
        yield from _without_stray_number(found)
        start = more.end() if (more := _NEXT_IN_LIST.match(text, found.end())) else len(text)


def _could_be_phone(found: re.Match[str], *, is_vague: bool) -> bool:
    number = found[0]
    if _DATE_OR_ADDRESS.match(number) or _QUANTITY.fullmatch(number) or _UNIT_AFTER.match(found.string, found.end()):
        return False
    if not number.isdigit():
        return not is_vague or sum(map(str.isdigit, number)) >= 7
    return len(number) <= 15 and (not is_vague or (len(number) >= 9 and _is_valid_somewhere(number)))


def _without_stray_number(found: re.Match[str]) -> list[Span]:
    """Leave out the last group if only the rest is valid, and a word follows, as in "... 24 hours a day"."""
    is_in_sentence = re.match(" [a-z]", found.string[found.end() : found.end() + 2])
    valid = is_in_sentence and found[0].startswith("+") and _valid_part(found, [None])
    return valid or [Span("phone", *found.span())]


def _is_valid_somewhere(number: str) -> bool:
    return any(_is_valid(number, region) for region in _REGIONS)


def _regions_of(number: str, context: str) -> list[str]:
    return [region for region, form in _REGIONS.items() if form.match(number) and not _ID_WORD.search(context)]


def _valid_part(found: re.Match[str], regions: Sequence[str | None]) -> list[Span]:
    """Try the match with and without its last group of digits, which may be an unrelated number."""
    for number in (found[0], found[0].rpartition(" ")[0]):
        if sum(map(str.isdigit, number)) >= 8 and any(_is_valid(number, region) for region in regions):
            return [Span("phone", found.start(), found.start() + len(number))]
    return []


def _is_valid(number: str, region: str | None) -> bool:
    import phonenumbers

    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False
