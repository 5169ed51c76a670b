"""Turn the text that a HAR stores for a body back into bytes, and mark the body `unknown` where that cannot be done.

Tools decode bodies in different ways and seldom say how. So the size that the file states chooses among the possible
bytes, and shows when some are missing.

The candidates are the declared charset, the larger one that browsers use for it, UTF-8 with and without a byte order
mark, and one byte for each character. A loss that no size shows goes unnoticed. Base64, hex and the chunk lists of
Polly.js are decoded, unless a hook has done so already, and `params` without `text` are rebuilt into a form.
"""

import base64
import codecs
import re
from contextlib import suppress
from typing import Any, get_args

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from tapedeck.capture.importers.json_events import INVALID_TEXT_MARK
from tapedeck.capture.importers.normalize import (
    GZIP_MAGIC,
    TEXT_MEDIA_TYPE,
    convert_or_none,
    declared_length,
    decode_if_compressed,
    fits_latin1,
)
from tapedeck.content.compression import decompress_message
from tapedeck.content.formats.text import NOT_TEXT_BYTES
from tapedeck.model.exchange import Flaw, Message, Response

_FLAWS: dict[str, Flaw] = {flaw: flaw for flaw in get_args(Flaw.__value__)}
_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_CHARSET_SEARCH_LENGTH = 1024
"""HTML must declare its charset within this many bytes of its start."""
_BINARY_ENCODINGS = ("hex", "base64")
_MAY_BE_ENCODED = re.compile(r'[^{<\[]|\[\s*"')
"""Matches any start but that of JSON or markup, and also a list of strings, which may be chunks."""
_ENCODED_START = re.compile(r"[\w+/]{16}")
_SUPERSETS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "big5hkscs",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "utf-16": "utf-16-le",
}
"""What a browser decodes with when it is given each charset (the WHATWG Encoding Standard, section 4.2)."""


def _cp1252_to_byte() -> dict[int, int]:
    """A table for `str.translate`, which gives the byte of each character that Windows-1252 adds to Latin-1."""
    table = {}
    for byte in range(0x80, 0xA0):
        if character := bytes([byte]).decode("cp1252", "ignore"):
            table[ord(character)] = byte
    return table


_CP1252_TO_BYTE = _cp1252_to_byte()


class Content(Struct, rename="camel"):
    """A response's `content` or a request's `postData`."""

    text: Any = None
    size: Any = None
    compression: Any = None
    mime_type: str | None = None
    encoding: str | None = None
    params: Any = None
    custom_encoding: str | None = field(default=None, name="_encoding")
    is_hex: Any = field(default=None, name="_isBinary")
    """Polly.js before version 6 sets this in place of an encoding."""
    flaw: str | None = field(default=None, name="_flaw")


def with_har_body[M: Message](message: M, content: Content, size: int) -> M:
    """Set the message's body or its flaw. `size` is the length in bytes that the file states, or 0."""
    flaw = _FLAWS.get(content.flaw or "")
    if flaw not in (None, "incomplete"):
        return replace(message, flaw=flaw)
    if content.text in (None, ""):
        if not flaw and size > 0:
            flaw = "unknown"
        return replace(message, flaw=flaw)
    if isinstance(content.text, dict | list) and "json" in message.header("content-type"):  # a hook has parsed it
        content = replace(content, text=msgspec.json.encode(content.text).decode())
    if not isinstance(content.text, str) or INVALID_TEXT_MARK in content.text:
        return replace(message, flaw="unknown")
    sizes = _possible_sizes(message, content, size)
    if _is_decoded_in_place(message, content):
        content = replace(content, encoding=None, is_hex=None)
        sizes = set()
    restored = _restore(replace(message, flaw=flaw), content, sizes)
    if restored is None:
        return replace(message, flaw="unknown")
    if not restored.flaw and _is_cut_short(restored, content.text, sizes):
        return replace(message, flaw="unknown")
    return restored


def _is_decoded_in_place(message: Message, content: Content) -> bool:
    """Whether a hook has put a whole document in the place of its encoded form, and left the label and the size."""
    text = content.text
    encoding = _encoding(content)
    if encoding not in _BINARY_ENCODINGS or _ENCODED_START.match(text):
        return False
    if text == "[]":  # as a list of chunks, it would have no length
        return declared_length(message) > 0
    if _decode_binary(text, encoding) is not None:
        return False
    if _is_json(text.encode()):
        return True
    return bool(message.header("content-encoding")) and not _is_chunk_list(text)


def _encoding(content: Content) -> str:
    if content.is_hex:
        return "hex"
    label = content.encoding or content.custom_encoding or ""
    return label.lower()


def _is_chunk_list(encoded: str) -> bool:
    """Whether this is a JSON list of base64 or hex chunks, which is how Polly.js stores a compressed body."""
    return encoded.startswith("[")


def _possible_sizes(message: Message, content: Content, size: int) -> set[int]:
    """Return the lengths that the stored body may have. The set is empty if the file does not say."""
    saved = convert_or_none(content.compression, int) or 0  # mitmproxy gives the compressed size and the bytes saved
    may_be_compressed_size = message.header("content-encoding") and size == declared_length(message)
    if may_be_compressed_size and size != len(content.text):
        return {size + saved} if saved else set()
    if size > 0:
        return {size, size + saved}
    return set()


