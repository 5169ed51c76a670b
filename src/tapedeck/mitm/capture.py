"""The mitmproxy addon that captures exchanges as they pass, and the wrapper that runs it under `mitmdump -s`.

The sink gets an exchange in the same turn of the event loop in which its last byte goes to the client, so a client that
stops the recorder at once still finds it on the tape. Exchanges can end out of order, so each is ranked by when its
response began, which is before any request that could depend on it.
"""

import itertools
import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import ClassVar

from mitmproxy import addonmanager, ctx, http, tcp, tls
from mitmproxy.addons.disable_h2c import DisableH2C
from mitmproxy.net.http.url import hostport
from mitmproxy.proxy import layer, layers, server_hooks
from mitmproxy.proxy.mode_specs import ReverseMode
from msgspec import Struct

from tapedeck.errors import TapedeckError
from tapedeck.mitm.patches import patch_mitmproxy
from tapedeck.model.exchange import Exchange, Flaw, Headers, Request, Response
from tapedeck.model.limits import BODY_BYTES, HELD_BYTES, STREAM_BYTES
from tapedeck.model.recording import Captured, NotCaptured

type CaptureSink = Callable[[Captured | NotCaptured], None]
logger = logging.getLogger(__name__)


class _BodyCopy:
    """A bounded copy of a body. mitmproxy calls it with each chunk, and with an empty one at the end."""

    def __init__(self, message: http.Message) -> None:
        self._is_events = _is_event_stream(message)
        self._limit = STREAM_BYTES if self._is_events else BODY_BYTES
        self._data = bytearray()
        self._size = 0

    def __call__(self, chunk: bytes) -> bytes:
        self._data += chunk[: self._limit - len(self._data)]
        self._size += len(chunk)
        return chunk

    def body(self, ended: bool) -> tuple[bytes, Flaw | None]:
        if self._size > self._limit and not self._is_events:
            return b"", "over-limit"
        return bytes(self._data), None if ended and self._size <= self._limit else "incomplete"


class _OpenExchange(Struct):
    flow: http.HTTPFlow
    via: str
    rank: int = -1


