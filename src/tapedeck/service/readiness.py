"""Whether a service is there. Nothing but the ready path is ever sent."""

import socket
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import quote, urlsplit

from tapedeck.model.settings import Target


def accepts(target: str) -> bool:
    """Whether anything listens at the target's port."""
    return not why_unreachable(target, 1)


def why_unreachable(target: str, timeout: float) -> str:
    """What keeps a connection from being made, or the empty string."""
    try:
        socket.create_connection(_address(target), timeout=timeout).close()
    except OSError as error:
        return (error.strerror or str(error)).lower()
    return ""


def why_not_ready(target: Target, ready: str, timeout: float) -> str:
    """What keeps the service from being ready, or the empty string."""
    if not ready:
        return "" if accepts(target.url) else "its port accepts no connection"
    try:
        with closing(_connection(target.url, target.client_cert, timeout)) as connection:
            connection.request("GET", quote(ready, safe="%/?&=:@+,;$!*'()[]"), headers={"Connection": "close"})
            status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        return f"{ready} gave no answer ({getattr(error, 'strerror', None) or type(error).__name__})"
    return "" if status < 500 else f"{ready} answered {status}"


def _address(target: str) -> tuple[str, int]:
    parts = urlsplit(target)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def _connection(target: str, client_cert: str, timeout: float) -> HTTPConnection:
    if not target.startswith("https:"):
        return HTTPConnection(*_address(target), timeout=timeout)
    # The probe sends no secret and reads only a status. Whether to trust the certificate is for replay to judge.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if client_cert:
        context.load_cert_chain(client_cert, password="")
    return HTTPSConnection(*_address(target), timeout=timeout, context=context)
