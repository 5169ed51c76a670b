"""Connections to the target. They add only what the user asks for, follow no redirect and keep no cookie."""

import asyncio
import os
import re
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import httpcore
import httpx
from msgspec.structs import replace

from tapedeck.content.compression import compress_body, decompress_message, has_no_body
from tapedeck.model.exchange import Flaw, Request, Response
from tapedeck.model.limits import BODY_BYTES
from tapedeck.model.rules import Settings
from tapedeck.replay.apps import InProcess, serving
from tapedeck.replay.network import FAULTS, Network, root_cause
from tapedeck.replay.wire import FRAMING, added_headers, tls_context

type Enough = Callable[[Response], bool]
"""Says when to stop reading a stream that would stay open."""

_CONNECT_SECONDS = 10.0
_LOOK_SECONDS = 0.01
_UNSENDABLE = re.compile(rb"[^!-~]")  # some clients send these in a target as they are, which HTTP forbids


class TransportError(Exception):
    """This exchange failed. The text may quote the request, so it must be scrubbed."""


class UnreachableError(TransportError):
    """No connection could be made, so no later exchange would fare better."""


@asynccontextmanager
async def connections(settings: Settings) -> AsyncIterator[list["Connection"]]:
    """One for each read that may be under way. None is opened until it is used."""
    async with AsyncExitStack() as stack:
        if isinstance(settings, InProcess):
            transports = [await stack.enter_async_context(serving(settings.make_app()))] * settings.concurrency
        else:
            tls = tls_context(settings)
            networks = (Network(settings.target, tls, http2=settings.http2) for _ in range(settings.concurrency))
            transports = [await stack.enter_async_context(network) for network in networks]
        yield [Connection(settings, transport) for transport in transports]


class Connection:
    def __init__(self, settings: Settings, transport: httpx.AsyncBaseTransport) -> None:
        self._url, self._timeout, self._transport = httpx.URL(settings.target), settings.timeout, transport
        self._timeouts = {"connect": min(0.9 * settings.timeout, _CONNECT_SECONDS)}
        self._doubt = "; does the target speak HTTP/2?" * settings.http2
        added = added_headers(settings)
        names = {name.lower() for name, _ in added}
        self._replaced = names | FRAMING | {"host"}
        self._host = [] if "host" in names else [(b"Host", self._url.netloc)]
        self._added = [(name.encode(), value.encode("latin-1")) for name, value in added]

    async def send(self, request: Request, enough: Enough | None = None) -> Response:
        """The decoded response. The time-out is for the whole exchange, however its bytes trickle in."""
        head: Response | None = None
        body = bytearray()
        try:
            async with asyncio.timeout(self._timeout):
                answer = await self._transport.handle_async_request(self._wire(request))
                async with aclosing(answer):
                    pairs = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in answer.headers.raw]
                    head = Response(status=answer.status_code, headers=tuple(pairs))
                    flaw = await (_read_until(enough, answer, head, body) if enough else _read(answer, body))
        except TimeoutError:
            if not (head and enough):
                raise TransportError(f"no whole answer within {self._timeout:g} s") from None
            flaw = "incomplete"
        except httpcore.ConnectTimeout:
            raise UnreachableError(f"no connection within {self._timeouts['connect']:g} s") from None
        except (httpcore.ConnectError, ssl.SSLError) as error:
            raise UnreachableError(_why(error)) from None
        except FAULTS as error:
            raise TransportError(_why(error) + self._doubt) from None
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


async def _read_until(enough: Enough, answer: httpx.Response, head: Response, body: bytearray) -> Flaw | None:
    """Each look is at the whole body, so it is taken now and then, and not at each of thousands of events."""
    reader = asyncio.create_task(_read(answer, body))
    try:
        while True:
            began = time.monotonic()
            if enough(decompress_message(replace(head, body=bytes(body), flaw="incomplete"))):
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
