"""Find what deserves an operator's look although the policy allows it.

The policy's detectors let a stray invisible character pass, and do not look for markup. An operator who knows a
document from a rendered view has never seen what its HTML tags and comments hold. And a finding of which only a part is
blacked out, such as an email address without its surname, is no longer found.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Final

import regex

from bondgate.calls.operator import ReviewItem
from bondgate.text.invisible import INVISIBLE
from bondgate.text.redaction import MARKER
from bondgate_contracts.base.limits import FINDINGS_PER_ITEM_MAX
from bondgate_contracts.bonds.items import Finding

CAUTION: Final = "worth_a_look"

_JOINING: Final = r"[\p{Arabic}\u0900-\u0dff]"
# Emoji, Persian and the Indic scripts are spelt with these, so that marking them would mark every such item.
_SPELLING: Final = (
    r"(?<=\p{Extended_Pictographic}|\p{Emoji_Modifier})(?:\ufe0f?\u200d(?=\p{Extended_Pictographic})|\ufe0f)"
    rf"|(?<={_JOINING})[\u200c\u200d](?={_JOINING})"
)
_CHARACTERS: Final = regex.compile(
    rf"{_SPELLING}|(?P<carriage_return>\r+)|(?P<invisible_character>(?:{INVISIBLE.pattern})+)"
)
_MARKUP: Final = regex.compile(
    r"(?P<HTML_comment><!--.*?(?:-->|\Z))|(?P<HTML><(?:/?[A-Za-z][A-Za-z0-9-]*+(?=[\s/>])|[!?][A-Za-z\[])[^<>]*+>?)",
    regex.DOTALL,
)
_WORD: Final = regex.compile(rf"{regex.escape(MARKER)}(*SKIP)(*FAIL)|[^\W_]{{3,}}")


def cautions(text: str, findings: Sequence[Finding] = (), before_amending: Iterable[ReviewItem] = ()) -> list[Finding]:
    """Leave out what lies inside one of the policy's `findings`, which is marked already."""
    searches = (_find(_CHARACTERS, text), _find(_MARKUP, text), rests_of_findings(text, before_amending))
    found = [each for search in searches for each in islice(search, FINDINGS_PER_ITEM_MAX)]
    return [each for each in found if not any(f.start <= each.start and each.end <= f.end for f in findings)]


def rests_of_findings(text: str, before_amending: Iterable[ReviewItem]) -> Iterator[Finding]:
    """Yield each word that an earlier version had inside a finding that has since been cut, and nowhere else."""
    cut, elsewhere = list[str](), set[str]()
    for earlier in before_amending:
        if spans := [(f.start, f.end) for f in earlier.findings if earlier.text[f.start : f.end] not in text]:
            cut += [earlier.text[start:end] for start, end in spans]
            words = _WORD.finditer(earlier.text)
            elsewhere.update(
                w[0] for w in words if not any(start < w.end() and w.start() < end for start, end in spans)
            )
    for word in _WORD.finditer(text) if (inside := "\n".join(cut)) else ():
        if word[0] not in elsewhere and word[0] in inside:
            yield Finding(CAUTION, "rest_of_a_finding", *word.span())


def _find(pattern: "regex.Pattern[str]", text: str) -> Iterator[Finding]:
    return (Finding(CAUTION, each.lastgroup, *each.span()) for each in pattern.finditer(text) if each.lastgroup)
