"""Read the cassettes of VCR.py, Ruby VCR and go-vcr, which share one layout but for the names of some fields.

An exchange gets the time of its `recorded_at`, or else of its `Date` header, or else of the exchange before it. A
cassette with no time in its first 100 entries starts at 1970-01-01. Python tags are read as plain data, and ERB and
placeholders stay as they are written. A request body that is stored as a mapping is marked `unknown`, since it may have
been JSON or a form. One that go-vcr keeps only under `form` is rebuilt.
"""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import replace

from tapedeck.capture.importers.json_events import INVALID_TEXT_MARK
from tapedeck.capture.importers.normalize import (
    convert_or_none,
    convert_or_skip,
    declared_length,
    decode_if_compressed,
    fits_latin1,
    parse_time,
    split_url,
)
from tapedeck.model.capture_events import NO_RESPONSE, ImportEntry, SkippedEntry
from tapedeck.model.exchange import Exchange, Headers, Message, Request, Response

_LOOK_AHEAD = 100
"""How many entries are searched for the cassette's first timestamp."""


class _Request(Struct):
    method: str
    uri: str = ""
    url: str = ""
    headers: Any = None
    body: Any = None
    form: Any = None
    content_length: int = 0
    protocol: str = "http"
    host: str = ""
    port: int = 80
    path: str = "/"


class _Status(Struct):
    code: int


class _Response(Struct):
    status: _Status | int | str | None = None
    headers: Any = None
    body: Any = None
    status_code: int = 0
    code: int = 0
    content: Any = None
    content_length: int = 0


class _Interaction(Struct):
    request: _Request
    response: _Response | None = None
    recorded_at: Any = None


def read_cassette(items: Iterable[Any]) -> Iterator[ImportEntry]:
    """Yield a cassette's entries. One with no time or an earlier time gets the previous one's, to keep their order."""
    entries = map(_to_entry, items)
    ahead: list[ImportEntry] = []
    clock = 0.0
    for entry in islice(entries, _LOOK_AHEAD):
        ahead.append(entry)
        clock = _time_of(entry)
        if clock:
            break
    for entry in chain(ahead, entries):
        clock = max(clock, _time_of(entry))
        if isinstance(entry, SkippedEntry):
            yield entry
        else:
            yield replace(entry, started=clock, ended=clock)


def _time_of(entry: ImportEntry) -> float:
    if isinstance(entry, SkippedEntry):
        return 0
    return max(entry.started, 0)


def _to_entry(item: Any) -> ImportEntry:
    interaction = convert_or_skip(item, _Interaction)
    if isinstance(interaction, SkippedEntry):
        return interaction
    if interaction.response is None:
        return NO_RESPONSE
    try:
        return _to_exchange(interaction.request, interaction.response, str(interaction.recorded_at))
    except ValueError:
        return SkippedEntry("an invalid header")


def _to_exchange(sent: _Request, received: _Response, recorded_at: str) -> Exchange:
    origin, target = split_url(_url_of(sent))
    request = _to_request(sent, target)
    response = _to_response(received)
    time = parse_time(recorded_at)
    if not time:
        time = parse_time(response.header("date")) or 0
    return Exchange(origin=origin, request=request, response=response, started=time, ended=time)


def _url_of(sent: _Request) -> str:
    if url := sent.uri or sent.url:
        return url
    return f"{sent.protocol}://{sent.host}:{sent.port}{sent.path}"


def _to_request(sent: _Request, target: str) -> Request:
    method = sent.method.removeprefix(":")  # Ruby VCR 1 stores a symbol
    request = Request(method=method, target=target, headers=_to_headers(sent.headers))
    body = _form_body(request, sent) or sent.body
    return _with_body(request, body, sent.content_length)


def _to_response(received: _Response) -> Response:
    response = Response(status=_status_of(received), headers=_to_headers(received.headers))
    body = received.body
    if body is None:
        body = received.content
    return _with_body(response, body, received.content_length)


def _status_of(received: _Response) -> int:
    status: int | None
    if isinstance(received.status, _Status):
        status = received.status.code
    else:
        status = convert_or_none(received.status, int)
    return status or received.status_code or received.code


def _form_body(request: Request, sent: _Request) -> str:
    """Encode the form that go-vcr keeps beside an empty body, as Go does. Under another type it is only the query."""
    fields = convert_or_none(sent.form, dict[str, list[str]])
    if sent.body or not fields:
        return ""
    if "urlencoded" not in request.header("content-type").lower():
        return ""
    return urlencode(sorted(fields.items()), doseq=True)


def _to_headers(stored: Any) -> Headers:
    """Read a mapping, a list of pairs or raw lines, or a frozenset, which YAML writes as a list around its pairs."""
    match stored:
        case dict():
            items = list(stored.items())
        case None | [[]]:
            items = []
        case [[list(), *_] as members]:  # a frozenset
            items = members
        case list():
            items = stored
        case _:
            raise ValueError("not headers")
    headers: list[tuple[str, str]] = []
    for item in items:
        headers.extend(_to_pairs(item))
    return tuple(headers)


def _to_pairs(stored: Any) -> Iterator[tuple[str, str]]:
    match stored:
        case str():
            name, value = stored.split(":", 1)
            unfolded = " ".join(line.strip() for line in value.splitlines())
            yield name, _to_latin1(unfolded)
        case [name, values]:
            if not isinstance(values, list):
                values = [values]
            for value in values:
                yield _to_latin1(name), _to_latin1(value)
        case _:
            raise ValueError("not a header")


def _to_latin1(stored: Any) -> str:
    """Return a header's bytes as Latin-1 text. Text that fits is kept, since Python's clients decode headers so."""
    if isinstance(stored, list | dict | bool):
        raise ValueError("not text")
    if isinstance(stored, bytes):
        return stored.decode("latin-1")
    if stored is None:
        return ""
    text = str(stored)
    if fits_latin1(text):
        return text
    return text.encode().decode("latin-1")


def _with_body[M: Message](message: M, stored: Any, size: int = 0) -> M:
    """Set the message's body or its flaw. `size` is a length that the cassette states beside the headers."""
    try:
        body = _to_bytes(stored)
    except ValueError:
        return replace(message, flaw="unknown")
    should_have_body = size > 0 or declared_length(message) > 0
    if should_have_body and not body:
        return replace(message, flaw="unknown")
    return decode_if_compressed(replace(message, body=body))


def _to_bytes(stored: Any) -> bytes:
    match stored:
        case None:
            return b""
        case bytes():
            return stored
        case str() if INVALID_TEXT_MARK not in stored:
            return stored.encode()
        case {"base64_string": str(text)} if text or "string" not in stored:
            return base64.b64decode(text)
        case {"string": str(text), "encoding": str(charset)} if INVALID_TEXT_MARK not in text:
            with suppress(LookupError, ValueError):  # Ruby, too, keeps UTF-8 if the text does not fit the encoding
                return text.encode(charset)
            return text.encode()
        case {"string": inner} | {"state": [inner, *_]} if not isinstance(inner, dict):  # "state" is a BytesIO's
            return _to_bytes(inner)
        case {"args": [list() as chunks]} | [list() as chunks]:  # an iterator
            if all(isinstance(chunk, str | bytes) for chunk in chunks):
                return b"".join(_to_bytes(chunk) for chunk in chunks)
    raise ValueError("not a body")
