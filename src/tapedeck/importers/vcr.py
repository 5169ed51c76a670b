"""Read VCR.py cassettes in the current layout, the layout from before 1.0, and the former layout for httpx."""

from collections.abc import Iterable, Iterator
from datetime import UTC
from email.utils import parsedate_to_datetime
from itertools import chain, islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tapedeck.importers.json_yaml_stream import INVALID_TEXT_MARK
from tapedeck.importers.normalize import convert_or_skip, decode_if_compressed, split_url
from tapedeck.model.exchange import Exchange, Headers, Message, Request, Response
from tapedeck.model.import_entry import NO_RESPONSE, ImportEntry, SkippedEntry

_LOOK_AHEAD = 100
"""How many entries to search for the first `Date` header."""


class _Request(Struct):
    method: str
    uri: str = ""
    headers: Any = None
    body: Any = None
    protocol: str = "http"
    host: str = ""
    port: int = 80
    path: str = "/"


class _Status(Struct):
    code: int


class _Response(Struct):
    status: _Status | int | None = None
    headers: Any = None
    body: Any = None
    status_code: int = 0
    content: Any = None


class _Interaction(Struct):
    request: _Request
    response: _Response | None = None


def read_cassette(items: Iterable[Any]) -> Iterator[ImportEntry]:
    """A cassette stores no times, so take them from the `Date` headers, never letting them go backwards."""
    entries = map(_to_entry, items)
    ahead: list[ImportEntry] = []
    clock = 0.0
    for entry in islice(entries, _LOOK_AHEAD):
        ahead.append(entry)
        if clock := _date_header_time(entry):
            break
    for entry in chain(ahead, entries):
        clock = max(clock, _date_header_time(entry))
        yield entry if isinstance(entry, SkippedEntry) else replace(entry, started=clock, ended=clock)


def _date_header_time(entry: ImportEntry) -> float:
    try:
        date = parsedate_to_datetime("" if isinstance(entry, SkippedEntry) else entry.response.header("date"))
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def _to_entry(item: Any) -> ImportEntry:
    interaction = convert_or_skip(item, _Interaction)
    if isinstance(interaction, SkippedEntry):
        return interaction
    if interaction.response is None:
        return NO_RESPONSE
    try:
        return _to_exchange(interaction.request, interaction.response)
    except ValueError:
        return SkippedEntry("an invalid header")


def _to_exchange(sent: _Request, received: _Response) -> Exchange:
    origin, target = split_url(sent.uri or f"{sent.protocol}://{sent.host}:{sent.port}{sent.path}")
    status = received.status.code if isinstance(received.status, _Status) else received.status or received.status_code
    request = Request(method=sent.method, target=target, headers=_to_headers(sent.headers))
    response = Response(status=status, headers=_to_headers(received.headers))
    return Exchange(
        origin=origin,
        request=_with_body(request, sent.body),
        response=_with_body(response, received.content if received.body is None else received.body),
        started=0,
        ended=0,
    )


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
    """Text that fits Latin-1 is kept as it is, since Python's HTTP clients have decoded headers that way already."""
    if isinstance(stored, list | dict | bool):
        raise ValueError("not text")
    if isinstance(stored, bytes):
        return stored.decode("latin-1")
    text = "" if stored is None else str(stored)
    return text if max(text, default="") <= "\xff" else text.encode().decode("latin-1")


def _with_body[M: Message](message: M, stored: Any) -> M:
    match stored:
        case {"string": inner} | {"state": [inner, *_]}:  # a response's body, or a BytesIO
            stored = inner
        case {"args": [list() as chunks]} | [list() as chunks] if all(isinstance(c, str | bytes) for c in chunks):
            stored = b"".join(chunk if isinstance(chunk, bytes) else chunk.encode() for chunk in chunks)  # an iterator
    match stored:
        case bytes():
            return decode_if_compressed(replace(message, body=stored))
        case str() if INVALID_TEXT_MARK in stored:
            return replace(message, flaw="damaged")
        case str():
            return replace(message, body=stored.encode())
        case None if message.header("content-length") in ("", "0"):
            return message
    return replace(message, flaw="unknown")
