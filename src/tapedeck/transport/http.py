"""Connections to the target. They add only what the user asks for, follow no redirect and keep no cookie."""

import asyncio
import os
import re
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import httpcore
import httpx
from msgspec.structs import replace

from tapedeck.content.compression import compress_body, decompress_message, has_no_body
from tapedeck.model.exchange import Flaw, Request, Response
from tapedeck.model.limits import BODY_BYTES
from tapedeck.model.settings import Target
from tapedeck.transport.connection_options import FRAMING, added_headers, tls_context
from tapedeck.transport.in_process import connect_to_app
from tapedeck.transport.interface import StreamEnd, Transport, TransportError, UnreachableError
from tapedeck.transport.network import FAULTS, NetworkConnection, root_cause

_CONNECT_SECONDS = 10.0
_LOOK_SECONDS = 0.01
_UNSENDABLE = re.compile(rb"[^!-~]")  # some clients send these in a target as they are, which HTTP forbids


@asynccontextmanager
async def open_transports(target: Target, count: int) -> AsyncIterator[list[Transport]]:
    """Transports to the target's app or else its URL, each for one request at a time. They connect on first use."""
    async with AsyncExitStack() as stack:
        if target.app:
            connections = [await stack.enter_async_context(connect_to_app(target.app.make()))] * count
        else:
            tls = tls_context(target)
            unopened = (NetworkConnection(target.url, tls, http2=target.http2) for _ in range(count))
            connections = [await stack.enter_async_context(connection) for connection in unopened]
        yield [HttpTransport(target, connection) for connection in connections]


class HttpTransport:
    """Sends requests on one connection, which leads to the network or to an app in this process."""

    def __init__(self, target: Target, connection: httpx.AsyncBaseTransport) -> None:
        self._url, self._timeout, self._connection = httpx.URL(target.url), target.timeout, connection
        self._timeouts = {"connect": min(0.9 * target.timeout, _CONNECT_SECONDS)}
        self._error_hint = "; does the target speak HTTP/2?" if target.http2 else ""
        added = added_headers(target)
        names = {name.lower() for name, _ in added}
        self._replaced = names | FRAMING | {"host"}
        self._host = [] if "host" in names else [(b"Host", self._url.netloc)]
        self._added = [(name.encode(), value.encode("latin-1")) for name, value in added]

    async def send(self, request: Request, until: StreamEnd | None = None) -> Response:
        """The decoded response. The time-out is for the whole exchange, however its bytes trickle in."""
        head: Response | None = None
        body = bytearray()
        try:
            async with asyncio.timeout(self._timeout):
                answer = await self._connection.handle_async_request(self._wire(request))
                async with aclosing(answer):
                    pairs = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in answer.headers.raw]
                    head = Response(status=answer.status_code, headers=tuple(pairs))
                    flaw = await (_read_until(until, answer, head, body) if until else _read(answer, body))
        except TimeoutError:
            if not (head and until):
                raise TransportError(f"no whole answer within {self._timeout:g} s") from None
            flaw = "incomplete"
        except httpcore.ConnectTimeout:
            raise UnreachableError(f"no connection within {self._timeouts['connect']:g} s") from None
        except (httpcore.ConnectError, ssl.SSLError) as error:
            raise UnreachableError(_why(error)) from None
        except FAULTS as error:
            raise TransportError(_why(error) + self._error_hint) from None
        return (
            head
            if has_no_body(request.method, head)
            else decompress_message(replace(head, body=bytes(body), flaw=flaw))
        )

    def _wire(self, request: Request) -> httpx.Request:
        body = compress_body(request)
        own = (
            (name, value) for name, value in request.headers if name.lower() not in self._replaced and name[0] != ":"
        )
        headers = [*self._host, *((_bytes(name), _bytes(value.strip(" \t"))) for name, value in own), *self._added]
        if body or request.method in ("POST", "PUT", "PATCH"):
            headers.append((b"Content-Length", b"%d" % len(body)))
        extensions = {"target": _UNSENDABLE.sub(_escaped, _bytes(request.target)), "timeout": self._timeouts}
        return httpx.Request(
            request.method, self._url, headers=headers, stream=httpx.ByteStream(body), extensions=extensions
        )


def _escaped(byte: re.Match[bytes]) -> bytes:
    return b"%%%02X" % byte[0][0]


def _bytes(text: str) -> bytes:
    """Recorded text is Latin-1, byte for byte. What lies beyond that was typed into a suite, and means UTF-8."""
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


async def _read(answer: httpx.Response, body: bytearray) -> None:
    async for chunk in answer.aiter_raw():
        body += chunk
        if len(body) > BODY_BYTES:
            return  # decoding marks it


async def _read_until(until: StreamEnd, answer: httpx.Response, head: Response, body: bytearray) -> Flaw | None:
    """Each look is at the whole body, so it is taken now and then, and not at each of thousands of events."""
    reader = asyncio.create_task(_read(answer, body))
    try:
        while True:
            began = time.monotonic()
            if until(decompress_message(replace(head, body=bytes(body), flaw="incomplete"))):
                return "incomplete"
            if reader.done():
                return reader.result()
            await asyncio.wait([reader], timeout=_LOOK_SECONDS + 4 * (time.monotonic() - began))
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)


def _why(error: BaseException) -> str:
    """httpx words a refused connection as "all attempts failed". The cause at the root says more."""
    error = root_cause(error)
    while isinstance(error, BaseExceptionGroup):  # one for each address of the host
        error = error.exceptions[0]
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__
