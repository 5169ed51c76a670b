"""Parse XML strictly and HTML leniently, with one tokenizer that records the position of each value."""

import re
from collections.abc import Callable, Iterator
from html import escape, unescape
from html.entities import html5
from typing import NamedTuple
from xml.parsers import expat

from tapedeck.content.address import ValuePath
from tapedeck.content.value_tree import ContentFormat, Element, ParsedText, Span, Value
from tapedeck.model.limits import DEPTH

TEXT_NODE, COMMENT_NODE = "text()", "comment()"

_MARKUP = re.compile(
    r"<!--(?P<comment>.*?)(?:-->|\Z)"
    r"|<!\[CDATA\[(?P<cdata>.*?)(?:\]\]>|\Z)"
    r"|<(?P<other>[!?][^>\[]*+(?:\[[^\]]*+\]?[^>]*+)?)(?:>|\Z)"
    r"|</(?P<close>[^\W\d][^\s>]*+)[^>]*+(?:>|\Z)"
    r"""|<(?P<open>[^\W\d][^\s/>]*+)(?P<attributes>(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+)(?:>|\Z)""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s/=>]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]*)))?""")
_REFERENCE = re.compile(r"&(?:#x([0-9a-fA-F]+)|#(\d+)|(amp|lt|gt|quot|apos));")
_NAMED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_SCHEMA_TYPE = "@{http://www.w3.org/2001/XMLSchema-instance}type"
type _Namespaces = dict[str, str]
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


class MarkupToken(NamedTuple):
    """`kind` is text, comment, cdata, other, close or open. For a tag, `text` is its name and the span is the rest."""

    kind: str
    text: str
    start: int
    end: int


def tokenize_markup(text: str, raw_text_tags: frozenset[str] = frozenset()) -> Iterator[MarkupToken]:
    at = 0
    while match := _MARKUP.search(text, at):
        if match.start() > at:
            yield MarkupToken("text", text[at : match.start()], at, match.start())
        at, group = match.end(), match.lastgroup or ""
        kind = "open" if group == "attributes" else group
        yield MarkupToken(kind, match[kind], *match.span(group))
        if kind == "open" and match[kind].lower() in raw_text_tags:
            close = re.compile(f"</{match[kind]}", re.IGNORECASE).search(text, at)
            end = close.start() if close else len(text)
            yield MarkupToken("cdata", text[at:end], at, end)
            at = end
    if at < len(text):
        yield MarkupToken("text", text[at:], at, len(text))


def read_attributes(text: str, tag: MarkupToken) -> Iterator[MarkupToken]:
    """The attributes of an opening tag: `kind` is the name, and `text` the value as it was written."""
    for match in _ATTRIBUTE.finditer(text, tag.start, tag.end):
        group = match.lastindex or 1
        if group == 1:
            yield MarkupToken(match[1], "", match.end(), match.end())
        else:
            yield MarkupToken(match[1], match[group], *match.span(group))


class ElementTreeBuilder:
    """Grows a tree of elements, and notes where each leaf lies."""

    def __init__(self) -> None:
        self.open: list[tuple[str, Element, ValuePath]] = [("", Element(), ())]
        self._spans: list[Span] = []

    def start(self, name: str) -> None:
        _, parent, path = self.open[-1]
        element = Element()
        self.open.append((name, element, (*path, name, parent.append(name, element))))

    def set(self, name: str, value: str, piece: MarkupToken, write: Callable[[Value], str]) -> None:
        _, element, path = self.open[-1]
        element.setdefault(name, value)
        if piece.end > piece.start:
            self._spans.append(Span((*path, name), piece.start, piece.end, write))

    def add(self, name: str, value: str, piece: MarkupToken, write: Callable[[Value], str] = str) -> None:
        _, element, path = self.open[-1]
        self._spans.append(Span((*path, name, element.append(name, value)), piece.start, piece.end, write))

    def reading(self) -> ParsedText:
        return ParsedText(self.open[0][1], lambda: self._spans)


def trim_token(piece: MarkupToken) -> MarkupToken:
    text = piece.text.strip()
    start = piece.start + len(piece.text) - len(piece.text.lstrip())
    return MarkupToken(piece.kind, text, start, start + len(text))


def _read_xml(text: str) -> ParsedText:
    _check_xml(text)
    tree = ElementTreeBuilder()
    scopes: list[tuple[_Namespaces, str]] = [({}, "")]
    for piece in tokenize_markup(text):
        if piece.kind == "open":
            scopes.append(_open_xml_element(tree, text, piece, *scopes[-1]))
        if piece.kind == "close" or (piece.kind == "open" and text[piece.end - 1] == "/"):
            scopes.pop()
            tree.open.pop()
        elif piece.kind == "cdata":
            tree.add(TEXT_NODE, piece.text, piece)
        elif piece.kind == "comment":
            tree.add(COMMENT_NODE, piece.text, piece)
        elif piece.kind == "text" and piece.text.strip() and len(scopes) > 1:
            piece = trim_token(piece) if "\n" in piece.text else piece  # indentation is layout; other spaces are data
            tree.add(TEXT_NODE, _unescape_xml(piece.text), piece, _write_xml)
    return tree.reading()


