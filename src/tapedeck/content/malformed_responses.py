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
        while self._buffer and (piece := self._step()) is not None:
            pieces.append(piece)
        return b"".join(pieces)

    def _head(self) -> bytes | None:
        if self._buffer[0] in b"\r\n":
            self._buffer = self._buffer.lstrip(b"\r\n")
            return b""
        end = _HEAD_END.search(self._buffer)
        if not end and b"HTTP/".startswith(self._buffer[:5].upper()) and len(self._buffer) <= HEAD_BYTES:
            return None
        if not end or not (start := _STATUS_LINE.match(bytes(self._buffer[: end.start()]))):
            return self._pass_on(sys.maxsize)
        version, status, reason = start.groups()
        lines = _FOLD.sub(b" ", self._take(end.end()).partition(b"\n")[2])
        if status < b"200" and status != b"101":
            return b""
        fields = [(name, value.translate(_CONTROLS_TO_SPACES).strip()) for name, value in _FIELD.findall(lines)]
        has_body = self._method != "HEAD" and status not in (b"101", b"204", b"304")
        fields = _repair_framing(fields, has_body)
        if version == b"1.0" and _list_values(fields, b"transfer-encoding"):  # only HTTP/1.1 has transfer codings
            version, fields = b"1.1", _with_field(fields, b"Connection", [b"close"])
        self._expect_body(fields, has_body, status)
        head = b"HTTP/%s %s %s\r\n" % (b"1.0" if version == b"1.0" else b"1.1", status, reason)
        return head + b"".join(b"%s: %s\r\n" % field for field in fields) + b"\r\n"

    def _expect_body(self, fields: _Fields, has_body: bool, status: bytes) -> None:
        if not has_body and status != b"101":
            self._step = self._excess
        elif _list_values(fields, b"transfer-encoding")[-1:] == [b"chunked"]:
            self._step = self._chunk_size
        else:
            length = _LENGTH.fullmatch(b",".join(_list_values(fields, b"content-length")))
            self._pass_on(int(length[1]) if length else sys.maxsize)

    def _pass_on(self, size: int) -> bytes:
        """Pass the next `size` bytes on unchanged."""
        self._step, self._remaining = self._data if size else self._excess, size
        return b""

    def _data(self) -> bytes:
        data = self._take(self._remaining)
        self._pass_on(self._remaining - len(data))
        return data

    def _chunk_size(self) -> bytes | None:
        if (line := self._take_line()) is None:
            return None
        if not (size := _CHUNK_SIZE.fullmatch(line)):
            return self._pass_on(sys.maxsize) + line + b"\r\n"
        self._remaining = int(size[1], 16)
        self._step = self._chunk_data if self._remaining else self._trailer
        return b"%x\r\n" % self._remaining

    def _chunk_data(self) -> bytes | None:
        if self._remaining:
            data = self._take(self._remaining)
            self._remaining -= len(data)
            return data
        if (line := self._take_line()) is None:
            return None
        self._step = self._chunk_size
        return line + b"\r\n"

    def _trailer(self) -> bytes | None:
        if (line := self._take_line()) is None:
            return None
        return b"" if line else self._pass_on(0) + b"\r\n"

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


def _repair_framing(fields: _Fields, has_body: bool) -> _Fields:
    """State the body's length in one way, once. A transfer coding overrides a length (RFC 9112, 6.3)."""
    codings = [name for name in _list_values(fields, b"transfer-encoding") if has_body and name in _CODINGS]
    stated = [] if codings else _list_values(fields, b"content-length")
    lengths = [number[1] if (number := _LENGTH.fullmatch(text)) else text for text in stated]
    return _with_field(_with_field(fields, b"Transfer-Encoding", codings), b"Content-Length", lengths)


def _list_values(fields: _Fields, name: bytes) -> list[bytes]:
    values = (item.strip().lower() for key, value in fields if key.lower() == name for item in value.split(b","))
    return list(filter(None, values))


def _with_field(fields: _Fields, name: bytes, values: list[bytes]) -> _Fields:
    """Replace all fields of this name with one that lists the distinct values, in the place of the first."""
    places = [at for at, (key, _) in enumerate(fields) if key.lower() == name.lower()]
    others = [field for field in fields if field[0].lower() != name.lower()]
    if values:
        at, key = (places[0], fields[places[0]][0]) if places else (len(others), name)
        others.insert(at, (key, b", ".join(dict.fromkeys(values))))
    return others
