"""Find the label of a value that has no name of its own: its column's heading, or the caption before it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.format_detection import Document
from tapedeck.content.formats.csv import Cell, guess_delimiter, split_rows
from tapedeck.content.formats.text import BINARY
from tapedeck.content.value_tree import Element, Value
from tapedeck.content.view import open_nested
from tapedeck.redact.detect.by_name import hint_for_name
from tapedeck.redact.detect.by_shape import EMAIL
from tapedeck.redact.detect.by_siblings import PERSONS_NAME, has_sibling_rule, label_in_table
from tapedeck.redact.detect.people import is_name_of
from tapedeck.redact.text.leaf_index import LeafIndex, LeafSpan

_HEADINGS = ("columns", "fields", "headers", "header", "cols", "column_names", "columnNames")
_HEADING = re.compile(r"[^\W\d](?:[^\W\d]|[ .'’()/#*-]){0,60}\d?")
_LINE = re.compile(r"[^\r\n\ufeff]+")
_COMPARISON = re.compile(r"[!=<>~]{1,2}|\$?(?:not )?(?:eq|ne|equals|is|in|i?like|contains)", re.IGNORECASE)
_CAPTION_TAGS = frozenset({"th", "dt", "label", "key"})
_CONTROL_TAGS = frozenset({"a", "button", "form", "option", "li", "tr", "script", "style", "title"})
_LINE_FORMATS = ("lines", "csv")
_MOST_HEADINGS_TESTED = 8
"""The first row is tested again for each cell of its table, so this bounds the cost of a wide one."""
_MOST_HEADINGS_BESIDE = 32
"""Each cell in a column of names looks at the other headings, so this bounds the cost of a wide table."""
_MOST_LABEL_SPACES = 4
"""A text with more spaces is a sentence, and no heading or caption."""
_MOST_SECRET_LABEL_SPACES = 2
"""In a table in plain text, a longer label does not make its cell a secret."""
_MOST_LABEL_NODES = 11
"""An element with more texts and attributes is no label, so the rest of it need not be read."""


def find_column_name(index: LeafIndex, path: ValuePath) -> str:
    """The label of a cell in a list of lists, or the empty string."""
    if len(path) < 3:
        return ""
    row, column = path[-2:]
    if not isinstance(row, int) or not isinstance(column, int):
        return ""
    holder = index.node(path[:-3])
    rows = index.node(path[:-2])
    if headings := _headings_beside(rows, holder):
        return _column_label(headings, column)
    first_row = rows[0] if isinstance(rows[0], list) else []
    if len(rows) > 1 and _is_header_row(first_row):
        if row == 0:
            return ""
        heading = _column_label(first_row, column)
        if hint_for_name(heading):
            return heading
    return _label_in_row(rows[row], column)


def _column_label(headings: list[Value], column: int) -> str:
    heading = _heading(headings, column)
    if not has_sibling_rule(heading):
        return heading
    return label_in_table(heading, [_heading(headings, other) for other in range(_MOST_HEADINGS_BESIDE)])


def _headings_beside(rows: list[Value], holder: Value) -> list[Value]:
    """The headings that the object which holds a table lists in another field, such as `columns`."""
    if not isinstance(holder, dict):
        return []
    for key in _HEADINGS:
        headings = holder.get(key)
        if isinstance(headings, list) and headings is not rows:
            return headings
    return []


def _is_header_row(cells: list[Value]) -> bool:
    tested = min(len(cells), _MOST_HEADINGS_TESTED)
    return all(_HEADING.fullmatch(_heading(cells, column)) for column in range(tested))


def _label_in_row(cells: list[Value], column: int) -> str:
    """The label of the value in `[name, value]` or `[name, "=", value]`, or of a name before its e-mail address."""
    following = _heading(cells, column + 1)
    if EMAIL.fullmatch(following) and is_name_of(_heading(cells, column), following):
        return PERSONS_NAME
    if column != len(cells) - 1:
        return ""
    is_pair = len(cells) == 2
    is_comparison = len(cells) == 3 and _COMPARISON.fullmatch(_heading(cells, 1))
    if is_pair or is_comparison:
        return _heading(cells, 0)
    return ""


def _heading(headings: list[Value], column: int) -> str:
    if column >= len(headings):
        return ""
    heading = headings[column]
    if isinstance(heading, dict):
        heading = heading.get("name")
    return heading if isinstance(heading, str) else ""


def find_text_table_cells(index: LeafIndex) -> Iterator[tuple[LeafSpan, str]]:
    """The place and the label of each cell with a secret's label, in any text that holds CSV."""
    numbers: dict[ValuePath, int] = {}
    for path, document in _line_documents(index):
        cells = list(_labelled_cells(document.text))
        if not cells:
            continue
        if not numbers:
            numbers = {leaf.path: number for number, leaf in enumerate(index.leaves)}
        spans = list(document.parsed.spans())
        for start, end, label in cells:  # a quoted cell may lie on several lines
            first = bisect_right(spans, start, key=lambda span: span.end)
            after_last = bisect_right(spans, end - 1, key=lambda span: span.start)
            for span in spans[first:after_last]:
                leaf = numbers[*path, *span.path]
                text = index.texts[leaf]
                if document.format.name == "csv" and (span.start, span.end) == (start, end):
                    yield LeafSpan(leaf, 0, len(text)), label
                    continue
                piece = document.text[max(start, span.start) : min(end, span.end)]
                piece_start = text.find(piece, max(start - span.start - 1, 0))
                if piece_start >= 0:
                    yield LeafSpan(leaf, piece_start, piece_start + len(piece)), label


