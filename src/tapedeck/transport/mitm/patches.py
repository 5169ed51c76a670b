"""Patches for the cases in which mitmproxy 12 would fail a client, and no hook or option can help.

Each replaces a piece of mitmproxy's internals, and has a test that fails without it.
"""

import asyncio
from collections.abc import Awaitable
from functools import cache
from typing import Any

import h11
from h11._readers import ChunkedReader
from mitmproxy import connection
from mitmproxy.net.http.http1 import expected_http_body_size
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import DropStream, HttpStream, SendHttp, _events, _http1
from mitmproxy.proxy.layers.tls import TLSLayer
from mitmproxy.proxy.server import ConnectionHandler

from tapedeck.content.malformed_responses import ResponseRepairer
from tapedeck.sockets import read_on_after_reset

_READ_UNTIL_CLOSE = -1
"""The size that mitmproxy expects of a body that only the close of the connection ends."""

_original_handle_event = _http1.Http1Client._handle_event
_original_receive_data = TLSLayer.receive_data
_original_server_event = ConnectionHandler.server_event
_original_send_response = HttpStream.send_response


@cache
def patch_mitmproxy() -> None:
    for owner, name, replacement in (
        (_http1.Http1Client, "_handle_event", _repair_responses),
        (_http1, "ChunkedReader", _ReaderWithoutTrailers),
        (TLSLayer, "receive_data", _receive_data_or_alert),
        (ConnectionHandler, "server_event", _read_early_answers),
        (HttpStream, "send_response", _end_early_answers),
    ):
        setattr(owner, name, replacement)


def _repair_responses(self: Any, event: events.Event) -> CommandGenerator[None]:
    """Repair a response before mitmproxy parses it, which is before any hook.

    mitmproxy refuses a repeated length even with `validate_inbound_headers` off, takes `103 Early Hints` for the final
    response, and ends a chunked 304 with a chunk. If the service hangs up after an early answer, mitmproxy would hang
    up on the client, which may read nothing until it has sent all.
    """
    if isinstance(event, events.ConnectionEvent) and self.response_done and not self.request_done:
        return _close(event.connection)
    if isinstance(event, _events.RequestHeaders):
        self.repairer = ResponseRepairer(event.request.method)
    elif isinstance(event, events.DataReceived) and hasattr(self, "repairer"):
        event = events.DataReceived(event.connection, self.repairer.feed(event.data))
    return _original_handle_event(self, event)


def _close(peer: connection.Connection) -> CommandGenerator[None]:
    yield commands.CloseConnection(peer)


def _read_early_answers(self: ConnectionHandler, event: events.Event) -> Awaitable[None]:
    """Handle an event. On a new connection to the service, see that a failed write loses no answer that has come."""
    if isinstance(event, events.OpenConnectionCompleted) and event.reply is None:  # a reply would be an error
        writer = self.transports[event.command.connection].writer
        if isinstance(writer, asyncio.StreamWriter):
            read_on_after_reset(writer.transport)
    return _original_server_event(self, event)


def _end_early_answers(self: Any, already_streamed: bool = False) -> CommandGenerator[None]:
    """Send a response, and its end at once. mitmproxy would wait for the end of an upload that the client gives up."""
    yield from _original_send_response(self, already_streamed)
    if self.client_state != self.state_stream_request_body:
        return
    client = self.context.client
    request = self.flow.request
    self.flow_done = lambda: iter([DropStream(self.stream_id)])
    yield SendHttp(_events.ResponseEndOfMessage(self.stream_id), client)
    if not request.is_http2 and expected_http_body_size(request, self.flow.response) == _READ_UNTIL_CLOSE:
        yield commands.CloseTcpConnection(client, half_close=True)


class _ReaderWithoutTrailers(ChunkedReader):
    """Reads a chunked body and drops its trailers, since mitmproxy raises on those of an HTTP/1 request."""

    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        if isinstance(event, h11.EndOfMessage):
            return h11.EndOfMessage()  # a new one has no trailers
        return event


def _receive_data_or_alert(self: TLSLayer, data: bytes) -> CommandGenerator[None]:
    """Receive TLS data, and clear the shutdown state after a TLS error, so that mitmproxy notices the hang-up.

    Under TLS 1.3 a client certificate is refused after the handshake, and mitmproxy would then ignore the hang-up.
    """
    for command in _original_receive_data(self, data):
        if isinstance(command, commands.Log) and command.message.startswith("TLS Error"):
            self.tls.set_shutdown(0)
        yield command
