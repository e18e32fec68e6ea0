"""The index behind `context_search`, in memory only: FTS5 finds a shortlist of items, and `Ranking` orders it."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, KeysView, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, groupby
from typing import Final

from bondgate_contracts.bonds.items import StateItem
from bondgate_workers.receiver.search_ranking import Candidate, Ranking
from bondgate_workers.receiver.search_rows import Role, rows_of
from bondgate_workers.receiver.search_synonyms import synonyms_of
from bondgate_workers.receiver.search_terms import query_terms
from bondgate_workers.storage.full_text import FullTextTable, Row, all_of, any_of, both, in_title_or_headings

# Scoring is most of a search's cost. One FTS5 query scores this many rows at most.
SCORED_ROWS_MAX: Final = 500
# A search goes on to commoner terms until it has scored this many, since a question's rarest word may be incidental.
SCORED_ROWS_MIN: Final = 200
QUERY_TERMS_MAX: Final = 32
# FTS5 weighs a synonym like any other term, so only this many, the rarest, add to its scores.
SCORED_SYNONYMS_MAX: Final = 4
# This many rows with FTS5's best scores go on to `Ranking`.
SHORTLIST_ROWS: Final = 40
# A row id is a document's number followed by this many bits for the item's position.
_POSITION_BITS: Final = 20
_POSITION_MASK: Final = (1 << _POSITION_BITS) - 1
# Compacting rewrites the whole table, so it waits until there is one removed row for this many live ones.
_LIVE_ROWS_PER_REMOVED: Final = 4

# Its document's key, its position there, the hash of its text, and its row id.
_Item = tuple[str, int, int, int]


@dataclass(frozen=True, slots=True)
class _Document:
    key: str
    text_hashes: tuple[int, ...]
    roles: tuple[Role, ...]


class SearchIndex:
    """Any thread may call it, but only one at a time."""

    def __init__(self) -> None:
        self._table = FullTextTable()
        self._next_numbers = count()
        self._numbers: dict[str, int] = {}
        self._documents: dict[int, _Document] = {}
        self._rows_with: Counter[str] = Counter()
        """How many rows hold each term. FTS5 can tell this only by reading them all."""
        self._live_rows = self._removed_rows = 0

    def keys(self) -> KeysView[str]:
        """A live view: copy it before removing keys in a loop."""
        return self._numbers.keys()

    def add(self, key: str, title: str | None, items: Sequence[StateItem]) -> None:
        """Index a document, in place of any that has this key. Give its items in their order."""
        texts = [item.text for item in items]
        rows, roles = rows_of(title or "", texts)
        self.remove(key)
        number = next(self._next_numbers)
        self._table.insert(_row_ids(number, len(rows)), rows)
        self._numbers[key] = number
        self._documents[number] = _Document(key, tuple(map(hash, texts)), tuple(roles))
        self._rows_with.update(_terms_once_per_row(rows))
        self._live_rows += len(rows)

    def remove(self, key: str) -> None:
        """An unknown key is ignored."""
        if (number := self._numbers.get(key)) is None:
            return
        rows = self._table.delete(_row_ids(number, len(self._documents[number].text_hashes)))
        del self._numbers[key], self._documents[number]
        for term in _terms_once_per_row(rows):
            self._rows_with[term] -= 1
            if not self._rows_with[term]:
                del self._rows_with[term]
        self._live_rows -= len(rows)
        self._removed_rows += len(rows)
        if self._removed_rows * _LIVE_ROWS_PER_REMOVED > self._live_rows:
            self._table.compact()
            self._removed_rows = 0

    def search(self, query: str, limit: int, among: Container[str] | None = None) -> list[tuple[str, int]]:
        """Return the key and position of the best items, of the documents in `among` if it is given."""
        terms = query_terms(query)
        rows_with = {
            term: self._rows_with[term] for term in (*terms.words, *terms.other_forms) if term in self._rows_with
        }
        synonyms = synonyms_of(terms, self._rows_with)
        rows_with_synonym = {term: self._rows_with[term] for term in synonyms}
        shortlist, copies = self._shortlist(self._rough_order(rows_with, rows_with_synonym, limit, among), limit)
        candidates = [self._candidate(row_id, row) for row_id, row in self._table.rows(shortlist).items()]
        scores = Ranking(terms, synonyms, rows_with | rows_with_synonym, self._live_rows).scores(candidates)
        ranked = sorted((-score, each.key, each.position) for score, each in zip(scores, candidates, strict=True))
        return [*((key, position) for _, key, position in ranked), *copies][:limit]

    def _rough_order(
        self, rows_with: Mapping[str, int], synonyms: Mapping[str, int], limit: int, among: Container[str] | None
    ) -> Iterator[_Item]:
        """Items by FTS5's score. Those that hold only synonyms come last, to fill the shortlist."""
        scores: dict[int, float] = {}

        def is_wanted(row_id: int) -> bool:
            return row_id not in scores and (among is None or self._documents[row_id >> _POSITION_BITS].key in among)

        for step in _steps(rows_with, synonyms, self._live_rows):
            if len(scores) >= max(limit, SCORED_ROWS_MIN):
                break
            for expression in step:
                scores |= self._table.scores(expression, is_wanted, max(limit, SCORED_ROWS_MAX))
        yield from self._in_order(scores)
        if synonyms and len(scores) < max(limit, SHORTLIST_ROWS):
            expression = any_of(_rarest(synonyms, QUERY_TERMS_MAX))
            yield from self._in_order(self._table.scores(expression, is_wanted, max(limit, SCORED_ROWS_MAX)))

    def _shortlist(self, items: Iterable[_Item], limit: int) -> tuple[list[int], list[tuple[str, int]]]:
        """The best rows with different texts, and the copies among them, which would otherwise fill the list."""
        distinct: dict[int, int] = {}
        copies = []
        for key, position, text_hash, row_id in items:
            if len(distinct) >= max(limit, SHORTLIST_ROWS):
                break
            if distinct.setdefault(text_hash, row_id) != row_id:
                copies.append((key, position))
        return list(distinct.values()), copies

    def _in_order(self, scores: Mapping[int, float]) -> Iterator[_Item]:
        """Best first. Equal scores go by key and position, whatever the order in which documents were added."""
        for _, tied in groupby(sorted(scores, key=scores.__getitem__), scores.__getitem__):
            yield from sorted(map(self._item_at, tied))

    def _item_at(self, row_id: int) -> _Item:
        document, position = self._documents[row_id >> _POSITION_BITS], row_id & _POSITION_MASK
        return document.key, position, document.text_hashes[position], row_id

    def _candidate(self, row_id: int, row: Row) -> Candidate:
        document, position = self._documents[row_id >> _POSITION_BITS], row_id & _POSITION_MASK
        return Candidate(document.key, position, row, document.roles[position])


