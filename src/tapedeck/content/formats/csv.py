"""CSV with a comma, tab, semicolon or pipe as the delimiter. The first row names the columns."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value

_QUOTED = re.compile(r'"[^"]*+"')


class Cell(NamedTuple):
    """A value, with the start and end of its text."""

    value: str
    start: int
    end: int


def _read(text: str) -> ParsedText:
    first_line, _, _ = text.partition("\n")
    delimiter = guess_delimiter(first_line)
    start = 1 if text.startswith("\ufeff") else 0
    rows = [row for row in split_rows(text, delimiter, start) if not _is_blank(row)]
    header = rows.pop(0) if rows else []
    names = [cell.value for cell in header]
    keys = _column_keys(names, width=max(map(len, rows), default=0))
    records = []
    for row in rows:
        records.append({key: cell.value for key, cell in zip(keys, row, strict=False)})

    def spans() -> Iterator[Span]:
        write = partial(_write, delimiter=delimiter)
        for column, cell in enumerate(header):
            yield Span(("columns", column), cell.start, cell.end, write)
        for number, row in enumerate(rows):
            for key, cell in zip(keys, row, strict=False):
                yield Span(("rows", number, key), cell.start, cell.end, write)

    return ParsedText({"columns": names, "rows": records}, spans)


def _is_blank(row: list[Cell]) -> bool:
    return len(row) == 1 and row[0].start == row[0].end


def _column_keys(names: list[str], width: int) -> list[str]:
    """The key of each column: its name, or its number if the name is missing or repeated."""
    keys = [f"column {number}" for number in range(1, max(width, len(names)) + 1)]
    uses = Counter(names)
    for column, name in enumerate(names):
        if name and uses[name] == 1:
            keys[column] = name
    return keys


def guess_delimiter(line: str) -> str:
    unquoted = _QUOTED.sub("", line)
    return max(",\t;|", key=unquoted.count)


def split_rows(text: str, delimiter: str, at: int) -> Iterator[list[Cell]]:
    """The rows from a position on. A blank line is a row of one empty cell."""
    cell = re.compile(rf'("((?:[^"]++|"")*+)"|[^{delimiter}\r\n]*+)([{delimiter}]|\r\n?|\n|\Z)')
    row: list[Cell] = []
    while at < len(text) or row:
        match = cell.match(text, at)
        assert match  # a cell with broken quoting is read as bare text
        value, quoted, ending = match.groups()
        end = at + len(value)
        if quoted is not None:
            value = quoted.replace('""', '"')
        row.append(Cell(value, at, end))
        at = match.end()
        if ending != delimiter:
            yield row
            row = []


def _write(value: Value, delimiter: str) -> str:
    text = str(value)
    if not re.search(f'["\r\n{delimiter}]', text):
        return text
    escaped = text.replace('"', '""')
    return f'"{escaped}"'


CSV = ContentFormat("csv", _read)
