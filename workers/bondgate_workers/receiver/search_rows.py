"""Turn a document's items into the rows of the search index."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from bondgate_workers.receiver.search_terms import split_headings, text_terms
from bondgate_workers.storage.full_text import Row


class Role(NamedTuple):
    """What an item does in its section."""

    opens_section: bool
    leads_in: bool
    """It ends with a colon, and the next item holds what it announces, such as a command or a list."""


def rows_of(title: str, texts: Sequence[str]) -> tuple[list[Row], list[Role]]:
    column = cache(_column)  # Titles, headings and lead-ins recur.
    split = [split_headings(text) for text in texts]
    rows, roles, lead_in = [], [], ""
    for position, (headings, body) in enumerate(split):
        opens_section = bool(headings) and (position == 0 or split[position - 1][0] != headings)
        continues = position + 1 < len(split) and split[position + 1][0] == headings
        leads_in = continues and body.rstrip("*_ \t\r\n").endswith((":", "\N{FULLWIDTH COLON}"))
        parents, _, heading = headings.rpartition("\n\n")
        rows.append(Row(*map(column, (title, parents, heading, lead_in, body))))
        roles.append(Role(opens_section, leads_in))
        lead_in = body if leads_in else ""
    return rows, roles


def _column(text: str) -> str:
    return " ".join(text_terms(text))
