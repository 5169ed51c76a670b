"""Rewrite a sloppy HTTP/1 response, such as curl and browsers accept, into the form that strict parsers demand.

The recorder and replay both read through this, so what one can record the other can replay. Anything ambiguous, such as
two different lengths, is passed on for the parser to refuse.

- A length or transfer coding that is given twice, or a length with leading zeros, is stated once and plainly.
- With both a length and chunks, the length is dropped. Chunks in HTTP/1.0 make it HTTP/1.1, and close the connection.
- `Transfer-Encoding` is dropped from a 204, a 304 and an answer to HEAD, and if it names no coding.
- Bare line feeds, folded headers and a space before a colon are written in the standard form.
- A header line without a colon or a valid name is dropped, and so are bytes after the end of the response.
"""

import re
import sys
from collections.abc import Callable

from tapedeck.content.headers import HTTP_TOKEN
from tapedeck.model.limits import HEAD_BYTES

type _Fields = list[tuple[bytes, bytes]]

_HEAD_END = re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(rb"HTTP/(\d(?:\.\d)?)[ \t]+(\d{3})(?!\d)[ \t]*([^\r\n]*)", re.IGNORECASE)
_FOLD = re.compile(rb"\r?\n[ \t]+")
_FIELD = re.compile(rf"^({HTTP_TOKEN})[ \t]*:(.*)".encode(), re.MULTILINE)
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,16})(?:[ \t;].*)?")
_LENGTH = re.compile(rb"\+?0*(\d{1,18})(?:;.*)?")
_CODINGS = frozenset({b"chunked", b"gzip", b"x-gzip", b"deflate", b"compress", b"x-compress", b"br", b"zstd"})
_CONTROLS_TO_SPACES = bytes.maketrans(b"\r\v\f", b"   ")
_SWITCHING_PROTOCOLS = b"101"
_UNTIL_CLOSED = sys.maxsize
"""The size of a body that ends only with its connection."""


