"""Count the values in a tree, for the summary of how each was checked."""

from collections.abc import Iterable
from decimal import Decimal

from tapedeck.content.tree import Element, Value

_PLAIN = frozenset({str, int, Decimal, bool, type(None)})


def _children(value: Value) -> Iterable[Value]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def count_leaves(value: Value) -> int:
    return sum([1 if type(child) in _PLAIN else count_leaves(child) for child in _children(value)]) or 1


def count_equal(golden: Value, live: Value) -> int:
    """How many leaves two trees have if they are the same, else 0. To Python, `True` is 1; here it is not."""
    if golden is live:
        return count_leaves(golden)
    kind = type(golden)
    if kind is not type(live):
        return 0
    if kind is list:
        pairs = zip(golden, live, strict=True) if len(golden) == len(live) else None
    elif kind is dict or kind is Element:
        alike = golden.keys() == live.keys() and (kind is dict or golden.order == live.order)
        pairs = zip(golden.values(), map(live.get, golden), strict=True) if alike else None
    else:
        return int(golden == live)
    total = 0
    for ours, theirs in pairs or ():
        count = int(ours == theirs) if type(ours) is type(theirs) in _PLAIN else count_equal(ours, theirs)
        if not count:
            return 0
        total += count
    return 0 if pairs is None else total or 1
