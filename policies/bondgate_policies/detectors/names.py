"""Mark people's names and street addresses for the operator. These findings never drop an item."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from threading import Lock
from typing import Final

from bondgate_contracts.base.limits import FINDINGS_PER_ITEM_MAX
from bondgate_contracts.bonds.items import Finding
from bondgate_policies.detectors import addresses
from bondgate_policies.detectors.name_model import PERSON, PLACE, model
from bondgate_policies.detectors.normalization import find_normalized
from bondgate_policies.detectors.spans import Span, distinct

DETECTOR: Final = "names"

_INSIDE_A_NAME: Final = re.compile(r"[ '.-]{0,2}(?:(?:[A-Z]\.?|van|von|de[nr]?|d[aiu]|la|bin|al)[ -]){0,2}")
_CODE_BEFORE: Final = re.compile(r"[_$\\]|\w[./]")
_CODE_AFTER: Final = re.compile(r"[_=]|\(\)|\.[a-z]")

# An item is previewed when it is submitted and each time that it is shown. Only its digest is kept, never its text.
_REMEMBERED_MAX: Final = 4096
_remembered: Final = OrderedDict[bytes, list[Finding]]()
_remembering: Final = Lock()


def detect(text: str) -> list[Finding]:
    """Raise `Unavailable` if the model is missing. This is slow, and releases the GIL, so call it in a thread."""
    key = sha256(text.encode()).digest()
    if (findings := _remembered.get(key)) is None:
        spans = _joined(text, distinct(find_normalized(_find, text)))
        findings = [Finding(DETECTOR, *span) for span in spans[:FINDINGS_PER_ITEM_MAX]]
        with _remembering:
            _remembered[key] = findings
            if len(_remembered) > _REMEMBERED_MAX:
                _remembered.popitem(last=False)
    return list(findings)


def _find(text: str) -> Iterator[Span]:
    words = [each for each in model().entities(text) if _is_word(text, each)]
    yield from (each for each in words if each.kind == PERSON)
    yield from addresses.find(text, _joined(text, (each for each in words if each.kind == PLACE)))


def _is_word(text: str, span: Span) -> bool:
    """The model learnt from news, and takes some parts of identifiers for names."""
    _, start, end = span
    is_in_code = any(_CODE_BEFORE.fullmatch(text, max(0, start - size), start) for size in (1, 2))
    return text[start].isalpha() and not is_in_code and not _CODE_AFTER.match(text, end)


def _joined(text: str, spans: Iterable[Span]) -> list[Span]:
    """Join neighbours of one kind, such as a first and a last name."""
    joined: list[Span] = []
    for span in spans:
        last = joined[-1] if joined and joined[-1].kind == span.kind else None
        if last and (span.start <= last.end or _INSIDE_A_NAME.fullmatch(text, last.end, span.start)):
            joined[-1] = last._replace(end=span.end)
        else:
            joined.append(span)
    return joined
