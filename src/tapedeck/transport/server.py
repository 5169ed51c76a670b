"""An HTTP/1.1 server that hands each request to a function. It can also take the tunnels of a forward proxy."""

import select
import selectors
import socket
import ssl
import threading
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from http.client import responses
from socketserver import StreamRequestHandler, TCPServer, ThreadingTCPServer
from typing import Protocol
from urllib.parse import quote

import h11
from msgspec.structs import replace

from tapedeck.content.compression import decompress_message, has_no_body
from tapedeck.content.headers import without_headers
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Request, Response
from tapedeck.model.limits import BODY_BYTES, CALL_BYTES

type RequestHandler = Callable[[Request], Response]
"""For a status of 0 nothing is sent, and the client is left to give up."""

_CONNECTION_HEADERS = ("transfer-encoding", "connection", "keep-alive")
_TLS_HANDSHAKE = b"\x16"
_ASCII = bytes(range(128))
_READ_BYTES = 2**16
_current_handler: ContextVar["_Handler | None"] = ContextVar("handler", default=None)


class Tunnels(Protocol):
    """Decides about the CONNECT requests of a forward proxy. An authority is `host:port`."""

    def open_tunnel(self, authority: str) -> ssl.SSLContext | socket.socket | None:
        """Return a TLS context to decrypt with, a socket to relay to, or None to refuse."""

    def note_unused_tunnel(self, authority: str, *, was_refused: bool) -> None:
        """The client began TLS and sent no request. With `was_refused`, it ended the handshake with an alert."""


@contextmanager
def serve_http(respond: RequestHandler, port: int = 0, address: str = "127.0.0.1") -> Iterator[str]:
    """Serve one request at a time until the block ends, and yield the server's origin. Bodies are decoded."""
    lock = threading.Lock()

    def respond_in_turn(request: Request) -> Response:
        if len(request.body) > BODY_BYTES:
            return Response(status=413)
        with lock:
            return without_headers(respond(decompress_message(request)), ("content-encoding",))

    with serve_concurrently(respond_in_turn, port, address, "choose another --port") as origin:
        yield origin


