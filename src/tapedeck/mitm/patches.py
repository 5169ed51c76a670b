"""Patches for three cases in which mitmproxy 12 would fail a client, and no hook or option can help.

Each replaces a piece of mitmproxy's internals, and has a test that fails without it.
"""

from functools import cache
from typing import Any

import h11
from h11._readers import ChunkedReader
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import _events, _http1
from mitmproxy.proxy.layers.tls import TLSLayer

from tapedeck.content.malformed_responses import ResponseRepairer

_original_handle_event = _http1.Http1Client._handle_event
_original_receive_data = TLSLayer.receive_data


@cache
def patch_mitmproxy() -> None:
    for owner, name, replacement in (
        (_http1.Http1Client, "_handle_event", _repair_responses),
        (_http1, "ChunkedReader", _ReaderWithoutTrailers),
        (TLSLayer, "receive_data", _receive_data_or_alert),
    ):
        setattr(owner, name, replacement)


def _repair_responses(self: Any, event: events.Event) -> CommandGenerator[None]:
    """Repair a response before mitmproxy parses it, which is before any hook.

    mitmproxy refuses a repeated length even with `validate_inbound_headers` off, takes `103 Early Hints` for the final
    response, and ends a chunked 304 with a chunk.
    """
    if isinstance(event, _events.RequestHeaders):
        self.repairer = ResponseRepairer(event.request.method)
    elif isinstance(event, events.DataReceived) and hasattr(self, "repairer"):
        event = events.DataReceived(event.connection, self.repairer.feed(event.data))
    return _original_handle_event(self, event)


class _ReaderWithoutTrailers(ChunkedReader):
    """Reads a chunked body and drops its trailers, since mitmproxy raises on those of an HTTP/1 request."""

    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


def _receive_data_or_alert(self: TLSLayer, data: bytes) -> CommandGenerator[None]:
    """Receive TLS data, and clear the shutdown state after a TLS error, so that mitmproxy notices the hang-up.

    Under TLS 1.3 a client certificate is refused after the handshake, and mitmproxy would then ignore the hang-up.
    """
    for command in _original_receive_data(self, data):
        if isinstance(command, commands.Log) and command.message.startswith("TLS Error"):
            self.tls.set_shutdown(0)
        yield command
