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
from bondgate_apps.shared.cut_findings import rests_of_findings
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


def cautions(text: str, findings: Sequence[Finding] = (), before_amending: Iterable[ReviewItem] = ()) -> list[Finding]:
    """Leave out what lies inside one of the policy's `findings`, which is marked already."""
    rests = (Finding(CAUTION, "rest_of_a_finding", *span) for span in rests_of_findings(text, before_amending))
    searches = (_find(_CHARACTERS, text), _find(_MARKUP, text), rests)
    found = [each for search in searches for each in islice(search, FINDINGS_PER_ITEM_MAX)]
    return [each for each in found if not any(f.start <= each.start and each.end <= f.end for f in findings)]


def _find(pattern: "regex.Pattern[str]", text: str) -> Iterator[Finding]:
    return (Finding(CAUTION, each.lastgroup, *each.span()) for each in pattern.finditer(text) if each.lastgroup)
