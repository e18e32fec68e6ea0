"""Find what an amendment has left of a finding. Without the rest, the policy's detectors may not see it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Final

import regex

from bondgate.calls.operator import ReviewItem
from bondgate.text.redaction import MARKER, Span

_WORD: Final = regex.compile(rf"{regex.escape(MARKER)}(*SKIP)(*FAIL)|[^\W_]{{3,}}")


def rests_of_findings(text: str, before_amending: Iterable[ReviewItem]) -> list[Span]:
    """Return the parts beside a blackout, and each other word that an earlier version had only inside a finding."""
    cut, elsewhere = list[str](), set[str]()
    for earlier in before_amending:
        if spans := [(f.start, f.end) for f in earlier.findings if earlier.text[f.start : f.end] not in text]:
            cut += [earlier.text[start:end] for start, end in spans]
            elsewhere.update(word[0] for word in _words_outside(earlier.text, spans))
    if not cut:
        return []
    parts = {span for finding in set(cut) for span in _beside_markers(text, finding)}
    beside = [(start, end) for start, end in parts if any(map(str.isalnum, text[start:end]))]
    inside = "\n".join(cut)
    words = (word.span() for word in _words_outside(text, beside) if word[0] not in elsewhere and word[0] in inside)
    return sorted([*beside, *words])


def _beside_markers(text: str, finding: str) -> Iterator[Span]:
    """Yield the finding's start before a marker, its end after one, and its middle between two."""
    start = 0
    for piece in text.split(MARKER):
        end, sizes = start + len(piece), range(min(len(piece), len(finding)), 0, -1)
        is_after_marker, is_before_marker = start > 0, end < len(text)
        if is_after_marker and is_before_marker and piece in finding:
            yield start, end
        else:
            if is_after_marker:
                yield start, start + next((size for size in sizes if finding.endswith(piece[:size])), 0)
            if is_before_marker:
                yield end - next((size for size in sizes if finding.startswith(piece[-size:])), 0), end
        start = end + len(MARKER)


def _words_outside(text: str, spans: Sequence[Span]) -> Iterator["regex.Match[str]"]:
    words = _WORD.finditer(text)
    return (word for word in words if not any(start < word.end() and word.start() < end for start, end in spans))
