"""Find where text that was blacked out, or a name in it, can still be read."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Final

from bondgate.text.redaction import MARKER, without_accents
from bondgate_contracts.bonds.text_match import normalize

_WORD: Final = re.compile(r"[^\W_]{3,}")
_LONGEST_NAME_WORDS: Final = 6
_LONG_NAME_CHARS: Final = 6
_COMMON: Final = re.compile(
    "the|this|that|these|those|there|then|they|their|she|her|his|its|our|you|your|and|but|not|for|from|with|all|any"
    "|are|was|were|has|have|can|who|what|when|where|why|how|after|before|also|please|dear|ask|call|see|use|new|mrs"
    "|today|(mon|tues|wednes|thurs|fri|satur|sun)day",
    re.IGNORECASE,
)


def leftovers(removed: Iterable[str], texts: Mapping[str, str], names: Iterable[str] = ()) -> dict[str, list[str]]:
    """Return each removed passage that can still be read, with the keys of the texts that hold it.

    A name in a passage, or among `names`, counts too, where it is a whole, capitalized word. A longer name is seldom
    an ordinary word too, so it also counts in lower case, and inside a login or a file's name.
    """
    shown = {key: text.replace(MARKER, "\0") for key, text in texts.items()}
    plain = {key: normalize(text) for key, text in shown.items()}
    capitalized = {key: _capitalized(text) for key, text in shown.items()}
    folded = {key: without_accents(text) for key, text in shown.items()}
    found: dict[str, list[str]] = {}
    seen = set[str]()

    def note(words: str, places: list[str]) -> None:
        if places and (spelling := without_accents(words)) not in seen:
            seen.add(spelling)
            found[words] = places

    def look_for_names(words: Iterable[str], reported: set[str]) -> None:
        for name in words:
            wanted, others = without_accents(name), [key for key in shown if key not in reported]
            is_long = len(wanted) >= _LONG_NAME_CHARS
            note(name, [key for key in others if wanted in (folded[key] if is_long else capitalized[key])])

    for passage in dict.fromkeys(removed):
        if _WORD.search(wanted := normalize(passage)):
            note(passage, places := [key for key, text in plain.items() if wanted in text])
            look_for_names(_names(passage), set(places))
    look_for_names(names, set())
    return found


def leftovers_of_amendment(
    originals: Mapping[str, str], texts: Mapping[str, str], earlier_changes: Iterable[tuple[str, str]] = ()
) -> dict[str, list[str]]:
    """Work out what was removed from the earlier texts. Of a reworded item, only the names that it lost count.

    `earlier_changes` has each text before and after the amendments that came before this one.
    """
    removed, names = list[str](), list[str]()
    for original, amended in [*((text, texts[key]) for key, text in originals.items()), *earlier_changes]:
        if (passages := _blacked_out(original, amended)) is not None:
            removed += passages
        else:
            kept = _capitalized(amended)
            names += [name for name in _names(original) if without_accents(name) not in kept]
    return leftovers(removed, texts, names)


def _blacked_out(original: str, amended: str) -> list[str] | None:
    """Return what the markers stand for, or None if anything else has changed."""
    first, *rest = amended.split(MARKER)
    if not rest or not original.startswith(first) or not original.endswith(rest[-1]):
        return None
    passages, start, end = list[str](), len(first), len(original) - len(rest[-1])
    for kept in rest[:-1]:
        if (at := original.find(kept, start + 1, end)) < 0:
            return None
        passages.append(original[start:at].strip())
        start = at + len(kept)
    return [*passages, original[start:end].strip()]


def _names(passage: str) -> Iterator[str]:
    """In a longer passage, a word that opens a sentence counts only if the next one is capitalized too."""
    is_short = len(passage.split()) <= _LONGEST_NAME_WORDS
    for sentence in re.split(r"[.!?:]\s|\n", passage):
        words = re.findall(r"[^\W_]+", sentence)
        has_opening_name = is_short or any(each[0].isupper() for each in words[1:2])
        for word in words if has_opening_name else words[1:]:
            if word[0].isupper() and _WORD.match(word) and not _COMMON.fullmatch(word):
                yield word


def _capitalized(text: str) -> set[str]:
    return {without_accents(word) for word in _WORD.findall(text) if word[0].isupper()}
