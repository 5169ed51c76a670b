"""Content codings. Decoding is strict and bounded: a body comes out whole, or it is marked."""

import gzip
import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli
from msgspec.structs import replace

from tapedeck.model.exchange import Message, Response
from tapedeck.model.limits import BODY_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class _OverLimitError(Exception):
    pass


def decompress_message[M: Message](message: M) -> M:
    """The message as it came off the wire, with its content codings undone.

    A body that will not decode cannot be sanitized, so it is dropped and its flaw says why.
    """
    body, whole = message.body, message.flaw != "incomplete"
    try:
        _within_limit(len(body))
        for coding in reversed(_codings(message)) if body else ():
            body = _DECODERS[coding](body, whole)
    except _OverLimitError:
        return replace(message, body=b"", flaw="over-limit")
    except (KeyError, EOFError, zlib.error, brotli.error, zstd.ZstdError):
        return replace(message, body=b"", flaw="damaged")
    return message if body is message.body else replace(message, body=body)


def compress_body(message: Message) -> bytes:
    """The body under the codings that its headers declare."""
    body = message.body
    for coding in _codings(message) if body else ():
        body = _ENCODERS[coding](body)
    return body


def has_no_body(method: str, response: Response) -> bool:
    """Whether HTTP forbids this response a body, whatever its headers say."""
    return method == "HEAD" or response.status in (204, 304) or response.status < 200


def _codings(message: Message) -> list[str]:
    values = (value for name, value in message.headers if name.lower() == "content-encoding")
    names = (name.strip().lower() for value in values for name in value.split(","))
    return [name.removeprefix("x-") for name in names if name not in ("", "identity")]


def _within_limit(size: int) -> None:
    if size > BODY_BYTES:
        raise _OverLimitError


def _members(make: Callable[[], Any], data: bytes, whole: bool) -> bytes:
    """gzip and zstd allow several streams end to end. Feeding small pieces keeps many short ones linear."""
    out, stream, at = bytearray(), make(), 0
    while at < len(data):
        if stream.eof:
            stream = make()
        piece = data[at : at + 16384]
        out += stream.decompress(piece, BODY_BYTES + 1 - len(out))
        _within_limit(len(out))
        at += len(piece) - len(stream.unused_data)
    if whole and not stream.eof:
        raise EOFError
    return bytes(out)


def _deflate(data: bytes, whole: bool) -> bytes:
    wrapped = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0  # some servers leave out the zlib header
    return _members(lambda: zlib.decompressobj(15 if wrapped else -15), data, whole)


def _brotli(data: bytes, whole: bool) -> bytes:
    stream = brotli.Decompressor()
    out: bytes = stream.process(data, output_buffer_limit=BODY_BYTES + 1)
    _within_limit(len(out))
    if whole and not stream.is_finished():
        raise EOFError
    return out


_DECODERS: dict[str, Callable[[bytes, bool], bytes]] = {
    "gzip": lambda data, whole: _members(lambda: zlib.decompressobj(31), data, whole),
    "deflate": _deflate,
    "br": _brotli,
    "zstd": lambda data, whole: _members(zstd.ZstdDecompressor, data, whole),
}
_ENCODERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}