class CaptureAddon:
    OPTIONS: ClassVar[dict[str, object]] = {
        "connection_strategy": "lazy",  # or a service that is down would fire no hook
        "keep_host_header": True,  # the addon rewrites it, after noting the client's name for the proxy
        "websocket": False,  # passed on as bytes, unread
    }
    """The mitmproxy options that this addon needs."""

    def __init__(self, sink: CaptureSink) -> None:
        patch_mitmproxy()
        self._sink = sink
        self._open: dict[str, _OpenExchange] = {}
        self._ranks = itertools.count()

    @property
    def has_pending_exchanges(self) -> bool:
        """Whether any exchange is under way, apart from event streams, which may never end."""
        responses = (opened.flow.response for opened in self._open.values())
        return not all(response and _is_event_stream(response) for response in responses)

    def next_layer(self, data: layer.NextLayer) -> None:
        """Pass cleartext HTTP/2, which gRPC often uses, through unread. mitmproxy parses HTTP/2 only under TLS."""
        first: bytes = data.data_client()  # type: ignore[no-untyped-call]
        mode = data.context.client.proxy_mode
        uses_tls = data.context.client.tls or (isinstance(mode, ReverseMode) and mode.scheme == "https")
        if first.startswith(b"PRI * HTTP/2.0") and not uses_tls:
            data.layer = layers.TCPLayer(data.context, ignore=True)
            self._sink(NotCaptured("cleartext HTTP/2"))

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        """Prefer HTTP/2, which the service may speak: mitmproxy converts it to HTTP/1 better than the reverse."""
        if b"h2" in data.client_hello.alpn_protocols:
            data.context.client.alpn = b"h2"

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        if isinstance(mode := data.client.proxy_mode, ReverseMode):
            data.server.sni = mode.address[0]

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if flow.response or flow.error:  # refused by the proxy itself
            return
        request = flow.request
        DisableH2C().process_flow(flow)  # type: ignore[no-untyped-call]
        via = _rewrite_proxy_origin(flow) if isinstance(flow.client_conn.proxy_mode, ReverseMode) else ""
        if request.headers.get("content-type", "").startswith("application/grpc"):
            request.stream = True
            self._sink(NotCaptured("gRPC"))
            return
        self._open[flow.id] = _OpenExchange(flow, via)
        if "transfer-encoding" in request.headers or (_content_length(request) or 0) > HELD_BYTES:
            request.stream = _BodyCopy(request)

    def request(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if request.is_http2 and request.raw_content:  # an HTTP/1 service needs the length that HTTP/2 may leave out
            request.headers.setdefault("content-length", str(len(request.raw_content)))

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        if flow.id not in self._open:
            flow.response.stream = True
            return
        self._open[flow.id].rank = next(self._ranks)
        length = _content_length(flow.response)
        if length is None or length > HELD_BYTES or _is_event_stream(flow.response):
            flow.response.stream = _BodyCopy(flow.response)

    def response(self, flow: http.HTTPFlow) -> None:
        self._finish_exchange(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        self._finish_exchange(flow)

    def tcp_message(self, flow: tcp.TCPFlow) -> None:
        flow.messages.clear()  # mitmproxy would keep all that an upgraded connection ever carried

    def done(self) -> None:
        for opened in list(self._open.values()):
            self._finish_exchange(opened.flow)

    def _finish_exchange(self, flow: http.HTTPFlow) -> None:
        if (opened := self._open.pop(flow.id, None)) is None:
            return
        if opened.rank < 0 or flow.response is None:
            self._sink(NotCaptured("unanswered", flow.error.msg if flow.error else "", _origin(flow.request)))
        elif flow.response.status_code == 101:
            self._sink(NotCaptured("WebSocket"))
        else:
            exchange = _to_exchange(flow.request, flow.response, opened.via)
            self._sink(Captured(exchange, flow.client_conn.peername[0], opened.rank))


def _is_event_stream(message: http.Message) -> bool:
    return str(message.headers.get("content-type", "")).lower().startswith("text/event-stream")


def _content_length(message: http.Message) -> int | None:
    length = message.headers.get("content-length", "")
    return int(length) if length.isdecimal() else None


def _origin(request: http.Request) -> str:
    return f"{request.scheme}://{_authority(request.scheme, request.host, request.port)}"


def _authority(scheme: str, host: str, port: int) -> str:
    return hostport(scheme, f"[{host}]" if ":" in host else host, port)


def _rewrite_proxy_origin(flow: http.HTTPFlow) -> str:
    """Replace the proxy's origin in the request with the service's, and return the origin that the client used.

    A service compares `Origin` and `Referer` with `Host` to stop cross-site requests, so the three change together.
    """
    request, client = flow.request, flow.client_conn
    scheme = "https" if client.tls else "http"
    via = f"{scheme}://{request.host_header or _authority(scheme, *client.sockname[:2])}"
    request.host_header = _authority(request.scheme, request.host, request.port)
    for name in ("origin", "referer"):
        value = request.headers.get(name, "")
        if value == via or value.startswith((f"{via}/", f"{via}?")):
            request.headers[name] = _origin(request) + value.removeprefix(via)
    return via


def _to_exchange(request: http.Request, response: http.Response, via: str) -> Exchange:
    sent, sent_flaw = _body(request)
    received, received_flaw = _body(response)
    method, target = request.data.method.decode("latin-1"), request.data.path.decode("latin-1")
    return Exchange(
        origin=_origin(request),
        request=Request(method=method, target=target, headers=_headers(request), body=sent, flaw=sent_flaw),
        response=Response(status=response.status_code, headers=_headers(response), body=received, flaw=received_flaw),
        started=request.timestamp_start,
        ended=response.timestamp_end or time.time(),
        via=via,
    )


def _headers(message: http.Message) -> Headers:
    return tuple([(name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.fields])


def _body(message: http.Message) -> tuple[bytes, Flaw | None]:
    ended = message.timestamp_end is not None
    if isinstance(message.stream, _BodyCopy):
        return message.stream.body(ended)
    return message.raw_content or b"", None if ended else "incomplete"


class MitmdumpScript:
    """Runs CaptureAddon under mitmdump. `recording(tape, force, append)` yields a sink, and seals the tape on exit."""

    def __init__(self, recording: Callable[[Path, bool, bool], AbstractContextManager[CaptureSink]]) -> None:
        self._recording = recording
        self._stack = ExitStack()
        self._sink: CaptureSink | None = None
        self._capture = CaptureAddon(self._forward)
        self.addons = [self._capture]

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("tape", str, "traffic.tape", "The tape to write.")
        loader.add_option("tape_force", bool, False, "Replace the tape if it exists.")
        loader.add_option("tape_append", bool, False, "Add to the tape if it exists.")

    def running(self) -> None:
        ctx.options.update(**CaptureAddon.OPTIONS)  # type: ignore[no-untyped-call]
        try:
            recording = self._recording(Path(ctx.options.tape), ctx.options.tape_force, ctx.options.tape_append)
            self._sink = self._stack.enter_context(recording)
        except TapedeckError as error:
            self._fail(error)

    def done(self) -> None:
        self._capture.done()
        self._sink = None
        try:
            self._stack.close()
        except TapedeckError as error:
            self._fail(error)

    def _forward(self, event: Captured | NotCaptured) -> None:
        try:
            if self._sink:
                self._sink(event)
        except TapedeckError as error:
            self._fail(error)

    def _fail(self, error: TapedeckError) -> None:
        """Shut down. Given an exception, mitmproxy would log it and carry on without recording."""
        self._sink = None
        logger.error("%s%s", error.message, f"\nhint: {error.hint}" if error.hint else "")
        ctx.master.shutdown()  # type: ignore[no-untyped-call]
