"""Parse XML strictly and HTML leniently, with one tokenizer that records the position of each value.

Splicing needs the position of every attribute value. This tokenizer costs less than a native dependency that gives it.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from html import escape, unescape
from html.entities import html5
from itertools import groupby, pairwise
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
_CDATA_START, _CDATA_END = "<![CDATA[", "]]>"
_LINE_END = re.compile(r"\r\n?")
_SPACE_CHARACTERS = " \t\r\n\f"
_SPACES = re.compile(r"[ \t\r\n\f]+")
_WHOLE_REFERENCE = re.compile(r"&(#\w{1,8};|\w{1,32};)")


class _Token(NamedTuple):
    """A piece of markup: text, raw, comment, cdata, other, close or open. For a tag, `text` is its name.

    The span of an opening tag covers its attributes.
    """

    kind: str
    text: str
    start: int
    end: int


def _tokenize(text: str, html: bool = False) -> Iterator[_Token]:
    at = 0
    while match := _MARKUP.search(text, at):
        if match.start() > at:
            yield _Token("text", text[at : match.start()], at, match.start())
        at, group = match.end(), match.lastgroup or ""
        kind = "open" if group == "attributes" else group
        yield _Token(kind, match[kind], *match.span(group))
        name = match[kind].lower() if html and kind == "open" else ""
        if name in html_elements.RAW_TEXT or (name in html_elements.ESCAPED_TEXT and not match[0].endswith("/>")):
            close = re.compile(f"</{match[kind]}", re.IGNORECASE).search(text, at)
            end = close.start() if close else len(text)
            yield _Token("raw" if name in html_elements.RAW_TEXT else "text", text[at:end], at, end)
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
        write = partial(_write_with_crlf, write) if "\r\n" in token.text else write
        self._spans.append(Span((*path, name, element.append(name, value)), token.start, token.end, write))

    def mark(self, name: str) -> None:
        """Add a flag such as `self-closed()` to the open element, so that markup which changes its meaning differs."""
        self.open[-1][1].setdefault(name, [True])

    def build(self) -> ParsedText:
        return ParsedText(self.open[0][1], lambda: self._spans)


def _trim(token: _Token) -> _Token:
    text = token.text.strip(_SPACE_CHARACTERS)
    start = token.start + len(token.text) - len(token.text.lstrip(_SPACE_CHARACTERS))
    return _Token(token.kind, text, start, start + len(text))


def _with_lf(text: str) -> str:
    """Turn every line end into a line feed, as XML and HTML parsers do."""
    return _LINE_END.sub("\n", text) if "\r" in text else text


def _write_with_crlf(write: Callable[[Value], str], value: Value) -> str:
    return write(value).replace("\n", "\r\n")


def _read_xml(text: str) -> ParsedText:
    _check_xml(text)
    tree = _TreeBuilder()
    scopes: list[tuple[_Namespaces, str]] = [({}, "")]
    for is_text, tokens in groupby(_tokenize(text), lambda token: token.kind in ("text", "cdata")):
        if is_text and len(scopes) > 1:
            _add_xml_text(tree, list(tokens))
        for token in () if is_text else tokens:
            if token.kind == "open":
                scopes.append(_open_xml_element(tree, text, token, *scopes[-1]))
            if token.kind == "close" or (token.kind == "open" and text[token.end - 1] == "/"):
                scopes.pop()
                tree.open.pop()
            elif token.kind == "comment":
                tree.add(_COMMENT, _with_lf(token.text), token)
    return tree.build()


def _add_xml_text(tree: _TreeBuilder, run: list[_Token]) -> None:
    """Add adjacent text and CDATA sections as one value. Indentation around it is layout; other spaces are data."""
    for edge in (0, -1):
        if run and run[edge].kind == "text" and not run[edge].text.strip(_SPACE_CHARACTERS):
            del run[edge]
    if len(run) == 1 and run[0].kind == "text" and "\n" in run[0].text:
        run = [_trim(run[0])]
    value = "".join(_unescape_xml(_with_lf(t.text)) if t.kind == "text" else _with_lf(t.text) for t in run)
    if value:
        whole = _Token("text", run[0].text, run[0].start, run[-1].end)
        tree.add(_TEXT, value, whole, partial(_write_xml_text, run[0].kind == "cdata", run[-1].kind == "cdata"))


def _write_xml_text(starts_in_cdata: bool, ends_in_cdata: bool, value: Value) -> str:
    if not starts_in_cdata:
        return _escape(value) + (_CDATA_START if ends_in_cdata else "")
    text = str(value).replace(_CDATA_END, f"]]{_CDATA_END}{_CDATA_START}>")
    return text if ends_in_cdata else text + _CDATA_END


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
            name, value = "@" + _expand_prefix(attribute.kind, namespaces), _attribute_value(attribute.text)
            value = _expand_prefix(value, namespaces) if name == _SCHEMA_TYPE else value
            tree.set_attribute(name, value, attribute, _escape_attribute)
    return namespaces, uri


def _expand_prefix(name: str, namespaces: _Namespaces) -> str:
    prefix, _, local = name.rpartition(":")
    return f"{{{namespaces[prefix]}}}{local}" if prefix and prefix in namespaces else name


def _unescape_xml(text: str) -> str:
    return _REFERENCE.sub(lambda m: _XML_ENTITIES[m[3]] if m[3] else chr(int(m[1], 16) if m[1] else int(m[2])), text)


def _escape(value: Value) -> str:
    return escape(str(value)).replace("\r", "&#13;")


def _escape_attribute(value: Value) -> str:
    return _escape(value).replace("\n", "&#10;").replace("\t", "&#9;")


def _attribute_value(raw: str) -> str:
    """Unescape an attribute's value, and turn each tab or line end into a space, as XML does."""
    return _unescape_xml(re.sub(r"\r\n|[\t\r\n]", " ", raw))


