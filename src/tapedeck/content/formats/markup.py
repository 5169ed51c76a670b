"""The scanner and tree builder that XML and HTML share. No parser library tells where an attribute's value lies."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tapedeck.content.address import Path
from tapedeck.content.tree import Element, Reading, Span, Value

TEXT, COMMENT = "text()", "comment()"

_MARKUP = re.compile(
    r"<!--(?P<comment>.*?)(?:-->|\Z)"
    r"|<!\[CDATA\[(?P<cdata>.*?)(?:\]\]>|\Z)"
    r"|<(?P<other>[!?][^>\[]*+(?:\[[^\]]*+\]?[^>]*+)?)(?:>|\Z)"
    r"|</(?P<close>[^\W\d][^\s>]*+)[^>]*+(?:>|\Z)"
    r"""|<(?P<open>[^\W\d][^\s/>]*+)(?P<attributes>(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+)(?:>|\Z)""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s/=>]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]*)))?""")


class Piece(NamedTuple):
    """`kind` is text, comment, cdata, other, close or open. For a tag, `text` is its name and the span is the rest."""

    kind: str
    text: str
    start: int
    end: int


def scan(text: str, raw_text_tags: frozenset[str] = frozenset()) -> Iterator[Piece]:
    at = 0
    while match := _MARKUP.search(text, at):
        if match.start() > at:
            yield Piece("text", text[at : match.start()], at, match.start())
        at, group = match.end(), match.lastgroup or ""
        kind = "open" if group == "attributes" else group
        yield Piece(kind, match[kind], *match.span(group))
        if kind == "open" and match[kind].lower() in raw_text_tags:
            close = re.compile(f"</{match[kind]}", re.IGNORECASE).search(text, at)
            end = close.start() if close else len(text)
            yield Piece("cdata", text[at:end], at, end)
            at = end
    if at < len(text):
        yield Piece("text", text[at:], at, len(text))


def attributes(text: str, tag: Piece) -> Iterator[Piece]:
    """The attributes of an opening tag: `kind` is the name, and `text` the value as it was written."""
    for match in _ATTRIBUTE.finditer(text, tag.start, tag.end):
        group = match.lastindex or 1
        if group == 1:
            yield Piece(match[1], "", match.end(), match.end())
        else:
            yield Piece(match[1], match[group], *match.span(group))


class Builder:
    """Grows a tree of elements, and notes where each leaf lies."""

    def __init__(self) -> None:
        self.open: list[tuple[str, Element, Path]] = [("", Element(), ())]
        self._spans: list[Span] = []

    def start(self, name: str) -> None:
        _, parent, path = self.open[-1]
        element = Element()
        self.open.append((name, element, (*path, name, parent.append(name, element))))

    def set(self, name: str, value: str, piece: Piece, write: Callable[[Value], str]) -> None:
        _, element, path = self.open[-1]
        element.setdefault(name, value)
        if piece.end > piece.start:
            self._spans.append(Span((*path, name), piece.start, piece.end, write))

    def add(self, name: str, value: str, piece: Piece, write: Callable[[Value], str] = str) -> None:
        _, element, path = self.open[-1]
        self._spans.append(Span((*path, name, element.append(name, value)), piece.start, piece.end, write))

    def reading(self) -> Reading:
        return Reading(self.open[0][1], lambda: self._spans)


def trimmed(piece: Piece) -> Piece:
    text = piece.text.strip()
    start = piece.start + len(piece.text) - len(piece.text.lstrip())
    return Piece(piece.kind, text, start, start + len(text))
