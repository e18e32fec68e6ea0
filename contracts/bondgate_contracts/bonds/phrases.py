"""Match a recalled phrase in other texts by a hash of its words, so that the phrase itself is never stored."""

import html
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated, Final

from msgspec import Meta

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Digest, Record, sha256, validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.text_match import fingerprint, normalize

_ASCII_WORD: Final = re.compile("[a-z0-9]+")
# Scripts that are written without spaces: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han. Each character is a word.
_UNSPACED: Final = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u31ff\u3400-\u9fff\U00020000-\U0003ffff]")
# Markup that a reader does not see. The first kind can stand inside a word; the second ends one.
_INLINE_MARKUP: Final = re.compile(
    r"\]\((?:[^()]++|\([^()]*+\))*+\)|\]\[[^\[\]]*+\]|\[\^[^\[\]\s]++\]"  # A link's target, or a footnote's mark.
    r"|[*~`\[]|</?(?:a|b|i|u|s|em|strong|span|code|mark|sub|sup|del|ins|font|wbr)\b[^<>]*>",
    re.IGNORECASE,
)
_BREAKING_MARKUP: Final = re.compile(r"</?[a-z][^<>]*>|\\[nrt]", re.IGNORECASE)


class Phrase(Record, frozen=True):
    """Enough to find a phrase in a text, without its words."""

    length: Annotated[int, Meta(ge=1, le=limits.PHRASE_WORDS_MAX)]
    """The number of words."""
    hint: Annotated[int, Meta(ge=0, le=255)]
    """One byte of a hash of the first word, so that a search hashes only one position in 256."""
    digest: Digest
    fingerprint: Digest
    """Of the phrase as a whole item. It finds items whose text has been erased."""

    @classmethod
    def of(cls, text: str) -> "Phrase":
        words = words_of(validated(text, str))
        if not words:
            raise Refused(Reason.INVALID_INPUT, "give a phrase with at least one word or number in it")
        if len(words) > limits.PHRASE_WORDS_MAX:
            raise Refused(
                Reason.TOO_LARGE, f"a phrase takes {limits.PHRASE_WORDS_MAX:,} words at most; give a part of it"
            )
        return cls(len(words), _hint_of(words[0]), _digest_of(words), fingerprint(text))

    def is_in(self, text: str) -> bool:
        return self.digest in candidate_digests(text, {self.hint: [self.length]})


def words_of(text: str) -> list[str]:
    """Split a normalized text into words, ignoring punctuation. Changing this invalidates barred phrases."""
    normalized = normalize(text)
    if normalized.isascii():
        return _ASCII_WORD.findall(normalized)
    normalized = normalized.replace("i\u0307", "i").replace("\u0131", "i")  # Turkish pairs its i's differently.
    letters = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in normalized)
    return _UNSPACED.sub(r" \g<0> ", letters).split()


def candidate_digests(text: str, lengths_by_hint: Mapping[int, Collection[int]]) -> Iterator[str]:
    """Yield the digest of each run of words that could be one of the phrases with these hints and lengths."""
    normalized = normalize(text)
    # A few letters with combining marks change when they are normalized again, or fold differently as capitals.
    sources = [normalized] if unicodedata.is_normalized("NFKC", normalized) else [normalized, text, text.upper()]
    for rendition in {*sources, *map(_without_markup, sources)}:
        yield from _digests_in(words_of(rendition), lengths_by_hint)


def _without_markup(text: str) -> str:
    """The text as rendered. The source is searched too, since markup can hold words, as in a link's address."""
    return html.unescape(_BREAKING_MARKUP.sub(" ", _INLINE_MARKUP.sub("", text)))


def _digests_in(words: Sequence[str], lengths_by_hint: Mapping[int, Collection[int]]) -> Iterator[str]:
    starts = {word: lengths for word in set(words) if (lengths := lengths_by_hint.get(_hint_of(word)))}
    for position, word in enumerate(words) if starts else ():
        for length in starts.get(word, ()):
            if position + length <= len(words):
                yield _digest_of(words[position : position + length])


def _hint_of(word: str) -> int:
    return zlib.crc32(word.encode()) & 255


def _digest_of(words: Sequence[str]) -> str:
    return sha256(" ".join(words).encode())