@contextmanager
def serve_concurrently(
    respond: RequestHandler,
    port: int,
    address: str,
    port_hint: str,
    taken_ports: Container[int] = (),
    tunnels: Tunnels | None = None,
) -> Iterator[str]:
    """Serve each connection on its own thread, and yield the origin. Bodies keep their content codings.

    A tunnelled request's target is its whole URL. Port 0 stands for any free port but the `taken_ports`.
    """
    try:
        server = _bind(address, port, taken_ports)
    except OSError as error:
        raise UsageError(f"cannot listen on {address}:{port}: {error.strerror}", port_hint) from None
    server.respond = respond
    server.tunnels = tunnels
    server.connections = set()
    with server:
        try:
            with accepting(server):
                host = f"[{address}]" if ":" in address else address
                yield f"http://{host}:{server.port}"
        finally:
            for connection in list(server.connections):  # a client that keeps one would go on talking to this server
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def accepting(server: TCPServer) -> Iterator[None]:
    """Take connections on a thread until the block ends. `serve_forever` would poll to see when it should stop."""
    stop_sender, stop_receiver = socket.socketpair()
    server.timeout = 0  # a client may be gone again before its connection is taken

    def accept_until_stopped() -> None:
        with stop_receiver, selectors.DefaultSelector() as selector:
            selector.register(server, selectors.EVENT_READ)
            selector.register(stop_receiver, selectors.EVENT_READ)
            while all(key.fileobj is server for key, _ in selector.select()):
                server.handle_request()

    thread = threading.Thread(target=accept_until_stopped, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_sender.send(b"stop")
        thread.join()
        stop_sender.close()


def client_has_left() -> bool:
    """Whether the client has closed the connection of the request that this thread is answering."""
    handler = _current_handler.get()
    return handler is not None and handler.is_closed_by_client()


def _bind(address: str, port: int, taken_ports: Container[int]) -> "_Server":
    server_class = _Ipv6Server if ":" in address else _Server
    server = server_class((address, port), _Handler)
    if port or server.port not in taken_ports:
        return server
    with server:  # it stays bound meanwhile, so that the system picks another port
        return _bind(address, port, taken_ports)


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128
    respond: RequestHandler
    tunnels: Tunnels | None
    connections: set[socket.socket]

    @property
    def port(self) -> int:
        return self.server_address[1]


class _Ipv6Server(_Server):
    address_family = socket.AF_INET6


class _Handler(StreamRequestHandler):
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        _current_handler.set(self)
        self._serve_on(self.connection, "")

    def is_closed_by_client(self) -> bool:
        """It reads, since only that sees through TLS. What a client has sent ahead is kept for its turn."""
        self._socket.setblocking(False)
        try:
            data = self._socket.recv(_READ_BYTES)
        except (BlockingIOError, ssl.SSLWantReadError):
            return False
        except OSError:
            return True
        finally:
            self._socket.setblocking(True)
        if data:
            self._http.receive_data(data)
        return not data

    def _serve_on(self, connection: socket.socket, origin: str) -> None:
        self._socket = connection
        self._http = h11.Connection(h11.SERVER)
        self._has_served = False
        self.server.connections.add(connection)
        try:
            with suppress(OSError, h11.ProtocolError):
                try:
                    self._serve(origin)
                except h11.RemoteProtocolError as error:
                    self._write("GET", Response(status=error.error_status_hint))
        finally:
            self.server.connections.discard(connection)

    def _serve(self, origin: str) -> None:
        while request := self._read():
            if request.method == "CONNECT":
                self._open_tunnel(request.target)
                return
            self._has_served = True
            response = self.server.respond(replace(request, target=origin + request.target))
            if not response.status:
                self._socket.recv(1)  # waits until the client gives up
                return
            self._write(request.method, response)
            if self._http.our_state is not h11.DONE:
                return
            self._http.start_next_cycle()

    def _open_tunnel(self, authority: str) -> None:
        tunnels = self.server.tunnels
        other_end = tunnels.open_tunnel(authority) if tunnels else None
        if tunnels is None or other_end is None:
            self._write("CONNECT", Response(status=502))
            return
        self._send(h11.Response(status_code=200, headers=[]))
        if isinstance(other_end, socket.socket):
            with other_end:
                _relay(self._socket, other_end)
        elif self._socket.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
            self._serve_encrypted(other_end, authority, tunnels)
        else:
            self._serve_on(self._socket, f"http://{authority}")

    def _serve_encrypted(self, context: ssl.SSLContext, authority: str, tunnels: Tunnels) -> None:
        try:
            encrypted = context.wrap_socket(self._socket, server_side=True)
        except OSError as error:
            tunnels.note_unused_tunnel(authority, was_refused=type(error) is ssl.SSLError)
            return
        with encrypted:
            self._serve_on(encrypted, f"https://{authority}")
        if not self._has_served:
            tunnels.note_unused_tunnel(authority, was_refused=False)

    def _read(self) -> Request | None:
        head = self._next_event()
        if not isinstance(head, h11.Request):
            return None
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = self._read_body()
        headers = tuple((name.decode(), value.decode("latin-1")) for name, value in head.headers.raw_items())
        target = head.target.decode("latin-1")
        return Request(method=head.method.decode(), target=target, headers=headers, body=body)

    def _read_body(self) -> bytes:
        body = bytearray()
        while True:
            event = self._next_event()
            if not isinstance(event, h11.Data):
                return bytes(body)
            body += event.data
            if len(body) > CALL_BYTES:
                raise h11.RemoteProtocolError("the body is over the limit", 413)

    def _next_event(self) -> object:
        while True:
            event = self._http.next_event()
            if event is not h11.NEED_DATA:
                return event
            data = self._socket.recv(_READ_BYTES)
            if self._http.their_state is h11.IDLE and b"\n" not in self._http.trailing_data[0]:
                data = _with_escaped_request_line(data)
            self._http.receive_data(data)

    def _write(self, method: str, response: Response) -> None:
        response = _with_framing(method, response)
        headers = [(name.encode(), value.strip().encode("latin-1", "replace")) for name, value in response.headers]
        reason = responses.get(response.status, "")
        head = h11.Response(status_code=response.status, headers=headers, reason=reason)
        self._send(head, h11.Data(response.body), h11.EndOfMessage())

    def _send(self, *events: h11.Event) -> None:
        pieces = [self._http.send(event) or b"" for event in events]
        self._socket.sendall(b"".join(pieces))


def _with_escaped_request_line(data: bytes) -> bytes:
    """Percent-encode the bytes beyond ASCII in a request's first line. curl sends them, and h11 would refuse them."""
    line, line_break, rest = data.partition(b"\n")
    return quote(line, safe=_ASCII).encode() + line_break + rest


def _relay(one: socket.socket, other: socket.socket) -> None:
    """Pass bytes both ways, until either side closes."""
    while True:
        readable, _, _ = select.select([one, other], [], [])
        for source in readable:
            data = source.recv(_READ_BYTES)
            if not data:
                return
            destination = other if source is one else one
            destination.sendall(data)


def _with_framing(method: str, response: Response) -> Response:
    """Replace the framing headers, since the body is sent in one piece."""
    dropped: tuple[str, ...] = _CONNECTION_HEADERS
    if method != "HEAD":  # an answer to HEAD keeps the length of the body that it leaves out
        dropped += ("content-length",)
    headers = without_headers(response, dropped).headers
    if has_no_body(method, response):
        return replace(response, headers=headers, body=b"")
    length_header = ("Content-Length", str(len(response.body)))
    return replace(response, headers=(*headers, length_header))
