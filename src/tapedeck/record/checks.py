"""What can be known to be wrong before the proxy starts."""

import re
import socket
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from tapedeck.config.target import normalize_target
from tapedeck.content.origins import is_loopback, port_of
from tapedeck.errors import FileError, IncompleteError, UsageError
from tapedeck.model.traffic import Proxy

_HOST = re.compile(r"(?:https?://)?((?:[\w.*-]+|\[[0-9a-f:]+\])(?::\d+)?)/?", re.IGNORECASE)
_CONNECT_SECONDS = 10


def checked(proxy: Proxy) -> Proxy:
    """The proxy with its target and hosts in their plain forms."""
    if bool(proxy.target) == bool(proxy.hosts):
        hint = "--target URL stands in front of one service; --host NAME makes a forward proxy that records that host"
        raise UsageError("record needs either --target or --host", hint)
    _check_password(proxy)
    _check_certificates(proxy)
    if proxy.hosts:
        return replace(proxy, hosts=tuple(map(_plain_host, proxy.hosts)))
    return replace(proxy, target=_plain_target(proxy), tls=proxy.tls or proxy.cert is not None)


def check_target_is_up(target: str) -> None:
    try:
        socket.create_connection((urlsplit(target).hostname, port_of(target)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise IncompleteError(f"cannot reach {target}: {error.strerror or error}", "start the service first") from None


def _plain_host(host: str) -> str:
    if match := _HOST.fullmatch(host.strip()):
        return match[1].lower()
    raise UsageError("--host takes a name with an optional port", "such as api.example.com or '*.example.com:8443'")


def _plain_target(proxy: Proxy) -> str:
    target = normalize_target(proxy.target)
    if port_of(target) == proxy.port and is_loopback(urlsplit(target).hostname or ""):
        raise UsageError(f"port {proxy.port} is the target's own", "give the recorder another with --port")
    return target


def _check_password(proxy: Proxy) -> None:
    if proxy.password and proxy.target:
        raise UsageError("only a forward proxy takes a password", "leave out --password, or record with --host")
    if ":" in proxy.password:
        raise UsageError("the proxy's password cannot hold a colon", "choose another")
    if proxy.hosts and not proxy.password and not is_loopback(proxy.listen):
        message = f"a forward proxy on {proxy.listen or 'every address'} would relay for anyone who can reach it"
        raise UsageError(message, "give it a password with --password, or listen on loopback")


def _check_certificates(proxy: Proxy) -> None:
    if proxy.hosts and (proxy.tls or proxy.cert):
        raise UsageError(
            "--tls and --cert are for a reverse proxy", "a forward proxy makes a certificate for each host"
        )
    if proxy.ca:
        _check_pem(proxy.ca, with_key=False)
    for path in filter(None, (proxy.cert, proxy.client_cert)):
        _check_pem(path, with_key=True)


def _check_pem(path: Path, *, with_key: bool) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if with_key:
            context.load_cert_chain(path, password="")
        else:
            context.load_verify_locations(path)
    except ssl.SSLError:
        wanted = "a certificate with its unencrypted key" if with_key else "a certificate"
        raise FileError(f"{path}: does not hold {wanted}", "it takes one PEM file") from None
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}", "it takes one PEM file") from None