def _line_documents(index: LeafIndex) -> Iterator[tuple[ValuePath, Document]]:
    body = index.view.body
    if body and body.format.name in _LINE_FORMATS and body.format.root in index.tree:
        yield (body.format.root,), body
    for leaf, text in zip(index.leaves, index.texts, strict=True):
        if "\n" not in text or "\0" in text:
            continue
        if not leaf.holds_document:  # an upload that is not UTF-8
            yield leaf.path, Document(BINARY, text, BINARY.read(text))
            continue
        inner = open_nested(text, leaf.path)
        if inner and inner.format.name in _LINE_FORMATS:
            yield (*leaf.path, Layer(inner.format.name)), inner


def _labelled_cells(text: str) -> Iterator[tuple[int, int, str]]:
    """Read each table from its row of headings to a line without its delimiter, or to the next table's headings."""
    at = 0
    while line := _LINE.search(text, at):
        at = line.end()
        delimiter = guess_delimiter(line[0])
        is_sentence = line.start() > 1 and delimiter in ",;" and f"{delimiter} " in line[0]
        if is_sentence or not _are_headings(line[0].split(delimiter)):
            continue
        rows = split_rows(text, delimiter, line.start())
        written = _values(next(rows))
        headings = [_column_label(written, column) for column in range(len(written))]
        for row in rows:
            values = _values(row)
            if len(row) < 2:
                break
            if len(row) != len(headings) and _are_headings(values):
                break
            at = row[-1].end
            yield from _label_row(row, values, headings)


def _label_row(row: list[Cell], values: list[str], headings: list[str]) -> Iterator[tuple[int, int, str]]:
    """The start, end and label of each cell that has a secret's label. A name in the row labels a value after it."""
    labels = list(headings)
    filled = [column for column, value in enumerate(values[: len(headings)]) if value]
    if len(filled) == 2:
        name_column, value_column = filled
        if "value" in headings[value_column].lower():
            labels[value_column] = values[name_column]
    for cell, label in zip(row, labels, strict=False):
        names_a_secret = label.count(" ") <= _MOST_SECRET_LABEL_SPACES and hint_for_name(label)
        if names_a_secret and any(map(str.isalnum, cell.value)):
            yield cell.start, cell.end, label


def _values(row: list[Cell]) -> list[str]:
    return [cell.value.strip() for cell in row]


def _are_headings(cells: list[str]) -> bool:
    """Whether several cells, and most of those that are filled, read as headings."""
    filled = 0
    headings = 0
    for cell in cells:
        name = cell.strip('" ')
        if not name:
            continue
        filled += 1
        if _HEADING.fullmatch(name) and name.count(" ") <= _MOST_LABEL_SPACES:
            headings += 1
    return headings > 1 and headings * 2 > filled


