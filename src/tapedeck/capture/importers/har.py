"""Read HAR 1.2, including the ways in which browsers and proxies deviate from it."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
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
)
from tapedeck.model.capture_events import NO_RESPONSE, ImportEntry, SkippedEntry
from tapedeck.model.exchange import Exchange, Headers, Request, Response

_BOUNDARY = re.compile(r"""boundary\s*=\s*"?([^";]+)""", re.IGNORECASE)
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
        values = self.value if isinstance(self.value, list) else ["" if self.value is None else self.value]
        return [value if isinstance(value, str) else json.dumps(value) for value in values]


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
        entry = convert_or_skip(item, _Entry)
        try:
            yield entry if isinstance(entry, SkippedEntry) else _to_exchange(entry)
        except ValidationError:
            yield SkippedEntry("an invalid header")


def _to_exchange(entry: _Entry) -> ImportEntry:
    if entry.response is None:
        return NO_RESPONSE
    if _is_cached(entry, entry.response):
        return SkippedEntry("answered from the browser's cache")
    if (started := parse_time(entry.started_date_time)) is None:
        return SkippedEntry("startedDateTime is not an ISO 8601 time")
    origin, target = split_url(entry.request.url)
    return Exchange(
        origin=origin,
        request=_to_request(entry.request, target),
        response=_to_response(entry.response),
        started=started,
        ended=started + (convert_or_none(entry.time, float) or 0) / 1000,
    )


def _is_cached(entry: _Entry, response: _Response) -> bool:
    """Whether the browser answered from its cache.

    Chrome marks such an entry. Firefox writes a 200 that took no time and has no header, size or text.
    """
    content = _to_content(response.content) if entry.time == 0 and not response.headers else None
    is_blank = content is not None and content.size is None and content.text is None
    return response.status != 304 and (bool(entry.from_cache) or (is_blank and response.status == 200))


def _to_request(har: _Request, target: str) -> Request:
    if "?" not in target and (query := _valid_pairs(har.query_string)):
        target += "?" + urlencode(query, quote_via=quote)
    post = _to_content(har.post_data)
    headers = _with_default_header(
        _to_headers(har.headers), "Cookie", ["; ".join(map("=".join, _valid_pairs(har.cookies)))]
    )
    if post.text or post.params:
        headers = _with_default_header(headers, "Content-Type", [post.mime_type or ""])
    request = Request(method=har.method, target=target, headers=headers)
    if post.params and not post.text:
        return _with_form_body(request, convert_or_none(_as_list(post.params), list[_Pair]) or [])
    if post.params == [] and post.text is None and not request.header("content-length"):
        return replace(request, flaw="unknown")  # Polly.js keeps no binary upload, and gives it a size of 0
    size = declared_length(request) or convert_or_none(har.body_size, int) or 0
    return with_har_body(request, post, size)


def _to_response(har: _Response) -> Response:
    content = _to_content(har.content)
    headers = _with_default_header(_to_headers(har.headers), "Set-Cookie", map("=".join, _valid_pairs(har.cookies)))
    response = Response(status=har.status or 0, headers=headers)
    size = convert_or_none(content.size, int)
    is_sized = size is not None and size >= 0
    if not is_sized and content.text is None and response.header("content-length") != "0" and har.body_size != 0:
        return replace(response, flaw="unknown")
    if is_sized and size:
        return with_har_body(response, content, size)
    return with_har_body(response, content, 0 if response.header("content-encoding") else declared_length(response))


def _to_content(stored: Any) -> Content:
    """Read a `content` or `postData` object, or the bare text that some tools store. Any other form is `unknown`."""
    if isinstance(stored, str):
        return Content(text=stored)
    return convert_or_none(stored or {}, Content) or Content(flaw="unknown")


def _to_headers(stored: Any) -> Headers:
    """Read HAR headers. A value is split at line breaks, with which some browsers join a repeated header."""
    fields = [(pair.name, text.strip("\r\n")) for pair in convert(_as_list(stored), list[_Pair]) for text in pair.texts]
    return tuple([(name, line) for name, text in fields for line in _LINE_BREAK.split(_to_latin1(text))])


def _as_list(stored: Any) -> list[Any]:
    """Return names and values in HAR's own form. Tools also write one such object, a mapping, or a list of pairs."""
    if isinstance(stored, dict) and not stored.keys() >= {"name", "value"}:
        stored = [[name, value] for name, value in stored.items()]
    items = stored if isinstance(stored, list) else [stored] if stored else []
    return [dict(zip(("name", "value"), item, strict=False)) if isinstance(item, list) else item for item in items]


def _with_default_header(headers: Headers, name: str, values: Iterable[str]) -> Headers:
    """Add the header if it is missing. Some tools store its parts in a separate field and leave the header out."""
    added = tuple([(name, _to_latin1(value)) for value in values if value])
    return headers if not added or any(key.lower() == name.lower() for key, _ in headers) else headers + added


def _valid_pairs(stored: Any) -> list[tuple[str, str]]:
    """Drop malformed pairs and keep the entry, since these lists mostly repeat the URL and the headers."""
    pairs = [convert_or_none(item, _Pair) for item in _as_list(stored)] if stored else ()
    return [(pair.name, text) for pair in pairs if pair for text in pair.texts]


def _to_latin1(text: str) -> str:
    return text.encode().decode("latin-1")


def _with_form_body(request: Request, params: list[_Pair]) -> Request:
    content_type = request.header("content-type")
    fields = [(param, text) for param in params for text in param.texts]
    if not params or any(_is_lost(*each) for each in fields):
        return replace(request, flaw="unknown")
    if not content_type.lower().startswith("multipart/"):
        headers = _with_default_header(request.headers, "Content-Type", ["application/x-www-form-urlencoded"])
        return replace(request, headers=headers, body=urlencode([(p.name, text) for p, text in fields]).encode())
    declared = _BOUNDARY.search(content_type)
    boundary = declared[1].strip() if declared else "tapedeck-part-boundary"
    label = content_type if declared else f"{content_type}; boundary={boundary}"
    headers = tuple((name, label if name.lower() == "content-type" else value) for name, value in request.headers)
    body = "".join(f"--{boundary}\r\n{_format_part(*each)}\r\n" for each in fields) + f"--{boundary}--\r\n"
    return replace(request, headers=headers, body=body.encode())


def _is_lost(param: _Pair, text: str) -> bool:
    """Whether a form field's bytes cannot be restored: its text is invalid, or its file was omitted or garbled."""
    return INVALID_TEXT_MARK in text or (bool(param.file_name) and (text in ("", "(binary)") or "\ufffd" in text))


def _format_part(param: _Pair, text: str) -> str:
    head = f"Content-Disposition: form-data; name={_quote_name(param.name)}"
    if param.file_name is not None:
        head += f"; filename={_quote_name(param.file_name)}"
    if param.content_type:
        head += f"\r\nContent-Type: {param.content_type}"
    return f"{head}\r\n\r\n{text}"


def _quote_name(name: str) -> str:
    return '"' + re.sub(r'["\r\n]', lambda match: quote(match[0]), name) + '"'
