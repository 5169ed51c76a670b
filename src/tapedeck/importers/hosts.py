"""Which hosts of a capture belong to the service. A browser's capture holds every host that its pages touched."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from shlex import quote

from msgspec import Struct

from tapedeck.content.origins import port_of
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Exchange

_ASSET_PATH = re.compile(
    r"\.(?:m?js|css|map|wasm|png|jpe?g|gif|svg|ico|webp|avif|woff2?|[ot]tf|eot|mp[34]|webm|webmanifest)\Z",
    re.IGNORECASE,
)
_ASSET_TYPE = re.compile(r"(?:image|font|audio|video)/|text/css|\w+/(?:x-)?(?:javascript|ecmascript|font)", re.I)
_LISTED = 30


class HostCount(Struct):
    exchanges: int = 0
    assets: int = 0
    """How many of the exchanges are static assets."""


def host_of(origin: str) -> str:
    return origin.partition("://")[2]


def is_asset(exchange: Exchange) -> bool:
    """Whether this fetched a script, a style sheet, a font or media. A cached answer has only its path to go by."""
    if exchange.request.method not in ("GET", "HEAD"):
        return False
    if content_type := exchange.response.header("content-type"):
        if "json" in content_type and not exchange.request.target.endswith((".map", ".webmanifest")):
            return False
        if _ASSET_TYPE.match(content_type):
            return True
    return bool(_ASSET_PATH.search(exchange.request.target.partition("?")[0]))


def choose(origins: Mapping[str, HostCount], patterns: Sequence[str], target: str) -> set[str]:
    """The origins to import. Without patterns there must be no doubt about which host is the service."""
    for pattern in patterns:
        if not any(_matches(pattern, origin) for origin in origins):
            raise UsageError(f"--host {_bare(pattern)} is none of the hosts:\n{_listing(origins)}", _advice(origins))
    if patterns:
        return {origin for origin in origins if any(_matches(pattern, origin) for pattern in patterns)}
    hosts = by_host(origins)
    targeted = {host_of(origin) for origin in origins if target and _matches(target, origin)}
    likely = targeted or {host for host, count in hosts.items() if count.exchanges > count.assets} or set(hosts)
    if len(likely) > 1:
        raise UsageError(f"the traffic went to {len(hosts):,} hosts:\n{_listing(origins)}", _advice(origins))
    return {origin for origin in origins if host_of(origin) in likely}


def by_host(origins: Mapping[str, HostCount]) -> dict[str, HostCount]:
    """The counts of each host over both schemes. Those with most exchanges that are not assets come first."""
    hosts: dict[str, HostCount] = {}
    for origin, count in origins.items():
        total = hosts.setdefault(host_of(origin), HostCount())
        total.exchanges += count.exchanges
        total.assets += count.assets
    return dict(sorted(hosts.items(), key=lambda item: (item[1].assets - item[1].exchanges, item[0])))


def describe(hosts: Mapping[str, HostCount]) -> list[str]:
    """One aligned line for each of the first hosts."""
    listed = list(hosts.items())[:_LISTED]
    width = max((len(host) for host, _ in listed), default=0)
    lines = [
        f"  {host:<{width}} {count.exchanges:>7,}" + (f"  ({count.assets:,} static)" if count.assets else "")
        for host, count in listed
    ]
    return lines + [f"  and {len(hosts) - _LISTED:,} more"] * (len(hosts) > _LISTED)


def _listing(origins: Mapping[str, HostCount]) -> str:
    return "\n".join(describe(by_host(origins)))


def _advice(origins: Mapping[str, HostCount]) -> str:
    return f"name the service, as in --host {quote(next(iter(by_host(origins))))}; --host '*' takes every host"


def _bare(pattern: str) -> str:
    """A host and perhaps a port, out of what may be a whole URL."""
    return re.split(r"[/?#]", pattern.strip().lower().split("://", 1)[-1])[0].rpartition("@")[2]


def _matches(pattern: str, origin: str) -> bool:
    """A pattern without a port takes every port."""
    name = re.sub(r":\d+\Z", "", host_of(origin))
    glob = _bare(pattern).replace("[", "[[]")
    return fnmatchcase(name, glob) or fnmatchcase(f"{name}:{port_of(origin)}", glob)
