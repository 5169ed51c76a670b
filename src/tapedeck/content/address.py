"""Paths into a message, and the addresses that spell them.

The first step of a path picks the notation: `status`, `header.etag`, `query.page`, `path[2]`, `$.items[0].price`,
`/order/item[2]/@sku`, `line 3`, or `body` for bytes. A value inside a value adds a layer: `$.event(json).id`.
"""

import json
import re
from functools import lru_cache
from typing import NamedTuple


class Layer(NamedTuple):
    """The step from a string into the document that it holds."""

    format: str


type PathStep = str | int | Layer
type ValuePath = tuple[PathStep, ...]

BODY_ROOTS = ("$", "/", "line", "body")

_PLAIN = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_PLAIN_XML = re.compile(r"@?[A-Za-z_][\w:.-]*|[a-z-]+\(\)", re.ASCII)
_QUOTED = r'\[("(?:[^"\\]|\\.)*")\]'
_STEP = re.compile(rf"\.({_PLAIN.pattern})|{_QUOTED}|\[(\d+)\]|\((\w+)\)", re.ASCII)
_XML_STEP = re.compile(rf"/(?:([a-z-]+\(\)|@?[A-Za-z_][\w:.-]*)|{_QUOTED})(?:\[(\d+|\*)\])?", re.ASCII)
_ROOT = re.compile(r"line ([1-9]\d*)|\$|[a-z]+", re.ASCII)


def format_address(path: ValuePath, general: bool = False) -> str:
    """The address of a path. A general one stands for every position in each list along it."""
    root, *steps = path
    if root == "/":
        end = next((i for i, step in enumerate(steps) if isinstance(step, Layer)), len(steps))
        head, steps = _xpath(steps[:end], general), steps[end:]
    elif root == "line" and steps and isinstance(steps[0], int):
        head, steps = f"line {'*' if general else steps[0] + 1}", steps[1:]
    else:
        head = str(root)
    return head + format_steps(tuple(steps), general)


def format_steps(steps: ValuePath, general: bool = False) -> str:
    return "".join(_step(step, general) for step in steps)


@lru_cache(maxsize=65536)
def parse_address(address: str) -> ValuePath:
    """The path that an address spells. Raises ValueError if it spells none."""
    steps: list[PathStep]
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


def outermost_path(path: ValuePath) -> ValuePath:
    """The path of the value that holds this one, outside all layers."""
    return next((path[:i] for i, step in enumerate(path) if isinstance(step, Layer)), path)


def _step(step: PathStep, general: bool) -> str:
    if isinstance(step, Layer):
        return f"({step.format})"
    if isinstance(step, int):
        return "[*]" if general else f"[{step}]"
    return f".{step}" if _PLAIN.fullmatch(step) else f"[{json.dumps(step)}]"


def _is_listed(name: str) -> bool:
    """Elements and text nodes come in lists. Attributes and the namespace do not."""
    return not name.startswith("@") and name != "namespace-uri()"


def _xpath(steps: list[PathStep], general: bool) -> str:
    parts = []
    for step in steps:
        if isinstance(step, str):
            parts.append("/" + (step if _PLAIN_XML.fullmatch(step) else f"[{json.dumps(step)}]"))
        elif isinstance(step, int) and step and not general:
            parts.append(f"[{step + 1}]")
    whole_list = bool(steps) and isinstance(steps[-1], str) and _is_listed(steps[-1])
    return "".join(parts) + "[*]" * (whole_list and not general) or "/"


def _parse_xpath(address: str) -> tuple[list[PathStep], int]:
    steps: list[PathStep] = ["/"]
    at = 0
    while step := _XML_STEP.match(address, at):
        name = step[1] or json.loads(step[2])
        steps.append(name)
        if _is_listed(name) and step[3] != "*":
            steps.append(int(step[3] or 1) - 1)
        at = step.end()
    return steps, max(at, 1)


def generalize_address(address: str) -> str:
    try:
        return format_address(parse_address(address), general=True)
    except ValueError:
        return address
