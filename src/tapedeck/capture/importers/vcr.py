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
        if clock := _time_of(entry):
            break
    for entry in chain(ahead, entries):
        clock = max(clock, _time_of(entry))
        yield entry if isinstance(entry, SkippedEntry) else replace(entry, started=clock, ended=clock)


def _time_of(entry: ImportEntry) -> float:
    return 0 if isinstance(entry, SkippedEntry) else max(entry.started, 0)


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
    origin, target = split_url(sent.uri or sent.url or f"{sent.protocol}://{sent.host}:{sent.port}{sent.path}")
    status = received.status.code if isinstance(received.status, _Status) else convert_or_none(received.status, int)
    method = sent.method.removeprefix(":")  # Ruby VCR 1 stores a symbol
    request = Request(method=method, target=target, headers=_to_headers(sent.headers))
    response = Response(status=status or received.status_code or received.code, headers=_to_headers(received.headers))
    time = parse_time(recorded_at) or parse_time(response.header("date")) or 0
    return Exchange(
        origin=origin,
        request=_with_body(request, _form_body(request, sent) or sent.body, sent.content_length),
        response=_with_body(
            response, received.content if received.body is None else received.body, received.content_length
        ),
        started=time,
        ended=time,
    )


def _form_body(request: Request, sent: _Request) -> str:
    """Encode the form that go-vcr keeps beside an empty body, as Go does. Under another type it is only the query."""
    fields = convert_or_none(sent.form, dict[str, list[str]])
    if sent.body or not fields or "urlencoded" not in request.header("content-type").lower():
        return ""
    return urlencode(sorted(fields.items()), doseq=True)


def _to_headers(stored: Any) -> Headers:
    """Read a mapping, a list of pairs or raw lines, or a frozenset, which YAML writes as a list around its pairs."""
    match stored:
        case dict():
            pairs = list(stored.items())
        case [[] | [list(), *_] as members]:
            pairs = members
        case list() | None:
            pairs = stored or []
        case _:
            raise ValueError("not headers")
    return tuple(chain.from_iterable(map(_to_pairs, pairs)))


def _to_pairs(stored: Any) -> Iterator[tuple[str, str]]:
    match stored:
        case str():
            name, value = stored.split(":", 1)
            yield name, _to_latin1(" ".join(line.strip() for line in value.splitlines()))
        case [name, values]:
            for value in values if isinstance(values, list) else [values]:
                yield _to_latin1(name), _to_latin1(value)
        case _:
            raise ValueError("not a header")


def _to_latin1(stored: Any) -> str:
    """Return a header's bytes as Latin-1 text. Text that fits is kept, since Python's clients decode headers so."""
    if isinstance(stored, list | dict | bool):
        raise ValueError("not text")
    if isinstance(stored, bytes):
        return stored.decode("latin-1")
    text = "" if stored is None else str(stored)
    return text if max(text, default="") <= "\xff" else text.encode().decode("latin-1")


def _with_body[M: Message](message: M, stored: Any, size: int = 0) -> M:
    """Set the message's body or its flaw. `size` is a length that the cassette states beside the headers."""
    try:
        body = _to_bytes(stored)
    except ValueError:
        return replace(message, flaw="unknown")
    if not body and (size > 0 or declared_length(message)):
        return replace(message, flaw="unknown")
    return decode_if_compressed(replace(message, body=body))


def _to_bytes(stored: Any) -> bytes:
    match stored:
        case None | bytes():
            return stored or b""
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
        case {"args": [list() as chunks]} | [list() as chunks] if all(isinstance(c, str | bytes) for c in chunks):
            return b"".join(map(_to_bytes, chunks))  # an iterator
    raise ValueError("not a body")
