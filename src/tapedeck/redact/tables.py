"""The name of the column in which a value stands, where rows are lists, HTML or lines of text."""

import re
from collections.abc import Iterator

from tapedeck.content.address import Path
from tapedeck.content.tree import Value
from tapedeck.content.view import flatten
from tapedeck.redact.names import naming
from tapedeck.redact.sheet import Sheet

_HEADINGS = ("columns", "fields", "headers", "header", "cols", "column_names", "columnNames")
_HEADING = re.compile(r"[A-Za-z_][A-Za-z_ .-]{0,60}\d?")


def column_of(sheet: Sheet, path: Path) -> str:
    if path[0] == "/":
        return _in_html(sheet, path) if "td" in path else ""
    if len(path) < 3 or not isinstance(row := path[-2], int) or not isinstance(column := path[-1], int):
        return ""
    holder, rows = sheet.node(path[:-3]), sheet.node(path[:-2])
    described = (holder[key] for key in _HEADINGS if isinstance(holder, dict) and holder.get(key, rows) is not rows)
    if headings := next((each for each in described if isinstance(each, list)), None):
        return _heading(headings, column)
    first = rows[0] if isinstance(rows[0], list) else []
    headed = len(rows) > 1 and all(_HEADING.fullmatch(_heading(first, n)) for n in range(min(len(first), 8)))
    if headed and (not row or naming(_heading(first, column))):
        return _heading(first, column) if row else ""
    return _heading(rows[row], 0) if column == 1 and len(rows[row]) == 2 else ""  # a name and its value


def cells_in_lines(sheet: Sheet) -> Iterator[tuple[int, int, int, str]]:
    """The leaf, start, end and column of each cell of a CSV export that is not labelled as one."""
    first = sheet.view.tree.get("line", [""])[0].strip("\ufeff\r")
    delimiter = max(",;\t|", key=first.count)
    headings = [heading.strip('" ') for heading in first.split(delimiter)]
    if len(headings) < 2 or not all(map(_HEADING.fullmatch, headings)):
        return
    cell = re.compile(rf'(?:^|[{delimiter}])(?:"((?:[^"]|"")*+)"|([^{delimiter}\r]*+))')
    for number, leaf in enumerate(sheet.leaves):
        is_row = leaf.path[0] == "line" and len(leaf.path) == 2 and leaf.path[1]
        cells = list(cell.finditer(leaf.value)) if is_row else []
        for match, heading in zip(cells, headings, strict=True) if len(cells) == len(headings) else ():
            yield number, *match.span(match.lastindex or 0), heading


def _heading(headings: list[Value], column: int) -> str:
    heading = headings[column] if column < len(headings) else ""
    heading = heading.get("name", "") if isinstance(heading, dict) else heading
    return heading if isinstance(heading, str) else ""


def _in_html(sheet: Sheet, path: Path) -> str:
    at = len(path) - 1 - path[::-1].index("td")
    column = path[at + 1]
    if path[at - 2] != "tr" or path[-2] != "text()" or not isinstance(column, int):
        return ""
    if not {"a", "button", "form"}.isdisjoint(path[at:]):
        return ""
    rows = (path[:at], (*path[: at - 2], "tr", 0), (*path[: at - 4], "thead", 0, "tr", 0))
    heading = next((cell for row in rows if isinstance(cell := sheet.node((*row, "th", column)), dict)), {})
    return " ".join(text for steps, text in flatten(heading) if "text()" in steps)
