"""CSV with a comma, tab, semicolon or pipe as the delimiter. The first row names the columns."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value

type Cell = tuple[str, int, int]
"""A value, with the start and end of its text."""
_QUOTED = re.compile(r'"[^"]*+"')


def _read(text: str) -> ParsedText:
    delimiter = guess_delimiter(text.partition("\n")[0])
    all_rows = split_rows(text, delimiter, 1 if text.startswith("\ufeff") else 0)
    header, *rows = [row for row in all_rows if len(row) > 1 or row[0][2] > row[0][1]] or [[]]
    names = [name for name, _, _ in header]
    uses = Counter(names)
    keys = [name if name and uses[name] == 1 else f"column {n + 1}" for n, name in enumerate(names)]
    write = partial(_write, delimiter=delimiter)
    spans = [Span(("columns", n), start, end, write) for n, (_, start, end) in enumerate(header)]
    records: list[dict[str, str]] = []
    for number, row in enumerate(rows):
        records.append({})
        for n, (value, start, end) in enumerate(row):
            key = keys[n] if n < len(keys) else f"column {n + 1}"
            records[-1][key] = value
            spans.append(Span(("rows", number, key), start, end, write))
    return ParsedText({"columns": names, "rows": records}, lambda: spans)


def guess_delimiter(line: str) -> str:
    return max(",\t;|", key=_QUOTED.sub("", line).count)


def split_rows(text: str, delimiter: str, at: int) -> Iterator[list[Cell]]:
    """The rows from a position on. A blank line is a row of one empty cell."""
    cell = re.compile(rf'("((?:[^"]++|"")*+)"|[^{delimiter}\r\n]*+)([{delimiter}]|\r\n?|\n|\Z)')
    row: list[Cell] = []
    while at < len(text) or row:
        match = cell.match(text, at)
        assert match  # a cell with broken quoting is read as bare text
        row.append((match[1] if match[2] is None else match[2].replace('""', '"'), *match.span(1)))
        at = match.end()
        if match[3] != delimiter:
            yield row
            row = []


def _write(value: Value, delimiter: str) -> str:
    text = str(value)
    return '"' + text.replace('"', '""') + '"' if re.search(f'["\r\n{delimiter}]', text) else text


CSV = ContentFormat("csv", _read)
