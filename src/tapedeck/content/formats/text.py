"""Plain text, as lines, and bytes that have no structure at all."""

from collections.abc import Iterator

from tapedeck.content.tree import Blob, Format, Reading, Span


def _read_lines(text: str) -> Reading:
    lines = text.split("\n")  # a carriage return stays in its line, so that a change of line ending shows

    def spans() -> Iterator[Span]:
        at = 0
        for number, line in enumerate(lines):
            yield Span((number,), at, at + len(line))
            at += len(line) + 1

    return Reading(lines, spans)


LINES = Format("lines", _read_lines, root="line")
BINARY = Format("binary", lambda text: Reading(Blob(text), lambda: [Span((), 0, len(text))]), root="body", binary=True)
