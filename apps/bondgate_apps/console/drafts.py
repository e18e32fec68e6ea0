"""An operator's unsent changes and comments on a bond. They are text, so the console keeps them, not the browser."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import accumulate

from bondgate import Review
from bondgate.text.leftovers import leftovers
from bondgate.text.redaction import MARKER, Span, black_out, require_fit, require_known
from bondgate_apps.shared.visible import visible
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.editions import TITLE_ID


@dataclass
class Draft:
    texts: dict[str, str] = field(default_factory=dict)
    """The changed texts, by item id."""
    comments: dict[str, str] = field(default_factory=dict)
    blacked_out: list[tuple[str, str]] = field(default_factory=list)
    """Each item id with a text that was blacked out of it."""
    ticked: set[str] = field(default_factory=set)
    """The items that were ticked on the bond that this one amends."""
    last_step: tuple[str, str, Span] | None = None
    """The version, item id and range of the latest click that blacked something out."""

    @property
    def version(self) -> str:
        """Forms carry this, so that none acts on a draft that another tab has changed since."""
        return digest([self.texts, self.comments])[:12] if self.texts or self.comments else ""

    def require_version(self, shown: str) -> None:
        if shown != self.version:
            raise Refused(Reason.REVIEW_CHANGED, "your unsent changes are not as that page showed them; look again")

    def text_of(self, review: Review, item_id: str) -> str:
        require_known([item_id], texts := self.all_texts(review))
        return texts[item_id]

    def all_texts(self, review: Review) -> dict[str, str]:
        return {item.id: item.text for item in review.items} | self.texts

    def put(self, review: Review, item_id: str, text: str) -> None:
        require_known([item_id], originals := {item.id: item.text for item in review.items})
        require_fit(item_id, text)
        self.texts[item_id] = text
        if text == originals[item_id]:
            self.undo(item_id)

    def black_out(self, review: Review, item_id: str, spans: list[Span]) -> None:
        text = self.text_of(review, item_id)
        self.put(review, item_id, black_out(text, spans))
        self.blacked_out += [(item_id, text[start:end].strip()) for start, end in spans]

    def black_out_everywhere(self, review: Review, words: str) -> list[str]:
        """Return the ids of the items that held the words."""
        found = {key: spans for key, text in self.all_texts(review).items() if (spans := occurrences(text, words))}
        for item_id, spans in found.items():
            self.black_out(review, item_id, spans)
        return list(found)

    def undo(self, item_id: str) -> None:
        self.texts.pop(item_id, None)
        self.blacked_out = [each for each in self.blacked_out if each[0] != item_id]

    def leftovers(self, review: Review) -> dict[str, list[str]]:
        """Return each blacked-out text or name that can still be read, with the ids of what holds it."""
        texts = self.all_texts(review) | ({TITLE_ID: review.title} if review.title else {})
        return leftovers((text for _, text in self.blacked_out), texts) if self.blacked_out else {}


def occurrences(text: str, words: str) -> list[Span]:
    """Find words whatever their letter case and spacing, but not inside the marker of an earlier redaction."""
    pattern = r"\s+".join(map(re.escape, words.split()))
    found = re.finditer(f"({pattern})|{re.escape(MARKER)}", text, re.IGNORECASE)
    return [each.span() for each in found if each[1]]


def span_in(text: str, shown: Span) -> Span:
    """Convert a range of what a page shows, where invisible characters are spelt out, to whole characters of `text`."""
    edges = [0, *accumulate(len(visible(each)) for each in text)]
    return bisect_right(edges, shown[0]) - 1, bisect_left(edges, shown[1])
