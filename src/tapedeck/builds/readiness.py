"""Check whether a service is reachable and ready. The only request ever sent is for the ready path."""

import socket
import ssl
import struct
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import quote, urlsplit

from tapedeck.content.path_prefix import is_below
from tapedeck.content.service_origins import port_of
from tapedeck.model.settings import Target


def accepts_connections(url: str) -> bool:
    """Whether anything listens on the URL's port."""
    return not why_unreachable(url, timeout=1)


def why_unreachable(url: str, timeout: float) -> str:
    """Return why no connection can be made, or "" if one can."""
    try:
        with socket.create_connection(_host_and_port(url), timeout) as connection:
            if connection.getsockname() == connection.getpeername():
                # The system gave this end the very port that is asked for, so it reached itself. A reset frees it.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                return "connection refused"
    except OSError as error:
        return (error.strerror or str(error)).lower()
    return ""


def why_not_ready(target: Target, ready: str, timeout: float) -> str:
    """Return why the service is not ready, or "" if it is."""
    if not ready:
        return "" if accepts_connections(target.url) else "its port accepts no connection"
    if not is_below(ready, target.prefix):
        ready = target.prefix + ready
    try:
        with closing(_connection(target.url, target.client_cert, timeout)) as connection:
            connection.request("GET", quote(ready, safe="%/?&=:@+,;$!*'()[]"), headers={"Connection": "close"})
            status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        return f"{ready} gave no answer ({cause})"
    return "" if status < 500 else f"{ready} answered {status}"


def _host_and_port(url: str) -> tuple[str, int]:
    return urlsplit(url).hostname or "", port_of(url)


def _connection(url: str, client_cert: str, timeout: float) -> HTTPConnection:
    host, port = _host_and_port(url)
    if not url.startswith("https:"):
        return HTTPConnection(host, port, timeout=timeout)
    # This check sends no secret and reads only a status. Whether to trust the certificate is for replay to judge.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    if client_cert:
        context.load_cert_chain(client_cert, password="")
    return HTTPSConnection(host, port, timeout=timeout, context=context)
