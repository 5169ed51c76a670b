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
    """How many leaves two trees have if they are the same, else 0."""
    return _count_alike(golden, live) if golden == live else 0


def _count_alike(golden: Value, live: Value) -> int:
    """For trees that Python takes for equal. To Python, `True` is 1, and an element's children have no order."""
    kind = type(golden)
    if kind is not type(live) or (kind is Element and golden.order != live.order):
        return 0
    total = 0
    for step in range(len(golden)) if kind is list else golden if isinstance(golden, dict) else ():
        ours, theirs = golden[step], live[step]
        if type(ours) is type(theirs) in _PLAIN:
            total += 1
        elif count := _count_alike(ours, theirs):
            total += count
        else:
            return 0
    return total or 1
