"""Phone numbers. Bare digits are a valid number somewhere, so the form or a word must say that they are one."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Final

from bondgate_policies.detectors.spans import Span, before

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

# The plans against which a number without a country code is checked.
_REGIONS: Final = ("US", "GB", "DE", "FR", "IN", "AU")

# Each pattern looks behind after its first character, which lets `re` skip quickly to the next candidate.
_INTERNATIONAL: Final = re.compile(r"\+(?<![0-9A-Za-z+]\+)[1-9](?:(?:[./]|\)? ?-? ?\(?)[0-9]){7,16}(?![0-9A-Za-z])")
_NATIONAL: Final = re.compile(
    r"[0-9(](?<![\w+/-].)(?<![0-9]\..)(?:(?<!\()|(?=[0-9]{2,5}\)))"
    r"(?:(?:[./]|\)?[ -]?\(?)[0-9]){8,14}(?!\w|[.:-][0-9A-Za-z])"
)
_NORTH_AMERICAN: Final = re.compile(r"(?:1[ .-])?(?:\([0-9]{3}\) ?[0-9]{3}[ .-]|[0-9]{3}([.-])[0-9]{3}\1)[0-9]{4}\b")
_TRUNK_PREFIX: Final = re.compile(r"0[1-9][0-9]{0,4} [0-9]")
_DATE_OR_ADDRESS: Final = re.compile(
    r"(?:[0-9]{4}([./-])[0-9]{2}\1[0-9]{2}|[0-9]{2}([./-])[0-9]{2}\2[0-9]{4})\b"
    r"|(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?!\.?[0-9])"
)
_DECIMAL: Final = re.compile(r"\+?[0-9]{1,3}\.[0-9]+")
_PHONE_WORD: Final = re.compile(
    r"(?:(?:phone|\btel|mobile|\bcell|\bfax|whatsapp)(?:[ _]?(?:number|no|is))*"
    r"|\b(?:call|ring|dial|text|reach)(?: (?:me|us|him|her|them))?(?: \w+)? (?:on|at)|\bdial)[\s\"':=.#]{0,4}\Z",
    re.IGNORECASE,
)
_ID_WORD: Final = re.compile(r"(?:\b|_)(?:id|order|ticket|build|version|serial|part|ref)[\s\"':=#]{1,4}\Z", re.I)


def warm() -> None:
    for region in _REGIONS:
        _parse("0123456789", region)


def find(text: str) -> Iterator[Span]:
    for found in _INTERNATIONAL.finditer(text):
        if not _DECIMAL.fullmatch(found[0]) or _PHONE_WORD.search(before(text, found.start())):
            yield from _accepted_part(found, _is_valid, [None])
    for found in _NATIONAL.finditer(text):
        if not _DATE_OR_ADDRESS.match(found[0]):
            yield from _national(found, before(text, found.start()))


def _national(found: re.Match[str], context: str) -> list[Span]:
    if _PHONE_WORD.search(context):
        return _accepted_part(found, _is_valid, _REGIONS)
    if _NORTH_AMERICAN.match(found[0]) and not _ID_WORD.search(context):
        return _accepted_part(found, _is_valid, ["US"])
    if _TRUNK_PREFIX.match(found[0]) and not _ID_WORD.search(context):
        return _accepted_part(found, _is_mobile_as_printed, _REGIONS)
    return []


def _accepted_part(
    found: re.Match[str], accepts: Callable[[str, str | None], bool], regions: Sequence[str | None]
) -> list[Span]:
    """The last group may be a number of its own that follows the phone number."""
    for number in (found[0], found[0].rpartition(" ")[0]):
        if sum(map(str.isdigit, number)) >= 8 and any(accepts(number, region) for region in regions):
            return [Span("phone", found.start(), found.start() + len(number))]
    return []


def _is_valid(number: str, region: str | None) -> bool:
    return _parse(number, region) is not None


def _is_mobile_as_printed(number: str, region: str | None) -> bool:
    """Mobile ranges are narrow, and few other numbers are grouped exactly as their country groups them."""
    from phonenumbers import PhoneNumberFormat, PhoneNumberType, format_number, number_type

    parsed = _parse(number, region)
    return (
        parsed is not None
        and number_type(parsed) == PhoneNumberType.MOBILE
        and format_number(parsed, PhoneNumberFormat.NATIONAL) == number
    )


def _parse(number: str, region: str | None) -> "PhoneNumber | None":
    from phonenumbers import NumberParseException, is_valid_number, parse

    try:
        parsed = parse(number, region)
    except NumberParseException:
        return None
    return parsed if is_valid_number(parsed) else None
