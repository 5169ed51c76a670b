"""Keep the answer of a server that refuses an upload and hangs up without reading it (RFC 9112, 9.5).

asyncio closes a socket at the first failed write, and drops what has arrived on it and is not yet read.
"""

import asyncio
import socket
from collections.abc import Iterable
from typing import Any


def read_on_after_reset(transport: asyncio.BaseTransport) -> None:
    """From now on, a reset discards what is written to this asyncio transport, and ends its input as a close would."""
    transport.get_extra_info("socket")._sock.__class__ = _SocketThatIgnoresReset


class _SocketThatIgnoresReset(socket.socket):
    __slots__ = ()

    def send(self, data: Any, *flags: Any) -> int:
        try:
            return super().send(data, *flags)
        except ConnectionError:
            return len(data)

    def sendmsg(self, buffers: Iterable[Any], *options: Any) -> int:
        buffers = list(buffers)
        try:
            return super().sendmsg(buffers, *options)
        except ConnectionError:
            return sum(map(len, buffers))

    def recv(self, size: int, *flags: Any) -> bytes:
        try:
            return super().recv(size, *flags)
        except ConnectionError:
            return b""
