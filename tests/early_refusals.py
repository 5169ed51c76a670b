"""A server that refuses each upload after its head, and hangs up with the rest unread."""

import socket
import threading
from contextlib import contextmanager, suppress

UPLOAD = bytes(range(256)) * 2**11
_HEAD = b"HTTP/1.1 413 Content Too Large\r\n"
REFUSALS = {
    "length": _HEAD + b"Content-Length: 3\r\n\r\nbig",
    "chunks": _HEAD + b"Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nbig\r\n0\r\n\r\n",
    "close": _HEAD + b"\r\nbig",
}


@contextmanager
def refusing_uploads(refusal, tls=None):
    """Yield the server's port."""

    def refuse(peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), tls.wrap_socket(peer, server_side=True) if tls else peer as client:
            if client.recv(999):
                client.sendall(refusal)

    def run():
        with suppress(OSError):
            while True:
                refuse(listener.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=run, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
