"""Read HAR 1.2, including the ways in which browsers and proxies deviate from it."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from msgspec import Struct, field
from msgspec.structs import replace

from tapedeck.importers.json_yaml_stream import INVALID_TEXT_MARK
from tapedeck.importers.normalize import TEXT_MEDIA_TYPE, convert_or_skip, decode_if_compressed, split_url
from tapedeck.model.exchange import Exchange, Flaw, Headers, Message, Request, Response
from tapedeck.model.import_entry import NO_RESPONSE, ImportEntry, SkippedEntry

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_BOUNDARY = re.compile(r"""boundary\s*=\s*"?([^";]+)""", re.IGNORECASE)
_EMPTY_FILE_PART = re.compile(rb'filename="[^"\r\n]{1,999}"\r\n(?:[^\r\n]{1,999}\r\n){0,9}\r\n\r\n--')
_FLAWS: tuple[Flaw, ...] = ("damaged", "over-limit", "incomplete", "unknown", "withheld")


class _Pair(Struct, rename="camel"):
    name: str
    value: str | int | None = None
    file_name: str | None = None
    content_type: str | None = None

    @property
    def text(self) -> str:
        return "" if self.value is None else str(self.value)


class _Content(Struct, rename="camel"):
    """A response's `content` or a request's `postData`."""

    text: str | None = None
    size: int | None = None
    compression: int | None = None
    mime_type: str | None = None
    encoding: str | None = None
    custom_encoding: str | None = field(default=None, name="_encoding")
    params: list[_Pair] | None = None
    flaw: str | None = field(default=None, name="_flaw")


class _Message(Struct, rename="camel", kw_only=True):
    headers: list[_Pair | tuple[str, str]] | None = None
    cookies: list[Any] | None = None
    body_size: int | None = None


class _Request(_Message, kw_only=True):
    method: str
    url: str
    query_string: list[Any] | None = None
    post_data: _Content | None = None


class _Response(_Message, kw_only=True):
    status: int | None = None
    content: _Content | None = None


class _Entry(Struct, rename="camel"):
    started_date_time: str
    request: _Request
    response: _Response | None = None
    time: float | None = None
    from_cache: Any = field(default=None, name="_fromCache")


def read_har(items: Iterable[Any]) -> Iterator[ImportEntry]:
    for item in items:
        entry = convert_or_skip(item, _Entry)
        yield entry if isinstance(entry, SkippedEntry) else _to_exchange(entry)


def _to_exchange(entry: _Entry) -> ImportEntry:
    if entry.response is None:
        return NO_RESPONSE
    if _is_cached(entry, entry.response):
        return SkippedEntry("answered from the browser's cache")
    try:
        moment = datetime.fromisoformat(entry.started_date_time.strip().upper())
    except ValueError:
        return SkippedEntry("startedDateTime is not an ISO 8601 time")
    started = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    origin, target = split_url(entry.request.url)
    return Exchange(
        origin=origin,
        request=_to_request(entry.request, target),
        response=_to_response(entry.response),
        started=started,
        ended=started + (entry.time or 0) / 1000,
    )


def _is_cached(entry: _Entry, response: _Response) -> bool:
    """Chrome marks a cached entry. Firefox writes a 200 that took no time and has no header, size or text."""
    content = response.content or _Content()
    is_blank = entry.time == 0 and not response.headers and content.size is None and content.text is None
    return response.status != 304 and (bool(entry.from_cache) or (is_blank and response.status == 200))


def _to_request(har: _Request, target: str) -> Request:
    if "?" not in target and (query := _valid_pairs(har.query_string)):
        target += "?" + urlencode(query, quote_via=quote)
    post = har.post_data or _Content()
    headers = _with_default_header(_to_headers(har), "Cookie", ["; ".join(map("=".join, _valid_pairs(har.cookies)))])
    if post.text or post.params:
        headers = _with_default_header(headers, "Content-Type", [post.mime_type or ""])
    request = Request(method=har.method, target=target, headers=headers)
    size = max(har.body_size or 0, _declared_length(request))
    if post.params and not post.text:
        return _with_form_body(request, post.params)
    request = _with_body(request, post, size)
    files_left_out = len(request.body) < size and _EMPTY_FILE_PART.search(request.body)  # as Chrome does
    return replace(request, body=b"", flaw="unknown") if files_left_out else request


def _to_response(har: _Response) -> Response:
    content = har.content or _Content()
    headers = _with_default_header(_to_headers(har), "Set-Cookie", map("=".join, _valid_pairs(har.cookies)))
    response = Response(status=har.status or 0, headers=headers)
    if content.text:
        return _with_body(response, content, content.size or 0)
    size = content.size if content.size is not None and content.size >= 0 else None
    if size is None and content.text is None and response.header("content-length") != "0" and har.body_size != 0:
        return replace(response, flaw="unknown")
    declared_size = 0 if response.header("content-encoding") else _declared_length(response)
    return _with_body(response, content, size or declared_size)


def _to_headers(har: _Message) -> Headers:
    """Some browsers join the values of a repeated header with line breaks."""
    pairs = ((header.name, header.text) if isinstance(header, _Pair) else header for header in har.headers or ())
    return tuple((name, _to_latin1(line)) for name, value in pairs for line in re.split(r"\r?\n", value.strip("\r\n")))


def _with_default_header(headers: Headers, name: str, values: Iterable[str]) -> Headers:
    """Add the header if it is missing. Some tools store its parts in a separate field and leave the header out."""
    if any(key.lower() == name.lower() for key, _ in headers):
        return headers
    return headers + tuple((name, _to_latin1(value)) for value in values if value)


def _valid_pairs(items: list[Any] | None) -> list[tuple[str, str]]:
    """Drop malformed pairs and keep the entry, since these lists mostly repeat the URL and the headers."""
    pairs = (convert_or_skip(item, _Pair) for item in items or ())
    return [(pair.name, pair.text) for pair in pairs if isinstance(pair, _Pair)]


def _to_latin1(text: str) -> str:
    return text.encode().decode("latin-1")


def _declared_length(message: Message) -> int:
    length = message.header("content-length").strip()
    return int(length) if length.isdecimal() and len(length) < 19 else 0


def _with_body[M: Message](message: M, content: _Content, size: int) -> M:
    """Set the message's body or its flaw. `size` is the length in bytes that the file states, or 0."""
    flaw = next((flaw for flaw in _FLAWS if flaw == content.flaw), None)
    if not content.text or flaw not in (None, "incomplete"):
        return replace(message, flaw=flaw or ("unknown" if size > 0 else None))
    try:
        return _decode_content(replace(message, flaw=flaw), content, content.text, size)
    except ValueError:
        return replace(message, flaw="damaged")


