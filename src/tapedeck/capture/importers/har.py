"""Read HAR 1.2, including the ways in which browsers and proxies deviate from it."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from msgspec import Struct, ValidationError, convert, field
from msgspec.structs import replace

from tapedeck.capture.importers.har_body import Content, with_har_body
from tapedeck.capture.importers.json_events import INVALID_TEXT_MARK
from tapedeck.capture.importers.normalize import (
    convert_or_none,
    convert_or_skip,
    declared_length,
    parse_time,
    split_url,
    with_header_value,
)
from tapedeck.model.capture_events import NO_RESPONSE, ImportEntry, SkippedEntry
from tapedeck.model.exchange import Exchange, Headers, Request, Response

_BOUNDARY = re.compile(r"""boundary\s*=\s*"?([^";]+)""", re.IGNORECASE)
_DEFAULT_BOUNDARY = "tapedeck-part-boundary"
_LINE_BREAK = re.compile(r"\r?\n")

type _Scalar = str | int | float | bool | None


class _Pair(Struct, rename="camel"):
    name: str
    value: _Scalar | list[_Scalar] = None
    file_name: str | None = None
    content_type: str | None = None

    @property
    def texts(self) -> list[str]:
        if isinstance(self.value, str):
            return [self.value]
        if self.value is None:
            return [""]
        if isinstance(self.value, list):
            return [_scalar_text(value) for value in self.value]
        return [_scalar_text(self.value)]


def _scalar_text(value: _Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)


class _FormField(NamedTuple):
    param: _Pair
    text: str
    """One of the parameter's values."""


class _Message(Struct, rename="camel", kw_only=True):
    headers: Any = None
    cookies: Any = None
    body_size: Any = None


class _Request(_Message, kw_only=True):
    method: str
    url: str
    query_string: Any = None
    post_data: Any = None


class _Response(_Message, kw_only=True):
    status: int | None = None
    content: Any = None


class _Entry(Struct, rename="camel"):
    started_date_time: str
    request: _Request
    response: _Response | None = None
    time: Any = None
    from_cache: Any = field(default=None, name="_fromCache")


def read_har(items: Iterable[Any]) -> Iterator[ImportEntry]:
    for item in items:
        yield _to_entry(item)


def _to_entry(item: Any) -> ImportEntry:
    entry = convert_or_skip(item, _Entry)
    if isinstance(entry, SkippedEntry):
        return entry
    try:
        return _to_exchange(entry)
    except ValidationError:
        return SkippedEntry("an invalid header")


def _to_exchange(entry: _Entry) -> ImportEntry:
    if entry.response is None:
        return NO_RESPONSE
    if _is_cached(entry, entry.response):
        return SkippedEntry("answered from the browser's cache")
    started = parse_time(entry.started_date_time)
    if started is None:
        return SkippedEntry("startedDateTime is not an ISO 8601 time")
    origin, target = split_url(entry.request.url)
    milliseconds = convert_or_none(entry.time, float) or 0
    return Exchange(
        origin=origin,
        request=_to_request(entry.request, target),
        response=_to_response(entry.response),
        started=started,
        ended=started + milliseconds / 1000,
    )


def _is_cached(entry: _Entry, response: _Response) -> bool:
    """Whether the browser answered from its cache.

    Chrome marks such an entry. Firefox writes a 200 that took no time and has no header, size or text.
    """
    if entry.from_cache:
        return response.status != 304  # a 304 came from the service
    if response.status != 200 or entry.time != 0 or response.headers:
        return False
    content = _to_content(response.content)
    return content.size is None and content.text is None


def _to_request(har: _Request, target: str) -> Request:
    if "?" not in target:
        target += _query_from_pairs(har.query_string)
    post = _to_content(har.post_data)
    cookie_line = "; ".join(_cookies(har))
    headers = _with_default_header(_to_headers(har.headers), "Cookie", [cookie_line])
    if post.text or post.params:
        headers = _with_default_header(headers, "Content-Type", [post.mime_type or ""])
    request = Request(method=har.method, target=target, headers=headers)
    if post.params and not post.text:
        params = convert_or_none(_as_list(post.params), list[_Pair])
        return _with_form_body(request, params or [])
    if post.params == [] and post.text is None and not request.header("content-length"):
        return replace(request, flaw="unknown")  # Polly.js keeps no binary upload, and gives it a size of 0
    size = declared_length(request)
    if not size:
        size = convert_or_none(har.body_size, int) or 0
    return with_har_body(request, post, size)


def _query_from_pairs(stored: Any) -> str:
    """The query with its question mark, or the empty string."""
    pairs = _valid_pairs(stored)
    if not pairs:
        return ""
    return "?" + urlencode(pairs, quote_via=quote)


def _cookies(har: _Message) -> list[str]:
    return [f"{name}={value}" for name, value in _valid_pairs(har.cookies)]


