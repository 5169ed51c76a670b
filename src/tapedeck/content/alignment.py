"""Line up two messages: pair the elements of two lists, and find a value's counterpart.

Elements are paired by the leaves that they share. A leaf that the other list lacks altogether says nothing about who is
who, so it is left out, and with it goes most noise. The cost is linear but for one sort.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from msgspec import UNSET

from tapedeck.content.address import ValuePath
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View, flatten, step_into
from tapedeck.model.exchange import Response

type FieldValue = tuple[ValuePath, Hashable]
type LeafPredictor = Callable[[ValuePath, Value], Value]
"""Gives the value that a golden leaf, at a path below its list, should have on the other side, or `UNSET`."""

_RARE = 8
_TOKEN = re.compile(r"\w+|\W")
_RUN = re.compile(r"[\w-]{6,}")
_MOST_TOKENS = 2000


class Pairing(NamedTuple):
    pairs: dict[int, int]
    """From a position in the first list to one in the second."""
    moved: bool
    """The pairs are not in the same order on both sides."""


def pair_lists(
    path: ValuePath,
    first: Sequence[Value],
    second: Sequence[Value],
    expect: LeafPredictor | None = None,
    *,
    steady: bool = False,
) -> Pairing:
    """Pair the elements. With `steady`, only fields that hold the same values in both lists are evidence."""
    if path == ("header", "set-cookie"):  # cookies go by name, in any order
        first, second = ([cookie.partition("=")[0] for cookie in cookies] for cookies in (first, second))
        return Pairing(pair_rest(pair_lists((), first, second).pairs, len(first), len(second)), False)
    if (len(first) == len(second) == 1) or not first or not second or (expect is None and first == second):
        return Pairing({n: n for n in range(min(len(first), len(second)))}, False)
    ours = [_traits(element, n, expect) for n, element in enumerate(first)]
    theirs = [_traits(element, n, None) for n, element in enumerate(second)]
    if expect:
        ours, theirs = ([traits | _ids_inside(traits) for traits in side] for side in (ours, theirs))
    shared = _shared(ours, theirs, steady)
    left, right = [traits & shared for traits in ours], [traits & shared for traits in theirs]
    pairs, sure = _equal(left, right)
    _similar(left, right, pairs, sure, ours, theirs)
    in_order = _longest_run(pairs)
    if len(pairs) < max(len(first), len(second)):  # among other changes, a look-alike elsewhere is no move
        pairs = {i: j for i, j in pairs.items() if i in in_order or i in sure}
    moved = len(pairs) > len(in_order)
    _fill_gaps(pairs, in_order, len(first), len(second))
    return Pairing(pairs, moved)


def pair_rest(pairs: dict[int, int], first_count: int, second_count: int) -> dict[int, int]:
    """Where order means nothing, whatever is left on both sides pairs up too."""
    taken = set(pairs.values())
    left = (i for i in range(first_count) if i not in pairs)
    return pairs | dict(zip(left, (j for j in range(second_count) if j not in taken), strict=False))


def find_counterpart(golden: View[Response], live: View[Response], path: ValuePath) -> Value:
    """The live value that stands where the golden one at this path does, though lists have shifted. Or `UNSET`."""
    ours: Value = golden.tree
    theirs: Value = live.tree
    for depth, step in enumerate(path, 1):
        if isinstance(step, int) and isinstance(ours, list) and isinstance(theirs, list):
            pairs = pair_lists(path[: depth - 1], ours, theirs, steady=len(ours) == len(theirs)).pairs
            theirs = theirs[pairs[step]] if step in pairs else UNSET
        else:
            theirs = step_into(theirs, path[:depth])
        ours = step_into(ours, path[:depth])
    return theirs


def find_text_counterpart(golden: str, start: int, end: int, live: str) -> str | None:
    """The part of the live text that stands where this part of the golden text does."""
    before, after = golden[:start], golden[end:]
    if live.startswith(before) and live.endswith(after) and len(live) > len(before) + len(after):
        return live[start : len(live) - len(after)]
    left, right = _TOKEN.findall(before)[-_MOST_TOKENS:], _TOKEN.findall(after)[:_MOST_TOKENS]
    theirs = _TOKEN.findall(live)[: 2 * _MOST_TOKENS]
    mark = len(left)
    for _, i1, i2, j1, j2 in SequenceMatcher(None, [*left, "", *right], theirs, autojunk=False).get_opcodes():
        if (i1, i2) == (mark, mark + 1):
            return "".join(theirs[j1:j2]) or None
    return None


def _traits(element: Value, position: int, expect: LeafPredictor | None) -> frozenset[FieldValue]:
    traits = set()
    for path, value in flatten(element):
        if expect:
            value = expect((position, *path), value)
        if value is not UNSET:
            field = path[:1] + tuple(step for step in path[1:] if not isinstance(step, int))
            traits.add((field, repr(value) if isinstance(value, bool | dict | list) else value))
    return frozenset(traits)


def _ids_inside(traits: frozenset[FieldValue]) -> set[FieldValue]:
    """A link or a sentence that differs in its origin or its time is still known by the id in it."""
    texts = ((field, text) for field, text in traits if isinstance(text, str) and ("/" in text or " " in text))
    return {((*field, ""), run) for field, text in texts for run in _RUN.findall(text) if looks_generated(run)}


def _shared(
    ours: list[frozenset[FieldValue]], theirs: list[frozenset[FieldValue]], steady: bool
) -> frozenset[FieldValue]:
    left, right = (Counter(trait for traits in side for trait in traits) for side in (ours, theirs))
    unsteady = {field for field, _ in (left - right) + (right - left)} if steady else set()
    return frozenset(trait for trait in left.keys() & right.keys() if trait[0] not in unsteady)


def _equal(left: list[frozenset[FieldValue]], right: list[frozenset[FieldValue]]) -> tuple[dict[int, int], set[int]]:
    """Pair elements with the same traits. Those that are alone with them on both sides are sure."""
    pairs = _unmoved(left, right)
    taken = set(pairs.values())
    waiting: defaultdict[frozenset[FieldValue], deque[int]] = defaultdict(deque)
    for j, traits in enumerate(right):
        if traits and j not in taken:
            waiting[traits].append(j)
    for i, traits in enumerate(left):
        if i not in pairs and waiting.get(traits):
            pairs[i] = waiting[traits].popleft()
    counts = Counter(left) + Counter(right)
    return pairs, {i for i in pairs if counts[left[i]] == 2}


def _unmoved(left: list[frozenset[FieldValue]], right: list[frozenset[FieldValue]]) -> dict[int, int]:
    """Equal elements at the same position or, if the lengths differ, in the common start and end."""
    if len(left) == len(right):
        return {i: i for i in range(len(left)) if left[i] == right[i]}
    shorter, shift = min(len(left), len(right)), len(right) - len(left)
    start = next((i for i in range(shorter) if left[i] != right[i]), shorter)
    end = next((n for n in range(shorter - start) if left[~n] != right[~n]), shorter - start)
    return {i: i for i in range(start)} | {i: i + shift for i in range(len(left) - end, len(left))}


def _similar(
    left: list[frozenset[FieldValue]],
    right: list[frozenset[FieldValue]],
    pairs: dict[int, int],
    sure: set[int],
    *whole: list[frozenset[FieldValue]],
) -> None:
    """Pair what is left by rare traits: the most alike first, and among equals the nearest."""
    taken = set(pairs.values())
    holders: defaultdict[FieldValue, list[int]] = defaultdict(list)
    for j, traits in enumerate(right):
        for trait in traits if j not in taken else ():
            holders[trait].append(j)
    offers = []
    for i, traits in enumerate(left):
        if i not in pairs:
            candidates = {j for trait in traits if len(holders.get(trait, ())) <= _RARE for j in holders.get(trait, ())}
            offers += [(-len(traits & right[j]), abs(i - j), i, j) for j in candidates]
    for score, _, i, j in sorted(offers):
        if i not in pairs and j not in taken:
            pairs[i] = j
            taken.add(j)
            if -2 * score > max(len(whole[0][i]), len(whole[1][j])):
                sure.add(i)


def _longest_run(pairs: dict[int, int]) -> dict[int, int]:
    """The most pairs that are in the same order on both sides."""
    tails: list[int] = []
    ends: list[int] = []
    before: dict[int, int | None] = {}
    for i in sorted(pairs):
        length = bisect_left(tails, pairs[i])
        before[i] = ends[length - 1] if length else None
        tails[length : length + 1], ends[length : length + 1] = [pairs[i]], [i]
    run = {}
    last = ends[-1] if ends else None
    while last is not None:
        run[last], last = pairs[last], before[last]
    return run


def _fill_gaps(pairs: dict[int, int], in_order: dict[int, int], first_count: int, second_count: int) -> None:
    """Between two anchors, what is left on both sides has changed in place."""
    taken = set(pairs.values())
    i0 = j0 = 0
    for i1, j1 in (*sorted(in_order.items()), (first_count, second_count)):
        left = [i for i in range(i0, i1) if i not in pairs]
        pairs.update(zip(left, (j for j in range(j0, j1) if j not in taken), strict=False))
        i0, j0 = i1 + 1, j1 + 1
