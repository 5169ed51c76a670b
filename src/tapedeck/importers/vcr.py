"""VCR.py cassettes: today's layout, the one from before 1.0, and the one that it once used for httpx."""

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
"""How far to look for the first `Date`."""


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
    """A cassette has an order and no times. The `Date` headers give times, which never go against the order."""
    entries = map(_entry, items)
    ahead: list[ImportEntry] = []
    clock = 0.0
    for entry in islice(entries, _LOOK_AHEAD):
        ahead.append(entry)
        if clock := _date(entry):
            break
    for entry in chain(ahead, entries):
        clock = max(clock, _date(entry))
        yield entry if isinstance(entry, SkippedEntry) else replace(entry, started=clock, ended=clock)


def _date(entry: ImportEntry) -> float:
    try:
        date = parsedate_to_datetime("" if isinstance(entry, SkippedEntry) else entry.response.header("date"))
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def _entry(item: Any) -> ImportEntry:
    interaction = convert_or_skip(item, _Interaction)
    if isinstance(interaction, SkippedEntry):
        return interaction
    if interaction.response is None:
        return NO_RESPONSE
    try:
        return _exchange(interaction.request, interaction.response)
    except ValueError:
        return SkippedEntry("an invalid header")


def _exchange(asked: _Request, answer: _Response) -> Exchange:
    origin, target = split_url(asked.uri or f"{asked.protocol}://{asked.host}:{asked.port}{asked.path}")
    status = answer.status.code if isinstance(answer.status, _Status) else answer.status or answer.status_code
    request = Request(method=asked.method, target=target, headers=_headers(asked.headers))
    response = Response(status=status, headers=_headers(answer.headers))
    return Exchange(
        origin=origin,
        request=_with_body(request, asked.body),
        response=_with_body(response, answer.content if answer.body is None else answer.body),
        started=0,
        ended=0,
    )


def _headers(stored: Any) -> Headers:
    """A mapping, a list of pairs or of raw lines, or a frozenset, which YAML spells as a list around its pairs."""
    match stored:
        case dict():
            pairs = list(stored.items())
        case [[] | [list(), *_] as members]:
            pairs = members
        case list() | None:
            pairs = stored or []
        case _:
            raise ValueError("not headers")
    return tuple(chain.from_iterable(map(_header, pairs)))


def _header(stored: Any) -> Iterator[tuple[str, str]]:
    match stored:
        case str():
            name, value = stored.split(":", 1)
            yield name, _text(" ".join(line.strip() for line in value.splitlines()))
        case [name, values]:
            yield from ((_text(name), _text(value)) for value in (values if isinstance(values, list) else [values]))
        case _:
            raise ValueError("not a header")


def _text(stored: Any) -> str:
    """Python's HTTP clients read headers as Latin-1 already."""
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
        case str():
            return (
                replace(message, flaw="damaged")
                if INVALID_TEXT_MARK in stored
                else replace(message, body=stored.encode())
            )
        case None if message.header("content-length") in ("", "0"):
            return message
    return replace(message, flaw="unknown")
