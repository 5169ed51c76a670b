"""Find the whole records of a stream that may have been cut anywhere: its events, JSON objects or lines."""

import json
import re
from collections.abc import Iterator

from msgspec.structs import replace

from tapedeck.content.formats.sse import event_ends
from tapedeck.model.exchange import Message

_EVENT_START = re.compile(rb"\s*(?:data|event|id|retry)?:")
_BINARY = re.compile(rb"[\x00-\x06]")
_OBJECT_START = re.compile(r"\s*(?=\{)")
_LINE = re.compile(rb"\S[^\n]*+(?P<line_feed>\n)?")
_LINE_BREAK = re.compile(r"\r?\n")
_DECODER = json.JSONDecoder(strict=False)


def record_ends(message: Message) -> list[int]:
    """The offset just after each whole record. Keep-alives are not records, and a binary body has none."""
    body = message.body
    if "event-stream" in message.header("content-type").lower() or _EVENT_START.match(body):
        return event_ends(body)
    if _BINARY.search(body):
        return []
    line_ends = [line.end() for line in _LINE.finditer(body) if line["line_feed"]]
    text = body.decode("latin-1")
    if not _OBJECT_START.match(text):
        return line_ends
    first_object_end = next(_object_ends(text), None)
    if line_ends and first_object_end == line_ends[0]:  # one object to a line
        return line_ends
    return list(_object_ends(text))


def first_records[M: Message](message: M, count: int) -> M:
    """Cut the body after `count` records, or after its last whole one if it has fewer."""
    end = max(record_ends(message)[:count], default=0)
    return replace(message, body=message.body[:end])


def without_partial_record[M: Message](message: M) -> M:
    """Cut an incomplete body after its last whole record, if it has one."""
    if message.flaw != "incomplete":
        return message
    ends = record_ends(message)
    if not ends:
        return message
    return replace(message, body=message.body[: ends[-1]])


def _object_ends(text: str) -> Iterator[int]:
    """The ends of JSON objects that follow one another, indented or with nothing between them."""
    end = 0
    while start := _OBJECT_START.match(text, end):
        try:
            _, end = _DECODER.raw_decode(text, start.end())
        except (ValueError, RecursionError):
            return
        line_break = _LINE_BREAK.match(text, end)
        yield line_break.end() if line_break else end
