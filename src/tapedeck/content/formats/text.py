"""Plain text, read as lines, and binary data, read as one value."""

from collections.abc import Iterator

from tapedeck.content.value_tree import Blob, ContentFormat, ParsedText, Span


def _read_lines(text: str) -> ParsedText:
    lines = text.split("\n")  # a carriage return stays in its line, so that a change of line ending shows

    def spans() -> Iterator[Span]:
        at = 0
        for number, line in enumerate(lines):
            yield Span((number,), at, at + len(line))
            at += len(line) + 1

    return ParsedText(lines, spans)


LINES = ContentFormat("lines", _read_lines, root="line")
BINARY = ContentFormat(
    "binary", lambda text: ParsedText(Blob(text), lambda: [Span((), 0, len(text))]), root="body", binary=True
)
