"""Server-sent events, read as a list of events with their fields. Comments are keep-alives and are left out."""

import re

from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value

_EVENT = re.compile(r"(?:[^\r\n]++(?:\r\n|\r|\n|\Z))++(\r\n|\r|\n)?")
_FIELD = re.compile(r"(?:^|(?<=[\r\n]))\ufeff?([^:\r\n]+)(?:: ?([^\r\n]*))?")


def _read(text: str) -> ParsedText:
    events: list[dict[str, str]] = []
    spans: list[Span] = []
    for block in _EVENT.finditer(text):
        fields: dict[str, list[re.Match[str]]] = {}
        for field in _FIELD.finditer(text, *block.span()):
            fields.setdefault(field[1], []).append(field)
        if fields:
            spans += filter(None, (_span(len(events), name, lines, text) for name, lines in fields.items()))
            events.append({name: "\n".join(line[2] or "" for line in lines) for name, lines in fields.items()})
    return ParsedText(events, lambda: sorted(spans, key=lambda span: span.start))


def _span(number: int, name: str, lines: list[re.Match[str]], text: str) -> Span | None:
    """The span of a field, which may cover several lines. Writing it moves the fields between those lines after it."""
    if lines[0][2] is None:
        return None
    start, end = lines[0].start(2), lines[-1].end()
    between = "".join("\n" + field[0] for field in _FIELD.finditer(text, lines[0].end(), end) if field[1] != name)

    def write(value: Value) -> str:
        return str(value).replace("\n", f"\n{name}: ") + between

    return Span((number, name), start, end, write)


def event_ends(body: bytes) -> list[int]:
    """The offset just after each whole event in a stream that may have been cut anywhere."""
    text = body.decode("latin-1")
    return [block.end() for block in _EVENT.finditer(text) if block[1] and _FIELD.search(text, *block.span())]


def has_unfinished_event(text: str) -> bool:
    """Whether the last event lacks its blank line. A client discards such an event."""
    return any(not block[1] and _FIELD.search(text, *block.span()) for block in _EVENT.finditer(text))


SSE = ContentFormat("sse", _read)
