"""Parse XML strictly and HTML leniently, with one tokenizer that records the position of each value.

Splicing needs the position of every attribute value. This tokenizer costs less than a native dependency that gives it.
"""

import re
from collections.abc import Callable, Iterator
from html import escape, unescape
from html.entities import html5
from typing import NamedTuple
from xml.parsers import expat

from tapedeck.content.address import ValuePath
from tapedeck.content.formats import html_elements
from tapedeck.content.value_tree import ContentFormat, Element, ParsedText, Span, Value
from tapedeck.model.limits import DEPTH

_TEXT, _COMMENT = "text()", "comment()"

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
_XML_ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_SCHEMA_TYPE = "@{http://www.w3.org/2001/XMLSchema-instance}type"
type _Namespaces = dict[str, str]
_RAW_TEXT_TAGS = frozenset({"script", "style"})
_PREFORMATTED_TAGS = frozenset({"pre", "textarea"})
_IMPLICITLY_CLOSES = {
    "li": {"li"}, "p": {"p"}, "option": {"option"}, "dt": {"dt", "dd"}, "dd": {"dt", "dd"},
    "td": {"td", "th"}, "th": {"td", "th"}, "tr": {"tr", "td", "th"},
}  # fmt: skip
_SPACES = re.compile(r"[ \t\r\n\f]+")
_WHOLE_REFERENCE = re.compile(r"&(#\w{1,8};|\w{1,32};)")


class _Token(NamedTuple):
    """`kind` is text, comment, cdata, other, close or open. For a tag, `text` is its name and the span is the rest."""

    kind: str
    text: str
    start: int
    end: int


def _tokenize(text: str, raw_text_tags: frozenset[str] = frozenset()) -> Iterator[_Token]:
    at = 0
    while match := _MARKUP.search(text, at):
        if match.start() > at:
            yield _Token("text", text[at : match.start()], at, match.start())
        at, group = match.end(), match.lastgroup or ""
        kind = "open" if group == "attributes" else group
        yield _Token(kind, match[kind], *match.span(group))
        if kind == "open" and match[kind].lower() in raw_text_tags:
            close = re.compile(f"</{match[kind]}", re.IGNORECASE).search(text, at)
            end = close.start() if close else len(text)
            yield _Token("cdata", text[at:end], at, end)
            at = end
    if at < len(text):
        yield _Token("text", text[at:], at, len(text))


def _read_attributes(text: str, tag: _Token) -> Iterator[_Token]:
    """The attributes of an opening tag, as tokens whose `kind` is the name and whose `text` is the raw value."""
    for match in _ATTRIBUTE.finditer(text, tag.start, tag.end):
        group = match.lastindex or 1
        if group == 1:
            yield _Token(match[1], "", match.end(), match.end())
        else:
            yield _Token(match[1], match[group], *match.span(group))


class _TreeBuilder:
    """Builds a tree of elements and records the span of each leaf."""

    def __init__(self) -> None:
        self.open: list[tuple[str, Element, ValuePath]] = [("", Element(), ())]
        self._spans: list[Span] = []

    def start(self, name: str) -> None:
        _, parent, path = self.open[-1]
        element = Element()
        self.open.append((name, element, (*path, name, parent.append(name, element))))

    def set_attribute(self, name: str, value: str, token: _Token, write: Callable[[Value], str]) -> None:
        _, element, path = self.open[-1]
        element.setdefault(name, value)
        if token.end > token.start:
            self._spans.append(Span((*path, name), token.start, token.end, write))

    def add(self, name: str, value: str, token: _Token, write: Callable[[Value], str] = str) -> None:
        _, element, path = self.open[-1]
        self._spans.append(Span((*path, name, element.append(name, value)), token.start, token.end, write))

    def build(self) -> ParsedText:
        return ParsedText(self.open[0][1], lambda: self._spans)


def _trim(token: _Token) -> _Token:
    text = token.text.strip()
    start = token.start + len(token.text) - len(token.text.lstrip())
    return _Token(token.kind, text, start, start + len(text))


