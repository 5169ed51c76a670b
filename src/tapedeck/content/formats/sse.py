"""Server-sent events, read as a list of events with their fields. Comments are keep-alives and are left out."""

import re
from collections.abc import Iterator

from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value

_EVENT = re.compile(r"(?:[^\r\n]++(?:\r\n|\r|\n|\Z))++(?P<blank_line>\r\n|\r|\n)?")
_FIELD = re.compile(r"(?:^|(?<=[\r\n]))\ufeff?(?P<name>[^:\r\n]+)(?:: ?(?P<value>[^\r\n]*))?")


def _read(text: str) -> ParsedText:
    events: list[dict[str, str]] = []
    spans: list[Span] = []
    for block in _events(text):
        fields: dict[str, list[re.Match[str]]] = {}
        for field in _FIELD.finditer(text, *block.span()):
            fields.setdefault(field["name"], []).append(field)
        event = {}
        for name, lines in fields.items():
            event[name] = "\n".join(line["value"] or "" for line in lines)
            if span := _span(len(events), name, lines, text):
                spans.append(span)
        events.append(event)
    return ParsedText(events, lambda: sorted(spans, key=lambda span: span.start))


def _span(number: int, name: str, lines: list[re.Match[str]], text: str) -> Span | None:
    """The span of a field, which may cover several lines. Writing it moves the fields between those lines after it."""
    first_line = lines[0]
    if first_line["value"] is None:
        return None
    start = first_line.start("value")
    end = lines[-1].end()
    between = ""
    for field in _FIELD.finditer(text, first_line.end(), end):
        if field["name"] != name:
            between += "\n" + field[0]

    def write(value: Value) -> str:
        return str(value).replace("\n", f"\n{name}: ") + between

    return Span((number, name), start, end, write)


def event_ends(body: bytes) -> list[int]:
    """The offset just after each whole event in a stream that may have been cut anywhere."""
    return [event.end() for event in _events(body.decode("latin-1")) if event["blank_line"]]


def has_unfinished_event(text: str) -> bool:
    """Whether the last event lacks its blank line. A client discards such an event."""
    return any(not event["blank_line"] for event in _events(text))


def _events(text: str) -> Iterator[re.Match[str]]:
    """The blocks of lines that have a field, and not only comments."""
    for block in _EVENT.finditer(text):
        if _FIELD.search(text, *block.span()):
            yield block


SSE = ContentFormat("sse", _read)
