"""The mitmproxy addon that captures exchanges as they pass, and the wrapper that runs it under `mitmdump -s`.

The sink gets an exchange in the same turn of the event loop in which its last byte goes to the client, so a client that
stops the recorder at once still finds it on the tape. Exchanges can end out of order, so each is ranked by when its
response began, which is before any request that could depend on it.

WebSockets, gRPC and HTTP/2 without TLS pass through, and are counted as not recorded. Interim responses and HTTP/1
trailers are dropped. An HTTP/2 upload of no declared length is passed on once it is whole. A body that is compressed by
`Transfer-Encoding` is marked `withheld`. A request that the service does not answer gets a 502. A stream that is still
open is cut after its last whole record, and replay reads as many records.
"""

import itertools
import logging
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

from mitmproxy import addonmanager, ctx, http, tcp, tls
from mitmproxy.addons.disable_h2c import DisableH2C
from mitmproxy.proxy import layer, layers, server_hooks
from mitmproxy.proxy.mode_specs import ReverseMode
from msgspec import Struct

from tapedeck.errors import TapedeckError
from tapedeck.model.capture_events import Captured, NotCaptured
from tapedeck.model.limits import BODY_BYTES, HELD_BYTES
from tapedeck.transport.mitm.messages import (
    BodyCopy,
    HeaderFields,
    exchange_of_saved_flow,
    is_event_stream,
    origin,
    to_exchange,
)
from tapedeck.transport.mitm.patches import patch_mitmproxy
from tapedeck.transport.mitm.translation import Change, StreamChange, Translator, change_held_body

type CaptureSink = Callable[[Captured | NotCaptured], None]
logger = logging.getLogger(__name__)
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-f]*:[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?", re.ASCII | re.IGNORECASE)


class _OpenExchange(Struct):
    flow: http.HTTPFlow
    via: str = ""
    translator: Translator | None = None
    rank: int = -1
    answer_fields: HeaderFields = ()
    """The headers of the response, as the service gave them."""

    def change_for_body(self, message: http.Message) -> Change | None:
        return self.translator.change_for_body(message) if self.translator else None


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
        self._translator = lru_cache(maxsize=64)(Translator)

    @property
    def has_pending_exchanges(self) -> bool:
        """Whether any exchange is under way, apart from event streams, which may never end."""
        responses = (opened.flow.response for opened in self._open.values())
        return not all(response and is_event_stream(response) for response in responses)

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
        if not flow.live:  # read from a file, and so already whole
            self._capture_stored(flow)
            return
        if flow.response or flow.error:  # refused by the proxy itself
            return
        request = flow.request
        DisableH2C().process_flow(flow)  # type: ignore[no-untyped-call]
        opened = _OpenExchange(flow)
        if isinstance(flow.client_conn.proxy_mode, ReverseMode):
            opened.via = _recorder_origin(flow)
            opened.translator = self._translator(opened.via, _origin(request))
            opened.translator.translate_request_head(request)
        if _is_grpc(request):
            request.stream = True
            self._sink(NotCaptured("gRPC"))
            return
        self._open[flow.id] = opened
        if request.stream or "transfer-encoding" in request.headers or (_content_length(request) or 0) > HELD_BYTES:
            _stream_unless_changed(request, opened.change_for_body(request))

    def request(self, flow: http.HTTPFlow) -> None:
        request, opened = flow.request, self._open.get(flow.id)
        if not flow.live or not request.raw_content:
            return
        if request.is_http2:  # HTTP/1 needs the length that HTTP/2 may omit
            request.headers.setdefault("content-length", str(len(request.raw_content)))
        if opened and (change := opened.change_for_body(request)):
            change_held_body(request, change)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        response, opened = flow.response, self._open.get(flow.id)
        assert response
        if opened is None:
            response.stream = True
            return
        opened.rank, opened.answer_fields = next(self._ranks), response.headers.fields
        if opened.translator:
            opened.translator.translate_response_head(response, flow.request)
        length = _content_length(response)
        if response.stream or length is None or length > HELD_BYTES or is_event_stream(response):
            _stream_unless_changed(response, opened.change_for_body(response))

    def response(self, flow: http.HTTPFlow) -> None:
        response, opened = flow.response, self._open.get(flow.id)
        self._finish_exchange(flow)
        if opened and response and response.raw_content and (change := opened.change_for_body(response)):
            change_held_body(response, change)

    def error(self, flow: http.HTTPFlow) -> None:
        self._finish_exchange(flow)

    def tcp_message(self, flow: tcp.TCPFlow) -> None:
        if flow.live:
            flow.messages.clear()  # mitmproxy would keep all that an upgraded connection ever carried

    def done(self) -> None:
        for opened in list(self._open.values()):
            self._finish_exchange(opened.flow)

    def _finish_exchange(self, flow: http.HTTPFlow) -> None:
        if (opened := self._open.pop(flow.id, None)) is None:
            return
        event = _not_captured(flow, answered=opened.rank >= 0) or _captured(opened)
        for message in (flow.request, flow.response):
            if message and isinstance(message.stream, BodyCopy):
                message.stream.release()
        self._sink(event)

    def _capture_stored(self, flow: http.HTTPFlow) -> None:
        skipped = NotCaptured("gRPC") if _is_grpc(flow.request) else _not_captured(flow, answered=True)
        self._sink(skipped or Captured(exchange_of_saved_flow(flow), flow.client_conn.peername[0], next(self._ranks)))


def _not_captured(flow: http.HTTPFlow, *, answered: bool) -> NotCaptured | None:
    if not answered or flow.response is None:
        return NotCaptured("unanswered", flow.error.msg if flow.error else "", _origin(flow.request))
    return NotCaptured("WebSocket") if flow.response.status_code == 101 else None


def _captured(opened: _OpenExchange) -> Captured:
    flow = opened.flow
    exchange = to_exchange(flow, _origin(flow.request), opened.via, opened.answer_fields)
    return Captured(exchange, flow.client_conn.peername[0], opened.rank)


def _stream_unless_changed(message: http.Message, change: Change | None) -> None:
    """Stream the body and copy it. But hold one that may change if its head states a length, which changes with it."""
    if callable(message.stream):  # another addon's function stays, and the body is then marked as unknown
        return
    length = _content_length(message)
    if change and length is None and "content-encoding" not in message.headers:
        message.stream = BodyCopy(message, StreamChange(change))
    elif not change or length is None or length > BODY_BYTES or message.stream:
        message.stream = BodyCopy(message)


def _is_grpc(request: http.Request) -> bool:
    return str(request.headers.get("content-type", "")).startswith("application/grpc")


def _content_length(message: http.Message) -> int | None:
    length = message.headers.get("content-length", "")
    return int(length) if length.isdecimal() else None


def _origin(request: http.Request) -> str:
    return origin(request.scheme, request.host, request.port)


def _recorder_origin(flow: http.HTTPFlow) -> str:
    """The origin by which the client knows the recorder. If `Host` does not say, it is where the client connected."""
    client, host = flow.client_conn, flow.request.host_header or ""
    scheme = "https" if client.tls else "http"
    named = _HOST.fullmatch(host)
    if named and int(named["port"] or 0) < 2**16:
        return f"{scheme}://{host}"
    return origin(scheme, *client.sockname[:2])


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
