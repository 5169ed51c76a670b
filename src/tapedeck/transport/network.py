"""An httpx transport with one connection at a time, reused between requests as long as that is safe.

A server may close an idle connection at any moment, and a request sent at that moment is lost. So a request that may
write uses a new connection. Any other is sent again only if the connection was reset, which in TCP means that the
server never read it. If the server reads a request and then closes the connection, the request is not sent again.
"""

import asyncio
import os
import select
import socket
import ssl
import time
from functools import partial

import httpcore
import httpx

from tapedeck.transport.http1 import Http1Connection
from tapedeck.transport.http2 import Http2Connection

NETWORK_ERRORS = (httpx.TransportError, httpcore.NetworkError, httpcore.ProtocolError, httpcore.ConnectionNotAvailable)

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_IDLE_SECONDS = 0.5  # less than any server's own limit
_RESET_SECONDS = 0.1  # how long a reset may trail the close


class NetworkConnection(httpx.AsyncBaseTransport):
    def __init__(self, target: str, tls: ssl.SSLContext, *, http2: bool) -> None:
        connection_class = Http2Connection if http2 else Http1Connection
        self._connect = partial(connection_class, httpx.URL(target), tls)
        self._connection: Http1Connection | Http2Connection = self._connect()
        self._http2 = http2
        self._last_used = 0.0

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = None
        if request.method in _SAFE_METHODS:
            response = await self._send_on_idle_connection(request)
        if response is None:
            response = await self._send_on_new_connection(request)
        self._last_used = time.monotonic()
        return response

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _send_on_new_connection(self, request: httpx.Request) -> httpx.Response:
        await self.aclose()
        self._connection = self._connect()
        return await self._connection.send(request)

    async def _send_on_idle_connection(self, request: httpx.Request) -> httpx.Response | None:
        """Send on the kept connection. Return None if it is stale or was reset: the server never read the request."""
        kept = self._connection.socket
        if kept is None or not self._connection.is_available() or self._is_stale(kept):
            return None
        duplicate = os.dup(kept.fileno())  # the socket itself is closed before a failure is reported
        try:
            return await self._connection.send(request)
        except NETWORK_ERRORS as error:
            if isinstance(error, httpcore.ConnectionNotAvailable) or await _was_reset(duplicate, error):
                return None
            raise
        finally:
            os.close(duplicate)

    def _is_stale(self, kept: socket.socket) -> bool:
        """Whether the connection idled too long, or became readable, which in HTTP/1.1 means that it is closing."""
        is_closed = kept.fileno() < 0
        idle_seconds = time.monotonic() - self._last_used
        if is_closed or idle_seconds > _IDLE_SECONDS:
            return True
        if self._http2:
            return False
        poller = select.poll()
        poller.register(kept, select.POLLIN)
        return bool(poller.poll(0))


async def _was_reset(descriptor: int, error: Exception) -> bool:
    if isinstance(root_cause(error), ConnectionResetError | BrokenPipeError):
        return True
    await asyncio.sleep(_RESET_SECONDS)
    with socket.socket(fileno=os.dup(descriptor)) as closed:
        return bool(closed.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))


def root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error