def _decode_content[M: Message](message: M, content: _Content, text: str, size: int) -> M:
    encoding = (content.encoding or content.custom_encoding or "").lower()
    if encoding == "base64":
        unpadded = "".join(text.split()).rstrip("=")
        body = base64.b64decode(unpadded + "=" * (-len(unpadded) % 4), altchars=b"-_", validate=True)
        return decode_if_compressed(replace(message, body=body))
    if encoding == "latin-1":
        return replace(message, body=text.encode(encoding))
    sizes = size, size + (content.compression or 0)  # mitmproxy gives the compressed size and the bytes saved
    body = _encode_text(text, message.header("content-type") or content.mime_type or "", sizes)
    size_differs = size > 0 and size != len(body) and not message.header("content-encoding")
    if INVALID_TEXT_MARK in text or ("\ufffd" in text and size_differs):
        raise ValueError("bytes were lost when the body was made text")
    return replace(message, body=body)


def _encode_text(text: str, content_type: str, sizes: tuple[int, int]) -> bytes:
    """Turn HAR's Unicode text back into bytes, in the declared charset or else in UTF-8.

    Proxies decode a binary body as Latin-1, so its stated size equals its length in characters. But some tools count
    every size in characters, so a body with a text media type is encoded as Latin-1 only if that gives valid UTF-8.
    """
    if declared := _CHARSET.search(content_type):
        with suppress(LookupError, ValueError):
            return text.encode(declared[1])
    elif len(text) in sizes:
        with suppress(ValueError):
            body = text.encode("latin-1")
            return body.decode().encode() if TEXT_MEDIA_TYPE.search(content_type) else body
    return text.encode()


def _with_form_body(request: Request, params: list[_Pair]) -> Request:
    content_type = request.header("content-type")
    if any(INVALID_TEXT_MARK in param.text or (param.file_name and param.text in ("", "(binary)")) for param in params):
        return replace(request, flaw="unknown")
    if not content_type.lower().startswith("multipart/"):
        headers = _with_default_header(request.headers, "Content-Type", ["application/x-www-form-urlencoded"])
        return replace(request, headers=headers, body=urlencode([(p.name, p.text) for p in params]).encode())
    declared = _BOUNDARY.search(content_type)
    boundary = declared[1].strip() if declared else "tapedeck-part-boundary"
    label = content_type if declared else f"{content_type}; boundary={boundary}"
    headers = tuple((name, label if name.lower() == "content-type" else value) for name, value in request.headers)
    body = "".join(f"--{boundary}\r\n{_format_part(param)}\r\n" for param in params) + f"--{boundary}--\r\n"
    return replace(request, headers=headers, body=body.encode())


def _format_part(param: _Pair) -> str:
    head = f"Content-Disposition: form-data; name={_quote_name(param.name)}"
    if param.file_name is not None:
        head += f"; filename={_quote_name(param.file_name)}"
    if param.content_type:
        head += f"\r\nContent-Type: {param.content_type}"
    return f"{head}\r\n\r\n{param.text}"


def _quote_name(name: str) -> str:
    return '"' + re.sub(r'["\r\n]', lambda match: quote(match[0]), name) + '"'
