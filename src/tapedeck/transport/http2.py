"""One HTTP/2 connection. It uses httpcore's connection, as httpx's own transport does, but not its pool."""

import socket
import ssl
from collections.abc import AsyncIterator

import httpcore
import httpx


class Http2Connection:
    socket: "socket.socket | None" = None
    """The connection's socket, once the first response has come."""

    def __init__(self, url: httpx.URL, tls: ssl.SSLContext) -> None:
        self._url = httpcore.URL(str(url))
        self._connection = httpcore.AsyncHTTPConnection(self._url.origin, tls, http1=False, http2=True)

    def is_available(self) -> bool:
        return self._connection.is_available()

    async def send(self, request: httpx.Request) -> httpx.Response:
        core = httpcore.Request(
            request.method,
            self._url,
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        response = await self._connection.handle_async_request(core)
        self.socket = response.extensions["network_stream"].get_extra_info("socket")
        return httpx.Response(response.status, headers=response.headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._connection.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: httpcore.Response) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.aiter_stream()

    async def aclose(self) -> None:
        await self._response.aclose()
