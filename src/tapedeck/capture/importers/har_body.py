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
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_args

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from tapedeck.capture.importers.json_events import INVALID_TEXT_MARK
from tapedeck.capture.importers.normalize import TEXT_MEDIA_TYPE, convert_or_none, declared_length, decode_if_compressed
from tapedeck.content.compression import decompress_message
from tapedeck.content.formats.text import NOT_TEXT_BYTES
from tapedeck.model.exchange import Flaw, Message, Response

_FLAWS: dict[str, Flaw] = {flaw: flaw for flaw in get_args(Flaw.__value__)}
_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_MAY_BE_ENCODED = re.compile(r'[^{<\[]|\[\s*"')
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
_CP1252_TO_BYTE = {ord(bytes([byte]).decode("cp1252", "ignore") or chr(byte)): byte for byte in range(0x80, 0xA0)}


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
    if content.text in (None, "") or flaw not in (None, "incomplete"):
        return replace(message, flaw=flaw or ("unknown" if size > 0 else None))
    if isinstance(content.text, dict | list) and "json" in message.header("content-type"):  # a hook has parsed it
        content = replace(content, text=msgspec.json.encode(content.text).decode())
    if isinstance(content.text, str) and INVALID_TEXT_MARK not in content.text:
        sizes = _possible_sizes(message, content, size)
        if _is_decoded_in_place(message, content):
            content, sizes = replace(content, encoding=None, is_hex=None), set()
        restored = _restore(replace(message, flaw=flaw), content, sizes)
        if restored and (restored.flaw or not _is_cut_short(restored, content.text, sizes)):
            return restored
    return replace(message, flaw="unknown")


def _is_decoded_in_place(message: Message, content: Content) -> bool:
    """Whether a hook has put a whole document in the place of its encoded form, and left the label and the size."""
    text, encoding = content.text, _encoding(content)
    if encoding not in ("base64", "hex") or _ENCODED_START.match(text):
        return False
    if text == "[]":  # as a list of chunks, it would have no length
        return declared_length(message) > 0
    if _decode_binary(text, encoding) is not None:
        return False
    return _is_json(text.encode()) or bool(message.header("content-encoding") and not text.startswith("["))


def _encoding(content: Content) -> str:
    return "hex" if content.is_hex else (content.encoding or content.custom_encoding or "").lower()


def _possible_sizes(message: Message, content: Content, size: int) -> set[int]:
    """Return the lengths that the stored body may have. The set is empty if the file does not say."""
    saved = convert_or_none(content.compression, int) or 0  # mitmproxy gives the compressed size and the bytes saved
    if message.header("content-encoding") and size == declared_length(message) and size != len(content.text):
        return {size + saved} if saved else set()
    return {size, size + saved} if size > 0 else set()


def _restore[M: Message](message: M, content: Content, sizes: set[int]) -> M | None:
    text, encoding = content.text, _encoding(content)
    if encoding in ("base64", "hex"):
        if (body := _decode_binary(text, encoding)) is not None:
            return _decompress(replace(message, body=body), is_chunk_list=text.startswith("["))
        if len(text.encode()) not in sizes:  # Firefox has labelled plain text as base64
            return None
    elif encoding == "latin-1":
        return replace(message, body=text.encode(encoding)) if max(text) <= "\xff" else None
    elif unlabelled := _restore_unlabelled_binary(message, text, sizes):
        return unlabelled
    body = _encode_text(text, message, content.mime_type or "", sizes)
    if body is None or ("\ufffd" in text and (len(body) not in sizes or NOT_TEXT_BYTES.search(body))):
        return None
    message = replace(message, body=body)
    return decode_if_compressed(message) if body.startswith(b"\x1f\x8b") else message


def _decompress[M: Message](message: M, *, is_chunk_list: bool) -> M:
    """Polly.js lists chunks only if they are compressed, so there an empty result is no sign of plain text."""
    if is_chunk_list and not (plain := decompress_message(message)).flaw:
        return plain
    return decode_if_compressed(message)


def _decode_binary(text: str, encoding: str) -> bytes | None:
    """Decode base64 or hex. Polly.js stores a compressed body as a JSON list of such chunks."""
    try:
        chunks = msgspec.json.decode(text, type=list[str]) if text.startswith("[") else [text]
        return b"".join(map(bytes.fromhex if encoding == "hex" else _decode_base64, chunks))
    except (ValueError, msgspec.DecodeError):
        return None


def _decode_base64(text: str) -> bytes:
    unpadded = "".join(text.split()).rstrip("=")
    return base64.b64decode(unpadded + "=" * (-len(unpadded) % 4), altchars=b"-_", validate=True)


def _restore_unlabelled_binary[M: Message](message: M, text: str, sizes: set[int]) -> M | None:
    """Read the text as hex or base64 if the result decompresses, or has the stated size."""
    if not _MAY_BE_ENCODED.match(text):
        return None
    for body in filter(None, (_decode_binary(text, encoding) for encoding in ("hex", "base64"))):
        restored = decode_if_compressed(replace(message, body=body))
        if restored.body not in (b"", body) or body.startswith(b"\x1f\x8b"):
            return restored
        if len(body) in sizes and len(text) not in sizes:
            return replace(message, body=body)
    return None


def _encode_text(text: str, message: Message, mime_type: str, sizes: set[int]) -> bytes | None:
    """Return the bytes that have the stated size, or else those in the declared charset."""
    content_type = message.header("content-type") or mime_type
    charset = _declared_charset(text, content_type)
    declared = list(_encodings(text, charset or "utf-8"))
    if declared and (not sizes or len(declared[0]) in sizes):
        return declared[0]
    possible = [*declared, text.encode()]
    if isinstance(message, Response):
        possible.append(text.encode("utf-8-sig"))  # browsers drop a byte order mark
    with suppress(ValueError):
        # Proxies store one character for each byte. But sizes may count characters too, so text must then be UTF-8.
        as_bytes = text.translate(_CP1252_TO_BYTE).encode("latin-1")
        is_binary = NOT_TEXT_BYTES.search(as_bytes) or not (charset or TEXT_MEDIA_TYPE.search(content_type))
        possible.append(as_bytes if is_binary else as_bytes.decode().encode())
    return next(iter([body for body in possible if len(body) in sizes] or declared), None)


def _declared_charset(text: str, content_type: str) -> str | None:
    """Return the charset of the media type, or else the one that an HTML or XML document declares."""
    markup = text[:1024] if text.lstrip().startswith("<") and not text.isascii() else ""
    declared = _CHARSET.search(content_type) or _CHARSET.search(markup)
    try:
        return codecs.lookup(declared[1]).name if declared else None
    except LookupError:
        return None


def _encodings(text: str, charset: str) -> Iterator[bytes]:
    for name in (charset, _SUPERSETS[charset]) if charset in _SUPERSETS else (charset,):
        with suppress(LookupError, ValueError):
            yield text.encode(name)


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
