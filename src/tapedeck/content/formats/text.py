"""Plain text, read as lines, and binary data, read as one value."""

import re
from collections.abc import Iterator

from tapedeck.content.value_tree import Blob, ContentFormat, ParsedText, Span

NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1a]")
_BY_BYTE_ORDER_MARK = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
NOT_TEXT_BYTES = re.compile(NOT_TEXT.pattern.encode())


def charset_of_byte_order_mark(data: bytes) -> str | None:
    """The variant of UTF-16 that the first bytes announce, if any."""
    return _BY_BYTE_ORDER_MARK.get(data[:2])


def _read_lines(text: str) -> ParsedText:
    lines = text.split("\n")  # a carriage return stays in its line, so that a change of line ending shows

    def spans() -> Iterator[Span]:
        at = 0
        for number, line in enumerate(lines):
            yield Span((number,), at, at + len(line))
            at += len(line) + 1

    return ParsedText(lines, spans)


def _read_binary(text: str) -> ParsedText:
    return ParsedText(Blob(text), lambda: [Span((), 0, len(text))])


LINES = ContentFormat("lines", _read_lines, root="line")
BINARY = ContentFormat("binary", _read_binary, root="body", binary=True)
