"""Detect payment card numbers and IBANs, validated by their checksums."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Final

from bondgate_policies.detectors.labels import ID_WORD_BEFORE, ID_WORDS, Label, in_columns, labelled
from bondgate_policies.detectors.spans import Span, before

# Each pattern looks behind after its first character, which lets `re` skip quickly to the next candidate.
_CARD: Final = re.compile(
    r"[0-6](?<![0-9A-Za-z_].)(?<![0-9A-Za-z][./-].)(?=([0-9]{3}"
    r"(?:[0-9]{8,15}|([ .-])[0-9]{4}\2[0-9]{4}\2[0-9]{4}|([ .-])[0-9]{6}\3[0-9]{4,5})"
    r")(?![0-9A-Za-z_]|[.-][0-9A-Za-z]))"
)
_GROUPS: Final = re.compile(r"[0-9](?:[ .-]?[0-9]){11,18}(?![0-9A-Za-z_])")
# Visa, Mastercard, Discover, UnionPay and JCB; American Express; Diners Club.
_ISSUER_PREFIX: Final = re.compile(
    r"(?=4|5[1-5]|222[1-9]|22[3-9]|2[3-6]|27[01]|2720|6[0245]|35).{16}|3[47].{13}|3[068].{12}"
)
# With Maestro and the older numbers of JCB, which need a word such as "card" nearby.
_ANY_ISSUER: Final = re.compile(r"[2-6].{12,18}|(?:5[06-9]|6[0-9]|06).{10}|0604.{8,15}|1800.{11}")
_CARD_LABEL: Final = Label(
    r"(?:credit|debit|master|bank)?(?<!sim )(?<!sd )(?<!id )cards?|visa|amex|american express|maestro|diners|jcb"
    r"|unionpay|cc|ccn|pan|(?:kredit)?karten?(?:nummer)?|carte(?: bancaire| de crédit)?|tarjeta(?: de crédito)?"
    r"|cartão(?: de crédito)?|carta di credito|карт[аы]|卡号|カード"
)
_CARD_WORD: Final = re.compile(rf"{_CARD_LABEL.pattern.pattern}|card(?:num|no|holder)", re.IGNORECASE)
_ID_COLUMN: Final = Label(f"(?<!card.)(?<!card)(?:{ID_WORDS})")
_CARD_ID: Final = re.compile(r"card[ _-]?id\W{1,4}\Z", re.IGNORECASE)
# A setting's value, a part of a longer number or name, or a negative number.
_OTHER_NUMBER: Final = re.compile(r"(?:[=#]\"?|\": ?\"?|[0-9]{4} |[@~]|(?:[_=(\[,:]|\w )-)\Z")
_IBAN_CHECK_DIGITS: Final = re.compile(
    r"[0-9](?<=(?<![0-9A-Za-z])[A-Za-z]{2}.)[0-9](?=((?:[ -]?[0-9A-Za-z]){11,31}+))",
)


def warm() -> None:
    from stdnum import iban

    iban.is_valid("")


def find_cards(text: str) -> Iterator[Span]:
    """One number in ten passes the Luhn check by chance, so the issuer prefix and the words around it count too."""
    if not _GROUPS.search(text):
        return
    for _, start in labelled(_CARD_LABEL, text):
        yield from _labelled_card(text, start)
    ids = cache(lambda: {start for _, start, _ in in_columns(_ID_COLUMN.pattern, text)})
    for found in _CARD.finditer(text):
        start, end = found.start(), found.end(1)
        digits = _digits(text[start:end])
        if _passes_luhn(digits) and _is_card(digits, before(text, start), text[end : end + 24]) and start not in ids():
            yield Span("card", start, end)


def _labelled_card(text: str, start: int) -> list[Span]:
    """Any grouping will do. The last groups may be something else, such as an expiry date."""
    number = found[0] if (found := _GROUPS.match(text, start)) else ""
    while len(digits := _digits(number)) >= 12:
        if _ANY_ISSUER.fullmatch(digits) and _passes_luhn(digits):
            return [Span("card", start, start + len(number))]
        number = number.rpartition(" ")[0]
    return []


def _is_card(digits: str, preceding: str, following: str) -> bool:
    is_called_card = bool(_CARD_WORD.search(preceding))
    if ID_WORD_BEFORE.search(preceding) and not _CARD_ID.search(preceding):
        # "Card for the order: ..." may give either, so a number with a major issuer's prefix counts.
        return is_called_card and bool(_ISSUER_PREFIX.fullmatch(digits))
    if is_called_card or _CARD_WORD.search(following.partition("\n")[0]):
        return bool(_ANY_ISSUER.fullmatch(digits))
    return bool(_ISSUER_PREFIX.fullmatch(digits)) and not _OTHER_NUMBER.search(preceding)


def _digits(number: str) -> str:
    return re.sub("[ .-]", "", number)


def _passes_luhn(digits: str) -> bool:
    from stdnum import luhn

    return luhn.is_valid(digits)


def find_ibans(text: str) -> Iterator[Span]:
    for found in _IBAN_CHECK_DIGITS.finditer(text):
        start = found.start() - 2
        form = _iban_form(text[start : found.start()].upper())
        if form and (number := form.match(text, start)) and _is_iban(number[0]):
            yield Span("iban", *number.span())


@cache
def _iban_form(country: str) -> re.Pattern[str] | None:
    """The pattern for a country's IBANs. Its fixed length shows where a number written in groups ends."""
    from stdnum import numdb

    fields = numdb.get("iban").info(country)[0][1].get("bban", "")
    length = sum(map(int, re.findall("[0-9]+", fields)))
    return re.compile(f".{{4}}(?:[ -]?[0-9A-Za-z]){{{length}}}(?![0-9A-Za-z])") if length else None


def _is_iban(number: str) -> bool:
    from stdnum import iban

    # National checks need lists of banks, which go out of date.
    return iban.is_valid(number, check_country=False)
