"""Findings, not floods: the same difference in many cases is reported once."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from tapedeck.content.address import outermost, parse, spell
from tapedeck.content.tree import type_name
from tapedeck.model.verdict import Difference, Finding, Result

_IMPACTS = ("breaking", "changed", "additive")


def findings(results: Iterable[Result]) -> tuple[Finding, ...]:
    """Those that can break a client come first, and then those that the most cases show."""
    groups: defaultdict[tuple[str, ...], list[tuple[Result, Difference]]] = defaultdict(list)
    for result in results:
        for difference in _causes(result):
            groups[_identity(difference)].append((result, difference))
    found = (Finding(_short_hash(key), _nearest(group), tuple(group)) for key, group in groups.items())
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
    return _field(difference.path), difference.kind, *detail


def _field(address: str) -> str:
    """A field of a listed object is the field of that object alone: `$.orders[2].coupon` is `$.coupon`.

    It depends on nothing but the address, so a finding has the same id in any selection of cases.
    """
    try:
        path = parse(address)
    except ValueError:
        return address
    members = [n for n, pair in enumerate(pairwise(outermost(path)), 1) if tuple(map(type, pair)) == (int, str)]
    return spell(("$", *path[members[-1] :]) if members and path[0] == "$" else path, general=True)


def _nearest(group: Iterable[tuple[Result, Difference]]) -> str:
    """Of the addresses at which a field changed, the one nearest the root."""
    return min(map(general_address, {difference.path for _, difference in group}), key=lambda at: (len(at), at))


def _short_hash(key: tuple[str, ...]) -> str:
    return hashlib.sha256("\n".join(key).encode(errors="replace")).hexdigest()[:6]
