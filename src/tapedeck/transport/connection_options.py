"""What the settings add to every exchange: the user's headers, and whom to trust over TLS."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import httpx

from tapedeck.errors import ConfigError
from tapedeck.model.exchange import Headers
from tapedeck.model.settings import Target

FRAMING = frozenset({"content-length", "transfer-encoding"})
"""Headers that are worked out for each request, whatever a case says."""

_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*:\s*([^\x00-\x08\x0a-\x1f\x7f]*?)\s*", re.ASCII)


def check_connection_options(target: Target) -> None:
    """Refuse a bad header or certificate before a service is started for it."""
    added_headers(target)
    tls_context(target)


def added_headers(target: Target) -> Headers:
    """An error gives a header's position and not its text, which may be a secret."""
    pairs = []
    for number, line in enumerate(target.request_headers, 1):
        header = _HEADER.fullmatch(line)
        if not header:
            raise ConfigError(f"--header number {number} cannot be read", "write it on one line, like 'X-Env: ci'")
        if header[1].lower() in FRAMING:
            raise ConfigError(f"--header cannot set {header[1]}", "it is worked out for each request")
        pairs.append((header[1], header[2].encode(errors="surrogateescape").decode("latin-1")))
    return tuple(pairs)


def tls_context(target: Target) -> ssl.SSLContext:
    if not target.url.startswith("https:"):
        return _unused_context()
    with _loading("--ca", target.ca, "the certificate of a CA"):
        own_ca = target.ca and not target.insecure
        context = _trusting(target.ca) if own_ca else httpx.create_ssl_context(verify=not target.insecure)
    if target.client_cert:
        with _loading("--client-cert", target.client_cert, "a certificate and its unencrypted key"):
            context.load_cert_chain(target.client_cert, password="")
    return context


def _trusting(ca: str) -> ssl.SSLContext:
    """Not the default context, which from Python 3.13 refuses the sparse certificates that test CAs often issue."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(ca)
    return context


@contextmanager
def _loading(flag: str, path: str, content: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fault = "this cannot be loaded" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"{flag} {path}: {fault}", f"give a PEM file that holds {content}") from None


@cache
def _unused_context() -> ssl.SSLContext:
    """httpx wants a context even for plain HTTP, and would load every root certificate to make one."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