def _to_response(har: _Response) -> Response:
    content = _to_content(har.content)
    headers = _with_default_header(_to_headers(har.headers), "Set-Cookie", _cookies(har))
    response = Response(status=har.status or 0, headers=headers)
    size = convert_or_none(content.size, int)
    if size is not None and size > 0:
        return with_har_body(response, content, size)
    if content.text is None:
        is_known_empty = size == 0 or har.body_size == 0 or response.header("content-length") == "0"
        if not is_known_empty:
            return replace(response, flaw="unknown")
    if response.header("content-encoding"):  # its `Content-Length` is that of the compressed body
        return with_har_body(response, content, 0)
    return with_har_body(response, content, declared_length(response))


def _to_content(stored: Any) -> Content:
    """Read a `content` or `postData` object, or the bare text that some tools store. Any other form is `unknown`."""
    if isinstance(stored, str):
        return Content(text=stored)
    content = convert_or_none(stored or {}, Content)
    if content is None:
        return Content(flaw="unknown")
    return content


def _to_headers(stored: Any) -> Headers:
    """Read HAR headers. A value is split at line breaks, with which some browsers join a repeated header."""
    headers = []
    for pair in convert(_as_list(stored), list[_Pair]):
        for text in pair.texts:
            value = _to_latin1(text.strip("\r\n"))
            for line in _LINE_BREAK.split(value):
                headers.append((pair.name, line))
    return tuple(headers)


def _as_list(stored: Any) -> list[Any]:
    """Return names and values in HAR's own form. Tools also write one such object, a mapping, or a list of pairs."""
    if not stored:
        return []
    if isinstance(stored, dict):
        if "name" in stored and "value" in stored:
            return [stored]
        return [{"name": name, "value": value} for name, value in stored.items()]
    if not isinstance(stored, list):
        return [stored]
    items = []
    for item in stored:
        if isinstance(item, list):
            item = dict(zip(("name", "value"), item, strict=False))
        items.append(item)
    return items


def _with_default_header(headers: Headers, name: str, values: Iterable[str]) -> Headers:
    """Add the header if it is missing. Some tools store its parts in a separate field and leave the header out."""
    added = [(name, _to_latin1(value)) for value in values if value]
    if not added:
        return headers
    if any(key.lower() == name.lower() for key, _ in headers):
        return headers
    return (*headers, *added)


def _valid_pairs(stored: Any) -> list[tuple[str, str]]:
    """Drop malformed pairs and keep the entry, since these lists mostly repeat the URL and the headers."""
    pairs = []
    for item in _as_list(stored):
        pair = convert_or_none(item, _Pair)
        if pair is None:
            continue
        for text in pair.texts:
            pairs.append((pair.name, text))
    return pairs


def _to_latin1(text: str) -> str:
    return text.encode().decode("latin-1")


def _with_form_body(request: Request, params: list[_Pair]) -> Request:
    fields = []
    for param in params:
        for text in param.texts:
            fields.append(_FormField(param, text))
    if not params or any(_is_lost(form_field) for form_field in fields):
        return replace(request, flaw="unknown")
    if request.header("content-type").lower().startswith("multipart/"):
        return _with_multipart_body(request, fields)
    headers = _with_default_header(request.headers, "Content-Type", ["application/x-www-form-urlencoded"])
    body = urlencode([(param.name, text) for param, text in fields])
    return replace(request, headers=headers, body=body.encode())


def _with_multipart_body(request: Request, fields: list[_FormField]) -> Request:
    content_type = request.header("content-type")
    if declared := _BOUNDARY.search(content_type):
        boundary = declared[1].strip()
    else:
        boundary = _DEFAULT_BOUNDARY
        content_type += f"; boundary={boundary}"
    parts = [f"--{boundary}\r\n{_format_part(form_field)}\r\n" for form_field in fields]
    body = "".join(parts) + f"--{boundary}--\r\n"
    headers = with_header_value(request.headers, "content-type", content_type)
    return replace(request, headers=headers, body=body.encode())


def _is_lost(form_field: _FormField) -> bool:
    """Whether a form field's bytes cannot be restored: its text is invalid, or its file was omitted or garbled."""
    param, text = form_field
    if INVALID_TEXT_MARK in text:
        return True
    if not param.file_name:
        return False
    return text in ("", "(binary)") or "\ufffd" in text


def _format_part(form_field: _FormField) -> str:
    param, text = form_field
    head = f"Content-Disposition: form-data; name={_quote_name(param.name)}"
    if param.file_name is not None:
        head += f"; filename={_quote_name(param.file_name)}"
    if param.content_type:
        head += f"\r\nContent-Type: {param.content_type}"
    return f"{head}\r\n\r\n{text}"


def _quote_name(name: str) -> str:
    escaped = re.sub(r'["\r\n]', lambda match: quote(match[0]), name)
    return f'"{escaped}"'