def _read_xml(text: str) -> ParsedText:
    _check_xml(text)
    tree = _TreeBuilder()
    scopes: list[tuple[_Namespaces, str]] = [({}, "")]
    for token in _tokenize(text):
        if token.kind == "open":
            scopes.append(_open_xml_element(tree, text, token, *scopes[-1]))
        if token.kind == "close" or (token.kind == "open" and text[token.end - 1] == "/"):
            scopes.pop()
            tree.open.pop()
        elif token.kind == "cdata":
            tree.add(_TEXT, token.text, token)
        elif token.kind == "comment":
            tree.add(_COMMENT, token.text, token)
        elif token.kind == "text" and token.text.strip() and len(scopes) > 1:
            token = _trim(token) if "\n" in token.text else token  # indentation is layout; other spaces are data
            tree.add(_TEXT, _unescape_xml(token.text), token, _escape)
    return tree.build()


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
    tree: _TreeBuilder, text: str, tag: _Token, outer: _Namespaces, outer_uri: str
) -> tuple[_Namespaces, str]:
    if len(tree.open) > DEPTH // 2:
        raise ValueError("nested too deeply")
    attrs = list(_read_attributes(text, tag))
    declared = {a.kind[len("xmlns:") :]: _unescape_xml(a.text) for a in attrs if a.kind.partition(":")[0] == "xmlns"}
    namespaces = outer | declared if declared else outer
    prefix, _, local = tag.text.rpartition(":")
    uri = namespaces.get(prefix, prefix)
    tree.start(local)
    if uri != outer_uri:
        tree.open[-1][1]["namespace-uri()"] = uri
    for attribute in attrs:
        if attribute.kind.partition(":")[0] != "xmlns":
            name, value = "@" + _expand_prefix(attribute.kind, namespaces), _unescape_xml(attribute.text)
            value = _expand_prefix(value, namespaces) if name == _SCHEMA_TYPE else value
            tree.set_attribute(name, value, attribute, _escape)
    return namespaces, uri


def _expand_prefix(name: str, namespaces: _Namespaces) -> str:
    prefix, _, local = name.rpartition(":")
    return f"{{{namespaces[prefix]}}}{local}" if prefix and prefix in namespaces else name


def _unescape_xml(text: str) -> str:
    return _REFERENCE.sub(lambda m: _XML_ENTITIES[m[3]] if m[3] else chr(int(m[1], 16) if m[1] else int(m[2])), text)


def _escape(value: Value) -> str:
    return escape(str(value))


def starts_like_xml(text: str) -> bool:
    """Whether markup has an XML declaration or a root that is no HTML element. XHTML and custom elements are HTML."""
    root = next((token.text for token in _tokenize(text) if token.kind == "open"), "html").lower()
    if text.lstrip("\ufeff \t\r\n").startswith("<?xml"):
        return root != "html"
    return root not in html_elements.ALL and (":" in root or "-" not in root)


def _read_html(text: str) -> ParsedText:
    tree = _TreeBuilder()
    for token in _tokenize(text, _RAW_TEXT_TAGS):
        if token.kind == "open":
            _open_html_element(tree, text, token)
        elif token.kind == "close":
            _close_html_element(tree, token.text.lower())
        elif (token := _trim(token)).text:
            _add_html_node(tree, token)
    return tree.build()


def _add_html_node(tree: _TreeBuilder, token: _Token) -> None:
    if token.kind == "text":
        keeps_space = any(name in _PREFORMATTED_TAGS for name, _, _ in tree.open)
        text = token.text if keeps_space else _SPACES.sub(" ", token.text)
        tree.add(_TEXT, _unescape_html(text), token, _escape)
    elif token.kind == "other":
        tree.add("doctype()", token.text.lower(), token)
    else:
        tree.add(_TEXT if token.kind == "cdata" else _COMMENT, token.text, token)


def _open_html_element(tree: _TreeBuilder, text: str, tag: _Token) -> None:
    name = tag.text.lower()
    while tree.open[-1][0] in _IMPLICITLY_CLOSES.get(name, ()) or len(tree.open) > DEPTH // 2:
        tree.open.pop()
    tree.start(name)
    for attribute in _read_attributes(text, tag):
        write = _escape if text[attribute.start - 1] in "\"'" else _write_unquoted
        tree.set_attribute("@" + attribute.kind.lower(), _unescape_html(attribute.text), attribute, write)
    if name in html_elements.VOID or (text[tag.end - 1] == "/" and name not in _RAW_TEXT_TAGS):
        tree.open.pop()


def _close_html_element(tree: _TreeBuilder, name: str) -> None:
    for depth in range(len(tree.open) - 1, 0, -1):
        if tree.open[depth][0] == name:
            del tree.open[depth:]
            return


def _unescape_html(text: str) -> str:
    """Unescape only references that end in a semicolon: in `?a=1&copy=2`, `&copy` is a parameter."""
    return _WHOLE_REFERENCE.sub(lambda m: unescape(m[0]) if m[1][0] == "#" else html5.get(m[1], m[0]), text)


def _write_unquoted(value: Value) -> str:
    text = _escape(value)
    return f'"{text}"' if not text or _SPACES.search(text) else text


XML = ContentFormat("xml", _read_xml, root="/")
HTML = ContentFormat("html", _read_html, root="/")
