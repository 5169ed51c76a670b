"""Read GoReplay files: raw HTTP/1 messages between separators, each after a line with its kind, id and times."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import h11
from msgspec.structs import replace

from tapedeck.capture.importers.normalize import split_url
from tapedeck.content.compression import decompress_message
from tapedeck.errors import FileError
from tapedeck.model.capture_events import NO_RESPONSE, ImportEntry, SkippedEntry
from tapedeck.model.exchange import NOT_CAPTURED, Exchange, Flaw, Headers, Request, Response
from tapedeck.model.limits import ENTRY_BYTES

GOREPLAY_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*([123]) (\S+) (\d{1,20})(?: (-?\d{1,20}))?[^\r\n]*(\r?)\n")

_SEPARATOR = "🐵🙈🙉".encode()
_INTERIM_RESPONSES = re.compile(rb"(?:HTTP/1\.[01] 1(?!01)\d\d[^\n]*\n(?:[^\r\n][^\n]*\n)*+\r?\n)*+")
_REQUEST = b"1"
_RESPONSE = b"2"
_NANOSECONDS_A_SECOND = 1e9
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
    unpaired_bytes = 0
    has_responses = False
    for payload in _read_payloads(file):
        if isinstance(payload, SkippedEntry):
            yield payload
            continue
        if payload.kind == _RESPONSE:
            has_responses = True
        if other := unpaired.pop(payload.id, None):
            unpaired_bytes -= len(other.data)
            if other.kind != payload.kind:
                yield _paired(payload, other)
                continue
            yield _unpaired(other, has_responses)
        unpaired[payload.id] = payload
        unpaired_bytes += len(payload.data)
        while unpaired_bytes > _MAX_UNPAIRED_BYTES:
            _, oldest = unpaired.popitem(last=False)
            unpaired_bytes -= len(oldest.data)
            yield _unpaired(oldest, has_responses)
    for payload in unpaired.values():
        yield _unpaired(payload, has_responses)


def _read_payloads(file: BinaryIO) -> Iterator[_Payload | SkippedEntry]:
    for record in _split_records(file):
        if not record.strip():
            continue
        payload = _parse_payload(record)
        if isinstance(payload, _Payload) and not payload.data:  # it held only an interim response
            continue
        yield payload


def _split_records(file: BinaryIO) -> Iterator[bytes]:
    record = bytearray()
    for line in file:
        if line.startswith(_SEPARATOR) and line.rstrip() == _SEPARATOR:
            yield bytes(record[:-1])  # the last line break belongs to the separator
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
    seconds = int(time) / _NANOSECONDS_A_SECOND
    duration_seconds = max(int(duration or 0), 0) / _NANOSECONDS_A_SECOND
    return _Payload(kind, id, seconds, duration_seconds, data)


def _paired(one: _Payload, other: _Payload) -> ImportEntry:
    if one.kind == _REQUEST:
        return _to_exchange(sent=one, received=other)
    return _to_exchange(sent=other, received=one)


def _unpaired(payload: _Payload, has_responses: bool) -> ImportEntry:
    if not has_responses:
        return _to_exchange(payload, None)
    if payload.kind == _REQUEST:
        return NO_RESPONSE
    return SkippedEntry("a response without its request")


def _to_exchange(sent: _Payload, received: _Payload | None) -> ImportEntry:
    try:
        request = _parse_request(sent.data)
        response = _parse_response(received.data, request) if received else NOT_CAPTURED
    except h11.ProtocolError:
        return SkippedEntry("not valid HTTP/1")
    if request.target.startswith(("/", "*")):
        origin = f"http://{request.header('host')}"
    else:
        origin, target = split_url(request.target)
        request = replace(request, target=target)
    return Exchange(
        origin=origin,
        request=decompress_message(request),
        response=response,
        started=sent.time,
        ended=_end_time(sent, received),
    )


def _end_time(sent: _Payload, received: _Payload | None) -> float:
    """When the exchange ended. Early versions give a response its round-trip time in place of a time of day."""
    if not received:
        return sent.time
    is_time_of_day = received.time > sent.time / 2  # a round trip is far shorter than the time since 1970
    if is_time_of_day:
        return received.time + received.duration
    return sent.time + received.time


def _parse_request(data: bytes) -> Request:
    server = h11.Connection(h11.SERVER)
    head = _first_event(server, data)
    if not isinstance(head, h11.Request):
        raise h11.RemoteProtocolError("no request")
    body, flaw = _read_body(server)
    return Request(
        method=head.method.decode(), target=head.target.decode(), headers=_headers_of(head), body=body, flaw=flaw
    )


def _parse_response(data: bytes, request: Request) -> Response:
    client = _client_that_sent(request)
    head = _first_event(client, data)
    if not isinstance(head, h11.Response | h11.InformationalResponse):
        raise h11.RemoteProtocolError("no response")
    body, flaw = _read_body(client)
    return decompress_message(Response(status=head.status_code, headers=_headers_of(head), body=body, flaw=flaw))


def _client_that_sent(request: Request) -> h11.Connection:
    """Return a parser for the response to this request, whose method decides how the response is framed."""
    client = h11.Connection(h11.CLIENT)
    client.send(h11.Request(method=request.method, target="/", headers=[("Host", "any"), ("Upgrade", "any")]))
    client.send(h11.EndOfMessage())
    return client


def _first_event(connection: h11.Connection, data: bytes) -> object:
    """Give the parser a whole message, and return what it finds at the start."""
    connection.receive_data(data)
    connection.receive_data(b"")  # nothing more will come
    return connection.next_event()


def _headers_of(head: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    return tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in head.headers.raw_items())


def _read_body(connection: h11.Connection) -> tuple[bytes, Flaw | None]:
    body = bytearray()
    while True:
        try:
            event = connection.next_event()
        except h11.RemoteProtocolError:
            return bytes(body), "incomplete"
        if not isinstance(event, h11.Data):
            return bytes(body), None
        body += event.data
