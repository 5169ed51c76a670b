"""An httpx transport with one socket at a time, kept between requests as long as that is safe.

A server may close a kept connection at any moment, and a request that crosses with the close is lost. So a request that
may write goes on a new connection. Any other is sent again only if the connection was reset, which is how TCP says that
the server never read it. A server that reads a request and hangs up has given its answer, and is not asked again.

It stands on httpcore's connection, as httpx's own transport does, but without the pool, which costs a quarter more CPU.
"""

import asyncio
import select
import socket
import ssl
import time
from collections.abc import AsyncIterator
from functools import partial

import httpcore
import httpx

FAULTS = (httpx.TransportError, httpcore.NetworkError, httpcore.ProtocolError, httpcore.ConnectionNotAvailable)

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_IDLE_SECONDS = 0.5  # less than any server's own limit
_RESET_SECONDS = 0.1  # how long a reset may trail the close


class NetworkConnection(httpx.AsyncBaseTransport):
    def __init__(self, target: str, tls: ssl.SSLContext, *, http2: bool) -> None:
        self._url = httpcore.URL(target)
        self._connect = partial(httpcore.AsyncHTTPConnection, self._url.origin, tls, http1=not http2, http2=http2)
        self._connection, self._http2, self._used = self._connect(), http2, 0.0
        self._kept: socket.socket | None = None
        """A second handle on the kept socket, since httpcore closes its own before it tells of a failure."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        asked = httpcore.Request(
            request.method,
            self._url,
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        answer = await self._on_kept(asked) if self._kept and request.method in _SAFE_METHODS else None
        answer = answer or await self._on_new(asked)
        self._used = time.monotonic()
        return httpx.Response(answer.status, headers=answer.headers, stream=_Body(answer))

    async def aclose(self) -> None:
        if self._kept:
            self._kept.close()
        self._kept = None
        await self._connection.aclose()

    async def _on_new(self, request: httpcore.Request) -> httpcore.Response:
        await self.aclose()
        self._connection = self._connect()
        answer = await self._connection.handle_async_request(request)
        self._kept = answer.extensions["network_stream"].get_extra_info("socket").dup()
        return answer

    async def _on_kept(self, request: httpcore.Request) -> httpcore.Response | None:
        """None if the connection had ended, so that the server has not seen the request."""
        if not self._connection.is_available() or self._is_stale():
            return None
        try:
            return await self._connection.handle_async_request(request)
        except FAULTS as error:
            if isinstance(error, httpcore.ConnectionNotAvailable) or await self._was_reset(error):
                return None
            raise

    def _is_stale(self) -> bool:
        """In HTTP/1.1, anything that comes between two exchanges is the server's goodbye."""
        assert self._kept
        watch = select.poll()
        watch.register(self._kept, select.POLLIN)
        return time.monotonic() - self._used > _IDLE_SECONDS or (not self._http2 and bool(watch.poll(0)))

    async def _was_reset(self, error: Exception) -> bool:
        if isinstance(root_cause(error), ConnectionResetError | BrokenPipeError):
            return True
        await asyncio.sleep(_RESET_SECONDS)
        return bool(self._kept and self._kept.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))


class _Body(httpx.AsyncByteStream):
    def __init__(self, answer: httpcore.Response) -> None:
        self._answer = answer

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._answer.aiter_stream()

    async def aclose(self) -> None:
        await self._answer.aclose()


def root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error
