"""Choose which of a capture's hosts are the service, by the user's patterns or by the traffic that is not assets."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from shlex import quote

from tapedeck.content.service_origins import port_of
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Exchange
from tapedeck.results.tapes import HostCount, format_host_counts

_ASSET_PATH = re.compile(
    r"\.(?:m?js|css|map|wasm|png|jpe?g|gif|svg|ico|webp|avif|woff2?|[ot]tf|eot|mp[34]|webm|webmanifest)\Z",
    re.IGNORECASE,
)
_ASSET_TYPE = re.compile(r"(?:image|font|audio|video)/|text/css|\w+/(?:x-)?(?:javascript|ecmascript|font)", re.I)
_JSON_ASSET_SUFFIXES = (".map", ".webmanifest")


def is_static_asset(exchange: Exchange) -> bool:
    """Whether this fetched a script, style sheet, font or media file. Without a content type, the path decides."""
    request = exchange.request
    if request.method not in ("GET", "HEAD"):
        return False
    content_type = exchange.response.header("content-type")
    if "json" in content_type and not request.target.endswith(_JSON_ASSET_SUFFIXES):
        return False
    if _ASSET_TYPE.match(content_type):
        return True
    return bool(_ASSET_PATH.search(request.path))


def choose_origins(origins: Mapping[str, HostCount], patterns: Sequence[str], target: str) -> set[str]:
    """Return the origins to import. Without patterns, exactly one host must look like the service."""
    hosts = count_by_host(origins)
    for pattern in patterns:
        if not any(_matches(pattern, origin) for origin in origins):
            raise _host_choice_error(f"--host {_host_and_port(pattern)} is none of the hosts:", hosts)
    if patterns:
        return {origin for origin in origins if matches_any(patterns, origin)}
    likely = _likely_hosts(origins, hosts, target)
    if len(likely) > 1:
        raise _host_choice_error(f"the traffic went to {len(hosts):,} hosts:", hosts)
    return {origin for origin in origins if host_of(origin) in likely}


def _likely_hosts(origins: Iterable[str], hosts: Mapping[str, HostCount], target: str) -> set[str]:
    """The hosts that match the target, or else those that served more than assets, or else all."""
    if target:
        targeted = {host_of(origin) for origin in origins if _matches(target, origin)}
        if targeted:
            return targeted
    with_more_than_assets = {host for host, count in hosts.items() if count.exchanges > count.assets}
    return with_more_than_assets or set(hosts)


def count_by_host(origins: Mapping[str, HostCount]) -> dict[str, HostCount]:
    """Sum each host's counts over both schemes. Hosts with the most exchanges that are not assets come first."""
    hosts: dict[str, HostCount] = {}
    for origin, count in origins.items():
        total = hosts.setdefault(host_of(origin), HostCount())
        total.exchanges += count.exchanges
        total.assets += count.assets

    def busiest_first(host: str) -> tuple[int, str]:
        not_assets = hosts[host].exchanges - hosts[host].assets
        return -not_assets, host

    return {host: hosts[host] for host in sorted(hosts, key=busiest_first)}


def host_of(origin: str) -> str:
    """The origin without its scheme. A port stays."""
    _scheme, _, host = origin.partition("://")
    return host


def matches_any(patterns: Sequence[str], origin: str) -> bool:
    return any(_matches(pattern, origin) for pattern in patterns)


def _matches(pattern: str, origin: str) -> bool:
    """Whether an origin matches a `--host` pattern. A pattern without a port matches every port."""
    name = re.sub(r":\d+\Z", "", host_of(origin))
    glob = _host_and_port(pattern).replace("[", "[[]")  # the bracket of an IPv6 address opens no set of characters
    return fnmatchcase(name, glob) or fnmatchcase(f"{name}:{port_of(origin)}", glob)


def _host_and_port(pattern: str) -> str:
    """Extract the host and any port from a pattern, which may be a whole URL."""
    text = pattern.strip().lower()
    if "://" in text:
        _scheme, _, text = text.partition("://")
    authority, *_ = re.split(r"[/?#]", text)
    _login, _, host_and_port = authority.rpartition("@")
    return host_and_port


def _host_choice_error(problem: str, hosts: Mapping[str, HostCount]) -> UsageError:
    busiest = next(iter(hosts))
    hint = f"name the service, as in --host {quote(busiest)}; --host '*' takes every host"
    return UsageError("\n".join([problem, *format_host_counts(hosts)]), hint)
