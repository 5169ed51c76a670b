"""HTML, read leniently. Quoting, the case of names and the amount of white space mean nothing."""

import re
from html import escape, unescape
from html.entities import html5

from tapedeck.content.formats.markup import COMMENT, TEXT, Builder, Piece, attributes, scan, trimmed
from tapedeck.content.tree import Format, Reading, Value
from tapedeck.model.limits import DEPTH

_VOID = frozenset(
    {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
)
_RAW_TEXT = frozenset({"script", "style"})
_KEEPS_SPACE = frozenset({"pre", "textarea"})
_CLOSES = {
    "li": {"li"}, "p": {"p"}, "option": {"option"}, "dt": {"dt", "dd"}, "dd": {"dt", "dd"},
    "td": {"td", "th"}, "th": {"td", "th"}, "tr": {"tr", "td", "th"},
}  # fmt: skip
_SPACES = re.compile(r"[ \t\r\n\f]+")
_WHOLE_REFERENCE = re.compile(r"&(#\w{1,8};|\w{1,32};)")


def _read(text: str) -> Reading:
    tree = Builder()
    for piece in scan(text, _RAW_TEXT):
        if piece.kind == "open":
            _open(tree, text, piece)
        elif piece.kind == "close":
            _close(tree, piece.text.lower())
        elif (piece := trimmed(piece)).text:
            _add(tree, piece)
    return tree.reading()


def _add(tree: Builder, piece: Piece) -> None:
    if piece.kind == "text":
        keeps_space = any(name in _KEEPS_SPACE for name, _, _ in tree.open)
        tree.add(TEXT, _unescape(piece.text if keeps_space else _SPACES.sub(" ", piece.text)), piece, _write)
    elif piece.kind == "other":
        tree.add("doctype()", piece.text.lower(), piece)
    else:
        tree.add(TEXT if piece.kind == "cdata" else COMMENT, piece.text, piece)


def _open(tree: Builder, text: str, tag: Piece) -> None:
    name = tag.text.lower()
    while tree.open[-1][0] in _CLOSES.get(name, ()) or len(tree.open) > DEPTH // 2:
        tree.open.pop()
    tree.start(name)
    for attribute in attributes(text, tag):
        write = _write if text[attribute.start - 1] in "\"'" else _write_unquoted
        tree.set("@" + attribute.kind.lower(), _unescape(attribute.text), attribute, write)
    if name in _VOID or (text[tag.end - 1] == "/" and name not in _RAW_TEXT):
        tree.open.pop()


def _close(tree: Builder, name: str) -> None:
    for depth in range(len(tree.open) - 1, 0, -1):
        if tree.open[depth][0] == name:
            del tree.open[depth:]
            return


def _unescape(text: str) -> str:
    """Only whole references: in `?a=1&copy=2`, `&copy` is a parameter."""
    return _WHOLE_REFERENCE.sub(lambda m: unescape(m[0]) if m[1][0] == "#" else html5.get(m[1], m[0]), text)


def _write(value: Value) -> str:
    return escape(str(value))


def _write_unquoted(value: Value) -> str:
    text = _write(value)
    return f'"{text}"' if not text or _SPACES.search(text) else text


HTML = Format("html", _read, root="/")
