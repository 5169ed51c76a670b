"""Multipart bodies, read as an object of parts by name. The boundary is only framing and is left out."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from tapedeck.content.formats.header_fields import PARAMETERS
from tapedeck.content.value_tree import Blob, ContentFormat, ParsedText, Span, Value, group_fields, offset_spans

_FIRST_BOUNDARY = re.compile(r"^--([^\r\n]{0,199}[^\s])[ \t]*+\r?$", re.MULTILINE)
_HEADER = re.compile(r"(?<![^\r\n])([^:\r\n]++):[ \t]*([^\r\n]*)")
_BLANK_LINE = re.compile(r"\r?\n\r?\n")


def _read(text: str, decoded: bool = False) -> ParsedText:
    first = _FIRST_BOUNDARY.search(text)
    if not first:
        raise ValueError("no boundary")
    boundaries = list(re.finditer(rf"(?:\A|\r?\n)--{re.escape(first[1])}(--)?[ \t]*(?=\r?\n|\Z)", text))
    edges = [(before.end(), after.start()) for before, after in pairwise(boundaries)]
    if boundaries and not boundaries[-1][1] and text[boundaries[-1].end() :].strip():  # the body was cut short
        edges.append((boundaries[-1].end(), len(text)))
    if not edges and not (boundaries and boundaries[-1][1]):
        raise ValueError("no part")
    parts = [_read_part(text, start, end, decoded) for start, end in edges]
    named = group_fields((name, parsed.tree, Span((), 0, 0)) for name, parsed in parts)

    def spans() -> Iterator[Span]:
        for slot, (_, parsed) in zip(named.spans(), parts, strict=True):
            yield from offset_spans(parsed, slot.path, 0)

    return ParsedText(named.tree, spans)


def _read_part(text: str, start: int, end: int, decoded: bool) -> tuple[str, ParsedText]:
    """Parse one part. A plain form field becomes its text, and any other part an object of headers and `content`."""
    blank = _BLANK_LINE.search(text, start, end)
    head_end, body_start = blank.span() if blank else (end, end)
    headers = {match[1].lower(): match for match in _HEADER.finditer(text, start, head_end)}
    disposition = PARAMETERS.read(headers["content-disposition"][2]).tree if "content-disposition" in headers else {}
    name = disposition.get("name", "part")
    content, span = _read_content(text[body_start:end], body_start, decoded)
    if set(headers) == {"content-disposition"} and "filename" not in disposition:
        return name, ParsedText(content, lambda: [span])
    spans = [*(Span((key,), *match.span(2)) for key, match in headers.items()), span._replace(path=("content",))]
    return name, ParsedText({key: match[2] for key, match in headers.items()} | {"content": content}, lambda: spans)


def _read_content(raw: str, start: int, decoded: bool) -> tuple[str, Span]:
    if decoded:
        return raw, Span((), start, start + len(raw))
    try:
        return raw.encode("latin-1").decode(), Span((), start, start + len(raw), _write_text)
    except UnicodeError:
        return Blob(raw), Span((), start, start + len(raw))


def _write_text(value: Value) -> str:
    return str(value).encode(errors="surrogateescape").decode("latin-1")


MULTIPART = ContentFormat("multipart", _read, binary=True)
MULTIPART_TEXT = ContentFormat("multipart", partial(_read, decoded=True))
"""Parts inside a part that has been decoded as text."""
