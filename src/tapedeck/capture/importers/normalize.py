"""Convert the URLs, headers and bodies that other tools store to the one form that a tape holds.

- A login in the URL becomes Basic auth, unless the request has its own `Authorization`.
- Bodies are decoded, and get their own `Content-Length`. A 204, a 304 and an answer to HEAD have none.
- HTTP/2 pseudo-headers are dropped, and several `cookie` headers are joined.
- A body that was not saved is marked `unknown`, one that will not decompress `damaged`, and one that breaks off
  `incomplete`. Replay does not compare an `unknown` response body, and skips a case whose request body is `unknown`.
- An entry is skipped if it is malformed, has no response, came from a cache, or is no plain HTTP exchange.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from string import punctuation
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

import msgspec
from msgspec.structs import replace

from tapedeck.capture.importers.json_events import INVALID_TEXT_MARK
from tapedeck.content.compression import decompress_message, has_no_body
from tapedeck.content.formats.text import NOT_TEXT_BYTES
from tapedeck.content.headers import HTTP_TOKEN, basic_authorization, join_cookies
from tapedeck.model.capture_events import NO_RESPONSE, NOT_HTTP, ImportEntry, SkippedEntry
from tapedeck.model.exchange import NOT_CAPTURED, Exchange, Headers, Message, Request, Response
from tapedeck.model.limits import BODY_BYTES

TEXT_MEDIA_TYPE = re.compile(r"text/|json|xml|urlencoded", re.IGNORECASE)
GZIP_MAGIC = b"\x1f\x8b"

_DEFAULT_PORTS = {"http": 80, "https": 443}
_TOKEN = re.compile(HTTP_TOKEN)
_ORIGIN_AND_TARGET = re.compile(r"\A((?:[^/?#]*//)?[^/?#]*)([^#]*)")
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_GRPC = re.compile(r"application/grpc(?!-web)")
_UNSENDABLE = re.compile(r"[\x00\r\n]|" + INVALID_TEXT_MARK.encode().decode("latin-1"))
_MAX_TIMESTAMP = 253402214400  # 9999-12-31
_MAX_STATUS = 999  # a status has three digits
_MAX_LENGTH_DIGITS = 18
"""A length of this many digits still fits in 64 bits."""
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_COMPRESSION_MAGIC = (GZIP_MAGIC, _ZSTD_MAGIC)  # deflate and brotli have no magic number


def normalize_exchange(exchange: Exchange) -> ImportEntry:
    """Normalize the exchange, or say why it is skipped. Its origin may have userinfo, capitals or a default port."""
    request = _normalize_request(exchange.request)
    response = _normalize_response(exchange.response, request.method)
    if skipped := _reason_to_skip(exchange, request, response):
        return skipped
    try:
        origin = _normalize_origin(exchange.origin)
        request = _with_basic_auth(request, exchange.origin)
    except ValueError:
        return SkippedEntry("no valid host in the URL")
    has_valid_end = exchange.started <= exchange.ended < _MAX_TIMESTAMP
    ended = exchange.ended if has_valid_end else exchange.started
    return replace(exchange, origin=origin, request=request, response=response, ended=ended)


def convert_or_skip[T](item: Any, shape: type[T]) -> T | SkippedEntry:
    """Convert the item to this type, or say why it is skipped. msgspec's reason names no value, so it can be shown."""
    try:
        return msgspec.convert(item, shape, strict=False)
    except msgspec.ValidationError as error:
        without_indexes = re.sub(r"\[\d+\]", "[*]", str(error))
        return SkippedEntry(f"malformed: {without_indexes}")


def convert_or_none[T](item: Any, shape: type[T]) -> T | None:
    """Convert an optional field to this type, or return None, so that an odd value does not lose the whole entry."""
    if item is None:
        return None
    converted = convert_or_skip(item, shape)
    return None if isinstance(converted, SkippedEntry) else converted


