"""Send requests to an ASGI or WSGI app in this process. The app gets each target exactly as the case has it."""

import asyncio
import inspect
import io
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import httpx

from tapedeck.errors import IncompleteError
from tapedeck.model.settings import App

type _Event = dict[str, Any]
type _Events = asyncio.Queue[_Event | BaseException]


@asynccontextmanager
async def connect_to_app(app: App) -> AsyncIterator[httpx.AsyncBaseTransport]:
    """Yield an httpx transport to the app. An ASGI app gets its lifespan events before and after the block."""
    if not _is_asgi(app):
        yield _AsgiTransport(_as_asgi(app), {})
        return
    state: _Event = {}
    lifespan = _AppCall(app, {"type": "lifespan", "asgi": {"version": "3.0"}, "state": state})
    started = await lifespan.send_and_receive({"type": "lifespan.startup"})
    if isinstance(started, dict) and started["type"] == "lifespan.startup.failed":
        raise IncompleteError("the app failed to start", "run it by itself to see why")
    try:
        yield _AsgiTransport(app, state)
    finally:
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
        self._app, self._state = app, state

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call = _AppCall(self._app, _asgi_scope(request) | {"state": dict(self._state)})
        try:
            head = _event_or_raise(await call.send_and_receive({"type": "http.request", "body": await request.aread()}))
        except BaseException:
            call.task.cancel()
            raise
        headers = list(map(tuple, head.get("headers", ())))
        return httpx.Response(head["status"], headers=headers, stream=_ResponseStream(call))


class _ResponseStream(httpx.AsyncByteStream):
    def __init__(self, call: _AppCall) -> None:
        self._call, self._has_more = call, True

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


def _asgi_scope(request: httpx.Request) -> _Event:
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
        "server": (url.host, url.port or (443 if url.scheme == "https" else 80)),
        "client": ("127.0.0.1", 0),
    }


def _as_asgi(wsgi: App) -> App:
    """Wrap a WSGI app. Each call runs on a daemon thread, so that the time-out holds even if the app hangs."""

    async def app(scope: _Event, receive: App, send: App) -> None:
        environ, loop = _wsgi_environ(scope, (await receive())["body"]), asyncio.get_running_loop()
        events: _Events = asyncio.Queue()
        ended = threading.Event()

        def emit(event: _Event | BaseException) -> bool:
            with suppress(RuntimeError):  # the run is over
                loop.call_soon_threadsafe(events.put_nowait, event)
            return not ended.is_set()

        threading.Thread(target=_call_wsgi, args=(wsgi, environ, emit), daemon=True).start()
        try:
            while isinstance(event := await events.get(), dict):
                await send(event)
            raise event
        finally:
            ended.set()

    return app


def _call_wsgi(app: App, environ: _Event, emit: Callable[[_Event | BaseException], bool]) -> None:
    head: list[_Event] = []  # until the first bytes are written, the app may still replace its status and headers

    def write(data: bytes, more: bool = True) -> bool:
        if head:
            emit(head.pop())
        return emit({"body": data, "more_body": more})

    def start_response(status: str, headers: Iterable[tuple[str, str]], exc_info: object = None) -> App:
        head[:] = [{"status": int(status[:3]), "headers": [(k.encode(), v.encode("latin-1")) for k, v in headers]}]
        return write

    try:
        body = app(environ, start_response)
        try:
            for chunk in body:
                if chunk and not write(chunk):
                    break
        finally:
            if hasattr(body, "close"):
                body.close()
        write(b"", more=False)
        emit(EOFError())
    except Exception as error:
        emit(error)


def _wsgi_environ(scope: _Event, body: bytes) -> _Event:
    target = scope["raw_path"] + b"?" + scope["query_string"] if scope["query_string"] else scope["raw_path"]
    environ = {
        "REQUEST_METHOD": scope["method"],
        "REQUEST_URI": target.decode("latin-1"),
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": io.StringIO(),  # its log may hold secrets
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, value in scope["headers"]:
        key = name.decode().upper().replace("-", "_")
        key = key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
        before = environ[key] + "," if key in environ else ""
        environ[key] = before + value.decode("latin-1")
    return environ
