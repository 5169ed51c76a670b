"""Prepare differences for reports: make their values printable, and group equal ones into findings."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from msgspec.structs import replace

from tapedeck.content.address import format_address, generalize_address, outermost_path, parse_address
from tapedeck.content.value_tree import Blob, Value, type_name
from tapedeck.model.verdict import Difference, Finding, Result

_IMPACTS = ("breaking", "changed", "additive")


def group_findings(results: Iterable[Result]) -> tuple[Finding, ...]:
    """Group the differences into findings, sorted by impact and then by the number of cases."""
    groups: defaultdict[tuple[str, ...], list[tuple[Result, Difference]]] = defaultdict(list)
    for result in results:
        for difference in _causes(result):
            groups[_group_key(difference)].append((result, difference))
    found = (Finding(_short_hash(key), _shortest_address(group), tuple(group)) for key, group in groups.items())
    return tuple(sorted(found, key=lambda f: (_IMPACTS.index(f.example.impact), -len(f.results))))


def _causes(result: Result) -> tuple[Difference, ...]:
    """The differences to report. If the class of the status changed, that one difference explains all the others."""
    first = result.differences[0] if result.differences else None
    if first and first.path == "status" and first.expected // 100 != first.actual // 100:
        return (first,)
    return result.differences


def _group_key(difference: Difference) -> tuple[str, ...]:
    sides = (difference.expected, difference.actual)
    if difference.path == "status":
        return "status", "value", *map(str, sides)
    detail = tuple(map(type_name, sides)) if difference.kind == "type" else (difference.impact,)
    return _field_address(difference.path), difference.kind, *detail


def _field_address(address: str) -> str:
    """The address without the lists that lead to its object: `$.orders[2].coupon` becomes `$.coupon`.

    It depends on nothing but the address, so a finding has the same id in any selection of cases.
    """
    try:
        path = parse_address(address)
    except ValueError:
        return address
    members = [n for n, pair in enumerate(pairwise(outermost_path(path)), 1) if tuple(map(type, pair)) == (int, str)]
    return format_address(("$", *path[members[-1] :]) if members and path[0] == "$" else path, general=True)


def _shortest_address(group: Iterable[tuple[Result, Difference]]) -> str:
    """The shortest of the addresses at which a field changed."""
    return min(map(generalize_address, {difference.path for _, difference in group}), key=lambda at: (len(at), at))


def _short_hash(key: tuple[str, ...]) -> str:
    return hashlib.sha256("\n".join(key).encode(errors="replace")).hexdigest()[:6]


def make_printable(difference: Difference) -> Difference:
    """Replace binary values and undecodable bytes with text that any report can print."""
    return replace(difference, expected=_printable(difference.expected), actual=_printable(difference.actual))


def _printable(value: Value) -> Value:
    if isinstance(value, Blob):
        return f"<{len(value):,} bytes, sha256 {hashlib.sha256(value.encode('latin-1')).hexdigest()[:12]}>"
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", lambda char: f"\\x{ord(char[0]) & 0xFF:02x}", value)
    if isinstance(value, dict):
        return {_printable(key): _printable(child) for key, child in value.items()}
    return [_printable(child) for child in value] if isinstance(value, list) else value
