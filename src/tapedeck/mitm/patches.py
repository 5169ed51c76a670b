"""Patches for three cases in which mitmproxy 12 would leave a client waiting for ever, and no hook can help.

Each replaces a piece of mitmproxy's internals, and has a test that fails without it.
"""

import re
from functools import cache
from typing import Any

import h11
from h11._readers import ChunkedReader
from mitmproxy.proxy import commands
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import _http1
from mitmproxy.proxy.layers.tls import TLSLayer

_INTERIM = re.compile(rb"HTTP/1\.[01] 1(?!01)\d\d")

_original_read_headers = _http1.Http1Client.read_headers
_original_receive_data = TLSLayer.receive_data


@cache
def patch_mitmproxy() -> None:
    for owner, name, replacement in (
        (_http1.Http1Client, "read_headers", _read_final_headers),
        (_http1, "ChunkedReader", _ReaderWithoutTrailers),
        (TLSLayer, "receive_data", _receive_data_or_alert),
    ):
        setattr(owner, name, replacement)


def _read_final_headers(self: _http1.Http1Client, event: Any) -> CommandGenerator[None]:
    """Skip interim responses such as `103 Early Hints`, which mitmproxy mistakes for the final one."""
    while _INTERIM.match(self.buf._data) and self.buf.maybe_extract_lines():
        pass
    return _original_read_headers(self, event)


class _ReaderWithoutTrailers(ChunkedReader):
    """mitmproxy raises on the trailers of an HTTP/1 body."""

    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


def _receive_data_or_alert(self: TLSLayer, data: bytes) -> CommandGenerator[None]:
    """Under TLS 1.3 a client certificate is refused after the handshake, and mitmproxy then ignores the hang-up."""
    for command in _original_receive_data(self, data):
        if isinstance(command, commands.Log) and command.message.startswith("TLS Error"):
            self.tls.set_shutdown(0)
        yield command
