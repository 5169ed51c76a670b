"""Call a WSGI app on the thread that runs the replay, which made the app, as a test client or a plain worker does.

So what the app keeps for one thread, such as a SQLite connection, serves every request. Only a stream that stays open
gets a thread of its own, as it must in any server that goes on answering meanwhile.
"""

import asyncio
import io
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote_to_bytes

import httpx

from tapedeck.model.limits import BODY_BYTES
from tapedeck.model.settings import App
from tapedeck.transport.interface import TransportError, default_port


class _TimeIsUp(BaseException):
    """Raised inside the app. It is no `Exception`, which a framework would turn into a 500."""


class WsgiTransport(httpx.AsyncBaseTransport):
    def __init__(self, app: App, timeout: float) -> None:
        self._app = app
        self._timeout = timeout

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        environ = _environ(request, await request.aread())
        if request.extensions.get("stays_open"):
            return await _OpenStream(self._app, environ).response()
        body = bytearray()

        def write(data: bytes) -> bool:
            body.extend(data)
            return len(body) <= BODY_BYTES

        call = _Call(self._app, environ, write)
        try:
            with _outside_event_loop(), _time_limit(self._timeout):
                call.run()
        except _TimeIsUp:
            raise TimeoutError from None
        return httpx.Response(call.status, headers=call.headers, stream=httpx.ByteStream(bytes(body)))


class _Call:
    """One call of the app. `write` takes each piece of the body, and returns whether more is wanted."""

    def __init__(self, app: App, environ: dict[str, Any], write: Callable[[bytes], bool]) -> None:
        self._app = app
        self._environ = environ
        self._write = write
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []

    def run(self) -> None:
        try:
            body = self._app(self._environ, self._start_response)
            try:
                for chunk in body:
                    if chunk and not self._write(chunk):
                        break
            finally:
                if hasattr(body, "close"):
                    body.close()
        except Exception as error:
            raise TransportError(f"the app raised {type(error).__name__}: {error}") from None
        if not self.status:
            raise TransportError("the app returned without a whole answer")

    def _start_response(self, status: str, headers: Iterable[tuple[str, str]], exc_info: object = None) -> App:
        self.status = int(status[:3])
        self.headers = [(name.encode(), value.encode("latin-1")) for name, value in headers]
        return self._write


class _OpenStream(httpx.AsyncByteStream):
    """A call on a daemon thread, whose body is read as it comes."""

    def __init__(self, app: App, environ: dict[str, Any]) -> None:
        self._call = _Call(app, environ, self._emit)
        self._loop = asyncio.get_running_loop()
        self._pieces: asyncio.Queue[bytes | TransportError | None] = asyncio.Queue()
        self._first: bytes | None = None
        self._is_wanted = True

    async def response(self) -> httpx.Response:
        threading.Thread(target=self._run, daemon=True).start()
        try:
            self._first = await self._next_piece()  # until then, the app may still replace its status and headers
        except BaseException:
            await self.aclose()
            raise
        return httpx.Response(self._call.status, headers=self._call.headers, stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        piece = self._first
        while piece is not None:
            yield piece
            piece = await self._next_piece()

    async def aclose(self) -> None:
        self._is_wanted = False

    async def _next_piece(self) -> bytes | None:
        piece = await self._pieces.get()
        if isinstance(piece, TransportError):
            raise piece
        return piece

    def _run(self) -> None:
        try:
            self._call.run()
            self._emit(None)
        except TransportError as error:
            self._emit(error)

    def _emit(self, piece: bytes | TransportError | None) -> bool:
        with suppress(RuntimeError):  # the run is over
            self._loop.call_soon_threadsafe(self._pieces.put_nowait, piece)
        return self._is_wanted


@contextmanager
def _outside_event_loop() -> Iterator[None]:
    """Hide the running loop. Under one, Django refuses to use its database and `asyncio.run` fails."""
    loop = asyncio.get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Interrupt the block after this time. Only the main thread can be, and an alarm that is already set stays."""

    def interrupt(*_: object) -> None:
        raise _TimeIsUp

    seconds_to_alarm, _ = signal.getitimer(signal.ITIMER_REAL)
    if threading.current_thread() is not threading.main_thread() or seconds_to_alarm:
        yield
        return
    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _environ(request: httpx.Request, body: bytes) -> dict[str, Any]:
    target = request.extensions["target"]
    url = request.url
    path, _, query = target.partition(b"?")
    environ = {
        "REQUEST_METHOD": request.method,
        "REQUEST_URI": target.decode("latin-1"),
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(path).decode("latin-1"),
        "QUERY_STRING": query.decode("latin-1"),
        "SERVER_NAME": url.host,
        "SERVER_PORT": str(url.port or default_port(url.scheme)),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": "127.0.0.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": url.scheme,
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": io.StringIO(),  # its log may hold secrets
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, value in request.headers.raw:
        key = name.decode().upper().replace("-", "_")
        if key not in ("CONTENT_TYPE", "CONTENT_LENGTH"):
            key = f"HTTP_{key}"
        if key in environ:
            environ[key] += "," + value.decode("latin-1")
        else:
            environ[key] = value.decode("latin-1")
    return environ
