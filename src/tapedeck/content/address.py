"""Convert between paths into a message and addresses, which are their written form.

The first step of a path picks the notation: `status`, `header.etag`, `query.page`, `path[2]`, `$.items[0].price`,
`/order/item[2]/@sku`, `line 3`, or `body` for bytes. A value inside a value adds a layer: `$.event(json).id`.
An address in an effect has the effect's before it: `call.PAY[0].$.amount`.
"""

import json
import re
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

from tapedeck.model.exchange import EFFECT_ADDRESS, SENT_CHANNELS


class Layer(NamedTuple):
    """The step from a string into the document that it holds."""

    format: str


type PathStep = str | int | Layer
type ValuePath = tuple[PathStep, ...]

BODY_ROOTS = ("$", "/", "line", "body")

_BARE_KEY = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_BARE_XML_NAME = re.compile(r"@?[A-Za-z_][\w:.-]*|[a-z-]+\(\)", re.ASCII)
_QUOTED = r'\[("(?:[^"\\]|\\.)*")\]'
_STEP = re.compile(rf"\.({_BARE_KEY.pattern})|{_QUOTED}|\[(\d+)\]|\((\w+)\)", re.ASCII)
_XML_STEP = re.compile(rf"/(?:([a-z-]+\(\)|@?[A-Za-z_][\w:.-]*)|{_QUOTED})(?:\[(\d+|\*)\])?", re.ASCII)
_IN_EFFECT = re.compile(rf"{EFFECT_ADDRESS.pattern}\.(.+)", re.ASCII | re.DOTALL)
_ROOT = re.compile(r"line ([1-9]\d*)|\$|[a-z]+", re.ASCII)


@lru_cache(maxsize=4096)
def format_address(path: ValuePath, general: bool = False) -> str:
    """Write a path as an address. A general address has `*` or nothing in place of each list index."""
    root, *steps = path
    if root in SENT_CHANNELS and len(path) > 3:
        return f"{format_address(path[:3], general)}.{format_address(path[3:], general)}"
    if root == "/":
        end = next((i for i, step in enumerate(steps) if isinstance(step, Layer)), len(steps))
        head, steps = _format_xpath(steps[:end], general), steps[end:]
    elif root == "line" and steps and isinstance(steps[0], int):
        head, steps = f"line {'*' if general else steps[0] + 1}", steps[1:]
    else:
        head = str(root)
    return head + format_steps(tuple(steps), general)


def format_steps(steps: ValuePath, general: bool = False) -> str:
    return "".join(_format_step(step, general) for step in steps)


@lru_cache(maxsize=65536)
def parse_address(address: str) -> ValuePath:
    """Parse an address into a path. Raises ValueError if it is not valid."""
    steps: list[PathStep]
    if in_effect := _IN_EFFECT.fullmatch(address):
        channel, name, position, inner = in_effect.groups()
        return channel, name, int(position), *parse_address(inner)
    if address.startswith("/"):
        steps, at = _parse_xpath(address)
    elif root := _ROOT.match(address):
        steps, at = (["line", int(root[1]) - 1] if root[1] else [root[0]]), root.end()
    else:
        steps, at = [], 0
    while step := _STEP.match(address, at):
        name, quoted, index, layer = step.groups()
        steps.append(Layer(layer) if layer else int(index) if index else name or json.loads(quoted))
        at = step.end()
    if at < len(address) or not steps:
        raise ValueError(f"not an address: {address}")
    return tuple(steps)


def split_effect_address(address: str) -> tuple[str, str]:
    """The address of an effect, and that of a value in it. Outside an effect, the first is empty."""
    match = _IN_EFFECT.fullmatch(address)
    if not match:
        return "", address
    return address[: match.start(4) - 1], match[4]


def outermost_path(path: ValuePath) -> ValuePath:
    """The path up to its first layer, which is that of the outermost string around a nested value."""
    return next((path[:i] for i, step in enumerate(path) if isinstance(step, Layer)), path)


def lies_within(path: ValuePath, others: Container[ValuePath]) -> bool:
    """Whether the path is one of the others, or leads through one."""
    return any(path[: depth + 1] in others for depth in range(len(path)))


def _format_step(step: PathStep, general: bool) -> str:
    if isinstance(step, Layer):
        return f"({step.format})"
    if isinstance(step, int):
        return "[*]" if general else f"[{step}]"
    return f".{step}" if _BARE_KEY.fullmatch(step) else f"[{json.dumps(step)}]"


def _holds_list(name: str) -> bool:
    """Whether the name holds a list. Elements and text nodes do; attributes and the namespace do not."""
    return not name.startswith("@") and name != "namespace-uri()"


def _format_xpath(steps: list[PathStep], general: bool) -> str:
    parts = []
    for step in steps:
        if isinstance(step, str):
            parts.append("/" + (step if _BARE_XML_NAME.fullmatch(step) else f"[{json.dumps(step)}]"))
        elif isinstance(step, int) and step and not general:
            parts.append(f"[{step + 1}]")
    whole_list = bool(steps) and isinstance(steps[-1], str) and _holds_list(steps[-1])
    suffix = "[*]" if whole_list and not general else ""
    return "".join(parts) + suffix or "/"


def _parse_xpath(address: str) -> tuple[list[PathStep], int]:
    steps: list[PathStep] = ["/"]
    at = 0
    while step := _XML_STEP.match(address, at):
        name = step[1] or json.loads(step[2])
        steps.append(name)
        if _holds_list(name) and step[3] != "*":
            steps.append(int(step[3] or 1) - 1)
        at = step.end()
    return steps, max(at, 1)


def generalize_address(address: str) -> str:
    try:
        return format_address(parse_address(address), general=True)
    except ValueError:
        return address
