"""An FTS5 table in memory. Its rows hold search terms, and nothing of it reaches the disk."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import Final, NamedTuple

# Terms arrive folded and stemmed, so the tokenizer only has to split them at spaces.
# A query looks up each term in each segment, so `crisismerge` merges two segments of one level at once.
_SCHEMA: Final = """
    PRAGMA temp_store = MEMORY;
    PRAGMA secure_delete = ON;
    CREATE VIRTUAL TABLE passages USING fts5(title, parents, heading, lead_in, body, tokenize = ascii);
    INSERT INTO passages (passages, rank) VALUES ('crisismerge', 2);
"""
# FTS5 fixes BM25's k1 at 1.2. Four times the weight acts as k1 = 0.3: holding a term counts for more than repeating
# it, or than being short.
_WEIGHTS: Final = (8.0, 4.0, 4.0, 2.0, 4.0)


class Row(NamedTuple):
    """Each column holds terms with spaces between them."""

    title: str
    parents: str
    """The headings above the item's own."""
    heading: str
    lead_in: str
    """The item before, if it introduces this one."""
    body: str


class FullTextTable:
    def __init__(self) -> None:
        self._connection = sqlite3.connect(":memory:", check_same_thread=False)
        self._connection.executescript(_SCHEMA)
        self._is_wanted: Callable[[int], bool] = bool
        self._connection.create_function("is_wanted", 1, lambda row_id: self._is_wanted(row_id))

    def insert(self, row_ids: range, rows: Sequence[Row]) -> None:
        with self._connection:
            self._connection.executemany(
                "INSERT INTO passages (rowid, title, parents, heading, lead_in, body) VALUES (?, ?, ?, ?, ?, ?)",
                [(row_id, *row) for row_id, row in zip(row_ids, rows, strict=True)],
            )

    def delete(self, row_ids: range) -> list[Row]:
        """Return the deleted rows. They match nothing from now on, but FTS5 keeps their terms until `compact`."""
        bounds = (row_ids.start, row_ids.stop)
        with self._connection:
            rows = self._connection.execute("SELECT * FROM passages WHERE rowid >= ? AND rowid < ?", bounds).fetchall()
            self._connection.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", bounds)
        return [Row(*row) for row in rows]

    def compact(self) -> None:
        with self._connection:
            self._connection.execute("INSERT INTO passages (passages) VALUES ('optimize')")

    def scores(self, expression: str, is_wanted: Callable[[int], bool], limit: int) -> dict[int, float]:
        """BM25 scores of the first `limit` wanted rows that match, by row id. The lowest score is the best."""
        self._is_wanted = is_wanted
        try:
            sql = "SELECT rowid, bm25(passages, ?, ?, ?, ?, ?) FROM passages(?) WHERE is_wanted(rowid) LIMIT ?"
            return dict(self._connection.execute(sql, (*_WEIGHTS, expression, limit)))
        finally:
            self._is_wanted = bool

    def rows(self, row_ids: Sequence[int]) -> dict[int, Row]:
        sql = "SELECT rowid, * FROM passages WHERE rowid IN (SELECT value FROM json_each(?))"
        return {found[0]: Row._make(found[1:]) for found in self._connection.execute(sql, (json.dumps(row_ids),))}

    def image(self) -> bytes:
        """Every page of the database, free ones included."""
        return self._connection.serialize()


def any_of(terms: Iterable[str]) -> str:
    return _joined(" OR ", terms)


def all_of(terms: Iterable[str]) -> str:
    return _joined(" AND ", terms)


def both(first: str, second: str) -> str:
    return f"{first} AND {second}"


def in_title_or_headings(expression: str) -> str:
    return f"{{title parents heading}}: {expression}"


def _joined(operator: str, terms: Iterable[str]) -> str:
    return "(" + operator.join('"' + term.replace('"', '""') + '"' for term in terms) + ")"
