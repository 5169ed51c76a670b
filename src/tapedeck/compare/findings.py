"""Findings, not floods: the same difference in many cases is reported once."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from tapedeck.content.address import parse, spell
from tapedeck.content.tree import type_name
from tapedeck.model.verdict import Difference, Finding, Result

_IMPACTS = ("breaking", "changed", "additive")


def findings(results: Iterable[Result]) -> tuple[Finding, ...]:
    """Those that can break a client come first, and then those that the most cases show."""
    groups: defaultdict[tuple[str, ...], list[tuple[Result, Difference]]] = defaultdict(list)
    for result in results:
        for difference in _causes(result):
            groups[_identity(difference)].append((result, difference))
    found = (Finding(_short_hash(key), key[0], tuple(group)) for key, group in groups.items())
    return tuple(sorted(found, key=lambda f: (_IMPACTS.index(f.example.impact), -len(f.results))))


def general_address(address: str) -> str:
    try:
        return spell(parse(address), general=True)
    except ValueError:
        return address


def _causes(result: Result) -> tuple[Difference, ...]:
    """An error in place of an answer differs everywhere, but for one cause."""
    first = result.differences[:1]
    other_class = any(d.path == "status" and d.expected // 100 != d.actual // 100 for d in first)
    return first if other_class else result.differences


def _identity(difference: Difference) -> tuple[str, ...]:
    sides = (difference.expected, difference.actual)
    if difference.path == "status":
        return "status", "value", *map(str, sides)
    detail = tuple(map(type_name, sides)) if difference.kind == "type" else (difference.impact,)
    return general_address(difference.path), difference.kind, *detail


def _short_hash(key: tuple[str, ...]) -> str:
    return hashlib.sha256("\n".join(key).encode(errors="replace")).hexdigest()[:6]
