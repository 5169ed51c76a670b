"""Recognize the service's own origin in any spelling: in a URL, percent-encoded, or dashed in a cookie's name."""

import ipaddress
import re
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import quote, urlsplit

ORIGIN_PLACEHOLDER = "\U000f0000"
"""A private-use character that stands for the origin in masked text."""

# These name both letter cases and switch off `re.I`, under which such a set is many times slower to compile.
_SEPARATOR = r"(?-i:[^A-Za-z0-9\s]|%[0-9A-Fa-f]{2})"
_START = r"(?-i:(?<![A-Za-z0-9.])|(?<=%2[Ff])|(?<=%3[Dd]))"
_END = r"(?-i:(?![A-Za-z0-9]|\.\w+\.))"
_HOST_AND_PORT = re.compile(r"[\w.:\[\]-]+:\d+")
_MATCHES_NOTHING = "(?!)"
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
    if url.port:
        return url.port
    return 443 if url.scheme == "https" else 80


class Origins:
    """Finds a set of origins in text, in any spelling, to mask or replace them."""

    def __init__(self, origins: Iterable[str]) -> None:
        ports: set[str] = set()
        hosts: set[str] = set()
        spellings: set[str] = set()
        for origin in dict.fromkeys(origins):
            ports.add(str(port_of(origin)))
            hosts.update(_host_names(origin))
            spellings.update(_patterns(origin))
        self.ports = frozenset(ports)
        self.hosts = frozenset(hosts)
        self._spellings = spellings

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._spellings, key=len, reverse=True)
        any_of = "|".join(longest_first) or _MATCHES_NOTHING
        return re.compile(f"{_START}(?:{any_of}){_END}", re.I)

    def mask(self, text: str) -> str:
        """Replace each spelling of these origins with `ORIGIN_PLACEHOLDER`."""
        return self._pattern.sub(ORIGIN_PLACEHOLDER, text)

    def retarget(self, text: str, target: str) -> str:
        """Replace these origins with the target wherever they begin a URL, or stand as `host:port`."""

        def replacement(match: re.Match[str]) -> str:
            spelling = match[0]
            if "://" in spelling:
                return target
            if "%3A%2F%2F" in spelling.upper():
                return quote(target, safe="")
            if _HOST_AND_PORT.fullmatch(spelling):
                return urlsplit(target).netloc
            return spelling

        return self._pattern.sub(replacement, text)


def _host_names(origin: str) -> tuple[str, ...]:
    host = urlsplit(origin).hostname or ""
    if ":" in host:
        host = f"[{host}]"
    if is_loopback(host):
        return (host, *_LOOPBACK_NAMES)
    return (host,)


def _host_pattern(name: str) -> str:
    if ":" in name:  # an IPv6 address
        return re.escape(name)
    words = re.split(r"[.-]", name)
    return _SEPARATOR.join(re.escape(word) for word in words)


def _patterns(origin: str) -> Iterable[str]:
    url = urlsplit(origin)
    port = f"{_SEPARATOR}{port_of(origin)}"
    if port_of(origin) in (80, 443):
        port = rf"(?:{port}|(?!:\d))"
    scheme = rf"{url.scheme}{_SEPARATOR}{{3,5}}"
    for name in _host_names(origin):
        host = _host_pattern(name)
        yield scheme + host + port
        if "." in name or url.port:  # a host such as `api`, with no port, could be an ordinary word
            yield host + port
