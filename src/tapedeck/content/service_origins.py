"""The service's own origin, in any spelling: in a URL, percent-encoded, or with dashes in a cookie's name."""

import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

ORIGIN_PLACEHOLDER = "\U000f0000"
"""A private-use character that stands for the origin in masked text."""

_GAP = r"(?:[^A-Za-z0-9\s]|%[0-9A-Fa-f]{2})"
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "0.0.0.0", "[::1]")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost" or host.lower().endswith(".localhost")


def port_of(origin: str) -> int:
    url = urlsplit(origin)
    return url.port or (443 if url.scheme == "https" else 80)


class Origins:
    def __init__(self, origins: Iterable[str]) -> None:
        origins = list(dict.fromkeys(origins))
        self.ports = frozenset(str(port_of(origin)) for origin in origins)
        self.hosts = frozenset(name for origin in origins for name in _names(origin))
        spellings = sorted({pattern for origin in origins for pattern in _patterns(origin)}, key=len, reverse=True)
        either = "|".join(spellings) or "(?!)"
        self._pattern = re.compile(rf"(?:(?<![A-Za-z0-9.])|(?<=%2F)|(?<=%3D))(?:{either})(?![A-Za-z0-9]|\.\w+\.)", re.I)

    def mask(self, text: str) -> str:
        """The text with `MARK` for each spelling of any of the origins."""
        return self._pattern.sub(ORIGIN_PLACEHOLDER, text)

    def retarget(self, text: str, target: str) -> str:
        """The text with the target in place of each URL's origin that is one of these."""

        def new(match: re.Match[str]) -> str:
            if "://" in match[0]:
                return target
            return quote(target, safe="") if "%3A%2F%2F" in match[0].upper() else match[0]

        return self._pattern.sub(new, text)


def _names(origin: str) -> tuple[str, ...]:
    host = urlsplit(origin).hostname or ""
    host = f"[{host}]" if ":" in host else host
    return (host, *_LOOPBACK_NAMES) if is_loopback(host) else (host,)


def _patterns(origin: str) -> Iterable[str]:
    url = urlsplit(origin)
    port = f"{_GAP}{port_of(origin)}"
    if port_of(origin) in (80, 443):
        port = rf"(?:{port}|(?!:\d))"
    for name in _names(origin):
        host = re.escape(name) if ":" in name else _GAP.join(map(re.escape, re.split(r"[.-]", name)))
        scheme = rf"{url.scheme}{_GAP}{{3,5}}"
        yield scheme + host + port
        if "." in name or url.port:  # a bare `api` is a word like any other
            yield host + port
