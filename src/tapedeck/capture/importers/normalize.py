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

_DEFAULT_PORTS = {"http": 80, "https": 443}
_TOKEN = re.compile(HTTP_TOKEN)
_ORIGIN_AND_TARGET = re.compile(r"\A((?:[^/?#]*//)?[^/?#]*)([^#]*)")
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_GRPC = re.compile(r"application/grpc(?!-web)")
_UNSENDABLE = re.compile(r"[\x00\r\n]|" + INVALID_TEXT_MARK.encode().decode("latin-1"))
_MAX_TIMESTAMP = 253402214400  # 9999-12-31
_COMPRESSION_MAGIC = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd")  # gzip and zstd; deflate and brotli have no magic number


def normalize_exchange(exchange: Exchange) -> ImportEntry:
    """Normalize the exchange, or say why it is skipped. Its origin may have userinfo, capitals or a default port."""
    request = _normalize_request(exchange.request)
    response = _normalize_response(exchange.response, request.method)
    if skipped := _reason_to_skip(exchange, request, response):
        return skipped
    try:
        origin, request = _normalize_origin(exchange.origin), _with_basic_auth(request, exchange.origin)
    except ValueError:
        return SkippedEntry("no valid host in the URL")
    ended = exchange.ended if exchange.started <= exchange.ended < _MAX_TIMESTAMP else exchange.started
    return replace(exchange, origin=origin, request=request, response=response, ended=ended)


def convert_or_skip[T](item: Any, shape: type[T]) -> T | SkippedEntry:
    """Convert the item to this type, or say why it is skipped. msgspec's reason names no value, so it can be shown."""
    try:
        return msgspec.convert(item, shape, strict=False)
    except msgspec.ValidationError as error:
        return SkippedEntry("malformed: " + re.sub(r"\[\d+\]", "[*]", str(error)))


def convert_or_none[T](item: Any, shape: type[T]) -> T | None:
    """Convert an optional field to this type, or return None, so that an odd value does not lose the whole entry."""
    converted = None if item is None else convert_or_skip(item, shape)
    return None if isinstance(converted, SkippedEntry) else converted


def parse_time(text: str) -> float | None:
    """Read an ISO 8601 time or an HTTP date. One without a zone is in UTC."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text.strip().upper())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None


def declared_length(message: Message) -> int:
    length = message.header("content-length").strip()
    return int(length) if length.isdecimal() and len(length) < 19 else 0


def split_url(url: str) -> tuple[str, str]:
    """Return the origin with any userinfo, and the target as written. The fragment is dropped, as it is never sent."""
    origin, target = _ORIGIN_AND_TARGET.findall(url.strip())[0]
    return origin, target if target.startswith("/") else "/" + target


def decode_if_compressed[M: Message](message: M) -> M:
    """Decompress the body if it is compressed. Tools differ on that, and all keep the `Content-Encoding` header."""
    result = decompress_message(message)
    if result.body or result.flaw == "over-limit" or message.body.startswith(_COMPRESSION_MAGIC):
        return result
    unreadable = TEXT_MEDIA_TYPE.search(message.header("content-type")) and NOT_TEXT_BYTES.search(message.body)
    return result if unreadable else message


def _reason_to_skip(exchange: Exchange, request: Request, response: Response) -> SkippedEntry | None:
    scheme, colon, _ = exchange.origin.lower().partition(":")
    if response.status == 101 or scheme in ("ws", "wss"):
        return SkippedEntry("a WebSocket")
    if (colon and scheme not in _DEFAULT_PORTS) or request.method == "CONNECT":
        return NOT_HTTP
    if response.status < 200 and exchange.response is not NOT_CAPTURED:
        return NO_RESPONSE
    if _GRPC.match(request.header("content-type")):
        return SkippedEntry("a gRPC call")
    if not _TOKEN.fullmatch(request.method) or response.status > 999 or INVALID_TEXT_MARK in exchange.request.target:
        return SkippedEntry("an invalid method, URL or status")
    if not all(map(_is_sendable, request.headers + response.headers)):
        return SkippedEntry("an invalid header")
    return None if 0 <= exchange.started < _MAX_TIMESTAMP else SkippedEntry("an invalid time")


@lru_cache(maxsize=1024)
def _is_sendable(header: tuple[str, str]) -> bool:
    return bool(_TOKEN.fullmatch(header[0])) and not _UNSENDABLE.search(header[1])


@lru_cache(maxsize=256)
def _normalize_origin(origin_as_written: str) -> str:
    url = urlsplit(origin_as_written)
    host = (url.hostname or "").encode("idna").decode()
    if not url.scheme or not _HOST.fullmatch(host):
        raise ValueError("no host")
    port = "" if url.port in (None, _DEFAULT_PORTS[url.scheme]) else f":{url.port}"
    return f"{url.scheme}://[{host}]{port}" if ":" in host else f"{url.scheme}://{host}{port}"


def _with_basic_auth(request: Request, origin: str) -> Request:
    """Turn the origin's userinfo into Basic auth, as a client does, unless the request has its own `Authorization`."""
    if "@" not in origin or not ((url := urlsplit(origin)).username or url.password):
        return request
    headers = tuple((n, value.rpartition("@")[2] if n.lower() == "host" else value) for n, value in request.headers)
    if not request.header("authorization"):
        login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
        headers += (("Authorization", basic_authorization(login)),)
    return replace(request, headers=headers)


def _normalize_request(request: Request) -> Request:
    target = quote(request.target, safe=punctuation, errors="surrogateescape")
    headers = join_cookies(_without_pseudo_headers(request))
    return _with_checked_size(replace(request, method=request.method.upper(), target=target, headers=headers))


def _normalize_response(response: Response, method: str) -> Response:
    if response is NOT_CAPTURED:
        return response
    response = replace(response, headers=_without_pseudo_headers(response))
    return replace(response, body=b"", flaw=None) if has_no_body(method, response) else _with_checked_size(response)


def _without_pseudo_headers(message: Message) -> Headers:
    return tuple((name, value.strip(" \t")) for name, value in message.headers if not name.startswith(":"))


def _with_checked_size[M: Message](message: M) -> M:
    """Drop a body that is over the limit, or else correct `Content-Length` to the length of the stored body."""
    if len(message.body) > BODY_BYTES:
        return replace(message, body=b"", flaw="over-limit")
    if message.flaw:
        return message
    length = str(len(message.body))
    headers = tuple((name, length if name.lower() == "content-length" else value) for name, value in message.headers)
    return replace(message, headers=headers)
