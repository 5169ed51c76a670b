"""Send requests to an ASGI or WSGI app in this process. The app gets each target exactly as the case has it."""

import asyncio
import inspect
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote

import httpx

from tapedeck.errors import IncompleteError
from tapedeck.model.settings import App
from tapedeck.transport.interface import default_port
from tapedeck.transport.wsgi import WsgiTransport

type _Event = dict[str, Any]
type _Events = asyncio.Queue[_Event | BaseException]

_CLEANUP_SECONDS = 1.0
"""How long a cancelled call gets to release what it holds, before the app is shut down."""


@asynccontextmanager
async def connect_to_app(app: App, timeout: float) -> AsyncIterator[httpx.AsyncBaseTransport]:
    """Yield an httpx transport to the app. An ASGI app gets its lifespan events before and after the block."""
    if not _is_asgi(app):
        yield WsgiTransport(app, timeout)
        return
    state: _Event = {}
    lifespan = _AppCall(app, {"type": "lifespan", "asgi": {"version": "3.0"}, "state": state})
    started = await lifespan.send_and_receive({"type": "lifespan.startup"})
    if isinstance(started, dict) and started["type"] == "lifespan.startup.failed":
        raise IncompleteError("the app failed to start", "run it by itself to see why")
    transport = _AsgiTransport(app, state)
    try:
        yield transport
        await transport.wait_for_calls(timeout)
    finally:
        await transport.cancel_calls()
        if not lifespan.task.done():
            await lifespan.send_and_receive({"type": "lifespan.shutdown"})


def _is_asgi(app: App) -> bool:
    if inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(type(app).__call__):
        return True
    return "send" in inspect.signature(app).parameters


class _AppCall:
    """One call of an ASGI app. When the app ends, its exception or else an EOFError is put in the outbox."""

    def __init__(self, app: App, scope: _Event) -> None:
        self.inbox: asyncio.Queue[_Event] = asyncio.Queue()
        self.outbox: _Events = asyncio.Queue(1)
        self.task = asyncio.create_task(self._run(app, scope))

    async def send_and_receive(self, event: _Event) -> _Event | BaseException:
        self.inbox.put_nowait(event)
        return await self.outbox.get()

    async def _run(self, app: App, scope: _Event) -> None:
        try:
            await app(scope, self.inbox.get, self.outbox.put)
        except Exception as error:
            await self.outbox.put(error)
        else:
            await self.outbox.put(EOFError())


class _AsgiTransport(httpx.AsyncBaseTransport):
    def __init__(self, app: App, state: _Event) -> None:
        self._app = app
        self._state = state
        self._calls: set[asyncio.Task[None]] = set()

    async def wait_for_calls(self, seconds: float) -> None:
        """Let the app finish the work that it does after its answers, as a server does before it shuts down."""
        if self._calls:
            await asyncio.wait(self._calls, timeout=seconds)

    async def cancel_calls(self) -> None:
        for call in self._calls:
            call.cancel()
        await self.wait_for_calls(_CLEANUP_SECONDS)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call = _AppCall(self._app, _asgi_scope(request, self._state))
        self._calls.add(call.task)
        call.task.add_done_callback(self._calls.discard)
        try:
            body = await request.aread()
            first_event = await call.send_and_receive({"type": "http.request", "body": body})
            head = _event_or_raise(first_event)
        except BaseException:
            call.task.cancel()
            raise
        headers = [tuple(header) for header in head.get("headers", ())]
        return httpx.Response(head["status"], headers=headers, stream=_ResponseStream(call))


class _ResponseStream(httpx.AsyncByteStream):
    def __init__(self, call: _AppCall) -> None:
        self._call = call
        self._has_more = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._has_more:
            event = _event_or_raise(await self._call.outbox.get())
            self._has_more = event.get("more_body", False)
            yield bytes(event.get("body", b""))

    async def aclose(self) -> None:
        """Cancel the app only if its response is unfinished. Otherwise let its background work run, as servers do."""
        self._call.inbox.put_nowait({"type": "http.disconnect"})
        if self._has_more:
            self._call.task.cancel()


def _event_or_raise(event: _Event | BaseException) -> _Event:
    if isinstance(event, EOFError):
        raise httpx.ReadError("the app returned without a whole answer")
    if isinstance(event, BaseException):
        raise httpx.ReadError(f"the app raised {type(event).__name__}: {event}")
    return event


def _asgi_scope(request: httpx.Request, lifespan_state: _Event) -> _Event:
    path, _, query = request.extensions["target"].partition(b"?")
    url = request.url
    return {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": url.scheme,
        "root_path": "",
        "path": unquote(path),
        "raw_path": path,
        "query_string": query,
        "headers": [(name.lower(), value) for name, value in request.headers.raw],
        "server": (url.host, url.port or default_port(url.scheme)),
        "client": ("127.0.0.1", 0),
        "state": dict(lifespan_state),
    }
