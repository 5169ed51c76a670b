"""Check the proxy's options and target, and build the environment that points a client at the proxy."""

import re
import ssl
from pathlib import Path
from urllib.parse import quote, urlsplit

from msgspec.structs import replace

from tapedeck.builds.proxy_variables import proxy_variables
from tapedeck.builds.readiness import why_unreachable
from tapedeck.builds.trusted_cas import ca_variables
from tapedeck.content.service_origins import is_loopback, port_of
from tapedeck.errors import FileError, IncompleteError, UsageError
from tapedeck.model.record_options import ProxyOptions
from tapedeck.storage.config.settings import normalize_target
from tapedeck.transport.mitm.proxy_server import PROXY_USER

_HOST = re.compile(r"(?:https?://)?((?:[\w.*-]+|\[[0-9a-f:]+\])(?::\d+)?)/?", re.IGNORECASE)
_CONNECT_SECONDS = 10


def validate_proxy_options(proxy: ProxyOptions) -> ProxyOptions:
    """Check the options, and return them with the target and hosts normalized."""
    if bool(proxy.target) == bool(proxy.hosts):
        hint = "--target URL stands in front of one service; --host NAME makes a forward proxy that records that host"
        raise UsageError("record needs either --target or --host", hint)
    _check_password(proxy)
    _check_certificates(proxy)
    if proxy.hosts:
        return replace(proxy, hosts=tuple(_normalize_host(host) for host in proxy.hosts))
    target = normalize_target(proxy.target)
    url = urlsplit(target)
    if port_of(target) == proxy.port and is_loopback(url.hostname or ""):
        raise UsageError(f"port {proxy.port} is the target's own", "give the recorder another with --port")
    prefix = url.path
    return replace(
        proxy,
        target=target.removesuffix(prefix),
        prefix=prefix or proxy.prefix,
        tls=proxy.tls or proxy.cert is not None,
    )


def check_target_is_up(target: str) -> None:
    if why := why_unreachable(target, _CONNECT_SECONDS):
        raise IncompleteError(f"cannot reach {target}: {why}", "start the service first")


def client_environment(proxy: ProxyOptions, url: str, ca_cert: Path | None) -> dict[str, str]:
    """Return the environment variables that point a client at the recorder and make it trust the recorder's CA."""
    variables = {"RECORDER_URL": url}
    if proxy.hosts:
        variables |= proxy_variables(_with_login(url, proxy.password))
    if ca_cert:
        variables |= ca_variables(ca_cert)
    return variables


def _with_login(url: str, password: str) -> str:
    if not password:
        return url
    quoted_password = quote(password, safe="")
    return url.replace("://", f"://{PROXY_USER}:{quoted_password}@")


def _normalize_host(host: str) -> str:
    if match := _HOST.fullmatch(host.strip()):
        return match[1].lower()
    raise UsageError("--host takes a name with an optional port", "such as api.example.com or '*.example.com:8443'")


def _check_password(proxy: ProxyOptions) -> None:
    if proxy.password and proxy.target:
        raise UsageError("only a forward proxy takes a password", "leave out --password, or record with --host")
    if ":" in proxy.password:
        raise UsageError("the proxy's password cannot hold a colon", "choose another")
    if proxy.hosts and not proxy.password and not is_loopback(proxy.listen):
        address = proxy.listen or "every address"
        message = f"a forward proxy on {address} would relay for anyone who can reach it"
        raise UsageError(message, "give it a password with --password, or listen on loopback")


def _check_certificates(proxy: ProxyOptions) -> None:
    if proxy.hosts and (proxy.tls or proxy.cert):
        hint = "a forward proxy makes a certificate for each host"
        raise UsageError("--tls and --cert are for a reverse proxy", hint)
    if proxy.ca:
        _check_pem(proxy.ca, with_key=False)
    if proxy.cert:
        _check_pem(proxy.cert, with_key=True)
    if proxy.client_cert:
        _check_pem(proxy.client_cert, with_key=True)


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