def parse_time(text: str) -> float | None:
    """Read an ISO 8601 time or an HTTP date. One without a zone is in UTC."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text.strip().upper())
            if not moment.tzinfo:
                moment = moment.replace(tzinfo=UTC)
            return moment.timestamp()
    return None


def declared_length(message: Message) -> int:
    length = message.header("content-length").strip()
    if length.isdecimal() and len(length) <= _MAX_LENGTH_DIGITS:
        return int(length)
    return 0


def with_header_value(headers: Headers, lower_name: str, new_value: str) -> Headers:
    """Give this value to each header of this name. A header that is missing is not added."""
    changed = []
    for name, value in headers:
        if name.lower() == lower_name:
            value = new_value
        changed.append((name, value))
    return tuple(changed)


def fits_latin1(text: str) -> bool:
    return max(text, default="") <= "\xff"


def split_url(url: str) -> tuple[str, str]:
    """Return the origin with any userinfo, and the target as written. The fragment is dropped, as it is never sent."""
    origin, target = _ORIGIN_AND_TARGET.findall(url.strip())[0]
    if not target.startswith("/"):
        target = "/" + target
    return origin, target


def decode_if_compressed[M: Message](message: M) -> M:
    """Decompress the body if it is compressed. Tools differ on that, and all keep the `Content-Encoding` header."""
    decompressed = decompress_message(message)
    if decompressed.body or decompressed.flaw == "over-limit":
        return decompressed
    if message.body.startswith(_COMPRESSION_MAGIC):
        return decompressed
    should_be_text = TEXT_MEDIA_TYPE.search(message.header("content-type"))
    if should_be_text and NOT_TEXT_BYTES.search(message.body):
        return decompressed
    return message


def _reason_to_skip(exchange: Exchange, request: Request, response: Response) -> SkippedEntry | None:
    scheme, colon, _ = exchange.origin.lower().partition(":")
    if response.status == 101 or scheme in ("ws", "wss"):
        return SkippedEntry("a WebSocket")
    has_other_scheme = colon and scheme not in _DEFAULT_PORTS
    if has_other_scheme or request.method == "CONNECT":
        return NOT_HTTP
    if response.status < 200 and exchange.response is not NOT_CAPTURED:
        return NO_RESPONSE
    if _GRPC.match(request.header("content-type")):
        return SkippedEntry("a gRPC call")
    has_invalid_url = INVALID_TEXT_MARK in exchange.request.target
    if not _TOKEN.fullmatch(request.method) or has_invalid_url or response.status > _MAX_STATUS:
        return SkippedEntry("an invalid method, URL or status")
    if not all(map(_is_sendable, request.headers + response.headers)):
        return SkippedEntry("an invalid header")
    if not 0 <= exchange.started < _MAX_TIMESTAMP:
        return SkippedEntry("an invalid time")
    return None


@lru_cache(maxsize=1024)
def _is_sendable(header: tuple[str, str]) -> bool:
    name, value = header
    return bool(_TOKEN.fullmatch(name)) and not _UNSENDABLE.search(value)


@lru_cache(maxsize=256)
def _normalize_origin(origin_as_written: str) -> str:
    url = urlsplit(origin_as_written)
    host = (url.hostname or "").encode("idna").decode()
    if not url.scheme or not _HOST.fullmatch(host):
        raise ValueError("no host")
    if ":" in host:  # an IPv6 address
        host = f"[{host}]"
    if url.port in (None, _DEFAULT_PORTS[url.scheme]):
        return f"{url.scheme}://{host}"
    return f"{url.scheme}://{host}:{url.port}"


def _with_basic_auth(request: Request, origin: str) -> Request:
    """Turn the origin's userinfo into Basic auth, as a client does, unless the request has its own `Authorization`."""
    if "@" not in origin:
        return request
    url = urlsplit(origin)
    if not url.username and not url.password:
        return request
    headers = []
    for name, value in request.headers:
        if name.lower() == "host":
            _login, _, value = value.rpartition("@")
        headers.append((name, value))
    if not request.header("authorization"):
        login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
        headers.append(("Authorization", basic_authorization(login)))
    return replace(request, headers=tuple(headers))


def _normalize_request(request: Request) -> Request:
    target = quote(request.target, safe=punctuation, errors="surrogateescape")
    headers = join_cookies(_without_pseudo_headers(request))
    return _with_checked_size(replace(request, method=request.method.upper(), target=target, headers=headers))


def _normalize_response(response: Response, method: str) -> Response:
    if response is NOT_CAPTURED:
        return response
    response = replace(response, headers=_without_pseudo_headers(response))
    if has_no_body(method, response):
        return replace(response, body=b"", flaw=None)
    return _with_checked_size(response)


def _without_pseudo_headers(message: Message) -> Headers:
    headers = []
    for name, value in message.headers:
        if not name.startswith(":"):
            headers.append((name, value.strip(" \t")))
    return tuple(headers)


def _with_checked_size[M: Message](message: M) -> M:
    """Drop a body that is over the limit, or else correct `Content-Length` to the length of the stored body."""
    if len(message.body) > BODY_BYTES:
        return replace(message, body=b"", flaw="over-limit")
    if message.flaw:
        return message
    length = str(len(message.body))
    return replace(message, headers=with_header_value(message.headers, "content-length", length))