def starts_like_xml(text: str) -> bool:
    """Whether markup has an XML declaration or a root that is no HTML element. XHTML and custom elements are HTML."""
    root = next((token.text for token in _tokenize(text) if token.kind == "open"), "html").lower()
    if text.lstrip("\ufeff \t\r\n").startswith("<?xml"):
        return root != "html"
    return root not in html_elements.ALL and (":" in root or "-" not in root)


def _read_html(text: str, as_xhtml: bool = False) -> ParsedText:
    tree, tokens = _TreeBuilder(), list(_tokenize(text, html=True))
    paragraph_tags = (token for token in tokens if token.kind in ("open", "close") and token.text in ("p", "P"))
    closed_paragraphs = {tag for tag, following in pairwise(paragraph_tags) if following.kind == "close"}
    paragraph_has_end_tag = False
    for token in tokens:
        if token.kind == "open":
            name = token.text.lower()
            _close_implied_elements(tree, name, paragraph_has_end_tag)
            paragraph_has_end_tag = token in closed_paragraphs if name == "p" else paragraph_has_end_tag
            _open_html_element(tree, text, token, as_xhtml)
        elif token.kind == "close":
            _close_html_element(tree, token.text.lower())
        elif (token := _trim(token)).text:
            _add_html_node(tree, token, as_xhtml)
    return tree.build()


def _is_inside(tree: _TreeBuilder, names: frozenset[str]) -> bool:
    return any(name in names for name, _, _ in tree.open)


def _add_html_node(tree: _TreeBuilder, token: _Token, as_xhtml: bool) -> None:
    text = _with_lf(token.text)
    if token.kind == "text":
        text = text if _is_inside(tree, html_elements.PREFORMATTED) else _SPACES.sub(" ", text)
        tree.add(_TEXT, _unescape_html(text), token, _escape)
    elif token.kind == "other":
        tree.add("doctype()", _SPACES.sub(" ", text.lower()), token)
    else:
        tree.add(_COMMENT if token.kind == "comment" else _TEXT, text, token)
    if token.kind == "cdata" and not as_xhtml and not _is_inside(tree, html_elements.FOREIGN):
        tree.mark("cdata()")  # a browser reads it as a comment


def _close_implied_elements(tree: _TreeBuilder, name: str, paragraph_has_end_tag: bool) -> None:
    """Close the elements that a start tag ends. A paragraph with an end tag of its own keeps the blocks inside it."""
    if tree.open[-1][0] == "p" and name in html_elements.BLOCKS and not paragraph_has_end_tag:
        tree.open.pop()
    while tree.open[-1][0] in html_elements.ENDED_BY.get(name, ()) or len(tree.open) > DEPTH // 2:
        tree.open.pop()


def _open_html_element(tree: _TreeBuilder, text: str, tag: _Token, as_xhtml: bool) -> None:
    name, attributes_end = tag.text.lower(), tag.start
    tree.start(name)
    for attribute in _read_attributes(text, tag):
        write = _escape if text[attribute.start - 1] in "\"'" else _write_unquoted
        tree.set_attribute("@" + attribute.kind.lower(), _unescape_html(_with_lf(attribute.text)), attribute, write)
        attributes_end = attribute.end
    if name in html_elements.VOID:
        tree.open.pop()
    elif text.endswith("/", attributes_end, tag.end) and name not in html_elements.RAW_TEXT:
        if not as_xhtml and not _is_inside(tree, html_elements.FOREIGN):
            tree.mark("self-closed()")  # a browser leaves it open, so it takes in what follows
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
XHTML = ContentFormat("html", partial(_read_html, as_xhtml=True), root="/")