class ResponseRepairer:
    """Repairs the response to one request as its bytes arrive. Interim responses and trailers are left out."""

    def __init__(self, method: str) -> None:
        self._method = method
        self._buffer = bytearray()
        self._step: Callable[[], bytes | None] = self._head
        """Consumes from the buffer and returns what to pass on, or None if it needs more bytes."""
        self._remaining = 0
        self.overran = False
        """Whether bytes followed the end of the response, so that the connection cannot be used again."""

    def feed(self, data: bytes) -> bytes:
        self._buffer += data
        pieces = []
        while self._buffer:
            piece = self._step()
            if piece is None:
                break
            pieces.append(piece)
        return b"".join(pieces)

    def _head(self) -> bytes | None:
        if self._buffer[0] in b"\r\n":
            self._buffer = self._buffer.lstrip(b"\r\n")
            return b""
        end = _HEAD_END.search(self._buffer)
        if not end:
            may_be_http = b"HTTP/".startswith(self._buffer[: len(b"HTTP/")].upper())
            if may_be_http and len(self._buffer) <= HEAD_BYTES:
                return None
            return self._pass_on(_UNTIL_CLOSED)
        status_line = _STATUS_LINE.match(bytes(self._buffer[: end.start()]))
        if not status_line:
            return self._pass_on(_UNTIL_CLOSED)
        version, status, reason = status_line.groups()
        head = self._take(end.end())
        is_interim = status < b"200" and status != _SWITCHING_PROTOCOLS
        if is_interim:
            return b""
        has_body = self._method != "HEAD" and status not in (_SWITCHING_PROTOCOLS, b"204", b"304")
        fields = _repair_framing(_read_fields(head), has_body)
        if version != b"1.0":
            version = b"1.1"
        elif _list_values(fields, b"transfer-encoding"):  # only HTTP/1.1 has transfer codings
            version = b"1.1"
            fields = _with_field(fields, b"Connection", [b"close"])
        self._expect_body(fields, has_body, status)
        lines = [b"%s: %s\r\n" % field for field in fields]
        return b"HTTP/%s %s %s\r\n%s\r\n" % (version, status, reason, b"".join(lines))

    def _expect_body(self, fields: _Fields, has_body: bool, status: bytes) -> None:
        if not has_body and status != _SWITCHING_PROTOCOLS:
            self._step = self._excess
            return
        codings = _list_values(fields, b"transfer-encoding")
        if codings and codings[-1] == b"chunked":
            self._step = self._chunk_size
            return
        lengths = _list_values(fields, b"content-length")
        length = _LENGTH.fullmatch(b",".join(lengths))
        self._pass_on(int(length[1]) if length else _UNTIL_CLOSED)

    def _pass_on(self, size: int) -> bytes:
        """Pass the next `size` bytes on unchanged."""
        self._step = self._data if size else self._excess
        self._remaining = size
        return b""

    def _data(self) -> bytes:
        data = self._take(self._remaining)
        self._pass_on(self._remaining - len(data))
        return data

    def _chunk_size(self) -> bytes | None:
        line = self._take_line()
        if line is None:
            return None
        size = _CHUNK_SIZE.fullmatch(line)
        if not size:
            self._pass_on(_UNTIL_CLOSED)
            return line + b"\r\n"
        self._remaining = int(size[1], 16)
        self._step = self._chunk_data if self._remaining else self._trailer
        return b"%x\r\n" % self._remaining

    def _chunk_data(self) -> bytes | None:
        if self._remaining:
            data = self._take(self._remaining)
            self._remaining -= len(data)
            return data
        line = self._take_line()
        if line is None:
            return None
        self._step = self._chunk_size
        return line + b"\r\n"

    def _trailer(self) -> bytes | None:
        line = self._take_line()
        if line is None:
            return None
        if line:
            return b""
        self._step = self._excess
        return b"\r\n"

    def _excess(self) -> bytes:
        self.overran = True
        return self._take(len(self._buffer))

    def _take(self, size: int) -> bytes:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def _take_line(self) -> bytes | None:
        """Take a line that ends in CRLF or LF, or else all of one that is too long to wait for."""
        end = self._buffer.find(b"\n") + 1
        if not end and len(self._buffer) <= HEAD_BYTES:
            return None
        return self._take(end or len(self._buffer)).rstrip(b"\r\n")


def _read_fields(head: bytes) -> _Fields:
    _, _, lines = head.partition(b"\n")
    unfolded = _FOLD.sub(b" ", lines)
    return [(name, value.translate(_CONTROLS_TO_SPACES).strip()) for name, value in _FIELD.findall(unfolded)]


def _repair_framing(fields: _Fields, has_body: bool) -> _Fields:
    """State the body's length in one way, once. A transfer coding overrides a length (RFC 9112, 6.3)."""
    codings = []
    if has_body:
        codings = [name for name in _list_values(fields, b"transfer-encoding") if name in _CODINGS]
    lengths = []
    if not codings:
        for stated in _list_values(fields, b"content-length"):
            number = _LENGTH.fullmatch(stated)
            lengths.append(number[1] if number else stated)
    fields = _with_field(fields, b"Transfer-Encoding", codings)
    return _with_field(fields, b"Content-Length", lengths)


def _list_values(fields: _Fields, name: bytes) -> list[bytes]:
    items = []
    for key, value in fields:
        if key.lower() == name:
            items += [item.strip().lower() for item in value.split(b",")]
    return [item for item in items if item]


def _with_field(fields: _Fields, name: bytes, values: list[bytes]) -> _Fields:
    """Replace all fields of this name with one that lists the distinct values, in the place of the first."""
    lower_name = name.lower()
    others = [(key, value) for key, value in fields if key.lower() != lower_name]
    if not values:
        return others
    joined = b", ".join(dict.fromkeys(values))
    for at, (key, _) in enumerate(fields):
        if key.lower() == lower_name:
            others.insert(at, (key, joined))
            return others
    return [*others, (name, joined)]
