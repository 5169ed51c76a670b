"""Find the label of a value that has no name of its own: its column's heading, or the caption before it."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.format_detection import Document
from tapedeck.content.formats.csv import Cell, guess_delimiter, split_rows
from tapedeck.content.formats.text import BINARY
from tapedeck.content.value_tree import Element, Value
from tapedeck.content.view import flatten, open_nested
from tapedeck.redact.detect.by_name import hint_for_name
from tapedeck.redact.text.leaf_index import LeafIndex

_HEADINGS = ("columns", "fields", "headers", "header", "cols", "column_names", "columnNames")
_HEADING = re.compile(r"[^\W\d](?:[^\W\d]|[ .'’()/#*-]){0,60}\d?")
_LINE = re.compile(r"[^\r\n\ufeff]+")
_COMPARISON = re.compile(r"[!=<>~]{1,2}|\$?(?:not )?(?:eq|ne|equals|is|in|i?like|contains)", re.IGNORECASE)
_CAPTION_TAGS = frozenset({"th", "dt", "label", "key"})
_CONTROL_TAGS = frozenset({"a", "button", "form", "option", "li", "tr", "script", "style", "title"})


def find_column_name(index: LeafIndex, path: ValuePath) -> str:
    """The label of a cell in a list of lists, or the empty string."""
    if len(path) < 3 or not isinstance(row := path[-2], int) or not isinstance(column := path[-1], int):
        return ""
    holder, rows = index.node(path[:-3]), index.node(path[:-2])
    described = (holder[key] for key in _HEADINGS if isinstance(holder, dict) and holder.get(key, rows) is not rows)
    if headings := next((each for each in described if isinstance(each, list)), None):
        return _heading(headings, column)
    first = rows[0] if isinstance(rows[0], list) else []
    has_header_row = len(rows) > 1 and all(_HEADING.fullmatch(_heading(first, n)) for n in range(min(len(first), 8)))
    if has_header_row and (not row or hint_for_name(_heading(first, column))):
        return _heading(first, column) if row else ""
    cells = rows[row]
    is_labelled = len(cells) == 2 or (len(cells) == 3 and _COMPARISON.fullmatch(_heading(cells, 1)))
    return _heading(cells, 0) if is_labelled and column == len(cells) - 1 else ""


def _heading(headings: list[Value], column: int) -> str:
    heading = headings[column] if column < len(headings) else ""
    heading = heading.get("name", "") if isinstance(heading, dict) else heading
    return heading if isinstance(heading, str) else ""


def find_text_table_cells(index: LeafIndex) -> Iterator[tuple[int, int, int, str]]:
    """The leaf, start, end and label of each cell with a secret's label, in any text that holds CSV."""
    numbers: dict[ValuePath, int] = {}
    for path, document in _line_documents(index):
        if not (cells := list(_labelled_cells(document.text))):
            continue
        numbers = numbers or {leaf.path: number for number, leaf in enumerate(index.leaves)}
        spans = list(document.parsed.spans())
        for start, end, label in cells:  # a quoted cell may lie on several lines
            first = bisect_right(spans, start, key=lambda span: span.end)
            for span in spans[first : bisect_right(spans, end - 1, key=lambda span: span.start)]:
                leaf, piece = numbers[*path, *span.path], document.text[max(start, span.start) : min(end, span.end)]
                text = index.texts[leaf]
                if document.format.name == "csv" and (span.start, span.end) == (start, end):
                    yield leaf, 0, len(text), label
                elif (at := text.find(piece, max(start - span.start - 1, 0))) >= 0:
                    yield leaf, at, at + len(piece), label


def _line_documents(index: LeafIndex) -> Iterator[tuple[ValuePath, Document]]:
    if (body := index.view.body) and body.format.name in ("lines", "csv") and body.format.root in index.tree:
        yield (body.format.root,), body
    for leaf, text in zip(index.leaves, index.texts, strict=True):
        if "\n" not in text or "\0" in text:
            continue
        if not leaf.holds_document:  # an upload that is not UTF-8
            yield leaf.path, Document(BINARY, text, BINARY.read(text))
        elif (inner := open_nested(text, leaf.path)) and inner.format.name in ("lines", "csv"):
            yield (*leaf.path, Layer(inner.format.name)), inner


