"""XML. Names are local and the namespace is a value, so a prefix means nothing. No entity is ever loaded."""

import re
from html import escape
from xml.parsers import expat

from tapedeck.content.formats.markup import COMMENT, TEXT, Builder, Piece, attributes, scan, trimmed
from tapedeck.content.tree import Format, Reading, Value
from tapedeck.model.limits import DEPTH

_REFERENCE = re.compile(r"&(?:#x([0-9a-fA-F]+)|#(\d+)|(amp|lt|gt|quot|apos));")
_NAMED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_SCHEMA_TYPE = "@{http://www.w3.org/2001/XMLSchema-instance}type"

type _Namespaces = dict[str, str]


def _read(text: str) -> Reading:
    _check(text)
    tree = Builder()
    scopes: list[tuple[_Namespaces, str]] = [({}, "")]
    for piece in scan(text):
        if piece.kind == "open":
            scopes.append(_open(tree, text, piece, *scopes[-1]))
        if piece.kind == "close" or (piece.kind == "open" and text[piece.end - 1] == "/"):
            scopes.pop()
            tree.open.pop()
        elif piece.kind == "cdata":
            tree.add(TEXT, piece.text, piece)
        elif piece.kind == "comment":
            tree.add(COMMENT, piece.text, piece)
        elif piece.kind == "text" and piece.text.strip() and len(scopes) > 1:
            piece = trimmed(piece) if "\n" in piece.text else piece  # indentation is layout; other spaces are data
            tree.add(TEXT, _unescape(piece.text), piece, _write)
    return tree.reading()


def _check(text: str) -> None:
    def refuse(*_: object) -> None:
        raise ValueError("declares an entity")

    parser = expat.ParserCreate("utf-8")
    parser.EntityDeclHandler = refuse
    try:
        parser.Parse(text.lstrip("\ufeff \t\r\n").encode(errors="replace"), True)
    except expat.ExpatError as error:
        raise ValueError("not well-formed") from error


def _open(tree: Builder, text: str, tag: Piece, outer: _Namespaces, outer_uri: str) -> tuple[_Namespaces, str]:
    if len(tree.open) > DEPTH // 2:
        raise ValueError("nested too deeply")
    listed = list(attributes(text, tag))
    declared = {a.kind[6:]: _unescape(a.text) for a in listed if a.kind.partition(":")[0] == "xmlns"}
    namespaces = outer | declared if declared else outer
    prefix, _, local = tag.text.rpartition(":")
    uri = namespaces.get(prefix, prefix)
    tree.start(local)
    if uri != outer_uri:
        tree.open[-1][1]["namespace-uri()"] = uri
    for attribute in listed:
        if attribute.kind.partition(":")[0] != "xmlns":
            name, value = "@" + _resolved(attribute.kind, namespaces), _unescape(attribute.text)
            tree.set(name, _resolved(value, namespaces) if name == _SCHEMA_TYPE else value, attribute, _write)
    return namespaces, uri


def _resolved(name: str, namespaces: _Namespaces) -> str:
    prefix, _, local = name.rpartition(":")
    return f"{{{namespaces[prefix]}}}{local}" if prefix and prefix in namespaces else name


def _unescape(text: str) -> str:
    return _REFERENCE.sub(lambda m: _NAMED[m[3]] if m[3] else chr(int(m[1], 16) if m[1] else int(m[2])), text)


def _write(value: Value) -> str:
    return escape(str(value))


XML = Format("xml", _read, root="/")