def _check_xml(text: str) -> None:
    def refuse(*_: object) -> None:
        raise ValueError("declares an entity")

    parser = expat.ParserCreate("utf-8")
    parser.EntityDeclHandler = refuse
    try:
        parser.Parse(text.lstrip("\ufeff \t\r\n").encode(errors="replace"), True)
    except expat.ExpatError as error:
        raise ValueError("not well-formed") from error


def _open_xml_element(
    tree: ElementTreeBuilder, text: str, tag: MarkupToken, outer: _Namespaces, outer_uri: str
) -> tuple[_Namespaces, str]:
    if len(tree.open) > DEPTH // 2:
        raise ValueError("nested too deeply")
    listed = list(read_attributes(text, tag))
    declared = {a.kind[6:]: _unescape_xml(a.text) for a in listed if a.kind.partition(":")[0] == "xmlns"}
    namespaces = outer | declared if declared else outer
    prefix, _, local = tag.text.rpartition(":")
    uri = namespaces.get(prefix, prefix)
    tree.start(local)
    if uri != outer_uri:
        tree.open[-1][1]["namespace-uri()"] = uri
    for attribute in listed:
        if attribute.kind.partition(":")[0] != "xmlns":
            name, value = "@" + _resolved(attribute.kind, namespaces), _unescape_xml(attribute.text)
            tree.set(name, _resolved(value, namespaces) if name == _SCHEMA_TYPE else value, attribute, _write_xml)
    return namespaces, uri


def _resolved(name: str, namespaces: _Namespaces) -> str:
    prefix, _, local = name.rpartition(":")
    return f"{{{namespaces[prefix]}}}{local}" if prefix and prefix in namespaces else name


def _unescape_xml(text: str) -> str:
    return _REFERENCE.sub(lambda m: _NAMED[m[3]] if m[3] else chr(int(m[1], 16) if m[1] else int(m[2])), text)


def _write_xml(value: Value) -> str:
    return escape(str(value))


XML = ContentFormat("xml", _read_xml, root="/")


def _read_html(text: str) -> ParsedText:
    tree = ElementTreeBuilder()
    for piece in tokenize_markup(text, _RAW_TEXT):
        if piece.kind == "open":
            _open_html_element(tree, text, piece)
        elif piece.kind == "close":
            _close_html_element(tree, piece.text.lower())
        elif (piece := trim_token(piece)).text:
            _add_html_node(tree, piece)
    return tree.reading()


def _add_html_node(tree: ElementTreeBuilder, piece: MarkupToken) -> None:
    if piece.kind == "text":
        keeps_space = any(name in _KEEPS_SPACE for name, _, _ in tree.open)
        tree.add(
            TEXT_NODE, _unescape_html(piece.text if keeps_space else _SPACES.sub(" ", piece.text)), piece, _write_html
        )
    elif piece.kind == "other":
        tree.add("doctype()", piece.text.lower(), piece)
    else:
        tree.add(TEXT_NODE if piece.kind == "cdata" else COMMENT_NODE, piece.text, piece)


def _open_html_element(tree: ElementTreeBuilder, text: str, tag: MarkupToken) -> None:
    name = tag.text.lower()
    while tree.open[-1][0] in _CLOSES.get(name, ()) or len(tree.open) > DEPTH // 2:
        tree.open.pop()
    tree.start(name)
    for attribute in read_attributes(text, tag):
        write = _write_html if text[attribute.start - 1] in "\"'" else _write_unquoted
        tree.set("@" + attribute.kind.lower(), _unescape_html(attribute.text), attribute, write)
    if name in _VOID or (text[tag.end - 1] == "/" and name not in _RAW_TEXT):
        tree.open.pop()


def _close_html_element(tree: ElementTreeBuilder, name: str) -> None:
    for depth in range(len(tree.open) - 1, 0, -1):
        if tree.open[depth][0] == name:
            del tree.open[depth:]
            return


def _unescape_html(text: str) -> str:
    """Only whole references: in `?a=1&copy=2`, `&copy` is a parameter."""
    return _WHOLE_REFERENCE.sub(lambda m: unescape(m[0]) if m[1][0] == "#" else html5.get(m[1], m[0]), text)


def _write_html(value: Value) -> str:
    return escape(str(value))


def _write_unquoted(value: Value) -> str:
    text = _write_html(value)
    return f'"{text}"' if not text or _SPACES.search(text) else text


HTML = ContentFormat("html", _read_html, root="/")