class MarkupLabels:
    """Finds what a page says that one of its texts or inputs is."""

    def __init__(self, index: LeafIndex) -> None:
        self._index = index
        self._captions: dict[ValuePath, dict[ValuePath, str]] = {}

    def column_heading(self, path: ValuePath) -> str:
        """The heading of the table cell that holds a text, or the empty string."""
        tag = "td" if "td" in path else "th"
        if tag not in path or path[-2] != "text()":
            return ""
        cell_depth = len(path) - 1 - path[::-1].index(tag)  # the innermost cell
        controls = _CONTROL_TAGS.intersection(path[cell_depth:])
        if path[cell_depth - 2] != "tr" or controls - {"a"}:
            return ""
        row = path[:cell_depth]
        column = path[cell_depth + 1]
        if not isinstance(column, int):
            return ""
        cells = self._heading_cells(row, column) if tag == "td" else self._cells_above_row_heading(row, column)
        heading = self._first_heading(cells)
        hint = hint_for_name(heading)
        is_for_names = hint and hint.form in ("name", "name part")
        if controls and not is_for_names:  # a name links to its person, but the link `Reset` is no password
            return ""
        return heading

    def _first_heading(self, cells: list[ValuePath]) -> str:
        for cell in cells:
            if heading := _text_of(self._index.node(cell)):
                return label_in_table(heading, self._texts_in_row(cell[:-1])) if has_sibling_rule(heading) else heading
        return ""

    def links_to_an_email(self, path: ValuePath) -> bool:
        """Whether a text is that of a `mailto:` link."""
        if path[-4:-3] != ("a",) or path[-2] != "text()":
            return False
        return str(self._index.node((*path[:-2], "@href"))).startswith("mailto:")

    def _texts_in_row(self, cells: ValuePath) -> list[str]:
        return [_text_of(cell) for cell in self._index.node(cells)[:_MOST_HEADINGS_BESIDE]]

    def _heading_cells(self, row: ValuePath, column: int) -> list[ValuePath]:
        """The cells that may hold the heading for a column of a row, in the order in which they count."""
        section = row[:-2]
        table = section[:-2]
        head_row = (*table, "thead", 0, "tr", 0)
        first_row = (*section, "tr", 0)
        row_headings = self._index.node((*row, "th")) or ()
        cells = [
            (*head_row, "th", column + len(row_headings)),
            (*row, "th", column),
            (*first_row, "th", column),
        ]
        has_third_column = self._index.node((*first_row, "td", 2))
        if row != first_row and has_third_column:  # with two columns, each row has its own caption
            cells.append((*first_row, "td", column))
        return cells

    def _cells_above_row_heading(self, row: ValuePath, number: int) -> list[ValuePath]:
        """A `th` in a table's body is a value too, if the table has a head."""
        element = self._index.node(row)
        if row[-4:-3] != ("tbody",) or not isinstance(element, Element):
            return []
        cells = (cell for cell in element.children_in_order() if cell[0] in ("th", "td"))
        for column, cell in enumerate(islice(cells, _MOST_HEADINGS_BESIDE)):
            if cell == ("th", number):
                return [(*row[:-4], "thead", 0, "tr", 0, "th", column)]
        return []

    def caption(self, path: ValuePath) -> str:
        """The caption before the leaf, or before an element that starts with it."""
        if len(path) > 2 and path[-3] == "input" and path[-1] == "@value":
            path = path[:-1]
        while len(path) > 2:
            parent_path = path[:-2]
            name, position = path[-2:]
            if name in _CONTROL_TAGS:
                break
            parent = self._index.node(parent_path)
            if not isinstance(parent, Element) or name not in parent:
                break
            if parent_path not in self._captions:
                self._captions[parent_path] = dict(_captions_of_children(parent))
            is_first_child = name == parent.order[0] and position == 0
            if not is_first_child:
                return self._captions[parent_path].get((name, position), "")
            path = parent_path
        return ""


def _captions_of_children(parent: Element) -> Iterator[tuple[ValuePath, str]]:
    """Pair each child with the one before it, if that is a caption by its tag, its colon or its place."""
    previous_name = ""
    previous_text = ""
    for name, position in parent.children_in_order():
        if _follows_caption(parent, name, previous_name, previous_text):
            yield (name, position), previous_text
        if name == "br":
            continue
        previous_name = name
        previous_text = "" if name in _CONTROL_TAGS else _text_of(parent[name][position])


def _follows_caption(parent: Element, name: str, previous_name: str, previous_text: str) -> bool:
    if name in _CAPTION_TAGS:
        return False
    if previous_name in _CAPTION_TAGS or previous_text.endswith(":") or name == "code":
        return True
    follows_heading = previous_name.startswith("h")
    are_paragraphs = previous_name == "p" and name == "p"
    return len(parent.order) == 2 and not follows_heading and not are_paragraphs


def _text_of(node: Value) -> str:
    """The text of a node that is short enough to be a label, or else the empty string."""
    pieces: list[str] = []
    if _add_texts(node, pieces, is_text=isinstance(node, str), room=_MOST_LABEL_NODES) < 0:
        return ""
    text = " ".join(pieces)
    return text if text.count(" ") <= _MOST_LABEL_SPACES else ""


def _add_texts(node: Value, pieces: list[str], *, is_text: bool, room: int) -> int:
    """Add the texts in a node to `pieces`. Each leaf takes one from `room`: return what is left, or -1 on overflow."""
    if not node or not isinstance(node, dict | list):
        if is_text and isinstance(node, str):
            pieces.append(node)
        return room - 1
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for step, child in children:
        room = _add_texts(child, pieces, is_text=is_text or step == "text()", room=room)
        if room < 0:
            break
    return room
