"""Pair the cells of tables with their columns' names: Markdown, CSV, tab-separated, HTML, and SQL's INSERT."""

import re
from collections.abc import Iterable, Iterator
from typing import Final

Place = tuple[int, int]
Cell = tuple[str, int, int]

_LINE: Final = re.compile(r"[^\r\n]+")
_CELL_BY_DELIMITER: Final = {
    delimiter: re.compile(rf"(?: *+\"[^\"]*+\"|[^{delimiter}]*+)[^{delimiter}]*+") for delimiter in "|\t,;"
}
_RULE: Final = re.compile(r"[\s|:+=-]*+")
_PADDING: Final = " \t\r\n\"'`*"

_HTML_PART: Final = re.compile(r"<table\b|(<tr\b)|<t[hd]\b[^<>]*+>(?:<[a-z]++>)*+([^<]*+)", re.IGNORECASE)
_INSERT: Final = re.compile(r"\binsert\s++into\s[^(]{1,80}+\(([^()]*+)\)\s*+values", re.IGNORECASE)
_SQL_VALUE: Final = r"(?:'[^']*+'|\"[^\"]*+\"|\([^()]*+\)|[^(),'\"])++"
_SQL_CELL: Final = re.compile(_SQL_VALUE)
_SQL_ROW_CHARS_MAX: Final = 4000
_SQL_ROW: Final = re.compile(rf"[\s,]*+\(((?:{_SQL_VALUE},?)++)\)")


def cells(text: str) -> Iterator[Cell]:
    """Yield each cell as its column's name, its start and its end, without padding and quotes."""
    for header, row in _rows(text):
        for name, place in zip(header, row, strict=False):
            start, end = _trimmed(text, place)
            if start < end:
                yield name, start, end


def _rows(text: str) -> Iterator[tuple[list[str], list[Place]]]:
    for delimiter in _CELL_BY_DELIMITER:
        if delimiter in text:
            yield from _under_headers(text, _delimited_rows(text, delimiter))
    yield from _under_headers(text, _html_rows(text))
    yield from _inserted_rows(text)


def _under_headers(text: str, rows: Iterable[list[Place]]) -> Iterator[tuple[list[str], list[Place]]]:
    """A row with another number of cells than the one before it starts a new table."""
    header: list[str] = []
    for row in rows:
        if len(row) == len(header):
            yield header, row
        else:
            header = [text[slice(*_trimmed(text, place))] for place in row]


def _delimited_rows(text: str, delimiter: str) -> Iterator[list[Place]]:
    for line in _LINE.finditer(text):
        if _RULE.fullmatch(line[0]):
            continue
        row, position = [], line.start()
        while position <= line.end() and (cell := _CELL_BY_DELIMITER[delimiter].match(text, position, line.end())):
            row.append(cell.span())
            position = cell.end() + 1
        yield row if len(row) > 1 else []


def _html_rows(text: str) -> Iterator[list[Place]]:
    row: list[Place] = []
    for part in _HTML_PART.finditer(text):
        if part[2] is not None:
            row.append(part.span(2))
            continue
        yield from [row] if part[1] else [row, []]
        row = []
    yield row


def _inserted_rows(text: str) -> Iterator[tuple[list[str], list[Place]]]:
    position = 0
    while statement := _INSERT.search(text, position):
        header, position = [name.strip(_PADDING) for name in statement[1].split(",")], statement.end()
        while row := _SQL_ROW.match(text, position, position + _SQL_ROW_CHARS_MAX):
            yield header, [cell.span() for cell in _SQL_CELL.finditer(text, *row.span(1))]
            position = row.end()


def _trimmed(text: str, place: Place) -> Place:
    cell = text[slice(*place)].lstrip(_PADDING)
    start = place[1] - len(cell)
    return start, start + len(cell.rstrip(_PADDING))
