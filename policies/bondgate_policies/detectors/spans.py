"""What every detector returns."""

from collections.abc import Callable, Iterable
from typing import NamedTuple


class Span(NamedTuple):
    kind: str
    start: int
    end: int


Finder = Callable[[str], Iterable[Span]]


def distinct(spans: Iterable[Span]) -> list[Span]:
    """In text order, without those that lie inside another: several rules often see one thing."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.kind)):
        if not kept or span.end > kept[-1].end:
            kept.append(span)
    return kept


def before(text: str, position: int, length: int = 40) -> str:
    """Context has a fixed length, which keeps the time linear however many candidates a text holds."""
    return text[max(0, position - length) : position]
