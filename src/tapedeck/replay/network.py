"""One socket to the target at a time, kept between requests as long as that is safe.

A server may close a kept connection at any moment, and a request that crosses with the close is lost. So a request that
may write goes on a new connection. Any other is sent again only if the connection was reset, which is how TCP says that
the server never read it. A server that reads a request and hangs up has given its answer, and is not asked again.
"""

import asyncio
import socket
import ssl
from typing import Any

import httpx

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_IDLE_SECONDS = 0.5  # less than any server's own limit
_RESET_SECONDS = 0.1  # how long a reset may trail the close


class Network(httpx.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext, *, http2: bool) -> None:
        limits = httpx.Limits(max_connections=1, keepalive_expiry=_IDLE_SECONDS)
        self._transport = httpx.AsyncHTTPTransport(verify=tls, limits=limits, http1=not http2, http2=http2)
        self._stream: Any = None
        self._kept: socket.socket | None = None
        """A second handle on the kept socket, since httpx closes its own before it tells of a failure."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.method not in _SAFE_METHODS:
            await self.aclose()
        try:
            response = await self._transport.handle_async_request(request)
        except httpx.TransportError as error:
            if not await self._was_reset(error):
                raise
            await self.aclose()
            response = await self._transport.handle_async_request(request)
        if (stream := response.extensions["network_stream"]) is not self._stream:
            self._forget()
            self._stream, self._kept = stream, stream.get_extra_info("socket").dup()
        return response

    async def aclose(self) -> None:
        self._forget()
        await self._transport.aclose()

    def _forget(self) -> None:
        if self._kept:
            self._kept.close()
        self._stream = self._kept = None

    async def _was_reset(self, error: httpx.TransportError) -> bool:
        if not self._kept or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            return False
        if isinstance(root_cause(error), ConnectionResetError | BrokenPipeError):
            return True
        await asyncio.sleep(_RESET_SECONDS)
        return self._kept.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0


def root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error
