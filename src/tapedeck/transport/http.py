"""The HTTP transport. It adds only the headers that the user asks for, follows no redirect and keeps no cookie.

A request that may write goes on a new connection, and is never sent twice. A read is sent once more only if its kept
connection was reset. A target is sent byte for byte, except that spaces, control characters and bytes beyond ASCII are
percent-encoded. No proxy is used.
"""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from string import punctuation
from typing import cast
from urllib.parse import quote

import httpcore
import httpx
from msgspec.structs import replace

from tapedeck.content.compression import compress_body, decompress_message, has_no_body
from tapedeck.content.headers import join_cookies
from tapedeck.model.exchange import Flaw, Request, Response
from tapedeck.model.limits import BODY_BYTES, CALL_BYTES
from tapedeck.model.settings import Target
from tapedeck.transport.connection_options import FRAMING_HEADERS, added_headers, tls_context
from tapedeck.transport.in_process import connect_to_app
from tapedeck.transport.interface import Release, StreamEnd, Transport, TransportError, UnreachableError
from tapedeck.transport.network import NETWORK_ERRORS, NetworkConnection, root_cause

_CONNECT_SECONDS = 10.0
_CONNECT_SHARE = 0.9
"""Connecting gets less than the whole time-out, so that a target that cannot be reached is told from a slow one."""
_POLL_SECONDS = 0.01
"""The shortest pause between two checks of an open stream."""
_PAUSE_FACTOR = 4
"""The pause grows by this many times what the last check took, so that checks take at most a fifth of the time."""
_LAST_CHUNK = b"0\r\n\r\n"


@asynccontextmanager
async def open_transports(target: Target, count: int) -> AsyncIterator[list[Transport]]:
    """Yield transports to the target's app or URL. Each sends one request at a time, and connects on first use."""
    async with AsyncExitStack() as stack:
        if target.app:
            shared = await stack.enter_async_context(connect_to_app(target.app, target.timeout))
            connections = [shared] * count
        else:
            tls = tls_context(target)
            connections = []
            for _ in range(count):
                connection = NetworkConnection(target.url, tls, http2=target.http2)
                connections.append(await stack.enter_async_context(connection))
        yield [HttpTransport(target, connection) for connection in connections]


def relay(target: Target, tls: ssl.SSLContext, request: Request) -> Response:
    """Send a request exactly as it is, and return the answer with its body still coded.

    It gets a connection of its own, and the calling thread must have no event loop.
    """

    async def send() -> Response:
        async with NetworkConnection(target.url, tls, http2=False) as connection:
            return await HttpTransport(target, connection).relay(request)

    return asyncio.run(send())


