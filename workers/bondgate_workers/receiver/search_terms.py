"""Turn items and queries into search terms: fold, split into words, and stem."""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import Final, NamedTuple

import regex
from Stemmer import Stemmer

_IGNORED: Final = regex.compile(
    r"[\p{Default_Ignorable_Code_Point}\p{Enclosing_Mark}\N{ARABIC TATWEEL}\N{DEVANAGARI SIGN NUKTA}]"
    r"|(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mark}+"
    r"|(?<=\p{Cyrillic})[\u0300\u0301\u0308]+"  # Stress marks and the dots of yo. The breve makes another letter.
)
_EMOJI: Final = regex.compile(r"\p{Extended_Pictographic}")
# Letters that Unicode does not decompose.
_PLAIN_LETTERS: Final = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\N{LATIN SMALL LETTER DOTLESS I}": "i", "æ": "ae", "œ": "oe"}
)

# Korean has spaces, but joins particles and endings to its words.
_UNSPACED: Final = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\pL\pM\pN]]"
_WORD: Final = rf"[[\pL\pN]--{_UNSPACED}][[\pL\pM\pN]--{_UNSPACED}]*"
_RUN: Final = regex.compile(rf"({_UNSPACED}+)|({_WORD}(?:[-_.]{_WORD})*)", regex.VERSION1)
_JOINER: Final = regex.compile(r"[-_.]")
_CAMEL_HUMP: Final = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_WORD_BY_ITSELF: Final = regex.compile(r"[\p{Han}\p{Hangul}]")
_HEADING_LINES: Final = regex.compile(r"(?:\s*+#{1,6}[ \t][^\n]*+|\s*+[^\n]++\n {0,3}(?:=++|-++)[ \t\r]*+(?=\n|\Z))*+")
_TERM_CHARS_MAX: Final = 64

# Without a cache, which would keep the words of removed text.
_ENGLISH: Final = Stemmer("english", 0)
_STEMMERS: Final = {
    "CYRILLIC": Stemmer("russian", 0),
    "ARABIC": Stemmer("arabic", 0),
    "DEVANAGARI": Stemmer("hindi", 0),
}

# Questions are full of these words and manuals are not, so BM25 would take them for rare and telling.
_STOP_WORDS: Final = frozenset(
    regex.findall(
        r"\w+",
        """
        a an the this that these those some any there here
        i me my we us our you your he him his she her it its they them their
        am is are was were be been being do does did have has had having
        can could shall should will would may might must
        how what when where which who whom whose why
        and or but so if then than as of to in into on at by for from with about just also too very please
        whether while because either such inside within through via
        s t d m ll re ve don doesn didn isn aren wasn weren won hasn haven couldn shouldn wouldn
        """,
    )
)


class Query(NamedTuple):
    words: list[str]
    """In the query's order."""
    other_forms: list[str]
    """Neighbouring words as one, for `lock file` to find `lockfile`, and the parts of a word such as `lockFile`."""


def split_headings(text: str) -> tuple[str, str]:
    """Return an item's leading Markdown headings, and the rest."""
    end = headings.end() if (headings := _HEADING_LINES.match(text)) else 0
    return text[:end], text[end:]


def text_terms(text: str) -> list[str]:
    terms: list[str] = []
    for unspaced, identifier in _RUN.findall(_normalized(text)):
        if unspaced:
            terms += [*unspaced, *_pairs(unspaced)]
        elif identifier.isalpha() and identifier[1:].islower():
            terms.append(_stem(identifier))
        else:
            terms += map(_stem, _forms_of(identifier))
    return terms


def query_terms(query: str) -> Query:
    """Stop words count only if the query has no other words."""
    runs = _RUN.findall(_normalized(query))
    written = [word for _, identifier in runs if identifier for word in _JOINER.split(identifier)]
    words = [word.casefold() for word in written]
    parts = [part for word in written for part in _camel_case_parts(word) if part.casefold() not in _STOP_WORDS]
    characters = [term for unspaced, _ in runs for term in _unspaced_query_terms(unspaced)]
    telling = [word for word in words if word not in _STOP_WORDS]
    joined = [first + second for first, second in pairwise(words) if first not in _STOP_WORDS]
    chosen = telling if telling or characters else words
    return Query([*map(_stem, chosen), *characters], [*map(_stem, [*joined, *parts])])


def _normalized(text: str) -> str:
    """Remove accents and differences of width. Case stays, since it shows the parts of an identifier."""
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", _EMOJI.sub(" ", text))
    return unicodedata.normalize("NFC", _IGNORED.sub("", decomposed))


def _forms_of(identifier: str) -> list[str]:
    """Its parts, and each two neighbours joined, so that `dry-run`, `dry_run` and `dryRun` share a rare term."""
    words = _JOINER.split(identifier)
    parts = [part for word in words for part in _CAMEL_HUMP.split(word)]
    return list(dict.fromkeys([*words, *parts, *_pairs(words), *_pairs(parts)]))


def _camel_case_parts(word: str) -> list[str]:
    """Two capitalized parts mostly make a name, such as `GitHub`, whose parts would only mislead."""
    is_name = word[:1].isupper() and len(_CAMEL_HUMP.split(word)) == 2
    return [] if is_name else _forms_of(word)[1:]


def _unspaced_query_terms(run: str) -> Iterator[str]:
    yield from _pairs(run)
    yield from run if len(run) == 1 else _WORD_BY_ITSELF.findall(run)


def _pairs(parts: str | list[str]) -> list[str]:
    return [first + second for first, second in pairwise(parts)]


def _stem(word: str) -> str:
    folded = word.casefold()[:_TERM_CHARS_MAX]
    if folded.isascii():
        return str(_ENGLISH.stemWord(folded))
    script = unicodedata.name(folded[0], "").partition(" ")[0]
    return str(_STEMMERS.get(script, _ENGLISH).stemWord(folded.translate(_PLAIN_LETTERS))) or folded