def _steps(rows_with: Mapping[str, int], synonyms: Mapping[str, int], live_rows: int) -> Iterator[list[str]]:
    """Yield FTS5 expressions for ever more rows, the likeliest first. A search stops when it has enough.

    A step scores the rows that hold one of the rarest remaining terms. Commoner terms and synonyms add to those rows'
    scores, but bring in no rows of their own. If no term is rare, rows that hold them all come first.
    """
    terms = _rarest(rows_with, QUERY_TERMS_MAX)
    # FTS5 reads all of a term's rows to weigh it, and a term that a quarter of the rows hold weighs little.
    rows_max = max(SCORED_ROWS_MAX, live_rows // 4)
    scored_synonyms = [term for term in _rarest(synonyms, SCORED_SYNONYMS_MAX) if synonyms[term] <= rows_max]
    if terms and rows_with[terms[0]] > SCORED_ROWS_MAX:
        yield [in_title_or_headings(all_of(terms)), all_of(terms)]
    while terms:
        totals = accumulate(rows_with[term] for term in terms)
        rare_count = max(1, sum(total <= SCORED_ROWS_MAX for total in totals))
        rare, terms = terms[:rare_count], terms[rare_count:]
        common = [term for term in terms if rows_with[term] <= rows_max] + scored_synonyms
        yield [both(any_of(rare), any_of(common)), any_of(rare)] if common else [any_of(rare)]


def _rarest(rows_with: Mapping[str, int], limit: int) -> list[str]:
    return sorted(rows_with, key=lambda term: (rows_with[term], term))[:limit]


def _terms_once_per_row(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        yield from set(" ".join(row).split())


def _row_ids(number: int, item_count: int) -> range:
    return range(number << _POSITION_BITS, (number << _POSITION_BITS) + item_count)
