"""GoReplay files: raw HTTP/1 messages between separators, each after a line of its kind, id and times."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import h11
from msgspec.structs import replace

from tapedeck.content.compression import decompress_message
from tapedeck.errors import FileError
from tapedeck.importers.normalize import split_url
from tapedeck.model.exchange import Exchange, Request, Response
from tapedeck.model.import_entry import NO_RESPONSE, ImportEntry, SkippedEntry
from tapedeck.model.limits import ENTRY_BYTES

GOREPLAY_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*([123]) (\S+) (\d{1,20})(?: (-?\d{1,20}))?[^\r\n]*(\r?)\n")

_SEPARATOR = "🐵🙈🙉".encode()
_INTERIM = re.compile(rb"(?:HTTP/1\.[01] 1(?!01)\d\d[^\n]*\n(?:[^\r\n][^\n]*\n)*+\r?\n)*+")
_REQUEST, _RESPONSE = b"1", b"2"
_WAITING_BYTES = ENTRY_BYTES // 2
"""When this much waits for its other half, the oldest is given up."""


class _Payload(NamedTuple):
    kind: bytes
    id: bytes
    time: float
    duration: float
    data: bytes


class _Pairs:
    """Pairs requests and responses by id, in whichever order they come."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[bytes, _Payload] = OrderedDict()
        self._size = 0

    def add(self, payload: _Payload) -> Iterator[ImportEntry]:
        if other := self._waiting.pop(payload.id, None):
            self._size -= len(other.data)
            if other.kind != payload.kind:
                yield _exchange(*sorted((payload, other)))
                return
            yield _alone(other)
        self._waiting[payload.id] = payload
        self._size += len(payload.data)
        yield from self.give_up(_WAITING_BYTES)

    def give_up(self, keep: int = -1) -> Iterator[ImportEntry]:
        while self._waiting and self._size > keep:
            _, oldest = self._waiting.popitem(last=False)
            self._size -= len(oldest.data)
            yield _alone(oldest)


def read_goreplay(file: BinaryIO) -> Iterator[ImportEntry]:
    pairs = _Pairs()
    for payload in map(_payload, filter(bytes.strip, _records(file))):
        if isinstance(payload, SkippedEntry):
            yield payload
        elif payload.data:  # an interim response alone leaves nothing
            yield from pairs.add(payload)
    yield from pairs.give_up()


def _records(file: BinaryIO) -> Iterator[bytes]:
    record = bytearray()
    for line in file:
        if line.startswith(_SEPARATOR) and line.rstrip() == _SEPARATOR:
            yield bytes(record[:-1])
            record.clear()
        else:
            record += line
    yield bytes(record)


def _payload(record: bytes) -> _Payload | SkippedEntry:
    start = GOREPLAY_HEADER.match(record)
    if not start:
        return SkippedEntry("no GoReplay header line")
    kind, id, time, duration, carriage_return = start.groups()
    if carriage_return:
        raise FileError("its line ends were changed to CRLF, which alters bodies", "copy it again as a binary file")
    if kind not in (_REQUEST, _RESPONSE):
        return SkippedEntry("a response to GoReplay's own replay")
    data = _INTERIM.sub(b"", record[start.end() :], count=1)
    return _Payload(kind, id, int(time) / 1e9, max(int(duration or 0), 0) / 1e9, data)


def _alone(payload: _Payload) -> SkippedEntry:
    return NO_RESPONSE if payload.kind == _REQUEST else SkippedEntry("a response without its request")


def _exchange(asked: _Payload, answer: _Payload) -> ImportEntry:
    try:
        head, fields = _parse(h11.Connection(h11.SERVER), asked.data)
        request = Request(method=head.method.decode(), target=head.target.decode(), **fields)
        head, fields = _parse(_client_after(request), answer.data)
    except h11.ProtocolError:
        return SkippedEntry("not valid HTTP/1")
    origin, target = f"http://{request.header('host')}", request.target
    if not target.startswith(("/", "*")):
        origin, target = split_url(target)
    # Early versions give a response its round-trip time in place of a time of day.
    ended = answer.time + answer.duration if answer.time > asked.time / 2 else asked.time + answer.time
    return Exchange(
        origin=origin,
        request=decompress_message(replace(request, target=target)),
        response=decompress_message(Response(status=head.status_code, **fields)),
        started=asked.time,
        ended=ended,
    )


def _client_after(request: Request) -> h11.Connection:
    """How a response is framed depends on what was asked."""
    client = h11.Connection(h11.CLIENT)
    client.send(h11.Request(method=request.method, target="/", headers=[("Host", "any"), ("Upgrade", "any")]))
    client.send(h11.EndOfMessage())
    return client


def _parse(connection: h11.Connection, data: bytes) -> tuple[Any, dict[str, Any]]:
    """A message's head, and its headers, body and flaw."""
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
