"""What the settings add to every exchange: the user's headers, and whom to trust over TLS."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from urllib.parse import urlsplit

import httpx

from tapedeck.content.service_origins import is_loopback
from tapedeck.errors import ConfigError, UsageError
from tapedeck.model.exchange import Headers
from tapedeck.model.rules import Settings

FRAMING = frozenset({"content-length", "transfer-encoding"})
"""Headers that are worked out for each request, whatever a case says."""

_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*:\s*([^\x00-\x08\x0a-\x1f\x7f]*?)\s*", re.ASCII)


def check_wire(settings: Settings) -> None:
    """Refuse a bad header or certificate before a service is started for it."""
    added_headers(settings)
    tls_context(settings)


def added_headers(settings: Settings) -> Headers:
    """An error gives a header's position and not its text, which may be a secret."""
    pairs = []
    for number, line in enumerate(settings.request_headers, 1):
        header = _HEADER.fullmatch(line)
        if not header:
            raise ConfigError(f"--header number {number} cannot be read", "write it on one line, like 'X-Env: ci'")
        if header[1].lower() in FRAMING:
            raise ConfigError(f"--header cannot set {header[1]}", "it is worked out for each request")
        pairs.append((header[1], header[2].encode(errors="surrogateescape").decode("latin-1")))
    return tuple(pairs)


def tls_context(settings: Settings) -> ssl.SSLContext:
    if not settings.target.startswith("https:"):
        return _unused_context()
    with _loading("--ca", settings.ca, "the certificate of a CA"):
        own_ca = settings.ca and not settings.insecure
        context = _trusting(settings.ca) if own_ca else httpx.create_ssl_context(verify=not settings.insecure)
    if settings.client_cert:
        with _loading("--client-cert", settings.client_cert, "a certificate and its unencrypted key"):
            context.load_cert_chain(settings.client_cert, password="")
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


def check_may_write(settings: Settings, what_writes: str) -> None:
    """Refuse to write to another machine, unless the user has allowed it."""
    if settings.target and not settings.allow_writes and not is_loopback(urlsplit(settings.target).hostname or ""):
        raise UsageError(
            f"{what_writes}, and {settings.target} is not on this machine",
            "pass --allow-writes if its data may be changed",
        )
