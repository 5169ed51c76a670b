"""The URL of a service."""

import re
from urllib.parse import urlsplit

from tapedeck.errors import ConfigError

_EXAMPLE = "write it like http://127.0.0.1:8000"


def normalize_target(url: str, place: str = "--target") -> str:
    """The URL as `scheme://host[:port]`. Errors quote only its host and port, since the rest may hold a secret."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise ConfigError(f"{place}: the host or port is not valid", _EXAMPLE) from None
    if not re.fullmatch(r"[\w.:%-]+", host) or port == 0:
        raise ConfigError(f"{place}: the host or port is not valid", _EXAMPLE)
    authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    if parts.scheme not in ("http", "https"):
        raise ConfigError(f"{place}: the URL must start with http:// or https://", f"use http://{authority}")
    origin = f"{parts.scheme}://{authority}"
    if "@" in parts.netloc:
        raise ConfigError(f"{place}: the URL holds a login", f"use {origin}; each request carries its own login")
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise ConfigError(f"{place}: the URL has a path", f"use {origin}; each request carries its own whole path")
    return origin
