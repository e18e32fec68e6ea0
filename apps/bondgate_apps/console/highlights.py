"""Render untrusted text as HTML: keep every character, highlight findings, and spell out invisible characters."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Final

import regex
from markupsafe import Markup, escape

from bondgate.text.invisible import INVISIBLE
from bondgate_apps.console.drafts import occurrences
from bondgate_apps.shared.visible import visible
from bondgate_contracts.base.limits import FINDINGS_PER_ITEM_MAX
from bondgate_contracts.bonds.items import Finding

# A text with more runs of invisible characters than this has them spelled out without a box each.
BOXES_MAX: Final = 40
_INVISIBLE_RUN: Final = regex.compile(f"((?:{INVISIBLE.pattern})+)")


def marked(text: str, findings: Sequence[Finding] = ()) -> Markup:
    """Escape `text` and wrap its findings in <mark>. Findings may overlap, so it is cut at every boundary."""
    boxed = len(_INVISIBLE_RUN.split(text, BOXES_MAX + 1)) <= 2 * BOXES_MAX + 1
    ends = {min(max(end, 0), len(text)) for each in findings for end in (each.start, each.end)}
    pieces = []
    for start, end in pairwise(sorted({0, len(text), *ends})):
        piece = _boxed(text[start:end]) if boxed else escape(visible(text[start:end]))
        kinds = ", ".join(f"{each.detector}: {each.kind}" for each in findings if each.start <= start < each.end)
        pieces.append(Markup('<mark title="{}">{}</mark>').format(visible(kinds), piece) if kinds else piece)
    return Markup().join(pieces)


def highlighted(text: str, words: str) -> Markup:
    """Mark a search's words. The reviewer decides what matches, and sees through more disguises than this does."""
    spans = occurrences(text, words)[:FINDINGS_PER_ITEM_MAX]
    return marked(text, [Finding("search", "match", *span) for span in spans])


def _boxed(text: str) -> Markup:
    """Box each run of invisible characters, to tell a real one from text that merely reads "<U+200B>"."""
    return Markup().join(
        Markup('<span class="unseen">{}</span>').format(visible(part)) if index % 2 else part
        for index, part in enumerate(_INVISIBLE_RUN.split(text))
    )
