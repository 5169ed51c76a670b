"""Find the public IP addresses in a text. A loopback or private address says nothing about a person."""

import re
from collections.abc import Iterator
from functools import lru_cache
from ipaddress import ip_address, ip_network

IP_ADDRESS = re.compile(
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)|(?<![\w:])[23][\da-fA-F]{3}(?::[\da-fA-F]{0,4}){2,7}(?![\w:]|\.\d)",
    re.ASCII,
)
_PROXY_FIELD = re.compile(r'\b(?:by|host)="?\[?\Z', re.IGNORECASE)
"""In `Forwarded`, these name the proxy and the service (RFC 7239)."""
_PROXY_FIELD_REACH = 8
"""This many characters before an address have room for the longest such field, `host="[`."""
_NOT_PUBLIC = [
    ip_network(block)
    for block in (
        "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
        "224.0.0.0/3",
    )
]  # fmt: skip
"""Unlike `is_global`, this counts the ranges for documentation as public: they stand in for public addresses."""


def find_public_addresses(text: str) -> Iterator[tuple[int, int]]:
    """The span of each address in a value, which may be a list and may have ports, brackets and quotes."""
    for match in IP_ADDRESS.finditer(text):
        if not is_public_address(match[0]):
            continue
        start = match.start()
        if not _PROXY_FIELD.search(text, max(start - _PROXY_FIELD_REACH, 0), start):
            yield match.span()


@lru_cache(maxsize=1024)
def is_public_address(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    return not any(address in network for network in _NOT_PUBLIC)
