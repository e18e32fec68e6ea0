"""Expand a query's terms with their synonyms from the English thesaurus."""

from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from typing import Final

from bondgate_workers.receiver.search_terms import Query, text_terms


def _read_thesaurus(text: str) -> dict[str, list[str]]:
    synonyms: dict[str, set[str]] = defaultdict(set)
    for line in text.splitlines():
        group = set(text_terms(line.partition("#")[0].replace("-", "")))
        for term in group:
            synonyms[term] |= group - {term}
    return {term: sorted(others) for term, others in synonyms.items()}


_SYNONYMS: Final = _read_thesaurus(Path(__file__).with_name("search_thesaurus.txt").read_text(encoding="utf-8"))


def synonyms_of(query: Query, known: Container[str]) -> dict[str, str]:
    """Map each known synonym to the first of the query's terms that it stands for."""
    asked = dict.fromkeys([*query.words, *query.other_forms])
    found: dict[str, str] = {}
    for term in asked:
        for synonym in _SYNONYMS.get(term, ()):
            if synonym in known and synonym not in asked:
                found.setdefault(synonym, term)
    return found
