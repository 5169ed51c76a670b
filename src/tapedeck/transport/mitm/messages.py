"""Convert mitmproxy's flows to exchanges, and copy the bodies that it streams."""

import re
import time
from collections.abc import Callable
from typing import Any

from mitmproxy import http
from mitmproxy.net.http.url import hostport
from mitmproxy.proxy.mode_specs import ReverseMode

from tapedeck.model.exchange import Exchange, Flaw, Request, Response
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
        self._data += chunk[: self._limit - len(self._data)]
        self._size += len(chunk)
        return self._pass_on(chunk) if self._pass_on else chunk

    def body(self, ended: bool) -> tuple[bytes, Flaw | None]:
        """Return the bytes to record and their flaw, if any. `ended` says whether the message arrived whole."""
        if self._size <= self._limit:
            return bytes(self._data), None if ended else "incomplete"
        if ended and not self._is_events:
            return b"", "over-limit"
        return bytes(self._data[:STREAM_BYTES]), "incomplete"

    def release(self) -> None:
        """Free the copy and stop copying. Its flow is in a reference cycle, which may be collected much later."""
        self._data, self._limit = bytearray(), 0


def is_event_stream(message: http.Message) -> bool:
    return str(message.headers.get("content-type", "")).lower().startswith("text/event-stream")


def authority(scheme: str, host: str, port: int) -> str:
    """`host:port` as it stands in a URL, without the scheme's default port."""
    host = host.removeprefix("::ffff:")
    return hostport(scheme, f"[{host}]" if ":" in host else host, port)


def origin(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://{authority(scheme, host, port)}"


def to_exchange(flow: http.HTTPFlow, service: str, via: str, answer_fields: HeaderFields = ()) -> Exchange:
    """Convert a flow that has a response. Its bodies keep their content codings.

    `answer_fields` are the response's headers as the service gave them, if the client gets others.
    """
    request, response = flow.request, flow.response
    assert response
    method, target = request.data.method.decode("latin-1"), request.data.path.decode("latin-1")
    return Exchange(
        origin=service,
        request=Request(method=method, target=target, **_message_fields(request, request.headers.fields)),
        response=Response(
            status=response.status_code, **_message_fields(response, answer_fields or response.headers.fields)
        ),
        started=float(request.timestamp_start),
        ended=float(response.timestamp_end or (time.time() if flow.live else response.timestamp_start)),
        via=via,
    )


def exchange_of_saved_flow(flow: http.HTTPFlow) -> Exchange:
    """Convert a flow that was read from a file."""
    request, client = flow.request, flow.client_conn
    if not isinstance(client.proxy_mode, ReverseMode):
        return to_exchange(flow, origin(request.scheme, request.pretty_host, request.port), "")
    via = origin("https" if client.tls else "http", *client.sockname[:2])
    return to_exchange(flow, origin(request.scheme, request.host, request.port), via)


def _message_fields(message: http.Message, fields: HeaderFields) -> dict[str, Any]:
    headers = tuple([(name.decode("latin-1"), value.decode("latin-1")) for name, value in fields])
    body, flaw = _body(message)
    return {"headers": headers, "body": body, "flaw": flaw}


def _body(message: http.Message) -> tuple[bytes, Flaw | None]:
    """Return the body and its flaw. mitmproxy keeps no content of a message that it streamed, or that broke off."""
    if _COMPRESSION.search(message.headers.get("transfer-encoding", "")):
        return b"", "withheld"  # it is still compressed, so it could not be sanitized
    if message.raw_content is not None:
        return message.raw_content, None
    if isinstance(message.stream, BodyCopy):
        return message.stream.body(ended=message.timestamp_end is not None)
    return b"", "incomplete" if message.stream and message.timestamp_end is None else "unknown"
