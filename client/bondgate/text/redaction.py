"""Black out or replace the texts of items, so that no other part of an item still holds what was removed."""

import re
import secrets
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final

from msgspec.structs import replace

from bondgate.text.invisible import INVISIBLE
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.limits import ITEM_CHARS_MAX
from bondgate_contracts.bonds.amendments import REDACTED_LABEL, may_redact_label
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.text_match import normalize

# It is the same for any text, so that it does not tell the length.
MARKER: Final = "[redacted]"
Span = tuple[int, int]
_HASH: Final = re.compile("[0-9a-f]{8}", re.IGNORECASE)
_WORD: Final = re.compile(r"[^\W_]{3,}")


def black_out(text: str, spans: Iterable[Span]) -> str:
    """Spans count code points from 0, and leave out their end, as findings do. Those that touch share one marker.

    A span of nothing but invisible characters is removed with no marker.
    """
    merged: list[Span] = []
    for start, end in sorted(spans):
        if not 0 <= start < end <= len(text):
            raise Refused(
                Reason.INVALID_INPUT, f"{start}-{end} is not a range within its item's {len(text):,} characters"
            )
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    pieces, done = list[str](), 0
    for start, end in merged:
        is_visible = not all(map(INVISIBLE.match, text[start:end]))
        pieces += [text[done:start], MARKER * is_visible]
        done = end
    return "".join([*pieces, text[done:]])


def new_texts(items: Sequence[Item], redact: Mapping[str, Iterable[Span]], edit: Mapping[str, str]) -> dict[str, str]:
    """Return the texts that change, by item id."""
    old = {item.id: item.text for item in items}
    require_known([*redact, *edit], old)
    if both := sorted(redact.keys() & edit.keys()):
        raise Refused(Reason.INVALID_INPUT, f"either redact or edit the item {both[0]}, not both")
    texts = {**edit, **{item_id: black_out(old[item_id], spans) for item_id, spans in redact.items()}}
    for item_id, text in texts.items():
        require_fit(item_id, text)
    if not (changed := {item_id: text for item_id, text in texts.items() if text != old[item_id]}):
        raise Refused(Reason.INVALID_INPUT, "nothing would change; redact or edit at least one item")
    return changed


def require_known(item_ids: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted(set(item_ids).difference(known)):
        raise Refused(Reason.INVALID_INPUT, f"the bond has no item {unknown[0]}; {did_you_mean(unknown[0], known)}")


def require_fit(item_id: str, text: str) -> None:
    if not normalize(text):
        raise Refused(Reason.INVALID_INPUT, f"the item {item_id} would be empty; to leave it out, do not approve it")
    if len(text) > ITEM_CHARS_MAX:
        raise Refused(Reason.TOO_LARGE, f"the item {item_id} would be over {ITEM_CHARS_MAX:,} characters")


def with_texts(items: Sequence[Item], texts: Mapping[str, str], policy: Policy) -> list[Item]:
    """Replace texts, and each id or label that could give the old text away.

    That is an id that may be a hash of a changed text, and an id or a label with a word that a changed text has
    lost. Another item may still have that word, but may yet be declined.
    """
    edited = [replace(item, text=texts.get(item.id, item.text)) for item in items]
    removed = {word for old, new in zip(items, edited, strict=True) for word in _words(old.text) - _words(new.text)}

    def has_removed_word(name: str) -> bool:
        return any(word in without_accents(name) for word in removed)

    def without_removed(item: Item) -> Item:
        tells = has_removed_word(item.id) or (item.id in texts and _HASH.search(item.id))
        labels = [
            REDACTED_LABEL if has_removed_word(each) and may_redact_label(each, policy) else each
            for each in item.labels
        ]
        return replace(item, id=f"i{secrets.token_hex(5)}" if tells else item.id, labels=labels)

    return [without_removed(item) for item in edited]


def without_accents(text: str) -> str:
    """Normalize a text as an id, a file's name or a login would spell it."""
    return "".join(each for each in unicodedata.normalize("NFKD", normalize(text)) if not unicodedata.combining(each))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(without_accents(text)))
