"""Convert mitmproxy's flows to exchanges, and copy the bodies that it streams."""

import re
import time
from collections.abc import Callable

from mitmproxy import connection, http
from mitmproxy.net.http.url import hostport
from mitmproxy.proxy.mode_specs import ReverseMode

from tapedeck.model.exchange import Exchange, Flaw, Headers, Request, Response
from tapedeck.model.limits import BODY_BYTES, STREAM_BYTES

type HeaderFields = tuple[tuple[bytes, bytes], ...]

_COMPRESSION = re.compile("gzip|deflate|compress", re.IGNORECASE)


class BodyCopy:
    """A bounded copy of a body. mitmproxy calls it with each chunk, and with an empty one at the end."""

    def __init__(self, message: http.Message, pass_on: Callable[[bytes], list[bytes]] | None = None) -> None:
        self._pass_on = pass_on
        self._is_events = is_event_stream(message)
        self._limit = STREAM_BYTES if self._is_events else BODY_BYTES
        self._data = bytearray()
        self._size = 0

    def __call__(self, chunk: bytes) -> bytes | list[bytes]:
        room = self._limit - len(self._data)
        self._data += chunk[:room]
        self._size += len(chunk)
        if self._pass_on:
            return self._pass_on(chunk)
        return chunk

    def body(self, ended: bool) -> tuple[bytes, Flaw | None]:
        """Return the bytes to record and their flaw, if any. `ended` says whether the message arrived whole."""
        if self._size <= self._limit:
            flaw: Flaw | None = None if ended else "incomplete"
            return bytes(self._data), flaw
        if ended and not self._is_events:
            return b"", "over-limit"
        return bytes(self._data[:STREAM_BYTES]), "incomplete"

    def release(self) -> None:
        """Free the copy and stop copying. Its flow is in a reference cycle, which may be collected much later."""
        self._data = bytearray()
        self._limit = 0


def is_event_stream(message: http.Message) -> bool:
    content_type: str = message.headers.get("content-type", "")
    return content_type.lower().startswith("text/event-stream")


def authority(scheme: str, host: str, port: int) -> str:
    """`host:port` as it stands in a URL, without the scheme's default port."""
    host = host.removeprefix("::ffff:")
    if ":" in host:  # an IPv6 address
        host = f"[{host}]"
    return hostport(scheme, host, port)


def origin(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://{authority(scheme, host, port)}"


def connected_origin(client: connection.Client) -> str:
    """The origin of the proxy, by the address to which this client connected."""
    scheme = "https" if client.tls else "http"
    host, port, *_ = client.sockname
    return origin(scheme, host, port)


def to_exchange(flow: http.HTTPFlow, service: str, via: str, answer_fields: HeaderFields = ()) -> Exchange:
    """Convert a flow that has a response. Its bodies keep their content codings.

    `answer_fields` are the response's headers as the service gave them, if the client gets others.
    """
    response = flow.response
    assert response
    return Exchange(
        origin=service,
        request=_to_request(flow.request),
        response=_to_response(response, answer_fields or response.headers.fields),
        started=float(flow.request.timestamp_start),
        ended=_end_time(response, is_live=flow.live),
        via=via,
    )


def exchange_of_saved_flow(flow: http.HTTPFlow) -> Exchange:
    """Convert a flow that was read from a file."""
    request = flow.request
    if isinstance(flow.client_conn.proxy_mode, ReverseMode):
        host = request.host
        via = connected_origin(flow.client_conn)
    else:
        host = request.pretty_host
        via = ""
    return to_exchange(flow, origin(request.scheme, host, request.port), via)


def _to_request(request: http.Request) -> Request:
    method = request.data.method.decode("latin-1")
    target = request.data.path.decode("latin-1")
    body, flaw = _body(request)
    return Request(method=method, target=target, headers=_to_headers(request.headers.fields), body=body, flaw=flaw)


def _to_response(response: http.Response, fields: HeaderFields) -> Response:
    body, flaw = _body(response)
    return Response(status=response.status_code, headers=_to_headers(fields), body=body, flaw=flaw)


def _to_headers(fields: HeaderFields) -> Headers:
    return tuple([(name.decode("latin-1"), value.decode("latin-1")) for name, value in fields])


def _end_time(response: http.Response, *, is_live: bool) -> float:
    if response.timestamp_end:
        return float(response.timestamp_end)
    if is_live:
        return time.time()
    return float(response.timestamp_start)


def _body(message: http.Message) -> tuple[bytes, Flaw | None]:
    """Return the body and its flaw. mitmproxy keeps no content of a message that it streamed, or that broke off."""
    if _COMPRESSION.search(message.headers.get("transfer-encoding", "")):
        return b"", "withheld"  # it is still compressed, so it could not be sanitized
    if message.raw_content is not None:
        return message.raw_content, None
    has_ended = message.timestamp_end is not None
    if isinstance(message.stream, BodyCopy):
        return message.stream.body(ended=has_ended)
    if message.stream and not has_ended:
        return b"", "incomplete"
    return b"", "unknown"
