"""An HTTP/1.1 server that hands each request to a function."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import responses
from socketserver import StreamRequestHandler, ThreadingTCPServer

import h11
from msgspec.structs import replace

from tapedeck.content.compression import decompress_message, has_no_body
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Request, Response
from tapedeck.model.limits import BODY_BYTES

type RequestHandler = Callable[[Request], Response]
"""Takes and returns decoded bodies. It is called for one request at a time."""

_DROPPED_HEADERS = ("content-encoding", "transfer-encoding", "connection", "keep-alive")


@contextmanager
def serve_http(respond: RequestHandler, port: int = 0, address: str = "127.0.0.1") -> Iterator[str]:
    """Serve until the block ends, and yield the server's origin."""
    try:
        server = _Server((address, port), _Handler)
    except OSError as error:
        raise UsageError(f"cannot listen on {address}:{port}: {error.strerror}", "choose another --port") from None
    server.respond, server.lock = respond, threading.Lock()
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://{address}:{server.server_address[1]}"
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128
    respond: RequestHandler
    lock: threading.Lock


class _Handler(StreamRequestHandler):
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self._http = h11.Connection(h11.SERVER)
        with suppress(OSError, h11.ProtocolError):
            try:
                self._serve()
            except h11.RemoteProtocolError as error:
                self._write("GET", Response(status=error.error_status_hint))

    def _serve(self) -> None:
        while request := self._read():
            with self.server.lock:
                response = self.server.respond(request)
            self._write(request.method, response)
            if self._http.our_state is not h11.DONE:
                return
            self._http.start_next_cycle()

    def _read(self) -> Request | None:
        head = self._next_event()
        if not isinstance(head, h11.Request):
            return None
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := self._next_event(), h11.Data):
            body += event.data
            if len(body) > BODY_BYTES:
                raise h11.RemoteProtocolError("the body is over the limit", 413)
        headers = tuple((name.decode(), value.decode("latin-1")) for name, value in head.headers.raw_items())
        target = head.target.decode("latin-1")
        request = Request(method=head.method.decode(), target=target, headers=headers, body=bytes(body))
        return decompress_message(request)

    def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self.connection.recv(65536))
        return event

    def _write(self, method: str, response: Response) -> None:
        response = _with_framing(method, response)
        headers = [(name.encode(), value.strip().encode("latin-1", "replace")) for name, value in response.headers]
        reason = responses.get(response.status, "")
        self._send(h11.Response(status_code=response.status, headers=headers, reason=reason))
        self._send(h11.Data(response.body))
        self._send(h11.EndOfMessage())

    def _send(self, event: h11.Event) -> None:
        self.wfile.write(self._http.send(event) or b"")


def _with_framing(method: str, response: Response) -> Response:
    """Replace the recorded framing and coding headers, since the body is sent decoded and in one piece."""
    dropped = _DROPPED_HEADERS if method == "HEAD" else (*_DROPPED_HEADERS, "content-length")
    headers = tuple(pair for pair in response.headers if pair[0].lower() not in dropped)
    if has_no_body(method, response):
        return replace(response, headers=headers, body=b"")
    return replace(response, headers=(*headers, ("Content-Length", str(len(response.body)))))