def _restore[M: Message](message: M, content: Content, sizes: set[int]) -> M | None:
    """Return the message with the bytes that the text stands for, or None if they are lost."""
    text = content.text
    encoding = _encoding(content)
    if encoding == "latin-1":
        if not fits_latin1(text):
            return None
        return replace(message, body=text.encode("latin-1"))
    if encoding in _BINARY_ENCODINGS:
        body = _decode_binary(text, encoding)
        if body is not None:
            return _decompress(replace(message, body=body), is_chunk_list=_is_chunk_list(text))
        if len(text.encode()) not in sizes:  # Firefox has labelled plain text as base64
            return None
    elif unlabelled := _restore_unlabelled_binary(message, text, sizes):
        return unlabelled
    return _restore_text(message, content, sizes)


def _restore_text[M: Message](message: M, content: Content, sizes: set[int]) -> M | None:
    body = _encode_text(content.text, message, content.mime_type or "", sizes)
    if body is None:
        return None
    may_have_lost_bytes = "\ufffd" in content.text  # a decoder writes this for bytes that it cannot read
    if may_have_lost_bytes and (len(body) not in sizes or NOT_TEXT_BYTES.search(body)):
        return None
    message = replace(message, body=body)
    if body.startswith(GZIP_MAGIC):
        return decode_if_compressed(message)
    return message


def _decompress[M: Message](message: M, *, is_chunk_list: bool) -> M:
    """Polly.js lists chunks only if they are compressed, so there an empty result is no sign of plain text."""
    if is_chunk_list:
        decompressed = decompress_message(message)
        if not decompressed.flaw:
            return decompressed
    return decode_if_compressed(message)


def _decode_binary(text: str, encoding: str) -> bytes | None:
    """Decode base64 or hex, whether it is in one piece or a list of chunks."""
    decode = bytes.fromhex if encoding == "hex" else _decode_base64
    try:
        if not _is_chunk_list(text):
            return decode(text)
        chunks = msgspec.json.decode(text, type=list[str])
        return b"".join(decode(chunk) for chunk in chunks)
    except (ValueError, msgspec.DecodeError):
        return None


def _decode_base64(text: str) -> bytes:
    unpadded = "".join(text.split()).rstrip("=")
    padding = "=" * (-len(unpadded) % 4)
    return base64.b64decode(unpadded + padding, altchars=b"-_", validate=True)


def _restore_unlabelled_binary[M: Message](message: M, text: str, sizes: set[int]) -> M | None:
    """Read the text as hex or base64 if the result decompresses, or has the stated size."""
    if not _MAY_BE_ENCODED.match(text):
        return None
    for encoding in _BINARY_ENCODINGS:
        body = _decode_binary(text, encoding)
        if not body:
            continue
        restored = decode_if_compressed(replace(message, body=body))
        was_decompressed = restored.body not in (b"", body)
        if was_decompressed or body.startswith(GZIP_MAGIC):
            return restored
        if len(body) in sizes and len(text) not in sizes:
            return replace(message, body=body)
    return None


def _encode_text(text: str, message: Message, mime_type: str, sizes: set[int]) -> bytes | None:
    """Return the bytes that have the stated size, or else those in the declared charset."""
    content_type = message.header("content-type") or mime_type
    charset = _declared_charset(text, content_type)
    in_charset = _encode_in_charset(text, charset or "utf-8")
    preferred = in_charset[0] if in_charset else None
    if preferred is not None and (not sizes or len(preferred) in sizes):
        return preferred
    candidates = [*in_charset, text.encode()]
    if isinstance(message, Response):
        candidates.append(text.encode("utf-8-sig"))  # browsers drop a byte order mark
    is_labelled_text = bool(charset or TEXT_MEDIA_TYPE.search(content_type))
    bytewise = _one_byte_for_each_character(text, is_labelled_text=is_labelled_text)
    if bytewise is not None:
        candidates.append(bytewise)
    for body in candidates:
        if len(body) in sizes:
            return body
    return preferred


def _one_byte_for_each_character(text: str, *, is_labelled_text: bool) -> bytes | None:
    """Read the text as proxies store a body. But sizes may count characters too, so text must then be UTF-8."""
    try:
        body = text.translate(_CP1252_TO_BYTE).encode("latin-1")
        if is_labelled_text and not NOT_TEXT_BYTES.search(body):
            body.decode()  # raises unless it is UTF-8
    except ValueError:
        return None
    return body


def _declared_charset(text: str, content_type: str) -> str | None:
    """Return the charset of the media type, or else the one that an HTML or XML document declares."""
    declared = _CHARSET.search(content_type)
    if not declared and text.lstrip().startswith("<") and not text.isascii():
        declared = _CHARSET.search(text[:_CHARSET_SEARCH_LENGTH])
    if not declared:
        return None
    try:
        return codecs.lookup(declared[1]).name
    except LookupError:
        return None


def _encode_in_charset(text: str, charset: str) -> list[bytes]:
    """The text in this charset and then in its superset, as far as each can hold it."""
    names = [charset]
    if charset in _SUPERSETS:
        names.append(_SUPERSETS[charset])
    bodies = []
    for name in names:
        with suppress(LookupError, ValueError):
            bodies.append(text.encode(name))
    return bodies


def _is_cut_short(message: Message, text: str, sizes: set[int]) -> bool:
    """Whether the body is shorter than the file states. JSON that parses is whole, and was edited or reformatted."""
    if len(message.body) >= min(sizes, default=0) or len(text) in sizes:
        return False
    return not _is_json(message.body)


def _is_json(body: bytes) -> bool:
    try:
        msgspec.json.decode(body, type=dict[str, msgspec.Raw] | list[msgspec.Raw])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return False
    return True
