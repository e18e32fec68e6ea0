"""Detect street addresses: a house number beside a street's name, with the flat, town and postcode that follow."""

from collections.abc import Iterable, Iterator
from typing import Final

import regex

from bondgate_policies.detectors.spans import Span

KIND: Final = "street_address"

_WORD: Final = r"\p{Lu}[\p{L}\p{M}'-]{0,30}+\.?"
_NAME: Final = rf"(?:(?:d[aeiou][ls]?|de la|l[aeo]s?|der|van|[dl]') ?){{0,2}}{_WORD}"
_NUMBER: Final = r"[0-9]{1,5}+(?:[A-Za-z]|[/-][0-9]{1,4}+)?(?![\w%]|[.:,][0-9])"
_HOUSE: Final = rf"(?!(?:19|20)[0-9]{{2}}\b){_NUMBER}"
_TYPE_AFTER: Final = (
    r"(?i:street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|court|ct|place|pl|square|sq|terrace|crescent"
    r"|close|way|highway|hwy|parkway|pkwy|circle|trail|alley|row|gardens|grove|mews|parade|quay|plaza|marg)"
)
_TYPE_BEFORE: Final = (
    r"(?:(?i:rue|avenue|boulevard|chemin|impasse|allée|quai|viale|piazza|corso|strada|calle|avenida|paseo|carrer|rua"
    r"|travessa|praça|ulica|улица|jalan)|Via|Place|Plaza|(?i:avda|av|ul|ул|jl)\.)"
)
_TYPE_ENDING: Final = (
    r"(?:stra(?:ss|ß)e|str\.|weg|gasse|platz|allee|damm|ufer|straat|laan|gracht|plein|gatan|vägen|gade|vej|veien|vegen"
    r"|gata|katu|tie|braut|vegur|stræti| (?:Stra(?:ss|ß)e|Str\.|Weg|Platz|Allee|utca|út|u\.|Caddesi|Sokak))"
)
_BEGINS: Final = r"(?<![\w./:-])"
_STREET: Final = regex.compile(
    rf"{_BEGINS}(?:{_NUMBER},? (?:(?:{_WORD}|[0-9]{{1,3}}(?:st|nd|rd|th)) ){{1,4}}"
    rf"(?=\p{{Lu}}|street|road){_TYPE_AFTER}\b"
    rf"|{_NUMBER},? {_TYPE_BEFORE}(?: {_NAME}){{1,4}}"
    rf"|{_TYPE_BEFORE}(?: {_NAME}){{1,5}},? {_NUMBER}"
    rf"|(?:{_WORD} )?\p{{Lu}}[\p{{L}}-]{{2,30}}{_TYPE_ENDING} {_NUMBER}"
    rf"|(?i:p\.? ?o\.? box|postfach|postbus) {_NUMBER})"
    # Behind a label, any name with a number will do.
    rf"|\b(?i:address(?: is)?:?|(?:lives?|lived|living|located|resides?) (?:at|in|on)|moved to)\s{{1,12}}+\K"
    rf"(?:(?:{_NUMBER},? ){{1,2}}{_WORD}(?: {_NAME}){{0,3}}(?: {_NUMBER})?|{_WORD}(?: {_NAME}){{0,3}} {_HOUSE})"
)
_NUMBER_BEFORE: Final = regex.compile(rf"(?r){_BEGINS}{_HOUSE},? ")
_NUMBER_AFTER: Final = regex.compile(rf" {_HOUSE}(?! \p{{Ll}})")
_FLAT: Final = r"(?i:apt|apartment|suite|ste|flat|unit|floor)\.? #?[0-9]{1,5}[A-Za-z]?\b"
_POSTCODE: Final = r"(?:[0-9]{4,6}(?:-[0-9]{3,4})?|[A-Z]{1,2}[0-9][0-9A-Z]? ?[0-9][A-Z][0-9A-Z])\b"
_TOWN: Final = r"\p{Lu}[\p{L}\p{M}'-]{1,30}+"
_REST: Final = regex.compile(
    rf"(?:\.?[,\s>]{{1,8}}{_FLAT}){{0,2}}"
    rf"(?:(?:\.?\n?,\s{{0,3}}| ?\r?\n[ >]{{0,8}}| )(?:{_POSTCODE}|{_TOWN})(?![:\w])){{0,7}}"
)


def find(text: str, places: Iterable[Span]) -> Iterator[Span]:
    """`places` are the names of places in the text. One that has a house number is taken for a street."""
    streets = [found.span() for found in _STREET.finditer(text)]
    for _, start, end in places:
        if number := _NUMBER_BEFORE.match(text, max(0, start - 16), start):
            streets.append((number.start(), end))
        elif number := _NUMBER_AFTER.match(text, end):
            streets.append((start, number.end()))
    for start, end in streets:
        if number := _NUMBER_BEFORE.match(text, max(0, start - 16), start):
            start = number.start()
        yield Span(KIND, start, rest.end() if (rest := _REST.match(text, end)) else end)
