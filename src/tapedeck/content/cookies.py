"""Read a `Set-Cookie` line as a client does (RFC 6265), and drop attributes from one."""

import re
from collections.abc import Container
from email.utils import mktime_tz, parsedate_tz

_SECURE_PREFIXES = ("__secure-", "__host-")
_SECURE_ATTRIBUTES = ("secure", "samesite", "partitioned")
_SECONDS = re.compile(r"-?[0-9]+")


def cookie_attribute(line: str, name: str) -> str:
    """The value of the attribute with this lower-case name, or the empty string. Of several, the last counts."""
    for attribute in reversed(line.split(";")[1:]):
        key, _, value = attribute.partition("=")
        if key.strip().lower() == name:
            return value.strip()
    return ""


def cookie_lifetime(line: str, now: float) -> float | None:
    """The seconds for which a client keeps the cookie, or None if no end is stated. Zero or less deletes it."""
    max_age = cookie_attribute(line, "max-age")
    if _SECONDS.fullmatch(max_age):
        return float(max_age)
    expires = parsedate_tz(cookie_attribute(line, "expires"))
    if expires is None or expires[0] > 9999:
        return None
    return mktime_tz(expires) - now


def is_in_cookie_path(path: str, line: str, set_at: str) -> bool:
    """Whether a request for `path` carries the cookie. `set_at` is the path of the request whose answer set it."""
    scope = cookie_attribute(line, "path")
    if not scope.startswith("/"):
        scope = set_at.rpartition("/")[0]
    return path == scope or path.startswith(scope.removesuffix("/") + "/")


def is_in_cookie_domain(host: str, line: str) -> bool:
    """Whether the cookie names this host, or a domain above it, as its `Domain`."""
    domain = cookie_attribute(line, "domain").removeprefix(".")
    return f".{host}".lower().endswith(f".{domain}".lower())


def without_attributes(line: str, names: Container[str]) -> str:
    """Drop the attributes with these lower-case names."""
    kept, *attributes = line.split(";")
    for attribute in attributes:
        if attribute.partition("=")[0].strip().lower() not in names:
            kept += f";{attribute}"
    return kept


def for_plain_http(line: str) -> str:
    """Drop `Secure` and what depends on it, unless the cookie's name needs it."""
    if line.lstrip().lower().startswith(_SECURE_PREFIXES):
        return line
    return without_attributes(line, _SECURE_ATTRIBUTES)
