"""Detect personal data with a checkable format: e-mail addresses, IBANs, phones, payment cards and national ids."""

import re
from collections.abc import Iterator
from typing import Final

from bondgate_policies.detectors import accounts, emails, national_ids, phones
from bondgate_policies.detectors.spans import Span

# Prefilters, which most prose fails: a phone or card number has six digits close together, and is no date. So has a
# national id, unless it mixes digits with capitals.
_LONG_NUMBER: Final = re.compile(r"[0-9](?:[ ()./-]{0,3}+[0-9]){5}")
_DATE: Final = re.compile(r"20(?<![0-9+)-]..)(?<![0-9] ..)[0-9]{2}-[01][0-9]-[0-3][0-9](?![0-9]|[ -][0-9]{3})")
_MIXED_NUMBER: Final = re.compile(r"[0-9](?:(?<=[A-Z].)[0-9A-Z]{3}|[0-9][A-Z][0-9])")


def find(text: str) -> Iterator[Span]:
    if "@" in text:
        yield from emails.find(text)
    yield from accounts.find_ibans(text)
    has_long_number = _LONG_NUMBER.search(_DATE.sub("date", text))
    if has_long_number or _MIXED_NUMBER.search(text):
        yield from national_ids.find(text)
    if has_long_number:
        yield from phones.find(text)
        yield from accounts.find_cards(text)
