"""One connection to the target. It adds nothing to a request, follows no redirect, keeps no cookie and never retries."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import aclosing
from functools import cache

import httpx
from msgspec.structs import replace

from tapedeck.content.coding import decoded, encoded, has_no_body
from tapedeck.model.exchange import Flaw, Request, Response
from tapedeck.model.limits import BODY_BYTES
from tapedeck.model.rules import Settings

type Enough = Callable[[Response], bool]
"""Says when to stop reading a stream that would stay open."""


class TransportError(Exception):
    """This exchange failed. The text may quote the request, so it must be scrubbed."""


class UnreachableError(TransportError):
    """No connection could be made, so no later exchange would fare better."""


class Connection:
    def __init__(self, settings: Settings) -> None:
        self._url = httpx.URL(settings.target)
        self._timeout = settings.timeout
        verify = _tls() if self._url.scheme == "https" else _no_tls()
        self._transport = httpx.AsyncHTTPTransport(verify=verify, limits=httpx.Limits(max_connections=1))

    async def close(self) -> None:
        await self._transport.aclose()

    async def send(self, request: Request, enough: Enough | None = None) -> Response:
        """The decoded response. The time-out is for the whole exchange, however its bytes trickle in."""
        head: Response | None = None
        body = bytearray()
        try:
            async with asyncio.timeout(self._timeout):
                answer = await self._transport.handle_async_request(self._wire(request))
                async with aclosing(answer):
                    pairs = tuple(
                        (name.decode("latin-1"), value.decode("latin-1")) for name, value in answer.headers.raw
                    )
                    head = Response(status=answer.status_code, headers=pairs)
                    flaw = await _read(answer, head, body, enough)
        except TimeoutError:
            if not (head and enough):
                raise TransportError(f"no whole answer within {self._timeout:g} s") from None
            flaw = "incomplete"
        except httpx.ConnectError as error:
            raise UnreachableError(_why(error)) from None
        except httpx.TransportError as error:
            raise TransportError(_why(error)) from None
        return head if has_no_body(request.method, head) else decoded(replace(head, body=bytes(body), flaw=flaw))

    def _wire(self, request: Request) -> httpx.Request:
        body = encoded(request)
        headers = [
            (b"Host", self._url.netloc),
            *((k.encode("latin-1"), v.encode("latin-1")) for k, v in request.headers),
        ]
        if body or request.method in ("POST", "PUT", "PATCH"):
            headers.append((b"Content-Length", b"%d" % len(body)))
        extensions = {"target": request.target.encode("latin-1", "replace")}
        return httpx.Request(
            request.method, self._url, headers=headers, stream=httpx.ByteStream(body), extensions=extensions
        )


async def _read(answer: httpx.Response, head: Response, body: bytearray, enough: Enough | None) -> Flaw | None:
    def is_enough() -> bool:
        return enough is not None and enough(decoded(replace(head, body=bytes(body), flaw="incomplete")))

    if is_enough():
        return "incomplete"
    async for chunk in answer.aiter_raw():
        body += chunk
        if len(body) > BODY_BYTES:
            return None  # decoding marks it
        if is_enough():
            return "incomplete"
    return None


def _why(error: BaseException) -> str:
    """httpx words a refused connection as "all attempts failed". The cause at the root says more."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return str(error) or type(error).__name__


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


@cache
def _no_tls() -> ssl.SSLContext:
    """httpx wants a context even for plain HTTP, and would load every root certificate to make one."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
