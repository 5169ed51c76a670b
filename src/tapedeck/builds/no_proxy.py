"""Read `NO_PROXY`. It has no standard, so an entry is taken to cover whatever any common client reads into it."""

import ipaddress
import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase

from tapedeck.content.service_origins import is_this_machine

_LOOPBACK_ENTRIES = ("localhost", "127.0.0.1", "::1")
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*):(\d+)")


def direct_entries() -> list[str]:
    """The hosts that a program reaches without a proxy: this machine, and what the user lists in either spelling."""
    listed = f"{os.environ.get('no_proxy', '')},{os.environ.get('NO_PROXY', '')}"
    return list(dict.fromkeys([*_LOOPBACK_ENTRIES, *re.findall(r"[^,;\s]+", listed)]))


def may_cover(entry: str, host: str) -> bool:
    """Whether some client would take the entry for this host, on any port. A label of the host may be `*`."""
    name, _ = _split_port(entry)
    if "/" in name:  # Ruby looks up a host's address and compares that, so a network may cover any name
        return True
    labels = host.split(".")
    domains = [".".join(labels[start:]) for start in range(len(labels))]
    return _covers_host(name, host) or any(fnmatchcase(name.lstrip("*."), domain) for domain in domains)


def covers(entry: str, host: str, port: int) -> bool:
    """Whether the entry names this host, and this port if it has one."""
    name, entry_port = _split_port(entry)
    return entry_port in (None, port) and _covers_host(name, host)


def _split_port(entry: str) -> tuple[str, int | None]:
    name = entry.lower().rpartition("://")[2].rstrip("/")
    port = None
    if match := _HOST_AND_PORT.fullmatch(name):
        name, port = match[1], int(match[2])
    return name.strip("[]").rstrip("."), port


def _covers_host(name: str, host: str) -> bool:
    host = host.rstrip(".")
    domain = name.lstrip("*.")
    if is_this_machine(domain) and is_this_machine(host):
        return True
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False)
    return host.endswith(domain) or fnmatchcase(host, name)
