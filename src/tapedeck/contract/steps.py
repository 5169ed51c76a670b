"""The steps of a contract's addresses: `$.items[*].sku`, `$.stock.*`, `header.etag`, `/order/item/@sku`."""

import json
import re

_STEP = re.compile(
    r'\A(?:\$|header|query)|/?\["(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"\]|/[^/\[]+|\.\*|\.[\w-]+|\[\*\]|\(\w+\)'
)


def split(address: str) -> list[str]:
    """The steps of an address, or none if it is not one."""
    steps: list[str] = _STEP.findall(address)
    return steps if "".join(steps) == address else []


def name_of(step: str) -> str:
    """The key or element that a step names, or the empty string."""
    if step.endswith('"]'):
        return str(json.loads(step.lstrip("/")[1:-1]))
    return step[1:] if step[0] in "./" and step != ".*" else ""


def overlap(one: str, other: str) -> bool:
    """Whether one address is the other, or lies below it. A map's `.*` stands for any key."""
    pairs = zip(split(one), split(other), strict=False)
    return bool(split(one) and split(other)) and all(a == b or _is_member(a, b) or _is_member(b, a) for a, b in pairs)


def _is_member(wildcard: str, step: str) -> bool:
    return wildcard == ".*" and bool(name_of(step))
