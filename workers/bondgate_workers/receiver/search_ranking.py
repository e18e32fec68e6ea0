"""Rank a shortlist of rows: BM25 over an item's fields, with its section and its document as context.

The weights were chosen on the tuning questions of `make bench-search`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Final, NamedTuple

from bondgate_workers.receiver.search_rows import Role
from bondgate_workers.receiver.search_terms import Query
from bondgate_workers.storage.full_text import Row

# BM25's k1 and b. Both are low: holding a word counts for more than repeating it, or than being short.
_K1: Final = 0.6
_B: Final = 0.3
_USUAL_BODY_TERMS: Final = 35
# Below 1, because a question's rarest word is often incidental.
_RARITY_POWER: Final = 0.6
_OTHER_FORM_WEIGHT: Final = 0.5
# What a synonym counts for, against 1 for the term itself. It counts for less if it is the commoner of the two.
_SYNONYM_SHARE: Final = 0.25

# What a term counts for in each place, against 1 in the item's own text.
_IN_TITLE: Final = 2.0
_IN_HEADING: Final = 1.0
_IN_PARENTS: Final = 0.7
_IN_LEAD_IN: Final = 0.6
_IN_SECTION: Final = 0.05

_DOCUMENT_WEIGHT: Final = 0.3
_DOCUMENT_K1: Final = 2.0
_PROXIMITY_WEIGHT: Final = 0.25
_PROXIMITY_TERMS: Final = 3
_HEADING_BONUS: Final = 0.3
_OPENING_BONUS: Final = 0.08
_LEAD_IN_PENALTY: Final = 0.1


class Candidate(NamedTuple):
    """An item, by its document's key and its position there."""

    key: str
    position: int
    row: Row
    role: Role


class _Body(NamedTuple):
    length: int
    matches: list[tuple[int, str]]
    """The place of each query term or synonym in it."""


class Ranking:
    """The scores for one query. A synonym counts as a fraction of an occurrence of the term that it stands for.

    `rows_with` counts the rows that hold each of the query's terms and synonyms, without unknown ones.
    """

    def __init__(self, query: Query, synonyms: Mapping[str, str], rows_with: Mapping[str, int], row_count: int) -> None:
        shares = dict.fromkeys(query.other_forms, _OTHER_FORM_WEIGHT) | dict.fromkeys(query.words, 1.0)
        rarities = {term: _rarity(count, row_count) for term, count in rows_with.items()}
        self._meanings = {term: (term, 1.0) for term in shares if term in rarities}
        """The query's term that each matching term stands for, and how much of an occurrence it is."""
        # A term that no row holds is as rare as its rarest synonym.
        for synonym in sorted(synonyms, key=rows_with.__getitem__):
            rarity = rarities.setdefault(synonyms[synonym], rarities[synonym])
            self._meanings[synonym] = synonyms[synonym], _SYNONYM_SHARE * min(1, rarities[synonym] / rarity)
        self._weights = {term: share * rarities[term] for term, share in shares.items() if term in rarities}
        self._neighbours = {frozenset(pair) for pair in pairwise(query.words) if pair[0] != pair[1]}

    def scores(self, candidates: Sequence[Candidate]) -> list[float]:
        """The highest is the best. Sections and documents are judged by their rows among the candidates."""
        bodies = [self._body(candidate.row) for candidate in candidates]
        in_section: dict[tuple[str, ...], list[str]] = defaultdict(list)
        in_document: dict[str, list[str]] = defaultdict(list)
        for candidate, body in zip(candidates, bodies, strict=True):
            terms = {term for _, term in body.matches}
            in_section[_section(candidate)] += terms
            in_document[candidate.key] += terms
        of_document = {key: self._bm25(Counter(terms), _DOCUMENT_K1) for key, terms in in_document.items()}
        return [
            self._score(candidate, body, in_section[_section(candidate)], of_document[candidate.key])
            for candidate, body in zip(candidates, bodies, strict=True)
        ]

    def _body(self, row: Row) -> _Body:
        terms, wanted = row.body.split(), self._meanings
        return _Body(len(terms), [(place, term) for place, term in enumerate(terms) if term in wanted])

    def _score(self, candidate: Candidate, body: _Body, in_section: Sequence[str], of_document: float) -> float:
        own = self._bm25(self._frequencies(candidate.row, body, in_section), _K1)
        score = own + _DOCUMENT_WEIGHT * of_document + _PROXIMITY_WEIGHT * self._proximity(body)
        return score * _role_factor(candidate.role) * (1 + _HEADING_BONUS * self._share_asked(candidate.row.heading))

    def _frequencies(self, row: Row, body: _Body, in_section: Sequence[str]) -> dict[str, float]:
        frequencies: dict[str, float] = defaultdict(float)
        in_body = 1 / (1 - _B + _B * body.length / _USUAL_BODY_TERMS)
        for _, term in body.matches:
            frequencies[term] += in_body
        columns = (row.title, row.heading, row.parents, row.lead_in)
        for column, weight in zip(columns, (_IN_TITLE, _IN_HEADING, _IN_PARENTS, _IN_LEAD_IN), strict=True):
            for term in self._meanings.keys() & column.split():
                frequencies[term] += weight
        for term in in_section:
            frequencies[term] += _IN_SECTION
        return frequencies

    def _bm25(self, frequencies: Mapping[str, float], k1: float) -> float:
        counts: dict[str, float] = {}
        # Sorting and `fsum` give the same total in any order, so that equal items tie.
        for found in sorted(frequencies):
            term, share = self._meanings[found]
            counts[term] = counts.get(term, 0) + share * frequencies[found]
        return math.fsum([self._weights[term] * count / (count + k1) for term, count in counts.items()])

    def _proximity(self, body: _Body) -> float:
        """The weight of the words that are neighbours in the query, and close together in the text."""
        close: dict[frozenset[str], float] = {}
        for (start, first), (end, second) in pairwise(body.matches):
            if end - start <= _PROXIMITY_TERMS:
                (one, one_share), (other, other_share) = self._meanings[first], self._meanings[second]
                if (pair := frozenset((one, other))) in self._neighbours:
                    weight = min(one_share * self._weights[one], other_share * self._weights[other])
                    close[pair] = max(close.get(pair, 0), weight)
        return math.fsum(close.values())

    def _share_asked(self, heading: str) -> float:
        terms = heading.split()
        return sum([self._meanings[term][1] for term in terms if term in self._meanings]) / len(terms) if terms else 0


def _rarity(rows_with_term: int, row_count: int) -> float:
    """From BM25's inverse document frequency, in the form that is always positive."""
    return math.pow(math.log((row_count + 1) / (rows_with_term + 0.5)), _RARITY_POWER)


def _section(candidate: Candidate) -> tuple[str, ...]:
    return candidate.key, candidate.row.parents, candidate.row.heading


def _role_factor(role: Role) -> float:
    return (1 + _OPENING_BONUS * role.opens_section) * (1 - _LEAD_IN_PENALTY * role.leads_in)
