"""Read GoReplay files: raw HTTP/1 messages between separators, each after a line with its kind, id and times."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import h11
from msgspec.structs import replace

from tapedeck.capture.importers.normalize import split_url
from tapedeck.content.compression import decompress_message
from tapedeck.errors import FileError
from tapedeck.model.capture_events import NO_RESPONSE, ImportEntry, SkippedEntry
from tapedeck.model.exchange import NOT_CAPTURED, Exchange, Request, Response
from tapedeck.model.limits import ENTRY_BYTES

GOREPLAY_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*([123]) (\S+) (\d{1,20})(?: (-?\d{1,20}))?[^\r\n]*(\r?)\n")

_SEPARATOR = "🐵🙈🙉".encode()
_INTERIM_RESPONSES = re.compile(rb"(?:HTTP/1\.[01] 1(?!01)\d\d[^\n]*\n(?:[^\r\n][^\n]*\n)*+\r?\n)*+")
_REQUEST, _RESPONSE = b"1", b"2"
_MAX_UNPAIRED_BYTES = ENTRY_BYTES // 2
"""When the unpaired requests and responses exceed this size, the oldest is skipped."""


class _Payload(NamedTuple):
    kind: bytes
    id: bytes
    time: float
    duration: float
    data: bytes


def read_goreplay(file: BinaryIO) -> Iterator[ImportEntry]:
    """Pair requests and responses by id, in whichever order they come. A capture may also hold no response at all."""
    unpaired: OrderedDict[bytes, _Payload] = OrderedDict()
    unpaired_bytes, has_responses = 0, False
    for payload in map(_parse_payload, filter(bytes.strip, _split_records(file))):
        if isinstance(payload, SkippedEntry):
            yield payload
            continue
        if not payload.data:  # it held only an interim response
            continue
        has_responses |= payload.kind == _RESPONSE
        if other := unpaired.pop(payload.id, None):
            unpaired_bytes -= len(other.data)
            if other.kind != payload.kind:
                yield _to_exchange(*sorted((payload, other)))
                continue
            yield _unpaired(other, has_responses)
        unpaired[payload.id] = payload
        unpaired_bytes += len(payload.data)
        while unpaired_bytes > _MAX_UNPAIRED_BYTES:
            _, oldest = unpaired.popitem(last=False)
            unpaired_bytes -= len(oldest.data)
            yield _unpaired(oldest, has_responses)
    yield from (_unpaired(each, has_responses) for each in unpaired.values())


def _split_records(file: BinaryIO) -> Iterator[bytes]:
    record = bytearray()
    for line in file:
        if line.startswith(_SEPARATOR) and line.rstrip() == _SEPARATOR:
            yield bytes(record[:-1])
            record.clear()
        else:
            record += line
    yield bytes(record)


def _parse_payload(record: bytes) -> _Payload | SkippedEntry:
    start = GOREPLAY_HEADER.match(record)
    if not start:
        return SkippedEntry("no GoReplay header line")
    kind, id, time, duration, carriage_return = start.groups()
    if carriage_return:
        raise FileError("its line ends were changed to CRLF, which alters bodies", "copy it again as a binary file")
    if kind not in (_REQUEST, _RESPONSE):
        return SkippedEntry("a response to GoReplay's own replay")
    data = _INTERIM_RESPONSES.sub(b"", record[start.end() :], count=1)
    return _Payload(kind, id, int(time) / 1e9, max(int(duration or 0), 0) / 1e9, data)


def _unpaired(payload: _Payload, has_responses: bool) -> ImportEntry:
    if not has_responses:
        return _to_exchange(payload, None)
    return NO_RESPONSE if payload.kind == _REQUEST else SkippedEntry("a response without its request")


def _to_exchange(sent: _Payload, received: _Payload | None) -> ImportEntry:
    try:
        head, fields = _parse_message(h11.Connection(h11.SERVER), sent.data)
        request = Request(method=head.method.decode(), target=head.target.decode(), **fields)
        response = NOT_CAPTURED
        if received:
            head, fields = _parse_message(_client_that_sent(request), received.data)
            response = decompress_message(Response(status=head.status_code, **fields))
    except h11.ProtocolError:
        return SkippedEntry("not valid HTTP/1")
    origin, target = f"http://{request.header('host')}", request.target
    if not target.startswith(("/", "*")):
        origin, target = split_url(target)
    ended = sent.time
    if received:  # early versions give a response its round-trip time in place of a time of day
        ended = received.time + received.duration if received.time > sent.time / 2 else sent.time + received.time
    return Exchange(
        origin=origin,
        request=decompress_message(replace(request, target=target)),
        response=response,
        started=sent.time,
        ended=ended,
    )


def _client_that_sent(request: Request) -> h11.Connection:
    """Return a parser for the response to this request, whose method decides how the response is framed."""
    client = h11.Connection(h11.CLIENT)
    client.send(h11.Request(method=request.method, target="/", headers=[("Host", "any"), ("Upgrade", "any")]))
    client.send(h11.EndOfMessage())
    return client


def _parse_message(connection: h11.Connection, data: bytes) -> tuple[Any, dict[str, Any]]:
    """Return the message's head, and its headers, body and flaw as keyword arguments."""
    connection.receive_data(data)
    connection.receive_data(b"")
    head = connection.next_event()
    if not isinstance(head, h11.Request | h11.Response | h11.InformationalResponse):
        raise h11.RemoteProtocolError("no message")
    headers = tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in head.headers.raw_items())
    body, flaw = bytearray(), None
    try:
        while isinstance(event := connection.next_event(), h11.Data):
            body += event.data
    except h11.RemoteProtocolError:
        flaw = "incomplete"
    return head, {"headers": headers, "body": bytes(body), "flaw": flaw}
