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
_LINE = re.compile(rb"\S[^\n]*+(\n)?")
_LINE_BREAK = re.compile(r"\r?\n")
_DECODER = json.JSONDecoder(strict=False)


def record_ends(message: Message) -> list[int]:
    """The offset just after each whole record. Keep-alives are not records, and a binary body has none."""
    body = message.body
    if "event-stream" in message.header("content-type").lower() or _EVENT_START.match(body):
        return event_ends(body)
    if _BINARY.search(body):
        return []
    lines = [line.end() for line in _LINE.finditer(body) if line[1]]
    text = body.decode("latin-1")
    is_one_per_line = lines and next(_object_ends(text), None) == lines[0]
    return list(_object_ends(text)) if _OBJECT_START.match(text) and not is_one_per_line else lines


def first_records[M: Message](message: M, count: int) -> M:
    """Cut the body after `count` records, or after its last whole one if it has fewer."""
    return replace(message, body=message.body[: max(record_ends(message)[:count], default=0)])


def without_partial_record[M: Message](message: M) -> M:
    """Cut an incomplete body after its last whole record, if it has one."""
    ends = record_ends(message) if message.flaw == "incomplete" else []
    return replace(message, body=message.body[: ends[-1]]) if ends else message


def _object_ends(text: str) -> Iterator[int]:
    """The ends of JSON objects that follow one another, indented or with nothing between them."""
    end = 0
    while start := _OBJECT_START.match(text, end):
        try:
            end = _DECODER.raw_decode(text, start.end())[1]
        except (ValueError, RecursionError):
            return
        yield line_break.end() if (line_break := _LINE_BREAK.match(text, end)) else end
