"""One HTTP/1.1 connection. Responses are repaired as the recorder does it, and then parsed by httptools."""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator
from typing import Any, cast

import httpcore
import httptools
import httpx

from tapedeck.content.headers import HTTP_TOKEN
from tapedeck.content.malformed_responses import ResponseRepairer
from tapedeck.model.limits import HELD_BYTES
from tapedeck.sockets import read_on_after_reset

_TOKEN = re.compile(HTTP_TOKEN.encode())
_UNSENDABLE = re.compile(rb"[\0\r\n\v\f]")
_HAPPY_EYEBALLS_SECONDS = 0.25


class _Answer:
    """The response to one request, as far as it has come. The `on_` methods are the parser's callbacks."""

    def __init__(self, method: str) -> None:
        self._method, self._repairer = method, ResponseRepairer(method)
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_headers=True)  # clients accept control bytes in a value
        self._waiter: asyncio.Future[None] | None = None
        self._chunks: list[bytes] = []
        self._error: Exception | None = None
        self._has_length = self._keeps_alive = self._is_whole = False
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []

    @property
    def leaves_connection_usable(self) -> bool:
        return self._is_whole and self._keeps_alive and not self._repairer.overran

    def feed(self, data: bytes) -> None:
        repaired = self._repairer.feed(data)
        try:
            if self._parser:
                self._parser.feed_data(repaired)
        except httptools.HttpParserUpgrade:
            self._keeps_alive = False
        except httptools.HttpParserError as error:
            self.fail(httpcore.RemoteProtocolError(f"the answer is not valid HTTP/1: {error}"))
        self._wake()

    def end(self) -> None:
        """Handle the server's close: it completes a body of no stated length, and fails any other unfinished one."""
        if self.status and not self._has_length and not self._error:
            self._is_whole = True
        what = "in the middle of its response" if self.status else "without a response"
        self.fail(httpcore.RemoteProtocolError(f"the server closed the connection {what}"))

    def fail(self, error: Exception) -> None:
        self._error, self._parser = self._error or (None if self._is_whole else error), None
        self._wake()

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        assert self._parser
        status, self._keeps_alive = self._parser.get_status_code(), self._parser.should_keep_alive()
        for name, value in self.headers:
            if (lowered := name.lower()) == b"transfer-encoding" and value != b"chunked":
                self.fail(httpcore.RemoteProtocolError("only chunked is supported as a Transfer-Encoding"))
                return
            self._has_length |= lowered in (b"content-length", b"transfer-encoding")
        self.status = status
        if self._method == "HEAD" or status in (101, 204, 304):
            self._keeps_alive = False  # some servers send a body all the same, which would pass for the next answer
            self.on_message_complete()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self._is_whole, self._parser = not self._error, None

    async def wait_for_head(self) -> None:
        while not self.status:
            await self._wait()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._chunks or not self._is_whole:
            if self._chunks:
                chunks, self._chunks = self._chunks, []
                yield b"".join(chunks)
            else:
                await self._wait()

    async def _wait(self) -> None:
        if self._error:
            raise self._error
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Http1Connection(asyncio.Protocol):
    """An HTTP/1.1 client connection. It connects at its first request, and sends one request at a time."""

    def __init__(self, url: httpx.URL, tls: ssl.SSLContext) -> None:
        self._url, self._tls = url, tls if url.scheme == "https" else None
        self._transport: asyncio.Transport | None = None
        self._answer: _Answer | None = None
        self._has_ended = False

    @property
    def socket(self) -> socket.socket | None:
        return self._transport.get_extra_info("socket") if self._transport and not self._has_ended else None

    def is_available(self) -> bool:
        """Whether the last response is whole and the connection can take another request."""
        return not self._has_ended and bool(self._answer and self._answer.leaves_connection_usable)

    async def send(self, request: httpx.Request) -> httpx.Response:
        data = _head_of(request) + b"".join(cast(httpx.ByteStream, request.stream))
        transport = self._transport or await self._connect(request.extensions["timeout"]["connect"])
        self._answer = answer = _Answer(request.method)
        if self._has_ended:
            answer.end()
        elif len(data) > HELD_BYTES:  # it may take several writes
            read_on_after_reset(transport)
        if release := request.extensions.get("release"):
            transport.write(data[:-1])
            await release()
            data = data[-1:]
        transport.write(data)
        await answer.wait_for_head()
        return httpx.Response(answer.status, headers=answer.headers, stream=_Body(answer, self))

    async def aclose(self) -> None:
        self._has_ended = True
        if self._transport:
            self._transport.abort()
            await asyncio.sleep(0)  # the socket is closed in the loop's next turn

    def data_received(self, data: bytes) -> None:
        if self._answer:
            self._answer.feed(data)

    def eof_received(self) -> bool:
        self._has_ended = True
        if self._answer:
            self._answer.end()
        return False

    def connection_lost(self, error: Exception | None) -> None:
        if error and self._answer:
            failure = error if isinstance(error, ssl.SSLError) else httpcore.ReadError()
            failure.__cause__ = None if failure is error else error
            self._answer.fail(failure)
        self.eof_received()

    async def _connect(self, seconds: float) -> asyncio.Transport:
        host, port = self._url.raw_host.decode(), self._url.port or (443 if self._tls else 80)
        options: dict[str, Any] = {
            "ssl": self._tls,
            "happy_eyeballs_delay": _HAPPY_EYEBALLS_SECONDS,
            "all_errors": True,
        }
        try:
            async with asyncio.timeout(seconds):
                self._transport, _ = await asyncio.get_running_loop().create_connection(
                    lambda: self, host, port, **options
                )
        except TimeoutError:
            raise httpcore.ConnectTimeout from None
        except (OSError, ExceptionGroup) as error:
            raise httpcore.ConnectError from error
        return self._transport


class _Body(httpx.AsyncByteStream):
    """A response body. Closing it before its end closes the connection too, or the unread bytes would pile up."""

    def __init__(self, answer: _Answer, connection: Http1Connection) -> None:
        self._answer, self._connection = answer, connection

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._answer)

    async def aclose(self) -> None:
        if not self._connection.is_available():
            await self._connection.aclose()


def _head_of(request: httpx.Request) -> bytes:
    """Encode the request line and headers. A line break in a header is refused: it could add headers or requests."""
    method = request.method.encode(errors="replace")
    fields = sorted(request.headers.raw, key=lambda field: field[0].lower() != b"host")  # RFC 9110 wants it first
    if not _TOKEN.fullmatch(method):
        raise httpcore.LocalProtocolError("the method cannot be sent")
    for name, value in fields:
        if not _TOKEN.fullmatch(name) or _UNSENDABLE.search(value):
            raise httpcore.LocalProtocolError(f"the header {name.decode('latin-1')!r} cannot be sent")
    lines = b"".join([b"%s: %s\r\n" % field for field in fields])
    return b"%s %s HTTP/1.1\r\n%s\r\n" % (method, request.extensions["target"], lines)