class HttpTransport:
    """Sends requests on one connection, which leads to the network or to an app in this process."""

    def __init__(self, target: Target, connection: httpx.AsyncBaseTransport) -> None:
        self._url = httpx.URL(target.url)
        self._timeout = target.timeout
        self._connection = connection
        self._timeouts = {"connect": min(_CONNECT_SHARE * target.timeout, _CONNECT_SECONDS)}
        self._error_hint = "; does the target speak HTTP/2?" if target.http2 else ""
        self._is_in_process = target.app is not None
        self._can_hold_a_byte = not (target.app or target.http2)
        added = added_headers(target)
        added_names = {name.lower() for name, _ in added}
        self._replaced_names = added_names | FRAMING_HEADERS | {"host"}
        self._host: list[tuple[bytes, bytes]] = []
        if "host" not in added_names:
            self._host.append((b"Host", self._url.netloc))
        self._added = [(name.encode(), value.encode("latin-1")) for name, value in join_cookies(added)]

    async def send(self, request: Request, until: StreamEnd | None = None, release: Release | None = None) -> Response:
        """Return the decoded response. The time-out covers the whole exchange, not each read."""
        outgoing = self._to_httpx_request(request)
        if self._is_in_process:
            outgoing.extensions["stays_open"] = until is not None
            await asyncio.sleep(0)  # a WSGI app never yields to the loop, which must show progress and notice Ctrl-C
        if release and self._can_hold_a_byte:
            outgoing.extensions["release"] = release
        elif release:
            await release()
        response = await self._exchange(outgoing, BODY_BYTES, until)
        if has_no_body(request.method, response):
            return response
        return decompress_message(response)

    async def relay(self, request: Request) -> Response:
        """Send the headers and the body as they are, and return the response without decoding it."""
        body = request.body
        if request.header("transfer-encoding"):
            body = _chunked(body)
        headers = [(_to_bytes(name), _to_bytes(value)) for name, value in request.headers]
        if not request.header("host"):
            headers += self._host
        outgoing = self._build_request(request, headers, body)
        response = await self._exchange(outgoing, CALL_BYTES)
        if len(response.body) > CALL_BYTES:
            raise TransportError(f"its answer has more than {CALL_BYTES // 2**20} MiB")
        return response

    async def _exchange(self, outgoing: httpx.Request, most_bytes: int, until: StreamEnd | None = None) -> Response:
        """The response with its body still coded. Reading stops once the body has more than `most_bytes`."""
        head: Response | None = None
        flaw: Flaw | None = None
        body = bytearray()
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._connection.handle_async_request(outgoing)
                async with aclosing(response):
                    pairs = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.headers.raw]
                    head = Response(status=response.status_code, headers=tuple(pairs))
                    if until:
                        flaw = await _read_until(until, response, head, body)
                    else:
                        await _read_body(response, body, most_bytes)
        except TimeoutError:
            if head is None or until is None:
                raise TransportError(f"no whole answer within {self._timeout:g} s") from None
            flaw = "incomplete"
        except httpcore.ConnectTimeout:
            raise UnreachableError(f"no connection within {self._timeouts['connect']:g} s") from None
        except (httpcore.ConnectError, ssl.SSLError) as error:
            is_tls = isinstance(root_cause(error), ssl.SSLError)
            raise UnreachableError(_describe_error(error), is_about_certificate=is_tls) from None
        except NETWORK_ERRORS as error:
            raise TransportError(_describe_error(error) + self._error_hint) from None
        if has_no_body(outgoing.method, head):
            return head
        return replace(head, body=bytes(body), flaw=flaw)

    def _to_httpx_request(self, request: Request) -> httpx.Request:
        body = compress_body(request)
        headers = list(self._host)
        for name, value in join_cookies(request.headers):
            is_pseudo_header = name[0] == ":"
            if name.lower() not in self._replaced_names and not is_pseudo_header:
                headers.append((_to_bytes(name), _to_bytes(value.strip(" \t"))))
        headers += self._added
        if body or request.method in ("POST", "PUT", "PATCH"):
            headers.append((b"Content-Length", b"%d" % len(body)))
        return self._build_request(request, headers, body)

    def _build_request(self, request: Request, headers: list[tuple[bytes, bytes]], body: bytes) -> httpx.Request:
        target = quote(_to_bytes(request.target), safe=punctuation)  # escapes only the bytes that HTTP forbids here
        extensions = {"target": target.encode(), "timeout": self._timeouts}
        return httpx.Request(
            request.method,
            self._url,
            headers=headers,
            stream=httpx.ByteStream(body),
            extensions=extensions,
        )


def _chunked(body: bytes) -> bytes:
    """The body in the chunked transfer coding, as one chunk."""
    if not body:
        return _LAST_CHUNK
    return b"%x\r\n%s\r\n" % (len(body), body) + _LAST_CHUNK


def _to_bytes(text: str) -> bytes:
    """Encode as Latin-1, in which recorded bytes are held. Other text was typed into a suite, and is sent as UTF-8."""
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


async def _read_body(response: httpx.Response, body: bytearray, most_bytes: int = BODY_BYTES) -> None:
    async for chunk in cast(httpx.AsyncByteStream, response.stream):
        body += chunk
        if len(body) > most_bytes:
            return


async def _read_until(until: StreamEnd, response: httpx.Response, head: Response, body: bytearray) -> Flaw | None:
    """Read until `until` is true. It looks at the whole body, so it is called at intervals and not for each event."""
    reader = asyncio.create_task(_read_body(response, body))
    try:
        while True:
            began = time.monotonic()
            so_far = replace(head, body=bytes(body), flaw="incomplete")
            if until(decompress_message(so_far)):
                return "incomplete"
            if reader.done():
                return reader.result()
            check_seconds = time.monotonic() - began
            await asyncio.wait([reader], timeout=_POLL_SECONDS + _PAUSE_FACTOR * check_seconds)
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)


def _describe_error(error: BaseException) -> str:
    """Describe the root cause, since httpx reports a refused connection only as "all attempts failed"."""
    error = root_cause(error)
    while isinstance(error, BaseExceptionGroup):  # one for each address of the host
        error = error.exceptions[0]
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__
