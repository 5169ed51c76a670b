"""Recognize the service's own origin in any spelling: in a URL, percent-encoded, or dashed in a cookie's name."""

import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

ORIGIN_PLACEHOLDER = "\U000f0000"
"""A private-use character that stands for the origin in masked text."""

_SEPARATOR = r"(?:[^A-Za-z0-9\s]|%[0-9A-Fa-f]{2})"
_HOST_AND_PORT = re.compile(r"[\w.:\[\]-]+:\d+")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "0.0.0.0", "[::1]")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost" or host.lower().endswith(".localhost")


def is_this_machine(host: str) -> bool:
    """Whether this is one of the usual names that all lead to the same server on this machine."""
    return host in _LOOPBACK_NAMES or f"[{host}]" in _LOOPBACK_NAMES


def port_of(origin: str) -> int:
    url = urlsplit(origin)
    return url.port or (443 if url.scheme == "https" else 80)


class Origins:
    """Finds a set of origins in text, in any spelling, to mask or replace them."""

    def __init__(self, origins: Iterable[str]) -> None:
        origins = list(dict.fromkeys(origins))
        self.ports = frozenset(str(port_of(origin)) for origin in origins)
        self.hosts = frozenset(name for origin in origins for name in _host_names(origin))
        spellings = sorted({pattern for origin in origins for pattern in _patterns(origin)}, key=len, reverse=True)
        any_of = "|".join(spellings) or "(?!)"
        self._pattern = re.compile(rf"(?:(?<![A-Za-z0-9.])|(?<=%2F)|(?<=%3D))(?:{any_of})(?![A-Za-z0-9]|\.\w+\.)", re.I)

    def mask(self, text: str) -> str:
        """Replace each spelling of these origins with `ORIGIN_PLACEHOLDER`."""
        return self._pattern.sub(ORIGIN_PLACEHOLDER, text)

    def retarget(self, text: str, target: str) -> str:
        """Replace these origins with the target wherever they begin a URL, or stand as `host:port`."""

        def replacement(match: re.Match[str]) -> str:
            if "://" in match[0]:
                return target
            if "%3A%2F%2F" in match[0].upper():
                return quote(target, safe="")
            return urlsplit(target).netloc if _HOST_AND_PORT.fullmatch(match[0]) else match[0]

        return self._pattern.sub(replacement, text)


def _host_names(origin: str) -> tuple[str, ...]:
    host = urlsplit(origin).hostname or ""
    host = f"[{host}]" if ":" in host else host
    return (host, *_LOOPBACK_NAMES) if is_loopback(host) else (host,)


def _patterns(origin: str) -> Iterable[str]:
    url = urlsplit(origin)
    port = f"{_SEPARATOR}{port_of(origin)}"
    if port_of(origin) in (80, 443):
        port = rf"(?:{port}|(?!:\d))"
    for name in _host_names(origin):
        host = re.escape(name) if ":" in name else _SEPARATOR.join(map(re.escape, re.split(r"[.-]", name)))
        scheme = rf"{url.scheme}{_SEPARATOR}{{3,5}}"
        yield scheme + host + port
        if "." in name or url.port:  # a host such as `api`, with no port, could be an ordinary word
            yield host + port