def _labelled_cells(text: str) -> Iterator[tuple[int, int, str]]:
    """Read each table from its row of headings to a line without its delimiter, or to the next table's headings."""
    at = 0
    while line := _LINE.search(text, at):
        at, delimiter = line.end(), guess_delimiter(line[0])
        is_sentence = line.start() > 1 and delimiter in ",;" and f"{delimiter} " in line[0]
        if is_sentence or not _are_headings(line[0].split(delimiter)):
            continue
        rows = split_rows(text, delimiter, line.start())
        headings = _values(next(rows))
        for row in rows:
            values = _values(row)
            if len(row) < 2 or (len(row) != len(headings) and _are_headings(values)):
                break
            at = row[-1][2]
            yield from _label_row(row, values, headings)


def _label_row(row: list[Cell], values: list[str], headings: list[str]) -> Iterator[tuple[int, int, str]]:
    labels, filled = list(headings), [column for column, value in enumerate(values[: len(headings)]) if value]
    if len(filled) == 2 and "value" in headings[filled[1]].lower():  # a name and its value
        labels[filled[1]] = values[filled[0]]
    for (value, start, end), label in zip(row, labels, strict=False):
        if label.count(" ") < 3 and hint_for_name(label) and any(map(str.isalnum, value)):
            yield start, end, label


def _values(row: list[Cell]) -> list[str]:
    return [value.strip() for value, _, _ in row]


def _are_headings(cells: list[str]) -> bool:
    names = [name for cell in cells if (name := cell.strip('" '))]
    headings = sum(_HEADING.fullmatch(name) is not None and name.count(" ") < 5 for name in names)
    return headings > 1 and headings * 2 > len(names)


class MarkupLabels:
    """Finds what a page says that one of its texts or inputs is."""

    def __init__(self, index: LeafIndex) -> None:
        self._index = index
        self._captions: dict[ValuePath, dict[ValuePath, str]] = {}

    def column_heading(self, path: ValuePath) -> str:
        if "td" not in path or path[-2] != "text()":
            return ""
        at = len(path) - 1 - path[::-1].index("td")
        if path[at - 2] != "tr" or not isinstance(column := path[at + 1], int) or _CONTROL_TAGS.intersection(path[at:]):
            return ""
        own, first, head = path[:at], (*path[: at - 2], "tr", 0), (*path[: at - 4], "thead", 0, "tr", 0)
        row_headings = self._index.node((*own, "th")) or ()
        cells = [(*head, "th", column + len(row_headings)), (*own, "th", column), (*first, "th", column)]
        if own != first and self._index.node((*first, "td", 2)):  # with two columns, each row has its own caption
            cells.append((*first, "td", column))
        return next(filter(None, (_text_of(self._index.node(cell)) for cell in cells)), "")

    def caption(self, path: ValuePath) -> str:
        """The caption before the leaf, or before an element that starts with it."""
        path = path[:-1] if path[-3:-2] + path[-1:] == ("input", "@value") else path
        while len(path) > 2 and path[-2] not in _CONTROL_TAGS:
            if not isinstance(parent := self._index.node(path[:-2]), Element) or path[-2] not in parent:
                break
            if path[:-2] not in self._captions:
                self._captions[path[:-2]] = dict(_captions_of_children(parent))
            if path[-2:] != (parent.order[0], 0):
                return self._captions[path[:-2]].get(path[-2:], "")
            path = path[:-2]
        return ""


def _captions_of_children(parent: Element) -> Iterator[tuple[ValuePath, str]]:
    """Pair each child with the one before it, if that is a caption by its tag, its colon or its place."""
    seen: Counter[str] = Counter()
    before, caption = "", ""
    for name in parent.order:
        is_pair = len(parent.order) == 2 and before[:1] != "h" and not (before == name == "p")
        if name not in _CAPTION_TAGS and (
            before in _CAPTION_TAGS or caption.endswith(":") or is_pair or name == "code"
        ):
            yield (name, seen[name]), caption
        if name != "br":
            before, caption = name, "" if name in _CONTROL_TAGS else _text_of(parent[name][seen[name]])
        seen[name] += 1


def _text_of(node: Value) -> str:
    """The text of a node that is short enough to be a label, or else the empty string."""
    nodes = list(islice(flatten(node), 12))
    text = " ".join(text for steps, text in nodes if isinstance(text, str) and (not steps or "text()" in steps))
    return text if len(nodes) < 12 and text.count(" ") < 5 else ""
